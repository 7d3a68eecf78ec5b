"""A night's sleep, step by step. Each step commits as it goes, so it may be interrupted anywhere."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from datetime import datetime, timedelta
from itertools import chain

from awm import checks
from awm.engine import Engine
from awm.errors import InvalidInput, ModelError, StoreBusy
from awm.records import Consolidation
from awm.sleep import clustering, pruning, sinking
from awm.sleep.bed import Bed, Step
from awm.sleep.schedule import Due
from awm.store import activity, pools, sleeping
from awm.store.database import WRITE_WAIT_SECONDS
from awm.store.pools import Scope
from awm.writing import embedding

MAX_DAYS = 36_500

log = logging.getLogger("awm")


def consolidate(engine: Engine, scope: Scope, dry_run: bool) -> Consolidation:
    dry_run = checks.flag("dry_run", dry_run)
    done = _in_turn(engine, scope, _night, dry_run=dry_run)
    if done.clusters_found and not dry_run:
        _embed_syntheses(engine, scope)
    if scope.agent and not dry_run:
        with engine.database.write() as tx:
            activity.note(tx, scope.agent, "sleep", engine.now())
            activity.rotate(tx, scope.agent)
    return done


def steps(engine: Engine, due: Iterable[Due]) -> Step:
    """A server's own sleep. It passes over the pools that another process is sleeping, or just has."""
    for pool, since in due:
        with engine.claims.claim(_job(pool)) as ours:
            if ours and (bed := _bed(engine, pool, since)):
                yield from _night(bed)


def _night(bed: Bed) -> Step:
    yield from sinking.sweep_staging(bed)
    yield from clustering.cluster(bed)
    yield from pruning.decay_edges(bed)
    yield from pruning.normalise_hubs(bed)
    yield from sinking.fade_and_archive(bed)
    yield from sinking.archive_copies(bed)
    yield from sinking.evict(bed, bed.engine.settings.max_active)
    with bed.change() as change:
        sleeping.mark_slept(change, bed.engine.now())
    yield Counter()


def evict(engine: Engine, scope: Scope, max_active: int | None) -> Consolidation:
    cap = engine.settings.max_active if max_active is None else checks.integer("max_active", max_active, 0)
    return _in_turn(engine, scope.as_named(), lambda bed: chain(sinking.evict(bed, cap), pruning.normalise_hubs(bed)))


def decay_edges(engine: Engine, scope: Scope, half_life_days: float) -> Consolidation:
    half_life_days = checks.number("half_life_days", half_life_days, 0.001, MAX_DAYS)
    return _in_turn(engine, scope.as_named(), lambda bed: pruning.decay_edges(bed, half_life_days))


def time_warp(engine: Engine, scope: Scope, days: float) -> int:
    by, shifted = timedelta(days=checks.number("days", days, 0, MAX_DAYS)), 0
    for pool in _pools(engine, scope.as_named()):
        with engine.database.write() as tx:
            change = pools.change(tx, pool)
            if not sleeping.can_backdate(change, by):
                raise InvalidInput("days would put a memory before the year 1. Give fewer.")
            shifted += sleeping.backdate(change, by)
    return shifted


def _embed_syntheses(engine: Engine, scope: Scope) -> None:
    """Until they have their vectors, every recall reports that some are missing."""
    if engine.background:
        engine.work_waiting.set()
    elif embedding.pending(engine, scope) and (embedder := engine.embedder()):
        try:
            while embedding.embed_next(engine, embedder, scope):
                pass
        except ModelError as error:
            log.warning("The syntheses' vectors will follow later: %s", error)


def _in_turn(engine: Engine, scope: Scope, work: Callable[[Bed], Step], *, dry_run: bool = False) -> Consolidation:
    """Does the work on each pool, once any other sleeper has left it. One who changes nothing need not wait."""
    done: Counter[str] = Counter()
    for pool in _pools(engine, scope):
        changes = engine.writable and not dry_run
        with engine.claims.claim(_job(pool), WRITE_WAIT_SECONDS) if changes else nullcontext(True) as ours:
            if not ours:
                raise StoreBusy("Another process is sleeping this pool. Try again when it has finished.")
            if bed := _bed(engine, pool, dry_run=dry_run):
                done = sum(work(bed), done)
    return Consolidation(**done)


def _job(pool: int) -> str:
    return f"sleep-{pool}"


def _pools(engine: Engine, scope: Scope) -> list[int]:
    engine.journal.flush()
    with engine.database.read() as tx:
        return sleeping.keys(tx, scope.changeable(tx))


def _bed(engine: Engine, key: int, unless_slept_since: datetime | None = None, *, dry_run: bool = False) -> Bed | None:
    with engine.database.read() as tx:
        pool = sleeping.pool(tx, key, unless_slept_since)
    return Bed(engine, pool, engine.now(), dry_run) if pool else None
