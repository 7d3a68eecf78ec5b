"""What workers post for each other: locks, commands and findings.

Decisions and assignments' context become shared memories, in the transaction that records them.
"""

from awm import validation
from awm.errors import NotFound
from awm.hive import validation as hive_validation
from awm.hive.transaction import COMMONS, Visit
from awm.hive.validation import Locked
from awm.records import (
    Assignment,
    CommandName,
    Decision,
    Engram,
    Finding,
    FindingCategory,
    FindingStatus,
    HiveCommand,
    HiveWorker,
    Note,
    Severity,
)
from awm.store import activity, pools
from awm.store.hive import COMMANDS, DECISIONS, FINDINGS, LOCKS, after, equal, exactly_in, in_or_global
from awm.text.passages import excerpt
from awm.text.printable import one_line
from awm.write import notes, placement

CONCEPT_CHARS = 80
# The author of an assignment's context, where the caller is nobody in particular.
DISPATCHER = "hive"


def lock(visit: Visit, worker: HiveWorker, path: str, reason: str | None) -> bool:
    path, reason = (
        hive_validation.path(path),
        hive_validation.optional_text("reason", reason, hive_validation.SHORT_CHARS),
    )
    this_file = exactly_in(worker.workspace), *equal(path=path)
    if held := LOCKS.first(visit.tx, visit.scope, *this_file):
        if held.worker_id != worker.id:
            raise Locked(held)
        LOCKS.delete(visit.tx, visit.scope, *this_file)
    else:
        visit.log("lock_acquired", path, worker)
    LOCKS.insert(visit.tx, path=path, locked_at=visit.now, reason=reason or (held and held.reason), **signed(worker))
    return held is None


def unlock(visit: Visit, worker: HiveWorker, path: str) -> None:
    path = hive_validation.path(path)
    if not LOCKS.delete(visit.tx, visit.scope, *equal(path=path, worker_id=worker.id)):
        raise NotFound("This worker holds no lock on that file. List the locks to see who does.")
    visit.log("lock_released", path, worker)


def issue(
    visit: Visit, command: CommandName, reason: str | None, issued_by: str | None, workspace: str | None
) -> HiveCommand:
    workspace = _commanded(visit, workspace)
    id = COMMANDS.insert(
        visit.tx,
        command=validation.choice("command", command, CommandName),
        reason=hive_validation.optional_text("reason", reason, hive_validation.TITLE_CHARS),
        issued_by=hive_validation.optional_text("issued_by", issued_by, hive_validation.NAME_CHARS),
        workspace=workspace,
        issued_at=visit.now,
    )
    visit.log("command", command, workspace=workspace)
    return COMMANDS.find(visit.tx, visit.scope, *equal(id=id))[0]


def resume(visit: Visit, workspace: str | None) -> int:
    """Only the administrator's clears the global commands too."""
    workspace = _commanded(visit, workspace)
    which = [] if workspace is None else [exactly_in(workspace) if visit.scope.key else in_or_global(workspace)]
    visit.log("command", "RESUME", workspace=workspace)
    return COMMANDS.delete(visit.tx, visit.scope, *which)


def clear(visit: Visit, id: int) -> None:
    this_one = equal(id=validation.integer("id", id, 0))
    if (command := COMMANDS.first(visit.tx, visit.scope, *this_one)) is None:
        raise NotFound("No active command has that id. List the commands to see them.")
    if command.workspace is None:
        visit.scope.require_administrator()
    COMMANDS.delete(visit.tx, visit.scope, *this_one)
    visit.log("command_cleared", command.command, workspace=command.workspace)


def commands(visit: Visit, workspace: str | None) -> list[HiveCommand]:
    workspace = hive_validation.workspace(visit.scope, workspace)
    return COMMANDS.find(visit.tx, visit.scope, *([] if workspace is None else [in_or_global(workspace)]))


def commands_for(visit: Visit, worker: HiveWorker) -> list[HiveCommand]:
    return COMMANDS.find(visit.tx, visit.scope, in_or_global(worker.workspace))


def report(
    visit: Visit,
    worker: HiveWorker,
    category: FindingCategory,
    description: str,
    severity: Severity,
    path: str | None,
    line: int | None,
    suggestion: str | None,
) -> Finding:
    id = FINDINGS.insert(
        visit.tx,
        category=validation.choice("category", category, FindingCategory),
        severity=validation.choice("severity", severity, Severity),
        description=hive_validation.text("description", description, hive_validation.TEXT_CHARS),
        path=hive_validation.optional_text("file_path", path, hive_validation.SHORT_CHARS),
        line=None if line is None else validation.integer("line_number", line, 0),
        suggestion=hive_validation.optional_text("suggestion", suggestion, hive_validation.TEXT_CHARS),
        status="open",
        created_at=visit.now,
        **signed(worker),
    )
    visit.log("finding", f"{severity} finding {id}: {category}", worker)
    return _finding(visit, id)


