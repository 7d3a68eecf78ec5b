"""`memory.records`."""

from collections.abc import Sequence

from awm.facade.group import Group
from awm.records import Engram, Order, Resolution, Status
from awm.store.listing import Filter
from awm.tasks import structured


class Records(Group):
    """Exact questions about memories that are tagged as records, such as `service=api` or `weight=7`."""

    def latest_by_tag(
        self,
        prefix: str,
        *,
        tags: Sequence[str] = (),
        statuses: Sequence[Status] = ("current",),
        sort_by: structured.Recency = "created_at",
        limit: int | None = None,
    ) -> list[Engram]:
        """The newest memory for each value of a tag such as `service=`. Sorting by `sequence` needs one."""
        wanted = Filter(tags=tags, statuses=statuses)
        return structured.latest_by_tag(self._engine, self._scope, prefix, wanted, sort_by, limit)

    def top_by(
        self,
        prefix: str,
        *,
        order: Order = "desc",
        tags: Sequence[str] = (),
        any_tags: Sequence[str] = (),
        no_tags: Sequence[str] = (),
        statuses: Sequence[Status] = ("current",),
        limit: int | None = None,
    ) -> list[Engram]:
        """The memories that have a tag such as `weight=`, by its number. Values that are no number come last."""
        wanted = Filter(tags=tags, any_tags=any_tags, no_tags=no_tags, statuses=statuses)
        return structured.top_by(self._engine, self._scope, prefix, wanted, order, limit)

    def resolve(self, id: str | None = None, *, concept: str | None = None, tags: Sequence[str] = ()) -> Resolution:
        """Whether a memory was superseded, or by its newest such reference resolved, subverted or abandoned."""
        return structured.resolve(self._engine, self._scope, id, concept, tags)

    def next_sequence(self, *, workspace: str | None = None) -> int:
        """Reserves a number above every one that is stored or was given out. No two calls get the same."""
        return structured.next_sequence(self._engine, self._scope, workspace)
