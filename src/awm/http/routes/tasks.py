"""Tasks, which are memories with a status and a priority, and checkpoints of where a conversation's work stands."""

from typing import Annotated, Literal, NotRequired

from fastapi import Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from awm.http import schemas
from awm.http.requests import (
    AgentPath,
    Body,
    Caller,
    EmbeddingQuery,
    Items,
    WorkspaceQuery,
    api_router,
    reply,
    whole_id,
)
from awm.http.schemas import Presenter, Shape
from awm.memory import Memory
from awm.records import Origin, Priority, TaskStatus
from awm.text.dates import timestamp

router = api_router()


SessionQuery = Annotated[str | None, Query(alias="sessionId", description="Unset, the newest of all is restored.")]


class CreateTaskRequest(Body):
    agent_id: str
    concept: str
    content: str
    tags: Items[str] | None = None
    priority: Priority | None = Field(None, description="medium, if unset.")
    blocked_by: str | None = Field(None, description="The id of the task that this one waits for.")
    workspace: str | None = Field(None, description="Shares the task in this workspace.")
    origin: Origin | None = None
    include_embedding: bool | None = None


class UpdateTaskRequest(Body):
    task_id: str
    status: TaskStatus | None = None
    priority: Priority | None = None
    blocked_by: str | None = Field(None, description="The id of the task to wait for. null clears it.")
    agent_id: str | None = None
    workspace: str | None = None
    include_embedding: bool | None = None


class TaskList(TypedDict):
    tasks: list[schemas.Engram]
    count: int


class NextTask(TypedDict):
    """`message` comes when there is no task."""

    task: schemas.Engram | None
    message: NotRequired[str]


@router.post("/task/create", tags=["tasks"], response_model=schemas.Engram)
def create_task(body: CreateTaskRequest, caller: Caller) -> Response:
    """Adds an open task, or a blocked one."""
    view = caller.view(body.agent_id, body.workspace)
    details = body.given("tags", "priority", "workspace", "origin")
    task = view.tasks.add(body.concept, body.content, blocked_by=_blocker(view, body.blocked_by), **details)
    return reply(Presenter(view, body.include_embedding).engram(task))


@router.post("/task/update", tags=["tasks"], response_model=schemas.Engram)
def update_task(body: UpdateTaskRequest, caller: Caller) -> Response:
    """Changes what is given. A task that is done frees those that waited for it."""
    view = caller.view(body.agent_id, body.workspace)
    id = whole_id(view, "taskId", body.task_id)
    blocker = _blocker(view, body.blocked_by)
    unblock = blocker is None and "blocked_by" in body.model_fields_set
    task = view.tasks.update(id, status=body.status, priority=body.priority, blocked_by=blocker, unblock=unblock)
    return reply(Presenter(view, body.include_embedding).engram(task))


@router.get("/task/list/{agentId:path}", tags=["tasks"], response_model=TaskList)
def list_tasks(
    agent_id: AgentPath,
    caller: Caller,
    status: TaskStatus | None = None,
    include_done: Annotated[bool, Query(alias="includeDone")] = False,
    workspace: WorkspaceQuery = None,
    include_embedding: EmbeddingQuery = False,
) -> Response:
    """By priority, then the newest."""
    view = caller.view(agent_id, workspace)
    presenter = Presenter(view, include_embedding)
    tasks = [presenter.engram(task) for task in view.tasks.list(status, include_done=include_done)]
    return reply(TaskList(tasks=tasks, count=len(tasks)))


@router.get("/task/next/{agentId:path}", tags=["tasks"], response_model=NextTask)
def next_task(
    agent_id: AgentPath, caller: Caller, workspace: WorkspaceQuery = None, include_embedding: EmbeddingQuery = False
) -> Response:
    """What to do now: a task in progress before an open one, then by priority, then the oldest."""
    view = caller.view(agent_id, workspace)
    if task := view.tasks.next():
        return reply(NextTask(task=Presenter(view, include_embedding).engram(task)))
    return reply(NextTask(task=None, message="No actionable tasks"))


def _blocker(view: Memory, id: str | None) -> str | None:
    return whole_id(view, "blockedBy", id) if id else None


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


class ExecutionState(Shape):
    current_task: str
    decisions: list[str]
    active_files: list[str]
    next_steps: list[str]
    related_memory_ids: list[str]
    notes: str
    episode_id: str | None
    session_id: str | None


class Wording(Shape):
    id: str
    concept: str
    content: str


class ScoredWording(Wording):
    score: float


class Restored(TypedDict):
    executionState: ExecutionState | None
    checkpointAt: schemas.Time | None
    recalledMemories: list[ScoredWording]
    lastWrite: Wording | None
    idleMs: int
    miniConsolidationTriggered: Literal[False]


@router.post("/memory/checkpoint", tags=["checkpoints"], response_model=Saved)
def checkpoint(body: CheckpointRequest, caller: Caller) -> Response:
    """Replaces that conversation's checkpoint."""
    caller.view(body.agent_id).checkpoints.save(**body.model_dump(exclude={"agent_id"}, exclude_none=True))
    return reply(Saved(saved=True, agentId=body.agent_id))


@router.get("/memory/restore/{agentId:path}", tags=["checkpoints"], response_model=Restored)
def restore(
    agent_id: AgentPath, caller: Caller, session_id: SessionQuery = None, workspace: WorkspaceQuery = None
) -> Response:
    """The checkpoint, the memories that bear on its task, and the last write."""
    found = caller.view(agent_id, workspace).checkpoints.restore(session_id)
    saved, last = found.checkpoint, found.last_write
    return reply(
        Restored(
            executionState=ExecutionState.of(saved) if saved else None,
            checkpointAt=timestamp(saved.saved_at) if saved else None,
            recalledMemories=[ScoredWording.of(hit) for hit in found.recalled],
            lastWrite=Wording.of(last) if last else None,
            idleMs=found.idle_ms,
            miniConsolidationTriggered=False,
        )
    )
