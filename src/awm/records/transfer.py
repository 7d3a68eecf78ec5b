"""What an export, an import or a merge did."""

from dataclasses import dataclass
from typing import Literal

ImportKind = Literal["export", "store", "original database", "original export", "mem0", "notes"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportRemark:
    """Something that was repaired or left out. `place` is a line of the source, or a row of one of its tables."""

    place: str | None
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Imported:
    """What became of one source. Each of its memories is `added`, `updated`, `unchanged` or a duplicate."""

    source: str
    kind: ImportKind
    added: int
    updated: int
    unchanged: int
    duplicates: int
    edges: int
    checkpoints: int
    agents: tuple[str, ...]
    remarks: tuple[ImportRemark, ...]
    dry_run: bool
