"""Backups, and what a check of the store found."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Backup:
    """A copy of a whole store. A restore keeps a `replaced` or a `damaged` one, and an upgrade an `upgrade` one."""

    path: str
    kind: Literal["automatic", "manual", "replaced", "damaged", "upgrade"]
    made_at: datetime
    bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Restoration:
    """`kept` is the file that holds what the store held before, unless there was none."""

    store: str
    memories: int
    kept: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """One kind of fault, how often it occurs, and what to do about it."""

    problem: str
    count: int
    fix: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Checked:
    """The store is sound if it has no `faults`. `memories` is how many were compared with their indexes."""

    store: str
    memories: int
    faults: tuple[Fault, ...]
