"""Checkpoints, and what became of a tagged record."""

from dataclasses import dataclass
from datetime import datetime

from awm.records.kinds import EffectiveState, ReferenceType
from awm.records.memories import Engram
from awm.records.recall import Hit


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    """Where one conversation's work stands. An `automatic` one was saved by the host, and not on purpose."""

    current_task: str
    saved_at: datetime
    session_id: str | None = None
    decisions: tuple[str, ...] = ()
    active_files: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    related_memory_ids: tuple[str, ...] = ()
    notes: str = ""
    episode_id: str | None = None
    automatic: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Restored:
    """All that is needed to take up work again."""

    checkpoint: Checkpoint | None
    recalled: tuple[Hit, ...]
    last_write: Engram | None
    idle_ms: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ResolvingEvent:
    id: str
    type: ReferenceType
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Resolution:
    """What the references to a memory make of it. The events come newest first."""

    engram: Engram
    state: EffectiveState
    events: tuple[ResolvingEvent, ...]
