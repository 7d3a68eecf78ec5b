"""What the hive's routes share: the caller's hive, the token, and the original's ways to refuse.

The registry of workers.

Assignments.

Locks, commands, findings and decisions.

Push channels.

The state, the log and the figures.

The hive's routes, under the original's paths.
"""

import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from pydantic import ConfigDict, Field

from awm.api.hive import Hive
from awm.errors import InvalidInput, NotFound, StoreError, TooLarge
from awm.hive import schemas
from awm.hive.assignments import Busy
from awm.hive.board import Locked
from awm.hive.channels import CircuitOpen
from awm.hive.schemas import total
from awm.hive.workers import STALE_SECONDS
from awm.http.errors import DOCUMENTED, Failure, refusal
from awm.http.requests import Body, Caller, Items, JsonRoute, reply
from awm.http.routes import hive_schemas
from awm.records import (
    AssignmentStatus,
    FailureMode,
    FindingCategory,
    FindingStatus,
    HiveFigures,
    HiveWorker,
    PushOutcome,
    ReportedStatus,
    Severity,
    WorkerRole,
    WorkerStatus,
)
from awm.text.dates import timestamp
from awm.validation import MAX_INTEGER

if TYPE_CHECKING:
    from prometheus_client import Metric


OK = {"ok": True}

