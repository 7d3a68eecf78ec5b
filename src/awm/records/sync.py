"""What a sync did."""

from dataclasses import dataclass
from typing import Literal

from awm.records.kinds import MemoryClass

SyncAction = Literal["added", "changed", "retracted", "removed", "renamed", "conflict"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncChange:
    """What happened to a `file`, named from the folder, or to its note in the store. A forgotten note has no `id`."""

    side: Literal["store", "folder"]
    action: SyncAction
    file: str
    id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncProblem:
    """A file that was left alone, as was its note."""

    file: str
    line: int | None
    cause: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Synced:
    """`tags` and `classes` are what chose the notes to share, and `files` is how many notes the folder now holds."""

    folder: str
    tags: tuple[str, ...]
    classes: tuple[MemoryClass, ...]
    files: int
    changes: tuple[SyncChange, ...]
    problems: tuple[SyncProblem, ...]
    dry_run: bool
