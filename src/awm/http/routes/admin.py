"""The server's health, the caller's key, the tickets that hand a key to the page, and sleep."""

import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Header, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.client.server import TICKET_PATH
from awm.errors import NotFound, StoreError
from awm.http import schemas
from awm.http.requests import Body, Caller, api_router, reply
from awm.http.schemas import Shape
from awm.text.dates import timestamp

router = api_router()


# Anyone may ask for /health, so its reply names no path or URL.
_DEGRADED = "A model is not loaded, or background work is failing. `awm health` tells why."


TICKET_SECONDS = 120
MAX_TICKETS = 1000


class Health(TypedDict):
    """`ready` is false only while recall's models are loading."""

    status: Literal["ok"]
    timestamp: schemas.Time
    version: str
    coordination: bool
    ready: bool
    degraded: str | None
    pendingEmbeddings: int
    pendingChecks: int


@router.get("/health", tags=["health"], response_model=Health)
def health(caller: Caller) -> Response:
    """Whether the store answers, and how much background work waits. Needs no key."""
    try:
        state = caller.view(None).health()
    except StoreError as error:
        raise StoreError("The store cannot be read. `awm health` tells why.") from error
    return reply(
        Health(
            status="ok",
            timestamp=timestamp(datetime.now(UTC)),
            version=state.version,
            coordination=caller.view(None).hive.enabled,
            ready=state.ready,
            degraded=_DEGRADED if state.degraded else None,
            pendingEmbeddings=state.pending_embeddings,
            pendingChecks=state.pending_checks,
        )
    )


class OwnKey(TypedDict):
    """The administrator may do anything, and has no id, name or lists."""

    administrator: bool
    id: str | None
    name: str | None
    agents: list[str]
    workspaces: list[str]
    readOnly: bool
    rateLimit: int | None


@router.get("/key", tags=["key"], response_model=OwnKey)
def own_key(caller: Caller) -> Response:
    """Describes the key that this request carries."""
    key = caller.view(None).key
    return reply(
        OwnKey(
            administrator=key is None,
            id=key.id if key else None,
            name=key.name if key else None,
            agents=list(key.agents) if key else [],
            workspaces=list(key.workspaces) if key else [],
            readOnly=bool(key and key.read_only),
            rateLimit=key.rate_limit if key else None,
        )
    )


class Ticket(TypedDict):
    ticket: str
    expiresInSeconds: int


class Redeemed(TypedDict):
    """`key` is null if the ticket was asked for without one."""

    key: str | None


# A link shows up in process lists and browser histories, so `awm ui` puts only a ticket in it, which works once.
# Both routes are async, so that only the event loop's thread touches the tickets.


@router.post(TICKET_PATH, tags=["key"], status_code=201, response_model=Ticket)
async def issue_ticket(request: Request) -> Response:
    """Keeps this request's key in RAM for two minutes, for whoever brings the ticket."""
    waiting, ticket = _waiting(request), secrets.token_urlsafe(24)
    if len(waiting) >= MAX_TICKETS:
        del waiting[next(iter(waiting))]
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    key = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key")
    waiting[ticket] = time.monotonic() + TICKET_SECONDS, key
    return reply(Ticket(ticket=ticket, expiresInSeconds=TICKET_SECONDS), 201)


@router.get("/key/redeem", tags=["key"], response_model=Redeemed)
async def redeem_ticket(request: Request, ticket: Annotated[str, Header(alias="X-Ticket")]) -> Response:
    """Gives the key that the ticket stands for, once. Needs no key."""
    if (found := _waiting(request).pop(ticket, None)) is None:
        raise NotFound("That link was already used, or is more than two minutes old. Run `awm ui` again.")
    response = reply(Redeemed(key=found[1]))
    response.headers["Cache-Control"] = "no-store"
    return response


def _waiting(request: Request) -> dict[str, tuple[float, str | None]]:
    """By ticket, when it expires and its key. The oldest is first."""
    now, state = time.monotonic(), request.app.state
    unexpired = {ticket: entry for ticket, entry in getattr(state, "tickets", {}).items() if entry[0] > now}
    state.tickets = unexpired
    return unexpired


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


class Consolidated(Shape):
    """`memoriesForgotten` is always 0: sleep deletes no memory."""

    clusters_found: int
    edges_strengthened: int
    edges_created: int
    bridges_created: int
    edges_decayed: int
    edges_pruned: int
    edges_normalized: int
    memories_forgotten: int
    memories_archived: int
    memories_faded: int
    redundancy_pruned: int
    confidence_adjusted: int
    staging_promoted: int
    staging_discarded: int
    engrams_processed: int
    syntheses_created: int
    evicted: int
    dry_run: bool


class Evicted(Shape):
    evicted: int
    edges_pruned: int


class Decayed(Shape):
    edges_decayed: int
    edges_pruned: int


class Shifted(TypedDict):
    shifted: int
    days: float


@router.post("/system/consolidate", tags=["system"], response_model=Consolidated)
def consolidate(body: ConsolidateRequest, caller: Caller) -> Response:
    """Sleeps: groups and links what is new, and lets what is unused sink. No text is changed or deleted."""
    done = caller.view(body.agent_id, body.workspace).consolidate(**body.given("dry_run"))
    return reply(Consolidated.of(done, memories_forgotten=0, dry_run=bool(body.dry_run)))


@router.post("/system/evict", tags=["system"], response_model=Evicted)
def evict(body: EvictRequest, caller: Caller) -> Response:
    """Archives what is over the cap, and trims hubs' edges."""
    done = caller.view(body.agent_id, body.workspace).sleep.evict(body.max_active)
    return reply(Evicted.of(done))


@router.post("/system/decay", tags=["system"], response_model=Decayed)
def decay(body: DecayRequest, caller: Caller) -> Response:
    """Weakens learned edges by the time since their last use."""
    done = caller.view(body.agent_id, body.workspace).sleep.decay_edges(**body.given("half_life_days"))
    return reply(Decayed.of(done))


@router.post("/system/time-warp", tags=["system"], response_model=Shifted)
def time_warp(body: TimeWarpRequest, caller: Caller) -> Response:
    """Backdates every memory and edge for good. It is meant for experiments."""
    shifted = caller.view(body.agent_id, body.workspace).sleep.time_warp(body.days)
    return reply(Shifted(shifted=shifted, days=body.days))
