"""At the start of a conversation, or after it was compacted: the pinned notes, the checkpoint and the next task."""

from datetime import timedelta
from typing import Any

from awm import checks
from awm.conversations.conversation import Conversation
from awm.recall import budget, rendering
from awm.recall.marking import with_anchors
from awm.records import Checkpoint, Engram, Hit, Primed
from awm.store import conflicts, memories, pins
from awm.store.database import Transaction
from awm.store.rows import Row
from awm.tasks import checkpoints, tasks
from awm.text.excerpts import excerpt
from awm.text.printable import one_line
from awm.text.tokens import count_tokens

# Another conversation's checkpoint is offered for this long.
CHECKPOINT_KEEPS = timedelta(days=7)
# The most of the budget that the checkpoint may take from the pinned notes.
CHECKPOINT_SHARE = 0.4
TASK_CHARS = 200
ITEM_CHARS = 160
MAX_ITEMS = 5


def start(conversation: Conversation, max_tokens: int) -> Primed:
    max_tokens = checks.integer("max_tokens", max_tokens, 1)
    hits = [hit for hit in _wanted(conversation) if hit.id not in conversation.in_context]
    state = _state(conversation, int(max_tokens * CHECKPOINT_SHARE) - budget.FENCE_TOKENS)
    left = max_tokens - sum(count_tokens(entry) + 1 for entry in state)
    hits = budget.share_evenly(
        with_anchors(hits, conversation.scope), left, lambda hit, chars: excerpt(hit.content, set(), chars)
    )
    text = rendering.fenced([*(rendering.entry(hit) for hit in hits), *state])
    return conversation.hand_over("start", text, hits, [hit.label or "" for hit in hits])


def _wanted(conversation: Conversation) -> list[Hit]:
    with conversation.engine.database.read() as tx:
        marks = pins.listed(tx, conversation.scope, guards=False)
        hits = {mark.row.engram.id: _pinned(tx, mark.row) for mark in marks}
    if task := tasks.next_task(conversation.engine, conversation.scope):
        hits.setdefault(task.id, _hit(task, "next task", summary=excerpt(task.content, set(), TASK_CHARS)))
    return list(hits.values())


def _pinned(tx: Transaction, row: Row) -> Hit:
    """One that seems to be outdated is marked. The newer memory is only named: no one has pinned that."""
    newer = [each.engram.id for each in memories.by_seq(tx, row.pool, conflicts.outdating(tx, row.pool, row.seq)[:1])]
    return _hit(row.engram, "pinned", conflicts_with=tuple(newer), outdated_by=next(iter(newer), None))


def _hit(engram: Engram, label: str, **details: Any) -> Hit:
    return Hit(engram=engram, score=1, confidence=1, label=label, **details)


def _state(conversation: Conversation, tokens: int) -> list[str]:
    if (checkpoint := _checkpoint(conversation)) is None:
        return []
    whose = "checkpoint" if checkpoint.session_id == conversation.session else "checkpoint of an earlier conversation"
    parts = _parts(checkpoint)
    while parts:
        entry = rendering.escaped(f"[{checkpoint.saved_at.date()}, {whose}] {' '.join(parts)}")
        if count_tokens(entry) < tokens:
            return [entry]
        parts.pop()
    return []


def _checkpoint(conversation: Conversation) -> Checkpoint | None:
    engine, scope = conversation.engine, conversation.scope
    own = checkpoints.latest(engine, scope, conversation.session, 1)
    others = [
        each for each in checkpoints.latest(engine, scope, None, 1) if engine.now() - each.saved_at < CHECKPOINT_KEEPS
    ]
    # An automatic checkpoint is another conversation's last request, which has no place in this one.
    return next(iter(own + [each for each in others if not each.automatic]), None)


def _parts(checkpoint: Checkpoint) -> list[str]:
    """The most important first."""
    lists = {
        "Task": [checkpoint.current_task],
        "Next": checkpoint.next_steps,
        "Decided": checkpoint.decisions,
        "Files": checkpoint.active_files,
        "Notes": [checkpoint.notes] * bool(checkpoint.notes),
    }
    return [
        f"{name}: {'; '.join(excerpt(one_line(item), set(), ITEM_CHARS).rstrip('.') for item in items[:MAX_ITEMS])}."
        for name, items in lists.items()
        if items
    ]
