"""`memory.sleep`."""

from awm.cognition import graph
from awm.facade.group import Group
from awm.records import Consolidation
from awm.sleep import night


class Sleep(Group):
    """Single steps of `memory.consolidate()`, and a way to try what time does."""

    def evict(self, max_active: int | None = None) -> Consolidation:
        """Archives what is over the cap, which by default is the setting's, and trims hubs' edges."""
        return night.evict(self._engine, self._scope, max_active)

    def decay_edges(self, half_life_days: float = graph.HALF_LIFE_DAYS) -> Consolidation:
        """Weakens learned edges by the time since their last use."""
        return night.decay_edges(self._engine, self._scope, half_life_days)

    def time_warp(self, days: float) -> int:
        """Backdates every memory and edge for good, and returns how many memories. It is meant for experiments."""
        return night.time_warp(self._engine, self._scope, days)
