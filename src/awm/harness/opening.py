"""At the start of a conversation, or after it was compacted: the pinned notes, the checkpoint and the next task."""

from datetime import timedelta

from awm import checks
from awm.harness.conversation import Conversation
from awm.recall import budget, rendering
from awm.recall.marking import with_anchors
from awm.recall.request import Request
from awm.records import Checkpoint, Engram, Hit, Primed
from awm.store import pins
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
    whys = _wanted(conversation)
    hits = [_hit(engram, why) for engram, why in whys.items() if engram.id not in conversation.in_context]
    state = _state(conversation, int(max_tokens * CHECKPOINT_SHARE) - budget.FENCE_TOKENS)
    request = Request(query="", max_tokens=max_tokens - sum(count_tokens(entry) + 1 for entry in state))
    hits = budget.fit(
        with_anchors(hits, conversation.scope), request, lambda hit, chars: excerpt(hit.content, set(), chars)
    )
    text = rendering.fenced([*(rendering.entry(hit) for hit in hits), *state])
    return conversation.hand_over("start", text, hits, [whys[hit.engram] for hit in hits])


def _wanted(conversation: Conversation) -> dict[Engram, str]:
    with conversation.engine.database.read() as tx:
        whys = {mark.row.engram: "pinned" for mark in pins.listed(tx, conversation.scope, guards=False)}
    if task := tasks.next_task(conversation.engine, conversation.scope):
        whys.setdefault(task, "next task")
    return whys


def _hit(engram: Engram, why: str) -> Hit:
    summary = None if why == "pinned" else excerpt(engram.content, set(), TASK_CHARS)
    return Hit(engram=engram, score=1, confidence=1, summary=summary, label=why)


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
