"""`memory.conflicts`."""

from awm.facade.group import Group
from awm.records import Engram, OpenConflict
from awm.writing import review


class Conflicts(Group):
    """Where a newer memory seems to outdate an older one, both stay current until someone decides."""

    def confirm(self, older: str, newer: str | None = None, *, reason: str | None = None) -> Engram:
        """Supersedes `older` by `newer`, or by the newest memory that seems to outdate it. Returns the successor."""
        return review.confirm(self._engine, self._scope, older, newer, reason)

    def dismiss(self, older: str, newer: str | None = None) -> int:
        """Both are true. Closes that conflict, or all in which `older` is the older, and returns how many."""
        return review.dismiss(self._engine, self._scope, older, newer)

    def list(self, *, limit: int = 50, offset: int = 0) -> list[OpenConflict]:
        """The open ones, newest first."""
        return review.open_conflicts(self._engine, self._scope, limit, offset)
