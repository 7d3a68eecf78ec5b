"""What an ingest found and did."""

from dataclasses import dataclass
from typing import Literal

SourceKind = Literal["instructions", "notes", "docs", "code", "commits", "transcripts"]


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