def findings(
    visit: Visit, category: FindingCategory | None, severity: Severity | None, status: FindingStatus | None, limit: int
) -> list[Finding]:
    conditions = equal(
        category=hive_validation.optional_choice("category", category, FindingCategory),
        severity=hive_validation.optional_choice("severity", severity, Severity),
        status=hive_validation.optional_choice("status", status, FindingStatus),
    )
    return FINDINGS.find(visit.tx, visit.scope, *conditions, limit=hive_validation.limit(limit))


def update_finding(visit: Visit, id: int, status: FindingStatus | None, suggestion: str | None) -> Finding:
    finding = _finding(visit, id)
    if hive_validation.optional_choice("status", status, FindingStatus) not in (None, finding.status):
        FINDINGS.update(visit.tx, id, status=status, resolved_at=visit.now if status == "resolved" else None)
    if suggestion is not None:
        FINDINGS.update(
            visit.tx, id, suggestion=hive_validation.optional_text("suggestion", suggestion, hive_validation.TEXT_CHARS)
        )
    return _finding(visit, id)


def signed(worker: HiveWorker) -> dict[str, object]:
    return {"workspace": worker.workspace, "worker_id": worker.id, "worker_name": worker.name}


def _commanded(visit: Visit, workspace: str | None) -> str | None:
    """A key's command without a workspace was meant for everyone, so it is refused and not narrowed."""
    if workspace is None and visit.own_workspace is None:
        visit.scope.require_administrator()
    return visit.workspace(workspace)


def _finding(visit: Visit, id: int) -> Finding:
    if found := FINDINGS.first(visit.tx, visit.scope, *equal(id=validation.integer("id", id, 0))):
        return found
    raise NotFound("No finding has that id. List the findings to see them.")


def decide(
    visit: Visit, worker: HiveWorker, summary: str, assignment_id: str | None, tags: str | None
) -> tuple[Decision, Engram]:
    summary, tags = (
        hive_validation.text("summary", summary, hive_validation.TEXT_CHARS),
        hive_validation.optional_text("tags", tags, hive_validation.SHORT_CHARS),
    )
    assignment = None if assignment_id is None else visit.assignment(assignment_id)
    note = Note(
        _concept("Decision", summary),
        summary,
        tags=["decision", *filter(str.strip, (tags or "").split(",")[: validation.MAX_TAGS - 1])],
        memory_class="canonical",
        origin="agent",
        event_type="decision",
        decision_made=True,
        workspace=worker.workspace or COMMONS,
    )
    engram = _store(visit, note, worker.name)
    id = DECISIONS.insert(
        visit.tx,
        assignment_id=assignment and assignment.id,
        memory_id=engram.id,
        tags=tags,
        created_at=visit.now,
        **signed(worker),
    )
    visit.log("decision", f"{worker.name} recorded decision {id}", worker)
    return DECISIONS.find(visit.tx, visit.scope, *equal(id=id))[0], engram


def decisions(
    visit: Visit, since_id: int, assignment_id: str | None, workspace: str | None, limit: int
) -> list[Decision]:
    conditions = [
        after("id", validation.integer("since_id", since_id, 0)),
        *equal(assignment_id=hive_validation.optional_name("assignment_id", assignment_id)),
        *hive_validation.within(visit.scope, workspace),
    ]
    return DECISIONS.find(visit.tx, visit.scope, *conditions, limit=hive_validation.limit(limit))


def remember_context(visit: Visit, assignment: Assignment) -> list[Engram]:
    if assignment.context is None:
        return []
    note = Note(
        _concept("Task context", assignment.task),
        assignment.context,
        tags=["task-context", f"assignment={assignment.id}"],
        memory_class="canonical",
        origin="agent",
        workspace=assignment.workspace or COMMONS,
    )
    return [_store(visit, note, visit.scope.agent or DISPATCHER)]


def _concept(kind: str, text: str) -> str:
    # A cut may part a quoted <private> tag from its backticks.
    return f"{kind}: {excerpt(one_line(text).replace('<', '‹'), set(), CONCEPT_CHARS)}"


def _store(visit: Visit, note: Note, author: str) -> Engram:
    engram = notes.to_engram(note, author, visit.now)
    [row] = placement.place(pools.change_named(visit.tx, placement.pool_of(engram)), [engram])
    activity.note(visit.tx, author, "write", visit.now, [engram.id])
    return row.engram
