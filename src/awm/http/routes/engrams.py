"""One memory, by its id."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.errors import InvalidInput
from awm.http import shapes
from awm.http.bodies import Body
from awm.http.presenting import Presenter, association
from awm.http.routing import AgentQuery, Caller, EmbeddingQuery, WorkspaceQuery, reply, topic

router = topic("engrams")


class Found(TypedDict):
    engram: shapes.Engram
    associations: list[shapes.Association]


class History(TypedDict):
    """`versions` are oldest first."""

    versions: list[shapes.Engram]
    revisions: list[shapes.Revision]


class ForgetRequest(Body):
    agent_id: str | None = None
    workspace: str | None = None
    id: str | None = Field(None, description="Of a memory or a turn.")
    text: str | None = None
    tag: str | None = None
    source: str | None = Field(None, description="The whole path of an ingested file or folder.")
    pool: str | None = Field(None, description="An agent's name, or `workspace:NAME`.")
    dry_run: bool | None = None


class Forgotten(TypedDict):
    """`changed` counts by table the other rows that lost words. `keptIds` are other notes that say the same."""

    memoryIds: list[str]
    turnIds: list[str]
    changed: dict[str, int]
    backups: int
    keptIds: list[str]
    unreached: list[str]
    excerpts: list[str]
    dryRun: bool


class Deleted(TypedDict):
    deleted: Literal[True]
    id: str


@router.get("/memory/{id}", response_model=Found)
def get(
    id: str,
    caller: Caller,
    agent_id: AgentQuery = None,
    workspace: WorkspaceQuery = None,
    include_embedding: EmbeddingQuery = False,
) -> Response:
    """A memory, current or not, and its edges."""
    view = caller.view(agent_id, workspace)
    engram = Presenter(view, include_embedding).engram(view.get(id))
    associations = [association(edge) for edge in view.associations(engram["id"])]
    return reply(Found(engram=engram, associations=associations))


@router.get("/memory/{id}/history", response_model=History)
def history(
    id: str,
    caller: Caller,
    agent_id: AgentQuery = None,
    workspace: WorkspaceQuery = None,
    include_embedding: EmbeddingQuery = False,
) -> Response:
    """Every version of the fact that this memory is one version of."""
    view = caller.view(agent_id, workspace)
    found, presenter = view.history(id), Presenter(view, include_embedding)
    return reply(
        History(
            versions=[presenter.engram(version) for version in found.versions],
            revisions=[presenter.revision(revision) for revision in found.revisions],
        )
    )


@router.delete("/memory/{id}", response_model=Deleted)
def forget(
    id: str,
    request: Request,
    caller: Caller,
    agent_id: Annotated[str, Query(alias="agentId")],
    workspace: WorkspaceQuery = None,
) -> Response:
    """Deletes a memory for good, with its earlier versions. Its later versions stay."""
    view = caller.view(agent_id, workspace)
    whole_id = view.get(id).id
    request.app.state.after_forget(view.forget(whole_id))
    return reply(Deleted(deleted=True, id=whole_id))


@router.post("/memory/forget", response_model=Forgotten)
def forget_matching(body: ForgetRequest, request: Request, caller: Caller) -> Response:
    """Deletes for good what an id, words, a tag or a source match, or a whole pool. Give one of them."""
    if body.agent_id is None and body.pool is None:
        raise InvalidInput("agentId is required, unless a pool is named.")
    done = caller.view(body.agent_id, body.workspace).forget(
        body.id, text=body.text, tag=body.tag, source=body.source, pool=body.pool, dry_run=bool(body.dry_run)
    )
    done = request.app.state.after_forget(done)
    report = Forgotten(
        memoryIds=[engram.id for engram in done.memories],
        turnIds=[turn.id or "" for turn in done.turns],
        changed=done.changed,
        backups=len(done.backups),
        keptIds=[engram.id for engram in done.kept],
        unreached=list(done.unreached),
        excerpts=list(done.excerpts),
        dryRun=done.dry_run,
    )
    return reply(report)
