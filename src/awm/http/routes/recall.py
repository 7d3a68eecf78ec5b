"""Recall, which the original calls activation."""

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.http import shapes
from awm.http.bodies import Body, Items
from awm.http.failures import spelled
from awm.http.routing import Caller, reply, topic
from awm.records import Granularity

router = topic("recall")


class ActivateRequest(Body):
    agent_id: str
    context: str = Field(description="The question, or whatever the agent is working on.")
    workspace: str | None = Field(None, description="Recall from this workspace too.")
    limit: int | None = Field(None, description="The most hits. 10, if unset.")
    tags: Items[str] | None = Field(None, description="Only memories that have all of these.")
    as_of: str | None = Field(None, description="Recall what held at this ISO 8601 time.")
    max_tokens: int | None = Field(None, description="The budget for the reply's text.")
    granularity: Granularity | None = Field(None, description="full, if unset.")
    require_confidence: float | None = Field(None, description="Drops the hits whose confidence is lower.")
    min_score: float | None = Field(None, description="Drops the hits whose score is lower.")
    include_embedding: bool | None = None


class Activation(TypedDict):
    """`text` is what goes into a prompt, and `degraded` says what recall had to do without."""

    results: list[shapes.Hit]
    confidence: float
    degraded: str | None
    text: str
    tokens: int


@router.post("/memory/activate", response_model=Activation)
def activate(body: ActivateRequest, caller: Caller) -> Response:
    """The current memories that best answer `context`, best first."""
    view = caller.view(body.agent_id, body.workspace)
    options = body.given("limit", "tags", "as_of", "max_tokens", "granularity", "require_confidence", "min_score")
    with spelled(query="context"):
        found = view.recall(body.context, **options)
    presenter = shapes.Presenter(view, body.include_embedding)
    return reply(
        Activation(
            results=[presenter.hit(hit) for hit in found],
            confidence=found.confidence,
            degraded=found.degraded,
            text=found.text,
            tokens=found.tokens,
        )
    )
