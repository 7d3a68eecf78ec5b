"""An agent's id, and how its memory is doing.

An agent's figures over time.
"""

from datetime import timedelta
from typing import Annotated
from uuid import uuid4

from fastapi import Query, Response
from typing_extensions import TypedDict

from awm import scoring, validation
from awm.api.inspection import Inspection
from awm.http import schemas
from awm.http.errors import renamed
from awm.http.requests import AgentPath, Body, Caller, WorkspaceQuery, api_router, reply
from awm.recall.request import Request
from awm.records import recall
from awm.sleep import consolidate, schedule
from awm.text.dates import timestamp
from awm.write import compare

router = api_router("agents")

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


class Counts(TypedDict):
    """The stages count current memories only."""

    active: int
    staging: int
    retracted: int
    total: int
    fading: int
    archived: int
    superseded: int


class Stats(TypedDict):
    agentId: str
    engrams: Counts
    associations: int
    avgConfidence: float
    openConflicts: int


class Metrics(TypedDict):
    """A mean or a share of nothing is 0."""

    agentId: str
    timestamp: schemas.Time
    window: str
    activationCount: int
    avgPrecisionAtK: float
    avgLatencyMs: float
    p95LatencyMs: float
    totalEdges: int
    edgesUsedInActivation: int
    edgeUtilityRate: float
    avgEdgeSurvivalDays: float
    totalStaged: int
    promotedCount: int
    discardedCount: int
    promotionPrecision: float
    discardRegret: int
    activeEngramCount: int
    stagingEngramCount: int
    retractedCount: int
    consolidatedCount: int
    avgConfidence: float
    staleUsageCount: int
    retractionRate: float
    p50LatencyMs: float
    writeCount: int
    reinforcedCount: int
    feedbackCount: int


class Measured(TypedDict):
    metrics: Metrics


class ActivityLine(TypedDict):
    """It holds ids and queries, and never a memory's text."""

    at: schemas.Time
    event: str
    engramIds: list[str]
    activationEventId: str | None
    sessionId: str | None
    context: str | None
    latencyMs: float | None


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
    return reply(
        Stats(
            agentId=agent_id,
            engrams=Counts(
                active=held.active,
                staging=held.staging,
                retracted=held.retracted,
                total=held.total,
                fading=held.fading,
                archived=held.archived,
                superseded=held.superseded,
            ),
            associations=held.associations,
            avgConfidence=held.mean_confidence,
            openConflicts=held.open_conflicts,
        )
    )


@router.get("/agent/{agentId:path}/metrics", response_model=Measured)
def metrics(agent_id: AgentPath, caller: Caller, window: float = 24, workspace: WorkspaceQuery = None) -> Response:
    """How well the memory has served in the last `window` hours."""
    view = caller.view(agent_id, workspace)
    with renamed(hours="window"):
        served = view.metrics(window)
    held = view.stats()
    figures = Metrics(
        agentId=agent_id,
        timestamp=timestamp(served.at),
        window=f"{window:g}h" if window <= 24 or window % 24 else f"{window / 24:g}d",
        activationCount=served.recalls,
        avgPrecisionAtK=served.precision or 0,
        avgLatencyMs=served.mean_latency_ms or 0,
        p95LatencyMs=served.p95_latency_ms or 0,
        totalEdges=served.edges,
        edgesUsedInActivation=served.edges_used,
        edgeUtilityRate=served.edge_utility or 0,
        avgEdgeSurvivalDays=served.mean_edge_age_days or 0,
        totalStaged=served.staged,
        promotedCount=served.promoted,
        discardedCount=served.discarded,
        promotionPrecision=served.staging_precision or 0,
        discardRegret=served.discard_regret,
        activeEngramCount=held.active,
        stagingEngramCount=held.staging,
        retractedCount=held.retracted,
        consolidatedCount=served.syntheses,
        avgConfidence=held.mean_confidence,
        staleUsageCount=served.stale_hits,
        retractionRate=served.retraction_rate or 0,
        p50LatencyMs=served.p50_latency_ms or 0,
        writeCount=served.writes,
        reinforcedCount=served.reinforced,
        feedbackCount=served.feedback,
    )
    return reply(Measured(metrics=figures))


@router.get("/agent/{agentId:path}/activity", response_model=ActivityLog)
def activity(agent_id: AgentPath, caller: Caller, limit: int = 50) -> Response:
    """The agent's log, newest first."""
    lines = [
        ActivityLine(
            at=timestamp(line.at),
            event=line.event,
            engramIds=list(line.memory_ids),
            activationEventId=line.recall_id,
            sessionId=line.session_id,
            context=line.query,
            latencyMs=line.latency_ms,
        )
        for line in caller.view(agent_id).activity(limit)
    ]
    return reply(ActivityLog(agentId=agent_id, activity=lines))


class Period(TypedDict):
    """`tokens` were put in front of prompts. Of the `judged` memories, whose turn was learned from, `used` were."""

    start: schemas.Time
    writes: int
    recalls: int
    tokens: int
    judged: int
    used: int
    p50LatencyMs: float | None
    p95LatencyMs: float | None


class Series(TypedDict):
    """Before `loggedFrom`, unless it is null, the logs have been rotated away, and only `writes` is whole."""

    periods: list[Period]
    total: Period
    loggedFrom: schemas.Time | None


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
    found = Inspection(caller.view(agent_id, workspace)).series(periods, hours, until)
    logged_from = timestamp(found.logged_from) if found.logged_from else None
    return reply(Series(periods=list(map(_period, found.periods)), total=_period(found.total), loggedFrom=logged_from))


def _period(period: recall.Period) -> Period:
    return Period(
        start=timestamp(period.start),
        writes=period.writes,
        recalls=period.recalls,
        tokens=period.tokens,
        judged=period.judged,
        used=period.used,
        p50LatencyMs=period.p50_latency_ms,
        p95LatencyMs=period.p95_latency_ms,
    )
