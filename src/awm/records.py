"""The plain records that the verbs take and return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypedDict, overload

Origin = Literal["user", "agent", "capture", "import", "outside"]
MemoryClass = Literal["canonical", "working", "ephemeral", "structural"]
MemoryType = Literal["episodic", "semantic", "procedural", "unclassified"]
EventType = Literal["observation", "decision", "friction", "surprise", "causal", "user_feedback"]
Stage = Literal["staging", "active", "fading", "archived", "consolidated"]
Status = Literal["current", "superseded", "retracted", "removed"]
TaskStatus = Literal["open", "in_progress", "blocked", "done"]
Priority = Literal["urgent", "high", "medium", "low"]
ReferenceType = Literal["advances", "resolves", "subverts", "abandons", "extends", "supersedes"]
EdgeType = Literal["hebbian", "connection", "causal", "temporal", "invalidation", "bridge"]
Disposition = Literal["active", "staging", "low-salience", "reinforced"]
EffectiveState = Literal["active", "resolved", "subverted", "abandoned", "superseded"]
Step = Literal["filters", "candidates", "ranking", "confidence", "budget"]
Occasion = Literal["start", "prompt", "tool", "compaction"]
Granularity = Literal["full", "compact", "auto"]
SortKey = Literal["last_accessed", "created_at", "sequence", "salience", "confidence"]
Order = Literal["asc", "desc"]

SHORT_ID_CHARS = 8

# A time may be given as ISO 8601 text. Without a zone it is read as UTC.
Moment = datetime | str


@dataclass(frozen=True, slots=True)
class Reference:
    """A typed pointer to another memory, by id or by concept and tags."""

    type: ReferenceType
    id: str | None = None
    concept: str | None = None
    tags: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Source:
    """Where in a file an ingested memory stands."""

    path: str
    line: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Anchor:
    """Code that a memory names, as it was when the memory was written. `path` is relative to the checkout."""

    path: str
    symbol: str | None
    fingerprint: str
    commit: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class AnchorState:
    """What has become of that code."""

    path: str
    symbol: str | None
    state: Literal["fresh", "changed", "moved", "missing"]
    moved_to: str | None = None


@dataclass(frozen=True, slots=True)
class Fix:
    """A command that failed, and the one that then worked."""

    failed: str
    worked: str
    error: str = ""


@dataclass(frozen=True, slots=True)
class Features:
    """What the writer said about the event behind a memory."""

    surprise: float = 0.0
    decision_made: bool = False
    causal_depth: float = 0.0
    resolution_effort: float = 0.0
    event_type: EventType = "observation"


class NoteDetails(TypedDict, total=False):
    """The optional fields of a `Note`, as keyword arguments."""

    tags: Sequence[str]
    memory_class: MemoryClass
    memory_type: MemoryType
    origin: Origin
    confidence: float | None
    created_at: Moment | None
    session_id: str | None
    workspace: str | None
    sequence: int | None
    references: Sequence[Reference]
    supersedes: str | None
    event_type: EventType
    decision_made: bool
    surprise: float
    causal_depth: float
    resolution_effort: float


class RecallOptions(TypedDict, total=False):
    """The keyword arguments of `Memory.recall`. `docs/recall.md` describes each, with its default."""

    limit: int
    tags: Sequence[str]
    as_of: Moment | None
    max_tokens: int | None
    granularity: Granularity
    require_confidence: float
    min_score: float
    queries: Sequence[str]
    session_id: str | None
    hops: int
    use_reranker: bool
    use_expansion: bool | None
    include_structural: bool


@dataclass(frozen=True, slots=True)
class Note:
    """A memory to be written: a short title (`concept`) and the text (`content`)."""

    concept: str
    content: str
    tags: Sequence[str] = field(default=(), kw_only=True)
    memory_class: MemoryClass = field(default="working", kw_only=True)
    memory_type: MemoryType = field(default="unclassified", kw_only=True)
    origin: Origin = field(default="agent", kw_only=True)
    confidence: float | None = field(default=None, kw_only=True)
    created_at: Moment | None = field(default=None, kw_only=True)
    session_id: str | None = field(default=None, kw_only=True)
    workspace: str | None = field(default=None, kw_only=True)
    sequence: int | None = field(default=None, kw_only=True)
    references: Sequence[Reference] = field(default=(), kw_only=True)
    supersedes: str | None = field(default=None, kw_only=True)
    event_type: EventType = field(default="observation", kw_only=True)
    decision_made: bool = field(default=False, kw_only=True)
    surprise: float = field(default=0.0, kw_only=True)
    causal_depth: float = field(default=0.0, kw_only=True)
    resolution_effort: float = field(default=0.0, kw_only=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Engram:
    """A stored memory. It held from `created_at` until `retired_at`, and reached the store at `recorded_at`."""

    id: str
    agent: str
    concept: str
    content: str
    created_at: datetime
    recorded_at: datetime
    last_accessed: datetime
    tags: tuple[str, ...] = ()
    workspace: str | None = None
    origin: Origin = "agent"
    source: Source | None = None
    session_id: str | None = None
    episode_id: str | None = None
    memory_class: MemoryClass = "working"
    memory_type: MemoryType = "unclassified"
    stage: Stage = "active"
    confidence: float = 0.5
    salience: float = 0.5
    features: Features = Features()
    reason_codes: tuple[str, ...] = ()
    access_count: int = 0
    useful_count: int = 0
    unhelpful_count: int = 0
    ttl_ms: int | None = None
    supersedes: str | None = None
    superseded_by: str | None = None
    retired_at: datetime | None = None
    retired_reason: str | None = None
    retracted_at: datetime | None = None
    retracted_by: str | None = None
    task_status: TaskStatus | None = None
    task_priority: Priority | None = None
    blocked_by: str | None = None
    sequence: int | None = None
    references: tuple[Reference, ...] = ()
    anchors: tuple[Anchor, ...] = ()
    branch: str | None = None

    @property
    def status(self) -> Status:
        """`removed` is a memory that stopped holding with no successor, such as a section that left its file."""
        if self.retracted_at:
            return "retracted"
        if self.superseded_by:
            return "superseded"
        return "removed" if self.retired_at else "current"


@dataclass(frozen=True, slots=True, kw_only=True)
class Written(Engram):
    """The memory that holds what was written: a new one, or the one that it `reinforced`.

    `conflicts_with` names the memories that it seems to outdate. They stay current until someone decides.
    """

    disposition: Disposition
    novelty: float
    conflicts_with: tuple[str, ...] = ()
    previous_confidence: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    """A wording that a memory has had or has absorbed, kept whole."""

    memory_id: str
    concept: str
    content: str
    tags: tuple[str, ...]
    origin: Origin
    recorded_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    """Every version of a fact, oldest first, and the wordings that were merged into them."""

    versions: tuple[Engram, ...]
    revisions: tuple[Revision, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Cohesion:
    """How closely a memory's neighbours hang together, from 0 to 1."""

    graph_density: float = 0.0
    tag_overlap: float = 0.0
    score: float = 0.0
    subgraph_size: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Retraction:
    """`neighbours_affected` lost some confidence, the more so the higher their `cohesion`."""

    retracted: Engram
    correction: Engram | None
    neighbours_affected: int = 0
    cohesion: Cohesion = Cohesion()
    edges_inherited: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Replaced:
    """What a hit's memory took the place of."""

    id: str
    text: str
    reason: str | None
    date: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """A recalled memory. `confidence` is the chance that it answers the query.

    `summary` is set where less than the whole content is handed over. `conflicts_with` names the memories that it
    seems to outdate or be outdated by, and `outdated_by` the newest of the latter. `label` says why one is shown that
    no query found, such as `pinned`.
    """

    engram: Engram
    score: float
    confidence: float
    signals: Mapping[str, float] = field(default_factory=dict)
    summary: str | None = None
    replaces: Replaced | None = None
    conflicts_with: tuple[str, ...] = ()
    outdated_by: str | None = None
    anchors: tuple[AnchorState, ...] = ()
    label: str | None = None

    @property
    def id(self) -> str:
        return self.engram.id

    @property
    def concept(self) -> str:
        return self.engram.concept

    @property
    def content(self) -> str:
        return self.engram.content

    @property
    def created_at(self) -> datetime:
        return self.engram.created_at


