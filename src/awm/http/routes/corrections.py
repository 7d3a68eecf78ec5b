"""Changing a stored memory: superseding, retracting, feedback, conflicts, and what a person decides about it."""

from typing import Literal

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm import records, validation
from awm.api.inspection import Inspection
from awm.errors import InvalidInput
from awm.http import schemas
from awm.http.errors import renamed
from awm.http.requests import (
    Body,
    Caller,
    CheckoutCaller,
    EmbeddingQuery,
    Items,
    RequiredAgentQuery,
    WorkspaceQuery,
    api_router,
    reply,
    whole_id,
)
from awm.http.schemas import NewEngram, Presenter, Shape
from awm.memory import Memory
from awm.records import Origin
from awm.text.dates import timestamp
from awm.text.redaction import redact

router = api_router()


_FORMS = "Give either {oldEngramId, newEngramId} or {agentId, matchConcept, newEngram}"
_IN_NEW_ENGRAM = {name: f"newEngram.{field.alias}" for name, field in NewEngram.model_fields.items()}


class SupersedeRequest(Body):
    """Either `oldEngramId` and `newEngramId`, or `agentId`, `matchConcept` and `newEngram`."""

    agent_id: str | None = None
    workspace: str | None = None
    old_engram_id: str | None = None
    new_engram_id: str | None = None
    match_concept: str | None = None
    match_tags: Items[str] | None = None
    new_engram: NewEngram | None = None
    reason: str | None = None
    origin: Origin | None = Field(None, description="Who asks, by id. A pinned or guarded memory needs `user`.")
    include_embedding: bool | None = None


class RetractRequest(Body):
    agent_id: str
    target_engram_id: str
    workspace: str | None = None
    reason: str | None = None
    counter_content: str | None = Field(None, description="What is true instead. It is stored as a correction.")
    origin: Origin | None = Field(None, description="Of the correction.")


class SupersededById(TypedDict):
    superseded: str
    supersededBy: str
    reason: str


class SupersededByConcept(TypedDict):
    """`superseded` is null if nothing matched. The new memory is stored either way."""

    newEngram: schemas.Engram
    superseded: str | None
    supersededBy: str
    reason: str


class Cohesion(Shape):
    graph_density: float
    tag_overlap: float
    score: float
    subgraph_size: int


class Retracted(Shape):
    retracted_id: str
    correction_id: str | None
    associates_affected: int = Field(validation_alias="neighbours_affected")
    cohesion: Cohesion
    narrative_edges_inherited: int = Field(validation_alias="edges_inherited")


@router.post(
    "/memory/supersede",
    tags=["corrections"],
    response_model=SupersededById,
    responses={201: {"model": SupersededByConcept, "description": "The new memory was stored."}},
)
def supersede(body: SupersedeRequest, caller: Caller) -> Response:
    """Retires a fact that has changed: by id in favour of a stored memory, or by concept in favour of a new one."""
    if body.given("old_engram_id", "new_engram_id") and body.given("match_concept", "new_engram"):
        raise InvalidInput(f"{_FORMS}, not both.")
    view = caller.view(body.agent_id, body.workspace)
    if body.old_engram_id is not None and body.new_engram_id is not None:
        return reply(
            _by_id(view, body.old_engram_id, body.new_engram_id, body.reason or "outdated", body.origin or "agent")
        )
    if body.agent_id is not None and body.match_concept is not None and body.new_engram is not None:
        return reply(_by_concept(view, body.match_concept, body.new_engram, body), 201)
    raise InvalidInput(f"{_FORMS}, with each of its fields.")


@router.post("/memory/retract", tags=["corrections"], response_model=Retracted)
def retract(body: RetractRequest, caller: Caller) -> Response:
    """Withdraws a memory that was never true."""
    view = caller.view(body.agent_id, body.workspace)
    with renamed(id="targetEngramId", correction="counterContent", content="counterContent"):
        done = view.retract(
            body.target_engram_id, correction=body.counter_content or None, **body.given("reason", "origin")
        )
    correction_id = done.correction.id if done.correction else None
    return reply(Retracted.of(done, retracted_id=done.retracted.id, correction_id=correction_id))


