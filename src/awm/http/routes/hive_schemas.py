"""The rows in the hive's replies, as `awm.hive.schemas` writes them. A test holds the two together.

The hive's replies, for the OpenAPI document. A test holds each route to its own.
"""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from awm.http import schemas
from awm.records import (
    AssignmentStatus,
    CommandName,
    FailureMode,
    FindingCategory,
    FindingStatus,
    Severity,
    WorkerRole,
    WorkerStatus,
)

Time = Annotated[str, Field(description="UTC, as YYYY-MM-DD HH:MM:SS.")]
ChannelStatus = Literal["connected", "disconnected"]


class AgentRow(TypedDict):
    """`metadata` and `capabilities` are JSON text, and `current_task` is an assignment's id."""

    id: str
    name: str
    role: WorkerRole
    status: WorkerStatus
    pid: int | None
    started_at: Time
    last_seen: Time
    metadata: str | None
    workspace: str | None
    current_task: str | None
    capabilities: str | None
    seconds_since_seen: int


class WorkerRow(TypedDict):
    id: str
    name: str
    role: WorkerRole
    status: WorkerStatus
    currentTask: str | None
    capabilities: list[str]
    workspace: str | None
    lastSeen: Time
    secondsSinceSeen: int
    alive: bool
    channelStatus: ChannelStatus | None
    channelLastPush: Time | None
    circuit: Literal["closed", "open", "half_open"]


class AssignmentRow(TypedDict):
    id: str
    task: str
    description: str | None
    status: AssignmentStatus
    priority: int
    blocked_by: str | None
    created_at: Time
    started_at: Time | None
    completed_at: Time | None
    result: str | None
    commit_sha: str | None
    workspace: str | None
    context: str | None
    agent_id: str | None
    agent_name: str | None
    attempt_count: int
    last_failure_mode: FailureMode | None
    is_blocked: Literal[0, 1]


class LockRow(TypedDict):
    file_path: str
    agent_id: str
    agent_name: str
    locked_at: Time
    reason: str | None
    workspace: str | None


class CommandRow(TypedDict):
    id: int
    command: CommandName
    reason: str | None
    issued_by: str | None
    issued_at: Time
    workspace: str | None


class FindingRow(TypedDict):
    id: int
    category: FindingCategory
    severity: Severity
    description: str
    suggestion: str | None
    status: FindingStatus
    created_at: Time
    resolved_at: Time | None
    workspace: str | None
    agent_id: str
    agent_name: str
    file_path: str | None
    line_number: int | None


class DecisionRow(TypedDict):
    id: int
    assignment_id: str | None
    tags: str | None
    summary: str
    created_at: Time
    workspace: str | None
    memory_id: str
    author_id: str
    author_name: str


class EventRow(TypedDict):
    id: int
    detail: str
    created_at: Time
    agent_id: str | None
    agent_name: str | None
    event_type: str


class MessageRow(TypedDict):
    message: str
    source: str
    queued_at: Time


class ChannelRow(TypedDict):
    agent_id: str
    agent_name: str
    channel_id: str
    connected_at: Time
    last_push_at: Time | None
    push_count: int
    status: ChannelStatus


class Ok(TypedDict):
    ok: Literal[True]


class Numbered(Ok):
    id: int


class _Session(TypedDict):
    agentId: str
    sessionToken: str
    status: WorkerStatus


class CheckedIn(_Session):
    action: Literal["registered", "heartbeat", "reconnected"]
    workspace: str | None


class OwnAssignment(TypedDict):
    assignment: AssignmentRow | None
    retry_after_seconds: NotRequired[int]
    circuit_open: NotRequired[Literal[True]]
    reason: NotRequired[Literal["circuit_open"]]


class NextWork(_Session, OwnAssignment):
    commands: list[CommandRow]
    mailbox: NotRequired[list[MessageRow]]


class Pulsed(Ok):
    coalesced: NotRequired[Literal[True]]


class Workers(TypedDict):
    count: int
    idle: int
    working: int
    workers: list[WorkerRow]


class OneWorker(TypedDict):
    agent: AgentRow
    assignment: AssignmentRow | None
    locks: list[LockRow]


