"""Saving where a conversation's work stands, and taking it up again."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from awm import checks
from awm.engine import Engine
from awm.records import Checkpoint, Recall, Restored
from awm.store import activity, checkpoints, memories, turns
from awm.store.pools import Scope
from awm.text.redaction import redact
from awm.writing import notes
from awm.writing.write import author

MAX_ITEMS = 1000
MAX_ITEM_CHARS = 10_000
MAX_NOTES_CHARS = 100_000
RECALLED = 5


def save(
    engine: Engine,
    scope: Scope,
    current_task: str,
    lists: Mapping[str, Sequence[str]],
    remarks: str,
    session_id: str | None,
    episode_id: str | None,
) -> Checkpoint:
    cleaned: dict[str, Any] = {name: _clean_list(name, items) for name, items in lists.items()}
    checkpoint = Checkpoint(
        current_task=notes.clean_text("current_task", current_task, MAX_ITEM_CHARS),
        saved_at=engine.now(),
        session_id=notes.clean_session(session_id),
        episode_id=None if episode_id is None else redact(checks.name("episode_id", episode_id)),
        notes=redact(checks.text("notes", remarks, MAX_NOTES_CHARS)) if checks.string("notes", remarks).strip() else "",
        **cleaned,
    )
    with engine.database.write() as tx:
        activity.exclude_forgetting(tx)
        checkpoints.save(tx, author(scope), checkpoint)
        activity.note(tx, author(scope), "checkpoint", checkpoint.saved_at)
    return checkpoint


def latest(engine: Engine, scope: Scope, session_id: str | None, limit: int) -> list[Checkpoint]:
    limit = checks.integer("limit", limit, 1, checks.MAX_RESULTS)
    with engine.database.read() as tx:
        return checkpoints.latest(tx, author(scope), notes.clean_session(session_id), limit, turns.owner_of(scope))


def delete(engine: Engine, scope: Scope, session_id: str | None) -> bool:
    with engine.database.write() as tx:
        activity.exclude_forgetting(tx)
        return checkpoints.delete(tx, author(scope), notes.clean_session(session_id))


def restore(engine: Engine, scope: Scope, session_id: str | None, recall: Callable[[str], Recall]) -> Restored:
    """Recalls by the saved task, or with no checkpoint, by the last query."""
    agent, session_id = author(scope), notes.clean_session(session_id)
    checkpoint = next(iter(latest(engine, scope, session_id, 1)), None)
    last_recall = engine.journal.last_query(agent, session_id)
    with engine.database.read() as tx:
        last_line = activity.latest(tx, agent, 1, "and event <> 'sleep'")
        last_write = memories.last_written(tx, scope, agent, session_id)
    active_at = [line.at for line in (*last_line, last_recall) if line]
    idle = engine.now() - max(active_at) if active_at else timedelta()
    cue = checkpoint.current_task if checkpoint else last_recall.query if last_recall else None
    return Restored(
        checkpoint=checkpoint,
        recalled=recall(cue).hits if cue else (),
        last_write=last_write.engram if last_write else None,
        idle_ms=max(idle // timedelta(milliseconds=1), 0),
    )


def _clean_list(name: str, items: Sequence[str]) -> tuple[str, ...]:
    listed = enumerate(checks.items(name, items, MAX_ITEMS))
    cleaned = (redact(checks.text(f"{name}[{position}]", item, MAX_ITEM_CHARS)) for position, item in listed)
    return tuple(item for item in cleaned if item.strip())
