"""The tools that a model gets. Pins, guards and forgetting are a person's, so there are none for those."""

import logging
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import ParamSpec

from awm import AsyncMemory, AwmError

log = logging.getLogger("awm")

P = ParamSpec("P")


def memory_tools(memory: AsyncMemory, session: str | None) -> list[Callable[..., Awaitable[str]]]:
    """Plain functions, from whose signatures and docstrings each framework makes its own tools."""

    async def memory_recall(query: str) -> str:
        """Search long-term memory before guessing, or asking the user, about earlier decisions or preferences.

        Args:
            query: A plain question.
        """
        # The bar is lower than priming's: a model that asks can judge a doubtful hit.
        found = await memory.recall(query, limit=5, max_tokens=1500, require_confidence=0.1, session_id=session)
        caveat = f"\nThis answer is degraded. {found.degraded}" if found.degraded else ""
        return (found.text or "No relevant memories found.") + caveat

    async def memory_write(concept: str, content: str) -> str:
        """Store one fact that a later conversation will need: a decision, cause, fix or preference.

        Args:
            concept: A short title.
            content: The fact and its reason, with exact names.
        """
        written = await memory.write(concept, content, origin="agent", session_id=session)
        outdated = f" It seems to outdate {', '.join(written.conflicts_with)}." if written.conflicts_with else ""
        return f"{'Already known as' if written.disposition == 'reinforced' else 'Stored as'} {written.id}.{outdated}"

    async def memory_supersede(id: str, content: str, reason: str) -> str:
        """Replace a stored fact that has changed.

        Args:
            id: The id shown with the old memory.
            content: The fact as it is now.
            reason: Why it changed.
        """
        new = await memory.supersede(id, content, reason=reason, origin="agent", session_id=session)
        return f"Superseded by {new.id}."

    async def memory_retract(id: str, reason: str) -> str:
        """Withdraw a memory that was never true.

        Args:
            id: The id shown with the memory.
            reason: What is wrong with it.
        """
        return f"Retracted {(await memory.retract(id, reason=reason)).retracted.id}."

    async def memory_conversations(query: str = "", id: str = "") -> str:
        """Search what was asked and answered in earlier conversations, or open one turn.

        Args:
            query: What it was about.
            id: Instead, the id shown with a turn or a quote.
        """
        return await memory.conversations.look_up(query or None, id=id or None)

    tools: list[Callable[..., Awaitable[str]]] = [
        memory_recall,
        memory_write,
        memory_supersede,
        memory_retract,
        memory_conversations,
    ]
    return [_telling(tool) for tool in tools]


def _telling(tool: Callable[P, Awaitable[str]]) -> Callable[P, Awaitable[str]]:
    """The model reads why a call failed, and the run goes on."""

    @wraps(tool)
    async def told(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return await tool(*args, **kwargs)
        except AwmError as error:
            log.warning("%s failed: %s", tool.__name__, error)
            return f"Error: {error}"

    return told
