"""A hook's event, in the one form that `awm.hooks.events` gives to every client's."""

from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel

from awm import preferences
from awm.daemon import callers
from awm.memory import Memory


class Event(BaseModel):
    """`text` is the prompt, the answer or the command. The server adds `overtaken` when a prompt follows a prompt."""

    kind: Literal["start", "prompt", "tool", "answer", "compaction", "end", "overtaken"]
    session: str
    at: AwareDatetime
    caller: dict[str, Any]
    text: str = ""
    source: str = ""
    transcript: str = ""
    paths: list[str] = []
    guards_only: bool = False

    @property
    def captures(self) -> bool:
        """If so, the hook has spooled what is to be learned."""
        return self.caller.get("capture") is True

    def view(self, memory: Memory, home: Path) -> Memory:
        seen = callers.view(memory, self.caller)
        # The library knows the user's standing choice, but not that this one client has set AWM_CAPTURE=0.
        unknown_to_it = not self.captures and preferences.captures(str(home), self.caller["folder"])
        return seen.read_only() if unknown_to_it or self.guards_only else seen