def _by_id(view: Memory, old_id: str, new_id: str, reason: str, origin: Origin) -> SupersededById:
    old, new = whole_id(view, "oldEngramId", old_id), whole_id(view, "newEngramId", new_id)
    view.supersede(old, by=new, reason=reason, origin=origin)
    return SupersededById(superseded=old, supersededBy=new, reason=redact(reason))


def _by_concept(view: Memory, match: str, new: NewEngram, body: SupersedeRequest) -> SupersededByConcept:
    # The library calls both concepts `concept` when it refuses one.
    validation.text("matchConcept", match, validation.MAX_CONCEPT_CHARS)
    reason = body.reason or "resolved by concept match"
    with renamed(id="newEngram.references" if new.references else None, **_IN_NEW_ENGRAM):
        note = ({} if new.private else body.given("workspace")) | new.note()
        engram = view.supersede_concept(match, match_tags=body.match_tags or (), reason=reason, **note)
    return SupersededByConcept(
        newEngram=Presenter(view, body.include_embedding).engram(engram),
        superseded=engram.supersedes,
        supersededBy=engram.id,
        reason=redact(reason),
    )


class FeedbackRequest(Body):
    ignored = ("context",)

    engram_id: str
    useful: bool
    activation_event_id: str | None = Field(None, description="Unset, it is the last hour's latest with this hit.")
    agent_id: str | None = None
    workspace: str | None = None


class Recorded(TypedDict):
    """`confidence` is the memory's, afterwards."""

    recorded: Literal[True]
    confidence: float


@router.post("/memory/feedback", tags=["feedback"], response_model=Recorded)
def feedback(body: FeedbackRequest, caller: Caller) -> Response:
    """Moves a memory's confidence. Memories that helped with the same recall become associated."""
    view = caller.view(body.agent_id, body.workspace)
    with renamed(id="engramId", recall_id="activationEventId"):
        engram = view.feedback(body.engram_id, useful=body.useful, recall_id=body.activation_event_id or None)
    return reply(Recorded(recorded=True, confidence=engram.confidence))


class DismissRequest(Body):
    agent_id: str
    workspace: str | None = None
    old_engram_id: str
    new_engram_id: str | None = Field(None, description="Picks one, where several seem to outdate the old one.")

    def whole_ids(self, view: Memory) -> tuple[str, str | None]:
        older, newer = whole_id(view, "oldEngramId", self.old_engram_id), self.new_engram_id
        return older, None if newer is None else whole_id(view, "newEngramId", newer)


class ConfirmRequest(DismissRequest):
    reason: str | None = None


class OpenConflict(TypedDict):
    """`newer` seems to outdate `older`, with this `chance`."""

    older: schemas.Engram
    newer: schemas.Engram
    chance: float
    noticedAt: schemas.Time


class OpenConflicts(TypedDict):
    """`count` is the length of `conflicts`."""

    conflicts: list[OpenConflict]
    count: int


class Confirmed(TypedDict):
    superseded: str
    supersededBy: str


class Dismissed(TypedDict):
    dismissed: int


@router.get("/memory/conflicts", tags=["conflicts"], response_model=OpenConflicts)
def list_conflicts(
    agent_id: RequiredAgentQuery,
    caller: Caller,
    workspace: WorkspaceQuery = None,
    limit: int = 50,
    offset: int = 0,
    include_embedding: EmbeddingQuery = False,
) -> Response:
    """The conflicts that nobody has decided, newest first."""
    view = caller.view(agent_id, workspace)
    presenter = Presenter(view, include_embedding)
    conflicts = [
        OpenConflict(
            older=presenter.engram(each.older),
            newer=presenter.engram(each.newer),
            chance=each.chance,
            noticedAt=timestamp(each.noticed_at),
        )
        for each in view.conflicts.list(limit=limit, offset=offset)
    ]
    return reply(OpenConflicts(conflicts=conflicts, count=len(conflicts)))