@dataclass(frozen=True, slots=True, kw_only=True)
class Recall(Sequence[Hit]):
    """The hits, best first. `text` is what goes into a prompt, and `degraded` says what recall had to do without.

    Unless `calibrated`, the models in use have no fit and confidence is only an estimate. `id` is for `feedback`.
    """

    hits: tuple[Hit, ...] = ()
    text: str = ""
    tokens: int = 0
    degraded: str | None = None
    calibrated: bool = True
    id: str | None = None

    @property
    def confidence(self) -> float:
        return max((hit.confidence for hit in self.hits), default=0.0)

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self.hits[index]

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __len__(self) -> int:
        return len(self.hits)


@dataclass(frozen=True, slots=True, kw_only=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Ingested:
    """What an ingest did. All counts but `files` are of sections."""

    files: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: tuple[Skipped, ...] = ()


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """What became of one memory in one recall. `dropped_at` is the step where it fell out, if it did."""

    engram: Engram
    dropped_at: Step | None
    reason: str
    rank: int | None = None
    score: float | None = None
    confidence: float | None = None
    signals: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Association:
    """An edge from one memory to another of its pool."""

    source: str
    target: str
    type: EdgeType
    weight: float
    activation_count: int
    created_at: datetime
    last_activated: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenConflict:
    """`newer` seems to outdate `older`, with this `chance`, and nobody has decided yet."""

    older: Engram
    newer: Engram
    chance: float
    noticed_at: datetime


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Primed:
    """`text` goes in front of the model, and is often empty. If `guarded`, the user must be asked before the tool runs.

    To learn from a turn that was never primed, make one with just `session` and `prompt`.
    """

    session: str
    prompt: str = ""
    id: str | None = None
    text: str = ""
    tokens: int = 0
    hits: tuple[Hit, ...] = ()
    guarded: bool = False
    degraded: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Learned:
    """The ids of the primed memories that the answer used, and the memories that were captured."""

    used: tuple[str, ...] = ()
    captured: tuple[Engram, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Shown:
    id: str
    why: str
    confidence: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Priming:
    """One entry in the log of what was put in front of a model. `used` is `None` until the answer is learned from."""

    id: str
    agent: str
    session: str
    at: datetime
    occasion: Occasion
    prompt: str
    tokens: int
    shown: tuple[Shown, ...]
    used: tuple[str, ...] | None = None
    captured: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Guard:
    engram: Engram
    kind: Literal["command", "path"]
    pattern: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """An agent's pool or a workspace, with its number of current memories, and the projects that lead to it."""

    name: str
    kind: Literal["agent", "workspace"]
    memories: int
    aliases: tuple[str, ...] = ()
