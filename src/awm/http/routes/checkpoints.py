"""Saving where a conversation's work stands, and taking it up again."""

from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.http import shapes
from awm.http.bodies import Body, Items
from awm.http.routing import AgentPath, Caller, WorkspaceQuery, reply, topic
from awm.records import Checkpoint
from awm.text.timestamps import timestamp

router = topic("checkpoints")

SessionQuery = Annotated[str | None, Query(alias="sessionId", description="Unset, the newest of all is restored.")]


class CheckpointRequest(Body):
    agent_id: str
    current_task: str
    session_id: str | None = Field(None, description="Each conversation has a checkpoint of its own.")
    decisions: Items[str] | None = None
    active_files: Items[str] | None = None
    next_steps: Items[str] | None = None
    related_memory_ids: Items[str] | None = None
    notes: str | None = None
    episode_id: str | None = None


class Saved(TypedDict):
    saved: Literal[True]
    agentId: str


class ExecutionState(TypedDict):
    currentTask: str
    decisions: list[str]
    activeFiles: list[str]
    nextSteps: list[str]
    relatedMemoryIds: list[str]
    notes: str
    episodeId: str | None
    sessionId: str | None


class Wording(TypedDict):
    id: str
    concept: str
    content: str


class ScoredWording(Wording):
    score: float


class Restored(TypedDict):
    executionState: ExecutionState | None
    checkpointAt: shapes.Time | None
    recalledMemories: list[ScoredWording]
    lastWrite: Wording | None
    idleMs: int
    miniConsolidationTriggered: Literal[False]


@router.post("/memory/checkpoint", response_model=Saved)
def checkpoint(body: CheckpointRequest, caller: Caller) -> Response:
    """Replaces that conversation's checkpoint."""
    caller.view(body.agent_id).checkpoints.save(**body.model_dump(exclude={"agent_id"}, exclude_none=True))
    return reply(Saved(saved=True, agentId=body.agent_id))


@router.get("/memory/restore/{agentId:path}", response_model=Restored)
def restore(
    agent_id: AgentPath, caller: Caller, session_id: SessionQuery = None, workspace: WorkspaceQuery = None
) -> Response:
    """The checkpoint, the memories that bear on its task, and the last write."""
    found = caller.view(agent_id, workspace).checkpoints.restore(session_id)
    saved, last = found.checkpoint, found.last_write
    return reply(
        Restored(
            executionState=_state(saved) if saved else None,
            checkpointAt=timestamp(saved.saved_at) if saved else None,
            recalledMemories=[
                ScoredWording(id=hit.id, concept=hit.concept, content=hit.content, score=hit.score)
                for hit in found.recalled
            ],
            lastWrite=Wording(id=last.id, concept=last.concept, content=last.content) if last else None,
            idleMs=found.idle_ms,
            miniConsolidationTriggered=False,
        )
    )


def _state(saved: Checkpoint) -> ExecutionState:
    return ExecutionState(
        currentTask=saved.current_task,
        decisions=list(saved.decisions),
        activeFiles=list(saved.active_files),
        nextSteps=list(saved.next_steps),
        relatedMemoryIds=list(saved.related_memory_ids),
        notes=saved.notes,
        episodeId=saved.episode_id,
        sessionId=saved.session_id,
    )
