"""`memory.pins` and `memory.guards`. They are a person's to set: never offer them to a model as tools."""

from collections.abc import Sequence

from awm.conversations import pins
from awm.facade.group import Group
from awm.records import Engram, Guard


class Guards(Group):
    """A guard makes the client ask the user before a tool runs a command or touches a path."""

    def add(self, id: str, *, commands: Sequence[str] = (), paths: Sequence[str] = ()) -> list[Guard]:
        """Guards these, or with none given, what the memory itself names. Returns all of that memory's guards."""
        return pins.guard(self._engine, self._scope, id, commands, paths)

    def remove(self, id: str) -> bool:
        """Removes all of a memory's guards, and returns whether it had any."""
        return pins.remove(self._engine, self._scope, id, guards=True)

    def list(self) -> list[Guard]:
        return pins.guards(self._engine, self._scope)


class Pins(Group):
    """A pinned note opens every conversation."""

    def add(self, id: str) -> Engram:
        return pins.pin(self._engine, self._scope, id)

    def remove(self, id: str) -> bool:
        """Returns whether it was pinned."""
        return pins.remove(self._engine, self._scope, id, guards=False)

    def list(self) -> list[Engram]:
        """In the order in which they were pinned, which is the order in which they get the budget."""
        return pins.pinned(self._engine, self._scope)
