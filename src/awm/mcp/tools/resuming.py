"""Saving where a conversation's work stands, and taking it up again."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from awm.errors import Conflict, InvalidInput
from awm.mcp import replies
from awm.mcp.toolbox import Call, tool
from awm.recall import rendering
from awm.records import Hit
from awm.text.excerpts import excerpt
from awm.text.printable import one_line
from awm.text.redaction import redact

COMPLETED = "Completed: "
SUMMARY_TAG = "task-summary"
TITLE_CHARS = 80


@tool("overwrites")
def memory_checkpoint(
    call: Call,
    current_task: str,
    decisions: Sequence[str] = (),
    active_files: Sequence[str] = (),
    next_steps: Sequence[str] = (),
    related_memory_ids: Sequence[str] = (),
    notes: str = "",
    episode_id: str | None = None,
) -> str:
    """Use during long work to save where it stands. Replaces this conversation's checkpoint."""
    saved = call.memory.checkpoints.save(
        current_task,
        session_id=call.session,
        decisions=decisions,
        active_files=active_files,
        next_steps=next_steps,
        related_memory_ids=related_memory_ids,
        notes=notes,
        episode_id=episode_id or None,
    )
    counts = f"decisions: {len(saved.decisions)}, files: {len(saved.active_files)}, next steps: {len(saved.next_steps)}"
    return f"Checkpoint saved at {replies.moment(saved)} ({counts})."


@tool("reads")
def memory_restore(call: Call) -> str:
    """Use after compaction, or to resume earlier work: gives the checkpoint and related memories."""
    checkpoints = call.memory.checkpoints
    # A new conversation has no checkpoint yet, and takes up the newest.
    found = checkpoints.restore(call.session if checkpoints.get(call.session) else None)
    entries = _entries(found.recalled)
    if saved := found.checkpoint:
        label = "checkpoint" if saved.session_id == call.session else "checkpoint of another conversation"
        entries.insert(0, replies.checkpoint_entry(saved, label))
    if found.last_write and all(hit.id != found.last_write.id for hit in found.recalled):
        entries.append(replies.entry(found.last_write, "last written"))
    idle = f"Idle for {found.idle_ms // 60_000} min."
    return replies.lines(idle if saved else f"No checkpoint is saved. {idle}", rendering.fenced(entries))


@tool("overwrites")
def memory_task_begin(call: Call, topic: str, files: Sequence[str] = (), notes: str = "") -> str:
    """Use when starting a larger piece of work: checkpoints it and recalls what bears on it."""
    checkpoints = call.memory.checkpoints
    previous = _task_in_hand(call)
    saved = checkpoints.save(topic, session_id=call.session, active_files=files, notes=notes)
    entries = _entries(checkpoints.restore(call.session).recalled)
    if previous:
        entries.append(rendering.escaped(f"[previous task] {previous}"))
    return replies.lines(f"Started at {replies.moment(saved)}.", rendering.fenced(entries))


@tool("overwrites")
def memory_task_end(
    call: Call,
    summary: str,
    tags: Sequence[str] = (),
    supersedes: Annotated[Sequence[str], Field(description="Ids that the outcome outdates")] = (),
) -> str:
    """Use when that work is finished: stores its outcome and closes the checkpoint."""
    memory = call.memory
    # An unknown id must be refused before anything is stored.
    outdated = list(dict.fromkeys(memory.get(id).id for id in supersedes))
    title = _task_in_hand(call) or _title(summary)
    written = memory.write(
        title,
        summary,
        tags=[*tags, SUMMARY_TAG],
        origin="agent",
        decision_made=True,
        session_id=call.session,
        supersedes=next(iter(outdated), None),
    )
    refusals = []
    for id in outdated[1:]:
        try:
            memory.supersede(id, by=written.id)
        except (Conflict, InvalidInput) as error:
            # The summary is stored by now, so the call has not failed.
            outdated.remove(id)
            refusals.append(f"Not superseded: {error}")
    memory.checkpoints.save(COMPLETED + written.concept, session_id=call.session, related_memory_ids=[written.id])
    return replies.lines(
        f"Completed. Superseded: {', '.join(map(replies.short, outdated))}." if outdated else "Completed.",
        *refusals,
        replies.stored(written, (memory.get(id) for id in written.conflicts_with if id not in outdated)),
    )


def _task_in_hand(call: Call) -> str | None:
    saved = call.memory.checkpoints.get(call.session)
    if saved is None or saved.session_id != call.session or saved.automatic or saved.current_task.startswith(COMPLETED):
        return None
    return _title(saved.current_task)


def _title(text: str) -> str:
    # Cutting first could leave half a secret, which nothing would know for one.
    return excerpt(one_line(redact(text)), set(), TITLE_CHARS) or "Task"


def _entries(hits: Iterable[Hit]) -> list[str]:
    briefs = (replace(hit, summary=hit.summary or excerpt(hit.content, set(), replies.RESTORED_CHARS)) for hit in hits)
    return [rendering.entry(hit) for hit in briefs]
