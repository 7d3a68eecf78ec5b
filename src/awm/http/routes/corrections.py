"""Superseding a fact that changed, and retracting one that was wrong."""

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm import checks
from awm.errors import InvalidInput
from awm.http import shapes
from awm.http.bodies import Body, Items
from awm.http.failures import spelled
from awm.http.notes import NewEngram
from awm.http.presenting import Presenter
from awm.http.routing import Caller, reply, topic
from awm.memory import Memory
from awm.records import Origin
from awm.text.redaction import redact

router = topic("corrections")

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

    newEngram: shapes.Engram
    superseded: str | None
    supersededBy: str
    reason: str


class Cohesion(TypedDict):
    graphDensity: float
    tagOverlap: float
    score: float
    subgraphSize: int


class Retracted(TypedDict):
    retractedId: str
    correctionId: str | None
    associatesAffected: int
    cohesion: Cohesion
    narrativeEdgesInherited: int


@router.post(
    "/memory/supersede",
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


@router.post("/memory/retract", response_model=Retracted)
def retract(body: RetractRequest, caller: Caller) -> Response:
    """Withdraws a memory that was never true."""
    view = caller.view(body.agent_id, body.workspace)
    with spelled(id="targetEngramId", correction="counterContent", content="counterContent"):
        done = view.retract(
            body.target_engram_id, correction=body.counter_content or None, **body.given("reason", "origin")
        )
    return reply(
        Retracted(
            retractedId=done.retracted.id,
            correctionId=done.correction.id if done.correction else None,
            associatesAffected=done.neighbours_affected,
            cohesion=Cohesion(
                graphDensity=done.cohesion.graph_density,
                tagOverlap=done.cohesion.tag_overlap,
                score=done.cohesion.score,
                subgraphSize=done.cohesion.subgraph_size,
            ),
            narrativeEdgesInherited=done.edges_inherited,
        )
    )


def _by_id(view: Memory, old_id: str, new_id: str, reason: str, origin: Origin) -> SupersededById:
    # Each is looked up alone, so that a refusal can say which of the two is at fault.
    with spelled(id="oldEngramId"):
        old = view.get(old_id)
    with spelled(id="newEngramId"):
        new = view.get(new_id)
    view.supersede(old.id, by=new.id, reason=reason, origin=origin)
    return SupersededById(superseded=old.id, supersededBy=new.id, reason=redact(reason))


def _by_concept(view: Memory, match: str, new: NewEngram, body: SupersedeRequest) -> SupersededByConcept:
    # The library calls both concepts `concept` when it refuses one.
    checks.text("matchConcept", match, checks.MAX_CONCEPT_CHARS)
    reason = body.reason or "resolved by concept match"
    with spelled(id="newEngram.references" if new.references else None, **_IN_NEW_ENGRAM):
        note = ({} if new.private else body.given("workspace")) | new.note()
        engram = view.supersede_concept(match, match_tags=body.match_tags or (), reason=reason, **note)
    return SupersededByConcept(
        newEngram=Presenter(view, body.include_embedding).engram(engram),
        superseded=engram.supersedes,
        supersededBy=engram.id,
        reason=redact(reason),
    )
