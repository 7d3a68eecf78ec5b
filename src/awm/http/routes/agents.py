"""An agent's id, and how its memory is doing."""

from datetime import timedelta
from uuid import uuid4

from fastapi import Response
from typing_extensions import TypedDict

from awm import checks
from awm.cognition import ageing, graph, learning, salience
from awm.http import shapes
from awm.http.bodies import Body
from awm.http.failures import spelled
from awm.http.routing import AgentPath, Caller, WorkspaceQuery, reply, topic
from awm.recall.request import Request
from awm.sleep import clustering, schedule
from awm.text.timestamps import timestamp
from awm.writing import linking

router = topic("agents")

_MILLISECOND = timedelta(milliseconds=1)

# Our defaults, under the original's names. 0 stands for a cap or a timer that does not exist.
_CONFIG = {
    "salienceThreshold": salience.ACTIVE_FROM,
    "stagingThreshold": salience.STAGING_FROM,
    "stagingTtlMs": ageing.STAGING_TTL // _MILLISECOND,
    "maxActiveEngrams": 0,
    "maxStagingEngrams": 0,
    "maxEdgesPerEngram": graph.MAX_EDGES,
    "activationLimit": Request.limit,
    "hebbianRate": graph.HEBBIAN_RATE,
    "decayExponent": 0.5,
    "edgeDecayHalfLifeDays": graph.HALF_LIFE_DAYS,
    "connectionThreshold": linking.SIMILAR_COSINE,
    "connectionCheckIntervalMs": 0,
    "consolidationIntervalMs": schedule.IDLE // _MILLISECOND,
    "consolidationSimilarity": clustering.JOINING_COSINE,
    "feedbackPositiveBoost": learning.USEFUL_STEP,
    "feedbackNegativePenalty": -learning.UNHELPFUL_STEP,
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
    timestamp: shapes.Time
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

    at: shapes.Time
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
    name = checks.name("name", body.name) if body.name else None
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
    with spelled(hours="window"):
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
