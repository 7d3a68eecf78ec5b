"""Searching and opening the turns of past conversations."""

from typing import Annotated

from pydantic import Field

from awm.mcp.toolbox import Call, tool


@tool("reads")
def memory_conversations(
    call: Call,
    query: Annotated[str | None, Field(description="What the earlier work was about")] = None,
    id: Annotated[str | None, Field(description="Open this turn or quote in full")] = None,
) -> str:
    """Use to search what was asked and answered in earlier conversations, or to open one turn."""
    return call.memory.conversations.look_up(query or None, id=id or None)