# Here, and for a malformed id in a path, the original answers bad input with 422.
_ENVELOPED = {("GET", "/assignment"), ("GET", "/assignments"), ("POST", "/decisions")}
Token = Annotated[str, Header(alias="X-Session-Token", description="The worker's, from its check-in.")]
Uuid = Annotated[str, Path(pattern="^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
Number = Annotated[int, Path(ge=0, le=MAX_INTEGER)]
SinceId = Annotated[int, Query(ge=0, le=MAX_INTEGER)]

# They give the commands, so nobody waits for them.
_LEADERS = ("orchestrator", "coordinator")

_HINT = "The message waits in the mailbox, and comes with the worker's next POST /next."

TOLERATED_STALE = 2
# SQLite's default, which we keep.
WAL_AUTOCHECKPOINT_PAGES = 1000

_STARTED = time.monotonic()


class HiveBody(Body):
    """The original spells some fields in camelCase and some in snake_case. Either will do."""

    model_config = ConfigDict(validate_by_name=True)


class WorkerRequest(HiveBody):
    agent_id: str


class _HiveRoute(JsonRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_refusals(request: Request) -> Response:
            enveloped = (request.method, self.path) in _ENVELOPED
            try:
                return await handle(request)
            except RequestValidationError as error:
                if enveloped or any(each["loc"] == ("path", "id") for each in error.errors()):
                    return _envelope([{"path": each["loc"][1:], "message": each["msg"]} for each in error.errors()])
                raise
            except InvalidInput as error:
                if enveloped:
                    return _envelope([{"path": (), "message": str(error)}])
                return refusal(InvalidInput(str(error)) if isinstance(error, TooLarge) else error)
            except Locked as error:
                return _conflict(error, 409, {"lockedBy": error.lock.worker_name})
            except Busy as error:
                held = {"id": error.worker.assignment_id, "task": error.worker.task}
                return _conflict(error, 409, {"active_task": held})
            except CircuitOpen as error:
                return _conflict(error, 423, {"circuit_open": True, "reason": "circuit_open"})

        return handle_refusals


def hive_topic() -> APIRouter:
    return APIRouter(
        tags=["hive"],
        route_class=_HiveRoute,
        responses=DOCUMENTED,
        generate_unique_id_function=lambda route: f"hive_{route.name}",
    )


def _envelope(issues: list[schemas.Json]) -> Response:
    message = " ".join(f"{'.'.join(map(str, each['path']))}: {each['message']}".removeprefix(": ") for each in issues)
    return reply({"data": None, "error": {"code": "VALIDATION_ERROR", "message": message, "issues": issues}}, 422)


def _conflict(error: Exception, status: int, details: schemas.Json) -> Response:
    return reply({"error": str(error), "statusCode": status, "message": str(error)} | details, status)


# Not async: a key's scope is read from the store.
def _hive(caller: Caller) -> Hive:
    return caller.view(None).hive


CallersHive = Annotated[Hive, Depends(_hive)]


router = hive_topic()


class NextRequest(HiveBody):
    name: str
    role: WorkerRole | None = None
    capabilities: Items[str] | None = None
    workspace: str | None = None
    channel_url: str | None = None


class CheckInRequest(NextRequest):
    pid: int | None = None
    metadata: dict[str, Any] | None = None


@router.post(
    "/checkin",
    responses={201: {"model": hive_schemas.CheckedIn, "description": "A new worker."}},
    response_model=hive_schemas.CheckedIn,
)
def check_in(body: CheckInRequest, hive: CallersHive, token: Token = "") -> Response:
    """Gives a worker its id and its session token. A worker that is alive must send the token."""
    arrival = hive.check_in(token=token, **dict(body))
    return reply(schemas.checked_in(arrival), 201 if arrival.action == "registered" else 200)


@router.post(
    "/next",
    responses={423: {"model": hive_schemas.NextWork, "description": "The worker's circuit is open."}},
    response_model=hive_schemas.NextWork,
)
def next_work(body: NextRequest, hive: CallersHive, token: Token = "") -> Response:
    """Checks in, claims an assignment, and reads the commands and the mailbox."""
    arrival = hive.check_in(token=token, **dict(body))
    work = hive.next(arrival.worker.id, token=arrival.token)
    session = {"agentId": work.worker.id, "sessionToken": arrival.token, "status": work.worker.status}
    news = {"commands": list(map(schemas.command, work.commands))} | schemas.mailbox(work.mailbox)
    return reply(session | schemas.work(work) | news, 423 if schemas.is_resting(work) else 200)


@router.post("/checkout", response_model=hive_schemas.Ok)
def check_out(body: WorkerRequest, hive: CallersHive, token: Token = "") -> Response:
    """Frees the worker's locks, and puts its assignment back in the queue."""
    hive.check_out(body.agent_id, token=token)
    return reply(OK)


@router.patch("/pulse", response_model=hive_schemas.Pulsed)
def pulse(body: WorkerRequest, hive: CallersHive, token: Token = "") -> Response:
    """A sign of life."""
    return reply(OK if hive.pulse(body.agent_id, token=token) else OK | {"coalesced": True})


@router.get("/workers", response_model=hive_schemas.Workers)
def list_workers(
    hive: CallersHive, capability: str | None = None, status: WorkerStatus | None = None, workspace: str | None = None
) -> Response:
    """Those that are checked in, unless `status` is dead."""
    found = hive.workers(capability=capability, status=status, workspace=workspace)
    return reply(schemas.headcount(found) | {"workers": list(map(_worker, found))})


@router.get("/agent/{id}", response_model=hive_schemas.OneWorker)
def get_worker(id: Uuid, hive: CallersHive) -> Response:
    """A worker, with what it holds."""
    worker = hive.worker(id)
    held = worker.assignment_id and schemas.assignment(hive.assignment(worker.assignment_id))
    locks = [schemas.lock(each) for each in hive.locks(workspace=worker.workspace) if each.worker_id == id]
    return reply({"agent": schemas.agent(worker), "assignment": held, "locks": locks})


@router.delete("/agent/{id}", response_model=hive_schemas.RemovedWorker)
def remove_worker(id: Uuid, hive: CallersHive) -> Response:
    """Checks a worker out by force. Its assignment fails."""
    removed = hive.remove(id)
    outcome = {
        "action": "already_dead" if removed.worker.status == "dead" else "killed",
        "agent_name": removed.worker.name,
        "failed_assignments": int(removed.worker.assignment_id is not None),
        "released_locks": removed.released_locks,
    }
    return reply(OK | outcome)


@router.get("/stale", response_model=hive_schemas.StaleWorkers)
def list_stale(hive: CallersHive, seconds: int = STALE_SECONDS, cleanup: bool = False) -> Response:
    """Workers that have been silent for so long."""
    found = hive.stale(seconds, clean=cleanup)
    cleaned = {"cleaned": len(found)} if cleanup else {}
    return reply({"stale": list(map(schemas.agent, found)), "threshold_seconds": seconds} | cleaned)


@router.post("/stale/cleanup", response_model=hive_schemas.StaleWorkers)
def clean_stale(hive: CallersHive, seconds: int = STALE_SECONDS) -> Response:
    """Checks the silent workers out, and has their work retried."""
    return list_stale(hive, seconds, cleanup=True)


@router.post("/shutdown", response_model=hive_schemas.ShutDown)
def shut_down(hive: CallersHive) -> Response:
    """Checks every worker out. The server stays up."""
    return reply(OK | {"agents_marked_offline": hive.shut_down()})


def _worker(worker: HiveWorker) -> schemas.Json:
    return {
        "id": worker.id,
        "name": worker.name,
        "role": worker.role,
        "status": worker.status,
        "currentTask": worker.assignment_id,
        "capabilities": worker.capabilities,
        "workspace": worker.workspace,
        "lastSeen": schemas.time(worker.last_seen),
        "secondsSinceSeen": worker.silent_seconds,
        "alive": worker.alive,
        "channelStatus": schemas.channel_status(worker),
        "channelLastPush": schemas.time(worker.last_push_at),
        "circuit": worker.circuit,
    }


class AssignRequest(HiveBody):
    task: str
    description: str | None = None
    agent_id: str | None = None
    worker_name: str | None = Field(None, alias="worker_name")
    workspace: str | None = None
    priority: int | None = Field(None, description="0 to 10. The highest is claimed first.")
    blocked_by: str | None = Field(None, alias="blocked_by")
    context: str | dict[str, Any] | None = Field(None, description="It is also stored as a shared memory.")


class ReportRequest(HiveBody):
    status: ReportedStatus
    result: str | None = None
    commit_sha: str | None = Field(None, alias="commit_sha")


class FailRequest(HiveBody):
    result: str | None = None
    mode: FailureMode | None = Field(None, description="Guessed from the result, if unset.")


class ReassignRequest(HiveBody):
    assignment_id: str
    target_agent_id: str | None = None
    target_worker_name: str | None = Field(None, alias="target_worker_name")


@router.post("/assign", status_code=201, response_model=hive_schemas.Assigned)
def assign(body: AssignRequest, hive: CallersHive) -> Response:
    """Queues work, or gives it to a worker at once."""
    details = body.given("description", "worker_name", "workspace", "priority", "blocked_by", "context")
    return reply(schemas.assigned(hive.assign(body.task, worker_id=body.agent_id, **details)), 201)


@router.get(
    "/assignment",
    responses={423: {"model": hive_schemas.OwnAssignment, "description": "The worker's circuit is open."}},
    response_model=hive_schemas.OwnAssignment,
)
def own_assignment(
    hive: CallersHive,
    token: Token = "",
    agent_id: Annotated[str | None, Query(alias="agentId")] = None,
    header_id: Annotated[str | None, Header(alias="X-Agent-Id")] = None,
    name: str | None = None,
    workspace: str | None = None,
) -> Response:
    """The worker's assignment, which it claims if it has none."""
    if not (id := agent_id or header_id):
        if name is None:
            raise InvalidInput("Name the worker: give agentId, or name and workspace.")
        if not (found := hive.workers(name=name, workspace=workspace)):
            raise NotFound("No worker of that name is checked in there. Check in first.")
        id = found[0].id
    work = hive.next(id, token=token, mail=False)
    return reply(schemas.work(work), 423 if schemas.is_resting(work) else 200)


@router.get("/assignment/{id}", response_model=hive_schemas.OneAssignment)
def get_assignment(id: Uuid, hive: CallersHive) -> Response:
    """One assignment."""
    return reply({"assignment": schemas.assignment(hive.assignment(id))})


@router.get("/assignments", response_model=hive_schemas.Assignments)
def list_assignments(
    hive: CallersHive,
    status: AssignmentStatus | None = None,
    workspace: str | None = None,
    agent_id: str | None = None,
    limit: int = 20,
    offset: int = 0,
) -> Response:
    """The newest first."""
    page = hive.assignments(status=status, workspace=workspace, worker_id=agent_id, limit=limit, offset=offset)
    return reply({"assignments": list(map(schemas.assignment, page.assignments)), "total": page.total})


@router.post("/assignment/{id}/claim", response_model=hive_schemas.Claimed)
def claim(id: Uuid, body: WorkerRequest, hive: CallersHive, token: Token = "") -> Response:
    """Takes this pending assignment."""
    return reply(OK | {"assignmentId": hive.claim(id, body.agent_id, token=token).id})


@router.patch("/assignment/{id}", response_model=hive_schemas.Ok)
@router.put("/assignment/{id}", name="put_assignment", response_model=hive_schemas.Ok)
@router.post("/assignment/{id}/update", name="post_assignment", response_model=hive_schemas.Ok)
def update_assignment(id: Uuid, body: ReportRequest, hive: CallersHive, token: Token = "") -> Response:
    """The holder's report. `completed` needs a result, and `failed` is final."""
    hive.update(id, body.status, token=token, result=body.result, commit_sha=body.commit_sha)
    return reply(OK)


@router.post("/assignment/{id}/fail", response_model=hive_schemas.GivenUp)
def fail(id: Uuid, body: FailRequest, hive: CallersHive, token: Token = "") -> Response:
    """The holder gives up, and the assignment is retried up to three times."""
    left = hive.fail(id, token=token, result=body.result, mode=body.mode)
    outcome = "failed" if left.status == "failed" else "retried"
    return reply(OK | {"outcome": outcome, "attempt_count": left.attempts, "last_failure_mode": left.failure_mode})


@router.post("/reassign", response_model=hive_schemas.Reassigned)
def reassign(body: ReassignRequest, hive: CallersHive) -> Response:
    """Takes an assignment from its holder. With no target, it is pending again."""
    moved = hive.reassign(body.assignment_id, worker_id=body.target_agent_id, worker_name=body.target_worker_name)
    return reply(OK | schemas.assigned(moved) | {"newAgentId": moved.assignment.worker_id})


class LockRequest(WorkerRequest):
    file_path: str
    reason: str | None = None


class CommandRequest(HiveBody):
    command: Literal["BUILD_FREEZE", "PAUSE", "SHUTDOWN", "RESUME"]
    reason: str | None = None
    issued_by: str | None = None
    workspace: str | None = Field(None, description="If unset, every workspace: that is the administrator's.")


class FindingRequest(WorkerRequest):
    category: FindingCategory
    description: str
    severity: Severity | None = None
    file_path: str | None = None
    line_number: int | None = None
    suggestion: str | None = None


class UpdateFindingRequest(HiveBody):
    status: FindingStatus | None = None
    suggestion: str | None = None


class DecisionRequest(WorkerRequest):
    summary: str
    assignment_id: str | None = Field(None, alias="assignment_id")
    tags: str | None = Field(None, description="Parted by commas.")


@router.post("/lock", response_model=hive_schemas.Locked)
def lock(body: LockRequest, hive: CallersHive, token: Token = "") -> Response:
    """Takes a file, within the worker's workspace."""
    fresh = hive.lock(body.agent_id, body.file_path, token=token, reason=body.reason)
    return reply(OK | {"action": "acquired" if fresh else "refreshed"})


@router.delete("/lock", response_model=hive_schemas.Ok)
def unlock(body: LockRequest, hive: CallersHive, token: Token = "") -> Response:
    """Frees a file that the worker holds."""
    hive.unlock(body.agent_id, body.file_path, token=token)
    return reply(OK)


@router.get("/locks", response_model=hive_schemas.Locks)
def list_locks(hive: CallersHive, workspace: str | None = None) -> Response:
    """The oldest first."""
    return reply({"locks": list(map(schemas.lock, hive.locks(workspace=workspace)))})


@router.post(
    "/command",
    status_code=201,
    responses={200: {"model": hive_schemas.Resumed, "description": "The reply to RESUME."}},
    response_model=hive_schemas.Commanded,
)
def issue_command(body: CommandRequest, hive: CallersHive) -> Response:
    """Workers see a command until RESUME clears it."""
    if body.command == "RESUME":
        message = f"Commands cleared: {hive.resume(workspace=body.workspace)}"
        return reply(OK | {"command": body.command, "workspace": body.workspace, "message": message})
    issued = hive.command(body.command, **body.given("reason", "issued_by", "workspace"))
    return reply(OK | {"command": issued.command, "reason": issued.reason, "workspace": issued.workspace}, 201)


@router.get("/command", response_model=hive_schemas.Commands)
def list_commands(hive: CallersHive, workspace: str | None = None) -> Response:
    """Those in force, the highest in rank first."""
    return reply(schemas.commands(hive.commands(workspace=workspace)))


@router.get("/command/wait", response_model=hive_schemas.Readiness)
def readiness(hive: CallersHive, status: WorkerStatus = "idle", workspace: str | None = None) -> Response:
    """Whether every worker has this status. It answers at once."""
    ready: list[schemas.Json] = []
    waiting: list[schemas.Json] = []
    for worker in hive.workers(workspace=workspace):
        if worker.status == status or worker.role in _LEADERS:
            ready.append({"name": worker.name, "status": worker.status})
        else:
            waiting.append({"name": worker.name, "status": worker.status, "task": worker.assignment_id})
    return reply({"allReady": not waiting, "total": len(ready) + len(waiting), "ready": ready, "waiting": waiting})


@router.delete("/command/{number}", response_model=hive_schemas.Ok)
def clear_command(number: Number, hive: CallersHive) -> Response:
    """Clears one command."""
    hive.clear_command(number)
    return reply(OK)


@router.post("/finding", status_code=201, response_model=hive_schemas.Numbered)
def report(body: FindingRequest, hive: CallersHive, token: Token = "") -> Response:
    """Reports a problem."""
    details = body.given("severity", "suggestion")
    details.update(path=body.file_path, line=body.line_number)
    return reply(
        OK | {"id": hive.report(body.agent_id, body.category, body.description, token=token, **details).id}, 201
    )


@router.get("/findings", response_model=hive_schemas.Findings)
def list_findings(
    hive: CallersHive,
    category: FindingCategory | None = None,
    severity: Severity | None = None,
    status: FindingStatus | None = None,
    limit: int = 50,
) -> Response:
    """The worst first. `stats` counts the open ones."""
    found = hive.findings(category=category, severity=severity, status=status, limit=limit)
    stats = _counts("severity", hive.figures().findings_by_severity)
    return reply({"findings": list(map(schemas.finding, found)), "stats": stats})


@router.get("/findings/summary", response_model=hive_schemas.FindingsSummary)
def summarize_findings(hive: CallersHive) -> Response:
    """Counts the open ones."""
    figures = hive.figures()
    summary = {
        "total": sum(figures.findings_by_severity.values()),
        "bySeverity": _counts("severity", figures.findings_by_severity),
        "byCategory": _counts("category", figures.findings_by_category),
    }
    return reply(summary)


@router.patch("/finding/{id}", response_model=hive_schemas.UpdatedFinding)
def update_finding(id: Number, body: UpdateFindingRequest, hive: CallersHive) -> Response:
    """Changes what is given."""
    hive.update_finding(id, **(changes := body.given("status", "suggestion")))
    return reply(OK | {"changed": bool(changes)})


@router.post("/finding/{id}/resolve", response_model=hive_schemas.Ok)
def resolve_finding(id: Number, hive: CallersHive) -> Response:
    """Closes a finding."""
    hive.update_finding(id, status="resolved")
    return reply(OK)


@router.post("/decisions", status_code=201, response_model=hive_schemas.Numbered)
def decide(body: DecisionRequest, hive: CallersHive, token: Token = "") -> Response:
    """Records a decision, as a memory of the worker's workspace."""
    made = hive.decide(body.agent_id, body.summary, token=token, **body.given("assignment_id", "tags"))
    return reply(OK | {"id": made.id}, 201)


@router.get("/decisions", response_model=hive_schemas.Decisions)
def list_decisions(
    hive: CallersHive,
    since_id: SinceId = 0,
    assignment_id: str | None = None,
    workspace: str | None = None,
    limit: int = 20,
) -> Response:
    """The oldest first."""
    found = hive.decisions(since_id=since_id, assignment_id=assignment_id, workspace=workspace, limit=limit)
    return reply({"decisions": list(map(schemas.decision, found))})


def _counts(name: str, counts: dict[str, int]) -> list[schemas.Json]:
    return [{name: value, "count": count} for value, count in counts.items()]


class ChannelRequest(WorkerRequest):
    channel_id: str = Field(description="A URL, on a host that the server's operator allows.")


class PushRequest(HiveBody):
    message: str
    agent_id: str | None = None
    role: WorkerRole | None = None
    workspace: str | None = None


@router.post("/channel/register", response_model=hive_schemas.Ok)
def register_channel(body: ChannelRequest, hive: CallersHive, token: Token = "") -> Response:
    """Messages for the worker are then posted to the URL's /push."""
    hive.set_channel(body.agent_id, body.channel_id, token=token)
    return reply(OK)


@router.delete("/channel/register", response_model=hive_schemas.Ok)
def drop_channel(body: WorkerRequest, hive: CallersHive, token: Token = "") -> Response:
    """Messages for the worker then wait in its mailbox."""
    hive.set_channel(body.agent_id, None, token=token)
    return reply(OK)


@router.post(
    "/channel/push",
    responses={423: {"model": Failure, "description": "The worker's circuit is open."}},
    response_model=hive_schemas.Pushed,
)
def push(body: PushRequest, hive: CallersHive) -> Response:
    """Sends a message to a worker, or to the one with that role which was seen last."""
    sent = hive.push(body.message, worker_id=body.agent_id, role=body.role, workspace=body.workspace)
    if sent.outcome == "delivered":
        return reply(OK | {"delivered": True, "channelId": sent.worker.channel_url})
    return reply(OK | {"delivered": False, "queued": True, "hint": _HINT})


@router.get("/channel/sessions", response_model=hive_schemas.Channels)
def list_channels(hive: CallersHive) -> Response:
    """The workers that have a channel."""
    return reply({"sessions": [_session(worker) for worker in hive.workers() if worker.channel_url]})


@router.post("/channel/probe", response_model=hive_schemas.Probed)
def probe(hive: CallersHive) -> Response:
    """Asks each channel's /health whether it is up."""
    results = [_session(worker) | {"alive": worker.channel_connected} for worker in hive.probe()]
    alive = sum(each["alive"] for each in results)
    return reply({"probed": len(results), "alive": alive, "dead": len(results) - alive, "results": results})


def _session(worker: HiveWorker) -> schemas.Json:
    return {
        "agent_id": worker.id,
        "agent_name": worker.name,
        "channel_id": worker.channel_url,
        "connected_at": schemas.time(worker.channel_since),
        "last_push_at": schemas.time(worker.last_push_at),
        "push_count": worker.pushes,
        "status": schemas.channel_status(worker),
    }


@router.get("/status", response_model=hive_schemas.HiveStatus)
def status(hive: CallersHive, workspace: str | None = None) -> Response:
    """The workers, the unfinished assignments, the locks and the worst findings."""
    return reply(schemas.status(hive.state(workspace=workspace)))


@router.get("/events", response_model=hive_schemas.HiveEvents)
def list_events(
    hive: CallersHive,
    since_id: SinceId = 0,
    agent_id: str | None = None,
    event_type: str | None = None,
    limit: int = 50,
) -> Response:
    """The oldest first. Whoever polls with `last_id` misses none."""
    found = hive.events(since_id=since_id, worker_id=agent_id, kind=event_type, limit=limit)
    return reply({"events": list(map(schemas.event, found)), "last_id": found[-1].id if found else since_id})


@router.get("/timeline", response_model=hive_schemas.Timeline)
def timeline(hive: CallersHive, since: str | None = None, limit: int = 50) -> Response:
    """The newest first."""
    lines = [
        {
            "timestamp": schemas.time(each.created_at),
            "agent_name": each.worker_name,
            "event_type": each.kind,
            "detail": each.detail,
            "assignment_task": each.task,
        }
        for each in hive.timeline(since=since, limit=limit)
    ]
    return reply({"timeline": lines})


@router.get("/stats", response_model=hive_schemas.HiveStats)
def stats(hive: CallersHive) -> Response:
    """Counts of workers, assignments and decisions."""
    figures = hive.figures()
    workers, tasks, mean = figures.workers, figures.assignments, figures.mean_completion_seconds
    counts = {
        "workers": {"total": sum(workers.values()), "alive": total(workers, "idle", "working")}
        | {name: total(workers, name) for name in ("idle", "working")},
        "tasks": {"total_assigned": sum(tasks.values()), "avg_completion_seconds": mean and round(mean, 1)}
        | {name: total(tasks, name) for name in ("completed", "failed", "pending")},
        "decisions": {"total": figures.decisions, "last_hour": figures.decisions_last_hour},
        "uptime_seconds": _uptime(),
    }
    return reply(counts)


@router.get("/health/deep", response_model=hive_schemas.DeepHealth)
def deep_health(hive: CallersHive) -> Response:
    """Degraded if the store fails, or if more than two workers are stale."""
    try:
        figures = hive.figures()
    except StoreError as error:
        cause = str(error).encode(errors="replace").decode()
        return reply({"status": "degraded", "db_healthy": False, "error": cause, "uptime_seconds": _uptime()})
    health = {
        "status": "degraded" if figures.stale_workers > TOLERATED_STALE else "ok",
        "db_healthy": True,
        "agents_alive": total(figures.workers, "idle", "working"),
        "stale_agents": figures.stale_workers,
        "pending_tasks": total(figures.assignments, "pending"),
        "uptime_seconds": _uptime(),
        "wal_size_bytes": figures.wal_bytes,
        "wal_autocheckpoint": None if figures.wal_bytes is None else WAL_AUTOCHECKPOINT_PAGES,
    }
    return reply(health)


@router.get("/telemetry/channels", response_model=hive_schemas.ChannelTelemetry)
def channel_telemetry(hive: CallersHive) -> Response:
    """How pushes have fared, on all servers."""
    figures = hive.figures()
    pushes = _pushes(_all_pushes(figures))
    telemetry = {
        "since": timestamp(figures.first_push_at or datetime.now(UTC)),
        "uptime_seconds": _uptime(),
        "session_disconnects": total(figures.events, "channel_disconnected"),
        "delivery_rate": pushes["delivered"] / pushes["attempts"] if pushes["attempts"] else None,
        "per_agent": [{"agent_name": name} | _pushes(outcomes) for name, outcomes in figures.pushes.items()],
    }
    return reply(pushes | telemetry)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(hive: CallersHive) -> Response:
    """For Prometheus. All but the uptime are the store's figures, so every server gives the same."""
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    return Response(generate_latest(_Collector(hive.figures())), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _Collector:
    figures: HiveFigures

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        figures, pushes = self.figures, _pushes(_all_pushes(self.figures))
        for name, help, label, values, counts in (
            ("agents_total", "Workers", "status", get_args(WorkerStatus), figures.workers),
            ("assignments_total", "Assignments", "status", get_args(AssignmentStatus), figures.assignments),
            ("findings_total", "Open findings", "severity", get_args(Severity), figures.findings_by_severity),
        ):
            gauge = GaugeMetricFamily(f"coord_{name}", help, labels=[label])
            for value in values:
                gauge.add_metric([value], total(counts, value))
            yield gauge
        yield GaugeMetricFamily("coord_locks_active", "Locked files", figures.locks)
        yield GaugeMetricFamily("coord_stale_agents", "Workers that are silent", figures.stale_workers)
        yield GaugeMetricFamily("coord_events_total", "Events in the log", sum(figures.events.values()))
        yield GaugeMetricFamily("coord_uptime_seconds", "Since this server started", _uptime())
        for name, count in pushes.items():
            yield CounterMetricFamily(f"coord_channel_push_{name}", f"Pushes: {name.replace('_', ' ')}", count)
        disconnects = total(figures.events, "channel_disconnected")
        yield GaugeMetricFamily("coord_channel_session_disconnects", "Lost channels in the log", disconnects)


def _all_pushes(figures: HiveFigures) -> Counter[str]:
    return sum(map(Counter, figures.pushes.values()), Counter())


def _pushes(outcomes: Mapping[str, int]) -> dict[str, int]:
    counts = {outcome: outcomes.get(outcome, 0) for outcome in get_args(PushOutcome)}
    attempts = sum(counts.values())
    return {"attempts": attempts} | counts | {"fallback_mailbox": attempts - counts["delivered"]}


def _uptime() -> int:
    return int(time.monotonic() - _STARTED)


ROUTERS = (router,)
