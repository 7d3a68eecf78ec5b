"""Stores a restatement as a revision of the memory that it restates."""

from dataclasses import replace

from awm.engine import Engine
from awm.records import Engram, Revision
from awm.store import activity, conflicts, memories, pins, pools, stages
from awm.store.database import Transaction
from awm.store.pools import Change, Scope
from awm.store.rows import Row
from awm.writing import embedding, merging, syntheses
from awm.writing.comparing import Overtaken


def reinforce(engine: Engine, scope: Scope, seen: Row, new: Engram) -> tuple[Engram, Engram] | None:
    """The memory before and after. Nothing, if it seems outdated, or is pinned and would be reworded."""
    draft = merging.merged(seen.engram, new)
    # The merged memory keeps its author, and a key writes only under its own agents' names.
    if draft.content != seen.engram.content and not scope.allows_agent(seen.engram.agent):
        return None
    reworded = (draft.content, draft.tags) != (seen.engram.content, seen.engram.tags)
    with engine.database.read() as tx:
        if _is_closed(tx, seen, new, reworded):
            return None
    embedded = embedding.embed_now(engine, draft) if reworded else None
    with engine.database.write() as tx:
        change = pools.change(tx, seen.pool)
        if (row := _still_as_seen(change, seen)) is None or _is_closed(tx, row, new, reworded):
            raise Overtaken
        _keep_wordings(change, row, new)
        merged = merging.merged(row.engram, new)
        after = Row(row.pool, row.seq, replace(merged, ttl_ms=stages.ttl_ms(merged)))
        if reworded:
            memories.save_text(change, after)
            embedding.attach(change, after, embedded)
            syntheses.follow(change, after.engram.id, after.engram.id)
        else:
            memories.save(change, after)
        stages.wake(change, [after], new.recorded_at)
        activity.note(tx, new.agent, "reinforce", new.recorded_at, [row.engram.id])
        return row.engram, memories.by_seq(tx, row.pool, [row.seq])[0].engram


def _is_closed(tx: Transaction, row: Row, new: Engram, reworded: bool) -> bool:
    is_protected = reworded and new.origin != "user" and pins.is_marked(tx, row)
    return is_protected or bool(conflicts.outdating(tx, row.pool, row.seq))


def _still_as_seen(change: Change, seen: Row) -> Row | None:
    for row in memories.by_seq(change.tx, seen.pool, [seen.seq]):
        unchanged = (row.engram.content, row.engram.tags) == (seen.engram.content, seen.engram.tags)
        if unchanged and not row.engram.retired_at:
            return row
    return None


def _keep_wordings(change: Change, row: Row, new: Engram) -> None:
    first_merge = not memories.has_revisions(change.tx, row)
    for wording in [row.engram, new] if first_merge else [new]:
        revision = Revision(
            memory_id=row.engram.id,
            concept=wording.concept,
            content=wording.content,
            tags=wording.tags,
            origin=wording.origin,
            recorded_at=wording.recorded_at,
        )
        memories.add_revision(change, row, revision)
