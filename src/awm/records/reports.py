"""What the store says of itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    """The state of the store and the models. `ready` is false only while recall's models are loading."""

    version: str
    store: str
    format: int
    embedder: str | None
    ready: bool
    degraded: str | None
    pending_embeddings: int
    pending_checks: int = 0
    # Where an upgrade found secrets in older text.
    masked: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """An agent's pool or a workspace, with its number of current memories, and the projects that lead to it."""

    name: str
    kind: Literal["agent", "workspace"]
    memories: int
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Consolidation:
    """What a sleep did, or in a dry run would do. It deletes no memory."""

    engrams_processed: int = 0
    clusters_found: int = 0
    syntheses_created: int = 0
    edges_created: int = 0
    edges_strengthened: int = 0
    bridges_created: int = 0
    edges_decayed: int = 0
    edges_pruned: int = 0
    edges_normalized: int = 0
    confidence_adjusted: int = 0
    memories_faded: int = 0
    memories_archived: int = 0
    redundancy_pruned: int = 0
    staging_promoted: int = 0
    staging_discarded: int = 0
    evicted: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """What a scope holds. The first four count current memories by stage."""

    active: int
    staging: int
    fading: int
    archived: int
    superseded: int
    retracted: int
    total: int
    associations: int
    open_conflicts: int
    mean_confidence: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Metrics:
    """How the memory has served. `docs/learning.md` defines each. A share of nothing is `None`."""

    at: datetime
    hours: float
    recalls: int
    writes: int
    reinforced: int
    feedback: int
    precision: float | None
    mean_latency_ms: float | None
    p50_latency_ms: float | None
    p95_latency_ms: float | None
    edges: int
    edges_used: int
    edge_utility: float | None
    mean_edge_age_days: float | None
    staged: int
    promoted: int
    discarded: int
    staging_precision: float | None
    discard_regret: int
    stale_hits: int
    syntheses: int
    retraction_rate: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """One line of the log. It holds ids and queries, and never a memory's text."""

    agent: str
    at: datetime
    event: str
    memory_ids: tuple[str, ...] = ()
    recall_id: str | None = None
    session_id: str | None = None
    query: str | None = None
    latency_ms: float | None = None