@router.post("/memory/conflicts/confirm", tags=["conflicts"], response_model=Confirmed)
def confirm_conflict(body: ConfirmRequest, caller: Caller) -> Response:
    """Supersedes the old memory by the new one, or by the newest that seems to outdate it."""
    view = caller.view(body.agent_id, body.workspace)
    older, newer = body.whole_ids(view)
    successor = view.conflicts.confirm(older, newer, reason=body.reason or None)
    return reply(Confirmed(superseded=older, supersededBy=successor.id))


@router.post("/memory/conflicts/dismiss", tags=["conflicts"], response_model=Dismissed)
def dismiss_conflict(body: DismissRequest, caller: Caller) -> Response:
    """Both are true. Closes that conflict, or all in which the old memory is the older."""
    view = caller.view(body.agent_id, body.workspace)
    return reply(Dismissed(dismissed=view.conflicts.dismiss(*body.whole_ids(view))))


class EngramRequest(Body):
    agent_id: str
    engram_id: str
    workspace: str | None = Field(None, description="Look in this workspace too.")

    def target(self, view: Memory) -> str:
        return whole_id(view, "engramId", self.engram_id)


class ReviseRequest(EngramRequest):
    content: str
    concept: str | None = Field(None, description="The old one, if unset.")
    tags: Items[str] | None = Field(None, description="The old ones, if unset.")
    reason: str | None = None
    created_at: str | None = Field(None, description="From when it holds. The old createdAt makes it a rewording.")
    origin: Origin | None = Field(None, description="Only user may replace a pinned or guarded note.")


class PinRequest(EngramRequest):
    pinned: bool


class SettleRequest(EngramRequest):
    stage: Literal["active", "archived"] = Field(description="Only a staged memory can be archived.")


class PromoteRequest(EngramRequest):
    workspace: str = Field(description="The workspace to share it in.")


class Changed(TypedDict):
    """The memory as it now is, or its successor."""

    engram: schemas.Engram


@router.post("/memory/revise", tags=["curating"], status_code=201, response_model=Changed)
def revise(body: ReviseRequest, caller: CheckoutCaller) -> Response:
    """Supersedes a memory with new text, which keeps its class, its workspace and its pin."""
    view = caller.view(body.agent_id, body.workspace)
    details = body.given("concept", "tags", "reason", "created_at", "origin")
    return _changed(view, Inspection(view).revise(body.target(view), body.content, **details), 201)


@router.post("/memory/pin", tags=["curating"], response_model=Changed)
def pin(body: PinRequest, caller: Caller) -> Response:
    """Pins or unpins a note. It is for a person: never offer it to a model as a tool."""
    view = caller.view(body.agent_id, body.workspace)
    id = body.target(view)
    (view.pins.add if body.pinned else view.pins.remove)(id)
    return _changed(view, view.get(id))


@router.post("/memory/settle", tags=["curating"], response_model=Changed)
def settle(body: SettleRequest, caller: Caller) -> Response:
    """Keeps a staged, faded or archived memory as an active one, or archives a staged one."""
    view = caller.view(body.agent_id, body.workspace)
    inspection = Inspection(view)
    return _changed(view, (inspection.keep if body.stage == "active" else inspection.archive)(body.target(view)))


@router.post("/memory/reanchor", tags=["curating"], response_model=Changed)
def reanchor(body: EngramRequest, caller: CheckoutCaller) -> Response:
    """Says that a note still holds, and ties it to its code as that is now. It needs the checkout."""
    view = caller.view(body.agent_id, body.workspace)
    return _changed(view, Inspection(view).reanchor(body.target(view)))


@router.post("/memory/promote", tags=["curating"], status_code=201, response_model=Changed)
def promote(body: PromoteRequest, caller: Caller) -> Response:
    """Shares a private memory. The workspace gets a copy with an id of its own, and the private one is retired."""
    view = caller.view(body.agent_id, body.workspace)
    return _changed(view, view.promote(body.target(view)), 201)


def _changed(view: Memory, engram: records.Engram, status: int = 200) -> Response:
    return reply(Changed(engram=Presenter(view).engram(engram)), status)
