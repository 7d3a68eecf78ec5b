"""Records in the original's shapes, which HTTP and MCP both send."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from awm.records import (
    Assigned,
    Assignment,
    CheckIn,
    Decision,
    FileLock,
    Finding,
    HiveCommand,
    HiveEvent,
    HiveMessage,
    HiveState,
    HiveWorker,
    NextWork,
)

Json = dict[str, Any]

CIRCUIT_OPEN = {"assignment": None, "circuit_open": True, "reason": "circuit_open"}


def time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment:%Y-%m-%d %H:%M:%S}"


def agent(worker: HiveWorker) -> Json:
    return _row(worker, "id name role status pid started_at last_seen metadata workspace") | {
        "current_task": worker.assignment_id,
        "capabilities": json.dumps(worker.capabilities) if worker.capabilities else None,
        "seconds_since_seen": worker.silent_seconds,
    }


def assignment(found: Assignment) -> Json:
    names = "id task description status priority blocked_by created_at started_at completed_at result commit_sha"
    return _row(found, f"{names} workspace context") | {
        "agent_id": found.worker_id,
        "agent_name": found.worker_name,
        "attempt_count": found.attempts,
        "last_failure_mode": found.failure_mode,
        "is_blocked": int(found.waits_for_blocker),
    }


def lock(held: FileLock) -> Json:
    return {"file_path": held.path} | _by(held) | _row(held, "locked_at reason workspace")


def command(active: HiveCommand) -> Json:
    return _row(active, "id command reason issued_by issued_at workspace")


def finding(found: Finding) -> Json:
    names = "id category severity description suggestion status created_at resolved_at workspace"
    return _row(found, names) | _by(found) | {"file_path": found.path, "line_number": found.line}


def decision(made: Decision) -> Json:
    author = {"author_id": made.worker_id, "author_name": made.worker_name}
    return _row(made, "id assignment_id tags summary created_at workspace memory_id") | author


def event(logged: HiveEvent) -> Json:
    return _row(logged, "id detail created_at") | _by(logged) | {"event_type": logged.kind}


def mailbox(messages: Sequence[HiveMessage]) -> Json:
    return {"mailbox": [_row(each, "message source queued_at") for each in messages]} if messages else {}


def checked_in(arrival: CheckIn) -> Json:
    return {"agentId": arrival.worker.id, "sessionToken": arrival.token, "action": arrival.action} | _row(
        arrival.worker, "status workspace"
    )


def assigned(made: Assigned) -> Json:
    return {
        "assignmentId": made.assignment.id,
        "status": made.assignment.status,
        "pushed": made.notice not in (None, "no_session"),
        "delivered": made.notice == "delivered",
        "queued": made.notice not in (None, "delivered"),
    }


def is_resting(work: NextWork) -> bool:
    return work.assignment is None and work.worker.circuit == "open"


def work(found: NextWork) -> Json:
    if found.assignment:
        return {"assignment": assignment(found.assignment)}
    return {"assignment": None, "retry_after_seconds": found.retry_after_seconds} | (
        CIRCUIT_OPEN if is_resting(found) else {}
    )


def commands(active: Sequence[HiveCommand]) -> Json:
    highest = _row(active[0], "command reason issued_at") if active else {}
    return {"active": bool(active)} | highest | {"commands": list(map(command, active))}


def status(state: HiveState) -> Json:
    figures = state.figures
    severities = figures.findings_by_severity
    return {
        "agents": list(map(agent, state.workers)),
        "assignments": list(map(assignment, state.assignments)),
        "locks": list(map(lock, state.locks)),
        "recentFindings": list(map(finding, state.findings)),
        "stats": {
            "alive_agents": total(figures.workers, "idle", "working"),
            "busy_agents": total(figures.workers, "working"),
            "pending_tasks": total(figures.assignments, "pending"),
            "active_tasks": total(figures.assignments, "assigned", "in_progress"),
            "active_locks": figures.locks,
            "open_findings": sum(severities.values()),
            "urgent_findings": total(severities, "critical", "error"),
        },
    }


def headcount(workers: Sequence[HiveWorker]) -> Json:
    statuses = [worker.status for worker in workers]
    return {"count": len(statuses), "idle": statuses.count("idle"), "working": statuses.count("working")}


def channel_status(worker: HiveWorker) -> str | None:
    return worker.channel_url and ("connected" if worker.channel_connected else "disconnected")


def total(counts: dict[str, int], *names: str) -> int:
    return sum(counts.get(name, 0) for name in names)


def _by(record: FileLock | Finding | HiveEvent) -> Json:
    return {"agent_id": record.worker_id, "agent_name": record.worker_name}


def _row(record: object, names: str) -> Json:
    values = {name: getattr(record, name) for name in names.split()}
    return {name: time(value) if isinstance(value, datetime) else value for name, value in values.items()}
