"""The verbs behind the page's routes. `Memory` does not offer them, so they are no part of the library's API."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from awm import places
from awm.errors import Conflict
from awm.facade.group import Group
from awm.metrics.series import series
from awm.recall import inspecting
from awm.records import Engram, Moment, Primed
from awm.records.inspection import Details, Drift, Series
from awm.store import memories, pools
from awm.store.priming_log import PrimingLog
from awm.writing import settling

if TYPE_CHECKING:
    from awm.memory import Memory


def has_store(view: "Memory") -> bool:
    """A remote memory has none to look into."""
    return not places.is_server(view._settings.location)


class Inspection(Group):
    def __init__(self, view: "Memory") -> None:
        if not has_store(view):
            raise Conflict("This memory is kept on a team's server. Run `awm ui` to open that server's page.")
        super().__init__(view._engine, view._scope)
        self._view = view

    @property
    def writable(self) -> bool:
        return self._engine.writable

    @property
    def has_checkout(self) -> bool:
        return self._scope.folder is not None

    def agents(self) -> dict[str, int]:
        """As `Memory.agents`, without those who only share a workspace with the key's own."""
        return {name: count for name, count in self._view.agents().items() if self._scope.allows_agent(name)}

    def aliases(self) -> list[str]:
        with self._engine.database.read() as tx:
            return pools.aliases_of(tx, self._scope.agent) if self._scope.agent else []

    def concepts(self, ids: Sequence[str]) -> dict[str, str]:
        """Of those of the ids that are in scope."""
        with self._engine.database.read() as tx:
            return {id: row.engram.concept for id, row in memories.by_id(tx, self._scope, ids).items()}

    def rehearse(self, prompt: str, **options: Any) -> Primed:
        """What `prime` would give a new conversation. It leaves nothing behind, not even in this process."""
        view = self._view.read_only()
        view._engine = copy.copy(view._engine)
        view._engine.primings = PrimingLog(view._engine.database)
        return view.prime(prompt, session="rehearsal", **options)

    def details(self, id: str) -> Details:
        return inspecting.details(self._engine, self._scope, id)

    def drifted(self, limit: int) -> list[Drift]:
        return inspecting.drifted(self._engine, self._scope, limit)

    def series(self, periods: int, hours: int, until: Moment | None) -> Series:
        return series(self._engine, self._scope, periods, hours, until)

    def revise(self, id: str, content: str, **details: Any) -> Engram:
        old = self._view.get(id)
        return settling.keep_anchors(self._engine, self._scope, old, self._view.supersede(old.id, content, **details))

    def keep(self, id: str) -> Engram:
        return settling.keep(self._engine, self._scope, id)

    def archive(self, id: str) -> Engram:
        return settling.archive(self._engine, self._scope, id)

    def reanchor(self, id: str) -> Engram:
        return settling.reanchor(self._engine, self._scope, id)
