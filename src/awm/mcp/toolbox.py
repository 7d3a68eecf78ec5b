"""What a tool is, and what it is called with. Nothing here needs the SDK."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from awm.errors import InvalidInput
from awm.mcp.arguments import Arguments
from awm.mcp.originals import Originals
from awm.memory import Memory
from awm.text.printable import one_line

# `adds` loses nothing that was there, as superseding and retracting keep the history. `overwrites` does.
Effect = Literal["reads", "adds", "overwrites"]


@dataclass(frozen=True)
class Call:
    """`view` gives the caller's memory, with a workspace other than its own if one is named."""

    view: Callable[[str | None], Memory]
    session: str | None
    originals: Originals

    @property
    def memory(self) -> Memory:
        return self.view(None)


class Tool:
    """A function whose name, docstring and signature are what the model sees."""

    def __init__(self, function: Callable[..., str], effect: Effect) -> None:
        self.name = function.__name__
        self.description = " ".join((inspect.getdoc(function) or "").split())
        self.effect = effect
        self.arguments = Arguments(function)
        self._function = function

    def run(self, call: Call, given: Mapping[str, Any]) -> str:
        if unknown := sorted(
            name for name in given.keys() - self.arguments.properties.keys() if given[name] is not None
        ):
            known = ", ".join(self.arguments.properties) or "none"
            raise InvalidInput(
                f"{self.name} has no argument {one_line(', '.join(unknown))[:200]}, so it did nothing. It has: {known}."
            )
        return self._function(call, **self.arguments.read(given))


TOOLS: dict[str, Tool] = {}
HIVE_TOOLS: dict[str, Tool] = {}


def tool(effect: Effect, among: dict[str, Tool] = TOOLS) -> Callable[[Callable[..., str]], Tool]:
    return lambda function: among.setdefault(function.__name__, Tool(function, effect))