class RemovedWorker(Ok):
    action: Literal["killed", "already_dead"]
    agent_name: str
    failed_assignments: int
    released_locks: int


class StaleWorkers(TypedDict):
    stale: list[AgentRow]
    threshold_seconds: int
    cleaned: NotRequired[int]


class ShutDown(Ok):
    agents_marked_offline: int


class Assigned(TypedDict):
    assignmentId: str
    status: AssignmentStatus
    pushed: bool
    delivered: bool
    queued: bool


class Reassigned(Ok, Assigned):
    newAgentId: str | None


class OneAssignment(TypedDict):
    assignment: AssignmentRow


class Assignments(TypedDict):
    assignments: list[AssignmentRow]
    total: int


class Claimed(Ok):
    assignmentId: str


class GivenUp(Ok):
    outcome: Literal["retried", "failed"]
    attempt_count: int
    last_failure_mode: FailureMode


class Locked(Ok):
    action: Literal["acquired", "refreshed"]


class Locks(TypedDict):
    locks: list[LockRow]


class Commanded(Ok):
    command: CommandName
    reason: str | None
    workspace: str | None


class Resumed(Ok):
    command: Literal["RESUME"]
    workspace: str | None
    message: str


class Commands(TypedDict):
    """`command`, `reason` and `issued_at` are those of the highest in rank."""

    active: bool
    command: NotRequired[CommandName]
    reason: NotRequired[str | None]
    issued_at: NotRequired[Time]
    commands: list[CommandRow]


class ReadyWorker(TypedDict):
    name: str
    status: WorkerStatus


class AwaitedWorker(ReadyWorker):
    task: str | None


class Readiness(TypedDict):
    allReady: bool
    total: int
    ready: list[ReadyWorker]
    waiting: list[AwaitedWorker]


class SeverityCount(TypedDict):
    severity: Severity
    count: int


class CategoryCount(TypedDict):
    category: FindingCategory
    count: int


class Findings(TypedDict):
    findings: list[FindingRow]
    stats: list[SeverityCount]


class FindingsSummary(TypedDict):
    total: int
    bySeverity: list[SeverityCount]
    byCategory: list[CategoryCount]


class UpdatedFinding(Ok):
    changed: bool


class Decisions(TypedDict):
    decisions: list[DecisionRow]


class Pushed(Ok):
    delivered: bool
    channelId: NotRequired[str]
    queued: NotRequired[Literal[True]]
    hint: NotRequired[str]


class Channels(TypedDict):
    sessions: list[ChannelRow]


class ProbedChannel(ChannelRow):
    alive: bool


class Probed(TypedDict):
    probed: int
    alive: int
    dead: int
    results: list[ProbedChannel]


class HiveStatus(TypedDict):
    agents: list[AgentRow]
    assignments: list[AssignmentRow]
    locks: list[LockRow]
    recentFindings: list[FindingRow]
    stats: dict[str, int]


class HiveEvents(TypedDict):
    events: list[EventRow]
    last_id: int


class TimelineLine(TypedDict):
    timestamp: Time
    agent_name: str | None
    event_type: str
    detail: str
    assignment_task: str | None


class Timeline(TypedDict):
    timeline: list[TimelineLine]


class HiveStats(TypedDict):
    workers: dict[str, int]
    tasks: dict[str, float | None]
    decisions: dict[str, int]
    uptime_seconds: int


class DeepHealth(TypedDict):
    """While the store fails, `error` stands in place of the counts."""

    status: Literal["ok", "degraded"]
    db_healthy: bool
    uptime_seconds: int
    error: NotRequired[str]
    agents_alive: NotRequired[int]
    stale_agents: NotRequired[int]
    pending_tasks: NotRequired[int]
    wal_size_bytes: NotRequired[int | None]
    wal_autocheckpoint: NotRequired[int | None]


class _PushCounts(TypedDict):
    attempts: int
    delivered: int
    failed_http: int
    failed_unreachable: int
    no_session: int
    fallback_mailbox: int


class WorkerPushes(_PushCounts):
    agent_name: str


class ChannelTelemetry(_PushCounts):
    since: schemas.Time
    uptime_seconds: int
    session_disconnects: int
    delivery_rate: float | None
    per_agent: list[WorkerPushes]
