"""Telling the memory whether a hit helped."""

from typing import Literal

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.http.bodies import Body
from awm.http.failures import spelled
from awm.http.routing import Caller, reply, topic

router = topic("feedback")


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


@router.post("/memory/feedback", response_model=Recorded)
def feedback(body: FeedbackRequest, caller: Caller) -> Response:
    """Moves a memory's confidence. Memories that helped with the same recall become associated."""
    view = caller.view(body.agent_id, body.workspace)
    with spelled(id="engramId", recall_id="activationEventId"):
        engram = view.feedback(body.engram_id, useful=body.useful, recall_id=body.activation_event_id or None)
    return reply(Recorded(recorded=True, confidence=engram.confidence))
