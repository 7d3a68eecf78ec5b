"""The hive as a whole, as far as the caller may see it.

What the hive needs done each minute. Every server offers, and the first one does it.
"""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path

from awm import validation
from awm.engine import Engine
from awm.hive import board, channels, workers
from awm.hive import validation as hive_validation
from awm.hive.transaction import Visit, changing, reading
from awm.records import HiveEvent, HiveFigures, HiveState, Moment
from awm.store import hive
from awm.store.hive import (
    ASSIGNMENTS,
    DECISIONS,
    EVENTS,
    FINDINGS,
    LOCKS,
    PUSHES,
    WORKERS,
    Condition,
    after,
    before,
    equal,
)
from awm.store.pools import EVERYONE
from awm.store.sqlite import SqliteDatabase

WORST_FINDINGS = 10

EVERY = timedelta(minutes=1)
UNATTENDED_AFTER = 2 * EVERY
DEAD_AFTER = timedelta(seconds=600)
KEEP_DEAD = timedelta(hours=24)
KEEP_EVENTS = timedelta(days=30)


def state(visit: Visit, workspace: str | None) -> HiveState:
    tx, scope, here = visit.tx, visit.scope, hive_validation.within(visit.scope, workspace)
    unfinished = ASSIGNMENTS.find(
        tx, scope, hive.UNFINISHED, *here, order=hive.URGENT_FIRST, limit=hive_validation.MAX_LISTED
    )
    return HiveState(
        workers=tuple(visit.workers(hive.LIVE, *here)),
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
        stale_workers=len(workers.stale(visit, workers.STALE_SECONDS, *here)),
        assignments=ASSIGNMENTS.count_by(tx, scope, "status", *here),
        mean_completion_seconds=hive.mean_completion_seconds(tx, scope, *here),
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
        worker_id=hive_validation.optional_name("agent_id", worker_id),
        kind=hive_validation.optional_name("event_type", kind),
    )
    later = after("id", validation.integer("since_id", since_id, 0))
    return EVENTS.find(visit.tx, visit.scope, later, *conditions, limit=hive_validation.limit(limit))


def timeline(visit: Visit, since: Moment | None, limit: int) -> list[HiveEvent]:
    later = [] if since is None else [after("created_at", validation.moment("since", since))]
    return EVENTS.find(visit.tx, visit.scope, *later, order=hive.NEWEST_FIRST, limit=hive_validation.limit(limit))


def _wal_bytes(visit: Visit) -> int | None:
    if visit.scope.key is not None or not isinstance(database := visit.engine.shared, SqliteDatabase):
        return None
    log = Path(f"{database.path}-wal")
    return log.stat().st_size if log.exists() else 0


def tend(engine: Engine) -> None:
    with reading(engine, EVERYONE) as visit:
        if not _due(visit.now, hive.watch(visit.tx)[0]):
            return
    with changing(engine, EVERYONE) as visit:
        tended_at, watched_since = hive.watch(visit.tx)
        if not _due(visit.now, tended_at):
            return
        # While no server was up, no worker could pulse. That silence is not held against it.
        if abs(visit.now - tended_at) > UNATTENDED_AFTER:
            watched_since = visit.now
        hive.set_watch(visit.tx, visit.now, watched_since)
        for worker in visit.workers(hive.DEAD, before("last_seen", visit.now - KEEP_DEAD)):
            workers.erase(visit, worker)
        if visit.now - watched_since >= DEAD_AFTER:
            workers.clean_stale(visit, DEAD_AFTER.seconds)
        hive.EVENTS.delete(visit.tx, EVERYONE, before("created_at", visit.now - KEEP_EVENTS))
    channels.probe(engine, EVERYONE)


def _due(now: datetime, tended_at: datetime) -> bool:
    """A clock that was set back must not put the chores off."""
    return abs(now - tended_at) >= EVERY
