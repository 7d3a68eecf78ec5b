"""Sleep, whole or a step at a time."""

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.http.bodies import Body
from awm.http.routing import Caller, reply, topic

router = topic("system")


class SystemRequest(Body):
    agent_id: str
    workspace: str | None = Field(None, description="Act on this workspace too.")


class ConsolidateRequest(SystemRequest):
    dry_run: bool | None = Field(None, description="Counts what would be done, and changes nothing.")


class EvictRequest(SystemRequest):
    max_active: int | None = Field(None, description="The cap. AWM_MAX_ACTIVE, if unset, and without that, none.")


class DecayRequest(SystemRequest):
    half_life_days: float | None = Field(None, description="7, if unset.")


class TimeWarpRequest(SystemRequest):
    days: float


class Consolidated(TypedDict):
    """`memoriesForgotten` is always 0: sleep deletes no memory."""

    clustersFound: int
    edgesStrengthened: int
    edgesCreated: int
    bridgesCreated: int
    edgesDecayed: int
    edgesPruned: int
    edgesNormalized: int
    memoriesForgotten: int
    memoriesArchived: int
    memoriesFaded: int
    redundancyPruned: int
    confidenceAdjusted: int
    stagingPromoted: int
    stagingDiscarded: int
    engramsProcessed: int
    synthesesCreated: int
    evicted: int
    dryRun: bool


class Evicted(TypedDict):
    evicted: int
    edgesPruned: int


class Decayed(TypedDict):
    edgesDecayed: int
    edgesPruned: int


class Shifted(TypedDict):
    shifted: int
    days: float


@router.post("/system/consolidate", response_model=Consolidated)
def consolidate(body: ConsolidateRequest, caller: Caller) -> Response:
    """Sleeps: groups and links what is new, and lets what is unused sink. No text is changed or deleted."""
    done = caller.view(body.agent_id, body.workspace).consolidate(**body.given("dry_run"))
    return reply(
        Consolidated(
            clustersFound=done.clusters_found,
            edgesStrengthened=done.edges_strengthened,
            edgesCreated=done.edges_created,
            bridgesCreated=done.bridges_created,
            edgesDecayed=done.edges_decayed,
            edgesPruned=done.edges_pruned,
            edgesNormalized=done.edges_normalized,
            memoriesForgotten=0,
            memoriesArchived=done.memories_archived,
            memoriesFaded=done.memories_faded,
            redundancyPruned=done.redundancy_pruned,
            confidenceAdjusted=done.confidence_adjusted,
            stagingPromoted=done.staging_promoted,
            stagingDiscarded=done.staging_discarded,
            engramsProcessed=done.engrams_processed,
            synthesesCreated=done.syntheses_created,
            evicted=done.evicted,
            dryRun=bool(body.dry_run),
        )
    )


@router.post("/system/evict", response_model=Evicted)
def evict(body: EvictRequest, caller: Caller) -> Response:
    """Archives what is over the cap, and trims hubs' edges."""
    done = caller.view(body.agent_id, body.workspace).sleep.evict(body.max_active)
    return reply(Evicted(evicted=done.evicted, edgesPruned=done.edges_pruned))


@router.post("/system/decay", response_model=Decayed)
def decay(body: DecayRequest, caller: Caller) -> Response:
    """Weakens learned edges by the time since their last use."""
    done = caller.view(body.agent_id, body.workspace).sleep.decay_edges(**body.given("half_life_days"))
    return reply(Decayed(edgesDecayed=done.edges_decayed, edgesPruned=done.edges_pruned))


@router.post("/system/time-warp", response_model=Shifted)
def time_warp(body: TimeWarpRequest, caller: Caller) -> Response:
    """Backdates every memory and edge for good. It is meant for experiments."""
    shifted = caller.view(body.agent_id, body.workspace).sleep.time_warp(body.days)
    return reply(Shifted(shifted=shifted, days=body.days))
