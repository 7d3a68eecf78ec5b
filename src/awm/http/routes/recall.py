"""Recall, which the original calls activation, and why a memory was or was not recalled."""

from typing import Any

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm import checks
from awm.http import shapes
from awm.http.bodies import Body, Items
from awm.http.failures import spelled
from awm.http.presenting import Presenter, phase_scores
from awm.http.routing import Caller, reply, topic
from awm.memory import Memory
from awm.records import Granularity, MemoryType, RecallOptions, Step

router = topic("recall")


class ActivateRequest(Body):
    ignored = ("bm25Only",)

    agent_id: str
    context: str = Field(description="The question, or whatever the agent is working on.")
    workspace: str | None = Field(None, description="Recall from this workspace too.")
    limit: int | None = Field(None, description="The most hits. 10, if unset.")
    tags: Items[str] | None = Field(None, description="Only memories that have all of these.")
    as_of: str | None = Field(None, description="Recall what held at this ISO 8601 time.")
    max_tokens: int | None = Field(None, description="The budget for the reply's text.")
    granularity: Granularity | None = Field(None, description="full, if unset.")
    require_confidence: float | None = Field(None, description="Drops the hits whose confidence is lower.")
    abstention_threshold: float | None = Field(None, description="The same as requireConfidence. The higher counts.")
    min_score: float | None = Field(None, description="Drops the hits whose score is lower.")
    hops: int | None = Field(None, description="Follows names in the first hits, for 1 to 3 hops. 1, if unset.")
    queries: Items[str] | None = Field(None, description="Other wordings of the question.")
    session_id: str | None = Field(None, description="The conversation that asks.")
    use_reranker: bool | None = Field(None, description="true, if unset.")
    use_expansion: bool | None = Field(None, description="Adds related words from the store. Unset, the setting holds.")
    include_structural: bool | None = None
    include_staging: bool | None = Field(None, description="true, if unset.")
    memory_type: MemoryType | None = None
    include_embedding: bool | None = None

    def options(self) -> dict[str, Any]:
        options = self.given(*RecallOptions.__annotations__)
        if floors := self.given("require_confidence", "abstention_threshold"):
            options["require_confidence"] = max(checks.number(name, floor) for name, floor in floors.items())
        return options


class WhyRequest(ActivateRequest):
    engram_id: str


class Activation(TypedDict):
    """`text` is what goes into a prompt, and `degraded` says what recall had to do without.

    Unless `calibrated`, confidence is only an estimate. `activationEventId` is for /memory/feedback.
    """

    results: list[shapes.Hit]
    confidence: float
    degraded: str | None
    text: str
    tokens: int
    calibrated: bool
    activationEventId: str | None


class Explanation(TypedDict):
    """`droppedAt` is null if the memory is among the hits. What recall never worked out for it is null too."""

    engram: shapes.Engram
    droppedAt: Step | None
    reason: str
    rank: int | None
    score: float | None
    confidence: float | None
    phaseScores: shapes.PhaseScores | None


@router.post("/memory/activate", response_model=Activation)
def activate(body: ActivateRequest, caller: Caller) -> Response:
    """The current memories that best answer `context`, best first."""
    return reply(activation(caller.view(body.agent_id, body.workspace), body))


def activation(view: Memory, body: ActivateRequest) -> Activation:
    with spelled(query="context"):
        found = view.recall(body.context, **body.options())
    presenter = Presenter(view, body.include_embedding)
    return Activation(
        results=[presenter.hit(hit) for hit in found],
        confidence=found.confidence,
        degraded=found.degraded,
        text=found.text,
        tokens=found.tokens,
        calibrated=found.calibrated,
        activationEventId=found.id,
    )


@router.post("/memory/why", response_model=Explanation)
def why(body: WhyRequest, caller: Caller) -> Response:
    """Where that recall ranks one memory, or at which step it falls out. It counts as no use."""
    view = caller.view(body.agent_id, body.workspace)
    with spelled(query="context", id="engramId"):
        found = view.why(body.context, body.engram_id, **body.options())
    return reply(
        Explanation(
            engram=Presenter(view, body.include_embedding).engram(found.engram),
            droppedAt=found.dropped_at,
            reason=found.reason,
            rank=found.rank,
            score=found.score,
            confidence=found.confidence,
            phaseScores=None if found.score is None else phase_scores(found.score, found.signals),
        )
    )
