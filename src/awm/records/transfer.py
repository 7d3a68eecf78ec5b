"""What an export, an import or a merge did."""

from dataclasses import dataclass
from typing import Literal

ImportKind = Literal["export", "store", "original database", "original export", "mem0", "notes"]
PinKind = Literal["pin", "command", "path"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportRemark:
    """Something that was repaired or left out. `place` is a line of the source, or a row of one of its tables."""

    place: str | None
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedPin:
    """A pin, or a guard on a command or path, that the source has and the store lacked. The text is the store's."""

    memory_id: str
    concept: str
    content: str
    kind: PinKind
    pattern: str
    taken: bool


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
    pins: tuple[ImportedPin, ...] = ()
    turns: int = 0
