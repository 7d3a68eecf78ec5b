"""Saying that a memory helped, has changed, or was wrong."""

from awm.errors import InvalidInput
from awm.mcp import replies
from awm.mcp.toolbox import Call, tool


@tool("adds")
def memory_feedback(call: Call, engram_id: str, useful: bool, context: str | None = None) -> str:
    """Use when a recalled memory clearly helped or was beside the point."""
    engram = call.memory.feedback(engram_id, useful=useful)
    return f"Feedback: {'+useful' if useful else '-not useful'} for {replies.dated(engram)}."


@tool("adds")
def memory_supersede(
    call: Call,
    old_engram_id: str,
    content: str | None = None,
    new_engram_id: str | None = None,
    reason: str | None = None,
) -> str:
    """Use when a stored fact has changed. Give the new text as content, or a stored successor as new_engram_id."""
    if bool(content) == bool(new_engram_id):
        raise InvalidInput("Give either content, which is the new text, or new_engram_id.")
    memory = call.memory
    if content:
        new = memory.supersede(old_engram_id, content, reason=reason, origin="agent", session_id=call.session)
    else:
        new = memory.supersede(old_engram_id, by=new_engram_id, reason=reason)
    return f"Superseded {replies.dated(memory.get(old_engram_id))} by {replies.dated(new)}.\nID: {new.id}"


@tool("adds")
def memory_retract(call: Call, engram_id: str, reason: str, correction: str | None = None) -> str:
    """Use when a memory was never true. A correction is stored in its place."""
    done = call.memory.retract(engram_id, reason=reason, correction=correction or None, origin="agent")
    new = done.correction
    return replies.lines(
        f"Retracted {replies.dated(done.retracted)}.",
        f"Stored the correction {replies.dated(new)}.\nID: {new.id}" if new else None,
    )
