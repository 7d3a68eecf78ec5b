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
Granularity = Literal["full", "compact", "auto"]
SortKey = Literal["last_accessed", "created_at", "sequence", "salience", "confidence"]
Order = Literal["asc", "desc"]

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

    @property
    def status(self) -> Status:
        """`removed` is a memory that stopped holding with no successor, such as a section that left its file."""
        if self.retracted_at:
            return "retracted"
        if self.superseded_by:
            return "superseded"
        return "removed" if self.retired_at else "current"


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
class Retraction:
    retracted: Engram
    correction: Engram | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Replaced:
    """What a hit's memory took the place of."""

    id: str
    text: str
    reason: str | None
    date: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """A recalled memory. `summary` is set where less than the whole content is handed over."""

    engram: Engram
    score: float
    confidence: float
    signals: Mapping[str, float] = field(default_factory=dict)
    summary: str | None = None
    replaces: Replaced | None = None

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
    """The hits, best first. `text` is what goes into a prompt, and `degraded` says what recall had to do without."""

    hits: tuple[Hit, ...] = ()
    text: str = ""
    tokens: int = 0
    degraded: str | None = None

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
