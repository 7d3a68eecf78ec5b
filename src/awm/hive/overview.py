"""The hive as a whole, as far as the caller may see it."""

from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

from awm import checks
from awm.hive import board, given, registry
from awm.hive.visit import Visit
from awm.records import HiveEvent, HiveFigures, HiveState, Moment
from awm.store.hive import tables
from awm.store.hive.table import Condition, after, equal
from awm.store.hive.tables import ASSIGNMENTS, DECISIONS, EVENTS, FINDINGS, LOCKS, PUSHES, WORKERS
from awm.store.sqlite import SqliteDatabase

WORST_FINDINGS = 10


def state(visit: Visit, workspace: str | None) -> HiveState:
    tx, scope, here = visit.tx, visit.scope, given.within(visit.scope, workspace)
    unfinished = ASSIGNMENTS.find(
        tx, scope, tables.UNFINISHED, *here, order=tables.URGENT_FIRST, limit=given.MAX_LISTED
    )
    return HiveState(
        workers=tuple(visit.workers(tables.LIVE, *here)),
        assignments=tuple(unfinished),
        locks=tuple(LOCKS.find(tx, scope, *here)),
        commands=tuple(board.commands(visit, workspace)),
        findings=tuple(FINDINGS.find(tx, scope, *equal(status="open"), *here, limit=WORST_FINDINGS)),
        figures=figures(visit, *here),
    )


def figures(visit: Visit, *here: Condition) -> HiveFigures:
    tx, scope, open = visit.tx, visit.scope, equal(status="open")
    counts = PUSHES.find(tx, scope, *here)
    pushes: dict[str, Counter[str]] = defaultdict(Counter)
    for count in counts:
        pushes[count.worker_name][count.outcome] += count.total
    return HiveFigures(
        workers=WORKERS.count_by(tx, scope, "status", *here),
        stale_workers=len(registry.stale(visit, registry.STALE_SECONDS, *here)),
        assignments=ASSIGNMENTS.count_by(tx, scope, "status", *here),
        mean_completion_seconds=tables.mean_completion_seconds(tx, scope, *here),
        locks=LOCKS.count(tx, scope, *here),
        findings_by_severity=FINDINGS.count_by(tx, scope, "severity", *open, *here),
        findings_by_category=FINDINGS.count_by(tx, scope, "category", *open, *here),
        decisions=DECISIONS.count(tx, scope, *here),
        decisions_last_hour=DECISIONS.count(tx, scope, after("created_at", visit.now - timedelta(hours=1)), *here),
        events=EVENTS.count_by(tx, scope, "kind", *here),
        pushes={name: dict(outcomes) for name, outcomes in pushes.items()},
        first_push_at=min((count.first_at for count in counts), default=None),
        wal_bytes=_wal_bytes(visit),
    )


def events(visit: Visit, since_id: int, worker_id: str | None, kind: str | None, limit: int) -> list[HiveEvent]:
    conditions = equal(
        worker_id=given.optional_name("agent_id", worker_id), kind=given.optional_name("event_type", kind)
    )
    later = after("id", checks.integer("since_id", since_id, 0))
    return EVENTS.find(visit.tx, visit.scope, later, *conditions, limit=given.limit(limit))


def timeline(visit: Visit, since: Moment | None, limit: int) -> list[HiveEvent]:
    later = [] if since is None else [after("created_at", checks.moment("since", since))]
    return EVENTS.find(visit.tx, visit.scope, *later, order=tables.NEWEST_FIRST, limit=given.limit(limit))


def _wal_bytes(visit: Visit) -> int | None:
    if visit.scope.key is not None or not isinstance(database := visit.engine.shared, SqliteDatabase):
        return None
    log = Path(f"{database.path}-wal")
    return log.stat().st_size if log.exists() else 0
