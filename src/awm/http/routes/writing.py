"""Writing one memory, or many at once."""

from typing import Any, Literal, NotRequired

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.errors import InvalidInput
from awm.http import shapes
from awm.http.bodies import Body, Items
from awm.http.failures import spelled
from awm.http.notes import NewEngram
from awm.http.routing import Caller, reply, topic

router = topic("writing")


class NewMemory(NewEngram):
    supersedes: str | None = Field(None, description="The id of a memory that this one retires.")

    def note(self) -> dict[str, Any]:
        return super().note() | self.given("supersedes")


class WriteRequest(NewMemory):
    agent_id: str
    include_embedding: bool | None = None


class BatchRequest(Body):
    agent_id: str
    memories: Items[NewMemory] = Field(min_length=1)
    session_id: str | None = Field(None, description="For the items that name none.")
    workspace: str | None = Field(None, description="For the items that name none.")


class Superseded(TypedDict):
    id: str


class Written(TypedDict):
    stored: bool
    action: Literal["create", "supersede"]
    disposition: Literal["active"]
    salienceDisposition: Literal["active"]
    salience: float
    reasonCodes: list[str]
    engram: shapes.Engram
    supersedeOf: NotRequired[Superseded]


class BatchResult(TypedDict):
    id: str
    concept: str
    disposition: Literal["active"]


class BatchWritten(TypedDict):
    stored: int
    results: list[BatchResult]


@router.post("/memory/write", status_code=201, response_model=Written)
def write(body: WriteRequest, caller: Caller) -> Response:
    """Stores a memory, durably, before it replies."""
    view = caller.view(body.agent_id, body.workspace)
    with spelled(id=_id_fields([body])):
        engram = view.write(**body.note())
    written = Written(
        stored=True,
        action="supersede" if engram.supersedes else "create",
        disposition="active",
        salienceDisposition="active",
        salience=engram.salience,
        reasonCodes=list(engram.reason_codes),
        engram=shapes.Presenter(view, body.include_embedding).engram(engram),
    )
    if engram.supersedes:
        written["supersedeOf"] = {"id": engram.supersedes}
    return reply(written, 201)


@router.post("/memory/write-batch", status_code=201, response_model=BatchWritten)
def write_batch(body: BatchRequest, caller: Caller) -> Response:
    """Stores all of the memories as they are given, or none. The results are in the same order."""
    view, shared = caller.view(body.agent_id, body.workspace), body.given("session_id", "workspace")
    notes = [shared | _note_at(position, item) for position, item in enumerate(body.memories)]
    with spelled(id=_id_fields(body.memories)):
        engrams = view.write_many(notes)
    results = [BatchResult(id=engram.id, concept=engram.concept, disposition="active") for engram in engrams]
    return reply(BatchWritten(stored=len(results), results=results), 201)


def _note_at(position: int, item: NewMemory) -> dict[str, Any]:
    try:
        return item.note()
    except InvalidInput as error:
        raise type(error)(f"memories[{position}]: {error}") from error


def _id_fields(items: list[NewMemory]) -> str:
    """The fields that may hold an id which the library cannot find."""
    return " or ".join(name for name in ("supersedes", "references") if any(getattr(item, name) for item in items))
