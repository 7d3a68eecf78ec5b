"""What an export, an import or a merge did.

What a sync did.

What an ingest found and did.
"""

from dataclasses import dataclass
from typing import Literal

from awm.records.memories import MemoryClass

ImportKind = Literal["export", "store", "original database", "original export", "mem0", "notes"]
PinKind = Literal["pin", "command", "path"]

SyncAction = Literal["added", "changed", "retracted", "removed", "renamed", "conflict"]

SourceKind = Literal["instructions", "notes", "docs", "code", "commits", "transcripts"]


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Ingested:
    """What an ingest did. `added`, `changed`, `removed` and `unchanged` count the sections of `files`.

    `links` are the new edges between sections, `turns` the new ones that `transcripts` gave, and `episodes` the
    lasting words that were taken from those.
    """

    files: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    links: int = 0
    transcripts: int = 0
    turns: int = 0
    episodes: int = 0
    commits: int = 0
    skipped: tuple[Skipped, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    """A project's sources of one kind. `count` is of files, or of the commits that are worth keeping."""

    kind: SourceKind
    count: int
    paths: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    """What a project has to offer. A file that has gone from one of `folders` is retired when this is loaded."""

    project: str
    found: tuple[Found, ...] = ()
    folders: tuple[str, ...] = ()
    capture: bool = True
    skipped: tuple[Skipped, ...] = ()
