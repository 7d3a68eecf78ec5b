"""An agent's id, its figures and its log."""

from datetime import timedelta
from typing import Annotated
from uuid import uuid4

from fastapi import Query, Response
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from awm import scoring, validation
from awm.api.inspection import Inspection
from awm.http import schemas
from awm.http.errors import renamed
from awm.http.requests import AgentPath, Body, Caller, WorkspaceQuery, api_router, reply
from awm.http.schemas import Shape
from awm.recall.request import Request
from awm.sleep import consolidate, schedule
from awm.write import compare

router = api_router("agents")

ZeroIfNone = Annotated[float, BeforeValidator(lambda value: value or 0)]

_MILLISECOND = timedelta(milliseconds=1)

# Our defaults, under the original's names. 0 stands for a cap or a timer that does not exist.
_CONFIG = {
    "salienceThreshold": scoring.ACTIVE_FROM,
    "stagingThreshold": scoring.STAGING_FROM,
    "stagingTtlMs": scoring.STAGING_TTL // _MILLISECOND,
    "maxActiveEngrams": 0,
    "maxStagingEngrams": 0,
    "maxEdgesPerEngram": scoring.MAX_EDGES,
    "activationLimit": Request.limit,
    "hebbianRate": scoring.HEBBIAN_RATE,
    "decayExponent": 0.5,
    "edgeDecayHalfLifeDays": scoring.HALF_LIFE_DAYS,
    "connectionThreshold": compare.SIMILAR_COSINE,
    "connectionCheckIntervalMs": 0,
    "consolidationIntervalMs": schedule.IDLE // _MILLISECOND,
    "consolidationSimilarity": consolidate.JOINING_COSINE,
    "feedbackPositiveBoost": scoring.USEFUL_STEP,
    "feedbackNegativePenalty": -scoring.UNHELPFUL_STEP,
}


class RegisterRequest(Body):
    name: str | None = None


class Registered(TypedDict):
    id: str
    name: str | None
    config: dict[str, float]


class Counts(Shape):
    """The stages count current memories only."""

    active: int
    staging: int
    retracted: int
    total: int
    fading: int
    archived: int
    superseded: int


class Stats(Shape):
    agent_id: str
    engrams: Counts
    associations: int
    avg_confidence: float = Field(validation_alias="mean_confidence")
    open_conflicts: int


class Metrics(Shape):
    """A mean or a share of nothing is 0."""

    agent_id: str
    timestamp: schemas.Time = Field(validation_alias="at")
    window: str
    activation_count: int = Field(validation_alias="recalls")
    avg_precision_at_k: ZeroIfNone = Field(validation_alias="precision")
    avg_latency_ms: ZeroIfNone = Field(validation_alias="mean_latency_ms")
    p95_latency_ms: ZeroIfNone
    total_edges: int = Field(validation_alias="edges")
    edges_used_in_activation: int = Field(validation_alias="edges_used")
    edge_utility_rate: ZeroIfNone = Field(validation_alias="edge_utility")
    avg_edge_survival_days: ZeroIfNone = Field(validation_alias="mean_edge_age_days")
    total_staged: int = Field(validation_alias="staged")
    promoted_count: int = Field(validation_alias="promoted")
    discarded_count: int = Field(validation_alias="discarded")
    promotion_precision: ZeroIfNone = Field(validation_alias="staging_precision")
    discard_regret: int
    active_engram_count: int
    staging_engram_count: int
    retracted_count: int
    consolidated_count: int = Field(validation_alias="syntheses")
    avg_confidence: float
    stale_usage_count: int = Field(validation_alias="stale_hits")
    retraction_rate: ZeroIfNone
    p50_latency_ms: ZeroIfNone
    write_count: int = Field(validation_alias="writes")
    reinforced_count: int = Field(validation_alias="reinforced")
    feedback_count: int = Field(validation_alias="feedback")


class Measured(TypedDict):
    metrics: Metrics


class ActivityLine(Shape):
    """It holds ids and queries, and never a memory's text."""

    at: schemas.Time
    event: str
    engram_ids: list[str] = Field(validation_alias="memory_ids")
    activation_event_id: str | None = Field(validation_alias="recall_id")
    session_id: str | None
    context: str | None = Field(validation_alias="query")
    latency_ms: float | None


class ActivityLog(TypedDict):
    agentId: str
    activity: list[ActivityLine]


@router.post("/agent/register", status_code=201, response_model=Registered)
def register(body: RegisterRequest) -> Response:
    """Makes up an id, and stores nothing. Any name will do as an `agentId` without it."""
    name = validation.name("name", body.name) if body.name else None
    return reply(Registered(id=str(uuid4()), name=name, config=_CONFIG), 201)


@router.get("/agent/{agentId:path}/stats", response_model=Stats)
def stats(agent_id: AgentPath, caller: Caller, workspace: WorkspaceQuery = None) -> Response:
    """What the agent holds."""
    held = caller.view(agent_id, workspace).stats()
    return reply(Stats.of(held, agent_id=agent_id, engrams=held))


@router.get("/agent/{agentId:path}/metrics", response_model=Measured)
def metrics(agent_id: AgentPath, caller: Caller, window: float = 24, workspace: WorkspaceQuery = None) -> Response:
    """How well the memory has served in the last `window` hours."""
    view = caller.view(agent_id, workspace)
    with renamed(hours="window"):
        served = view.metrics(window)
    held = view.stats()
    figures = Metrics.of(
        served,
        agent_id=agent_id,
        window=f"{window:g}h" if window <= 24 or window % 24 else f"{window / 24:g}d",
        active_engram_count=held.active,
        staging_engram_count=held.staging,
        retracted_count=held.retracted,
        avg_confidence=held.mean_confidence,
    )
    return reply(Measured(metrics=figures))


@router.get("/agent/{agentId:path}/activity", response_model=ActivityLog)
def activity(agent_id: AgentPath, caller: Caller, limit: int = 50) -> Response:
    """The agent's log, newest first."""
    lines = [ActivityLine.of(line) for line in caller.view(agent_id).activity(limit)]
    return reply(ActivityLog(agentId=agent_id, activity=lines))


class Period(Shape):
    """`tokens` were put in front of prompts. Of the `judged` memories, whose turn was learned from, `used` were."""

    start: schemas.Time
    writes: int
    recalls: int
    tokens: int
    judged: int
    used: int
    p50_latency_ms: float | None
    p95_latency_ms: float | None


class Series(Shape):
    """Before `loggedFrom`, unless it is null, the logs have been rotated away, and only `writes` is whole."""

    periods: list[Period]
    total: Period
    logged_from: schemas.Time | None


@router.get("/agent/{agentId:path}/series", response_model=Series)
def series(
    agent_id: AgentPath,
    caller: Caller,
    workspace: WorkspaceQuery = None,
    periods: int = 24,
    hours: Annotated[int, Query(description="The length of one period.")] = 1,
    until: Annotated[str | None, Query(description="When the last period ends, in ISO 8601. Now, if unset.")] = None,
) -> Response:
    """Writes, recalls, tokens and latency by period, oldest first."""
    return reply(Series.of(Inspection(caller.view(agent_id, workspace)).series(periods, hours, until)))
