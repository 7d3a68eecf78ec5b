"""The JSON of the library's records. The keys are the original's, with our additions last.

The one place where the library's records become JSON.

A memory to be written, as every route that writes one receives it.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired
from uuid import NAMESPACE_URL, uuid5

from pydantic import AliasChoices, Field
from typing_extensions import TypedDict

from awm import records, validation
from awm.http.requests import Body, Items
from awm.memory import Memory
from awm.records import (
    EdgeType,
    EventType,
    MemoryClass,
    MemoryType,
    Origin,
    Priority,
    Reference,
    ReferenceType,
    Stage,
    Status,
    TaskStatus,
)
from awm.text.dates import timestamp

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]

# The original's names for recall's signals, in `why`.
_LABELS = {"keywords": "text", "meaning": "vector", "use": "decay"}

_TAG_PREFIXES = {
    "project": "proj=",
    "topic": "topic=",
    "source": "src=",
    "confidence_level": "conf=",
    "intent": "intent=",
}


class SalienceFeatures(TypedDict):
    surprise: float
    decisionMade: bool
    causalDepth: float
    resolutionEffort: float
    eventType: EventType


class ShapesReference(TypedDict):
    type: ReferenceType
    matchEngramId: str | None
    matchConcept: str | None
    matchTags: list[str]


class Source(TypedDict):
    path: str
    line: int


class Anchor(TypedDict):
    """Code that a memory names, as it was when the memory was written."""

    path: str
    symbol: str | None
    fingerprint: str
    commit: str | None


class AnchorState(TypedDict):
    """What has become of that code. Only a process that sees the checkout can tell."""

    path: str
    symbol: str | None
    state: Literal["fresh", "changed", "moved", "missing"]
    movedTo: str | None


class Engram(TypedDict):
    """A stored memory. `embedding` is null unless `includeEmbedding` is set and the vector has been made."""

    id: str
    agentId: str
    concept: str
    content: str
    embedding: list[float] | None
    confidence: float
    salience: float
    accessCount: int
    lastAccessed: Time
    createdAt: Time
    salienceFeatures: SalienceFeatures
    reasonCodes: list[str]
    stage: Stage
    ttl: int | None
    retracted: bool
    retractedBy: str | None
    retractedAt: Time | None
    tags: list[str]
    episodeId: str | None
    memoryClass: MemoryClass
    memoryType: MemoryType
    supersededBy: str | None
    supersedes: str | None
    taskStatus: TaskStatus | None
    taskPriority: Priority | None
    blockedBy: str | None
    sequence: int | None
    references: list[ShapesReference] | None
    origin: Origin
    workspace: str | None
    status: Status
    recordedAt: Time
    source: Source | None
    sessionId: str | None
    retiredAt: Time | None
    retiredReason: str | None
    anchors: list[Anchor]
    branch: str | None


class Listing(TypedDict):
    """`count` is the length of `results`."""

    results: list[Engram]
    count: int


class Association(TypedDict):
    """`id` follows from the ends and the type. `confidence` is the weight, up to 1."""

    id: str
    fromEngramId: str
    toEngramId: str
    weight: float
    confidence: float
    type: EdgeType
    activationCount: int
    createdAt: Time
    lastActivated: Time


class Revision(TypedDict):
    """A wording that a memory has had or has absorbed."""

    engramId: str
    concept: str
    content: str
    tags: list[str]
    origin: Origin
    recordedAt: Time


class PhaseScores(TypedDict):
    """A signal that played no part is 0."""

    textMatch: float
    vectorMatch: float
    decayScore: float
    hebbianBoost: float
    graphBoost: float
    confidenceGate: float
    composite: float
    rerankerScore: float
    identifiers: float
    context: float
    person: float
    time: float
    brevity: float
    copies: float
    newer: float


class Replaced(TypedDict):
    id: str
    text: str
    reason: str | None
    date: Time


class Hit(TypedDict):
    """A recalled memory. `summary` is present where less than the whole content is handed over."""

    engram: Engram
    score: float
    phaseScores: PhaseScores
    why: str
    associations: list[Association]
    confidence: float
    summary: NotRequired[str]
    conflictsWith: list[str]
    outdatedBy: str | None
    anchors: list[AnchorState]
    replaces: NotRequired[Replaced]


def association(edge: records.Association) -> Association:
    return {
        "id": str(uuid5(NAMESPACE_URL, f"awm:edge:{edge.source}:{edge.target}:{edge.type}")),
        "fromEngramId": edge.source,
        "toEngramId": edge.target,
        "weight": edge.weight,
        "confidence": min(edge.weight, 1.0),
        "type": edge.type,
        "activationCount": edge.activation_count,
        "createdAt": timestamp(edge.created_at),
        "lastActivated": timestamp(edge.last_activated),
    }


class Presenter:
    """Shapes records as one request asked for them."""

    def __init__(self, view: Memory, include_embedding: bool | None = False) -> None:
        self._view = view
        self._include_embedding = include_embedding

    def engram(self, engram: records.Engram) -> Engram:
        features = engram.features
        return {
            "id": engram.id,
            "agentId": engram.agent,
            "concept": engram.concept,
            "content": engram.content,
            "embedding": self._view.embedding(engram.id) if self._include_embedding else None,
            "confidence": engram.confidence,
            "salience": engram.salience,
            "accessCount": engram.access_count,
            "lastAccessed": timestamp(engram.last_accessed),
            "createdAt": timestamp(engram.created_at),
            "salienceFeatures": {
                "surprise": features.surprise,
                "decisionMade": features.decision_made,
                "causalDepth": features.causal_depth,
                "resolutionEffort": features.resolution_effort,
                "eventType": features.event_type,
            },
            "reasonCodes": list(engram.reason_codes),
            "stage": engram.stage,
            "ttl": engram.ttl_ms,
            "retracted": engram.status == "retracted",
            "retractedBy": engram.retracted_by,
            "retractedAt": timestamp(engram.retracted_at) if engram.retracted_at else None,
            "tags": list(engram.tags),
            "episodeId": engram.episode_id,
            "memoryClass": engram.memory_class,
            "memoryType": engram.memory_type,
            "supersededBy": engram.superseded_by,
            "supersedes": engram.supersedes,
            "taskStatus": engram.task_status,
            "taskPriority": engram.task_priority,
            "blockedBy": engram.blocked_by,
            "sequence": engram.sequence,
            "references": [_reference(each) for each in engram.references] or None,
            "origin": engram.origin,
            "workspace": engram.workspace,
            "status": engram.status,
            "recordedAt": timestamp(engram.recorded_at),
            "source": {"path": engram.source.path, "line": engram.source.line} if engram.source else None,
            "sessionId": engram.session_id,
            "retiredAt": timestamp(engram.retired_at) if engram.retired_at else None,
            "retiredReason": engram.retired_reason,
            "anchors": [_anchor(each) for each in engram.anchors],
            "branch": engram.branch,
        }

    def listing(self, engrams: Sequence[records.Engram]) -> Listing:
        return {"results": [self.engram(engram) for engram in engrams], "count": len(engrams)}

    def hit(self, hit: records.Hit) -> Hit:
        signals = [f"{_LABELS.get(name, name)}={value:.2f}" for name, value in hit.signals.items()]
        shaped: Hit = {
            "engram": self.engram(hit.engram),
            "score": hit.score,
            "phaseScores": phase_scores(hit.score, hit.signals),
            "why": " | ".join([f"composite={hit.score:.3f}", *signals]),
            "associations": [],
            "confidence": hit.confidence,
            "conflictsWith": list(hit.conflicts_with),
            "outdatedBy": hit.outdated_by,
            "anchors": [anchor_state(each) for each in hit.anchors],
        }
        if hit.summary is not None:
            shaped["summary"] = hit.summary
        if old := hit.replaces:
            shaped["replaces"] = {"id": old.id, "text": old.text, "reason": old.reason, "date": timestamp(old.date)}
        return shaped

    def revision(self, revision: records.Revision) -> Revision:
        return {
            "engramId": revision.memory_id,
            "concept": revision.concept,
            "content": revision.content,
            "tags": list(revision.tags),
            "origin": revision.origin,
            "recordedAt": timestamp(revision.recorded_at),
        }


def _anchor(anchor: records.Anchor) -> Anchor:
    return {"path": anchor.path, "symbol": anchor.symbol, "fingerprint": anchor.fingerprint, "commit": anchor.commit}


def anchor_state(anchor: records.AnchorState) -> AnchorState:
    return {"path": anchor.path, "symbol": anchor.symbol, "state": anchor.state, "movedTo": anchor.moved_to}


def _reference(reference: records.Reference) -> ShapesReference:
    return {
        "type": reference.type,
        "matchEngramId": reference.id,
        "matchConcept": reference.concept,
        "matchTags": list(reference.tags),
    }


def phase_scores(score: float, signals: Mapping[str, float]) -> PhaseScores:
    return {
        "textMatch": signals.get("keywords", 0.0),
        "vectorMatch": signals.get("meaning", 0.0),
        "decayScore": signals.get("use", 0.0),
        "hebbianBoost": signals.get("links", 0.0),
        "graphBoost": signals.get("graph", 0.0),
        "confidenceGate": signals.get("standing", 0.0),
        "composite": score,
        "rerankerScore": signals.get("reranker", 0.0),
        "identifiers": signals.get("identifiers", 0.0),
        "context": signals.get("context", 0.0),
        "person": signals.get("person", 0.0),
        "time": signals.get("time", 0.0),
        "brevity": signals.get("brevity", 0.0),
        "copies": signals.get("copies", 0.0),
        "newer": signals.get("newer", 0.0),
    }


class NewReference(Body):
    """Points to another memory, by id or by concept and tags."""

    type: ReferenceType
    match_engram_id: str | None = None
    match_concept: str | None = None
    match_tags: Items[str] | None = None

    def record(self) -> Reference:
        return Reference(self.type, self.match_engram_id, self.match_concept, self.match_tags or ())


class NewEngram(Body):
    ignored = ("embed",)

    concept: str = Field(description="A short title.")
    content: str
    tags: Items[str] | None = None
    memory_class: MemoryClass | None = Field(None, validation_alias=AliasChoices("memory_class", "memoryClass"))
    memory_type: MemoryType | None = None
    origin: Origin | None = None
    confidence: float | None = None
    created_at: str | None = Field(None, description="When the fact began to hold, in ISO 8601. Now, if unset.")
    session_id: str | None = Field(None, description="Also becomes the tag sid=.")
    workspace: str | None = Field(None, description="Shares the memory in this workspace.")
    private: bool | None = Field(None, description="Keeps it out of every workspace, whatever would share it.")
    sequence: int | None = None
    references: Items[NewReference] | None = None
    event_type: EventType | None = None
    decision_made: bool | None = None
    surprise: float | None = None
    causal_depth: float | None = None
    resolution_effort: float | None = None
    project: str | None = Field(None, description="Becomes the tag proj=.")
    topic: str | None = Field(None, description="Becomes the tag topic=.")
    source: str | None = Field(None, description="Becomes the tag src=.")
    confidence_level: str | None = Field(None, description="Becomes the tag conf=.")
    intent: str | None = Field(None, description="Becomes the tag intent=.")

    def note(self) -> dict[str, Any]:
        """The fields of the library's `Note` that the caller set."""
        note = self.given(*_NOTE_FIELDS)
        if shorthands := self._shorthand_tags():
            note["tags"] = [*(self.tags or ()), *shorthands]
        if self.references:
            note["references"] = [reference.record() for reference in self.references]
        return note

    def _shorthand_tags(self) -> list[str]:
        # Checked here, because the library would blame a position in `tags` that the caller never sent.
        return [
            prefix + validation.text(name, value, validation.MAX_TAG_CHARS - len(prefix))
            for name, prefix in _TAG_PREFIXES.items()
            if (value := getattr(self, name))
        ]


_NOTE_FIELDS = [name for name in NewEngram.model_fields if name not in _TAG_PREFIXES]
