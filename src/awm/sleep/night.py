"""A night's sleep, step by step. Each step commits as it goes, so it may be interrupted anywhere."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta

from awm import checks
from awm.engine import Engine
from awm.errors import InvalidInput, ModelError
from awm.records import Consolidation
from awm.sleep import clustering, pruning, sinking
from awm.sleep.bed import Bed, Step
from awm.store import activity, sleeping
from awm.store.pools import Scope
from awm.writing import embedding

MAX_DAYS = 36_500

log = logging.getLogger("awm")


def consolidate(engine: Engine, scope: Scope, dry_run: bool) -> Consolidation:
    dry_run = checks.flag("dry_run", dry_run)
    done = _total(steps(engine, _pools(engine, scope), dry_run=dry_run))
    if done.clusters_found and not dry_run:
        _embed_syntheses(engine, scope)
    if scope.agent and not dry_run:
        with engine.database.write() as tx:
            activity.note(tx, scope.agent, "sleep", engine.now())
            activity.rotate(tx, scope.agent)
    return done


def steps(engine: Engine, pools: Iterable[sleeping.Pool], *, dry_run: bool = False) -> Step:
    for pool in pools:
        bed = Bed(engine, pool, engine.now(), dry_run)
        yield from sinking.sweep_staging(bed)
        yield from clustering.cluster(bed)
        yield from pruning.decay_edges(bed)
        yield from pruning.normalise_hubs(bed)
        yield from sinking.fade_and_archive(bed)
        yield from sinking.archive_copies(bed)
        yield from sinking.evict(bed, engine.settings.max_active)
        with bed.change() as change:
            sleeping.mark_slept(change)
        yield Counter()


def evict(engine: Engine, scope: Scope, max_active: int | None) -> Consolidation:
    cap = engine.settings.max_active if max_active is None else checks.integer("max_active", max_active, 0)
    return _total(
        done
        for bed in _beds(engine, scope)
        for step in (sinking.evict(bed, cap), pruning.normalise_hubs(bed))
        for done in step
    )


def decay_edges(engine: Engine, scope: Scope, half_life_days: float) -> Consolidation:
    half_life_days = checks.number("half_life_days", half_life_days, 0.001, MAX_DAYS)
    return _total(done for bed in _beds(engine, scope) for done in pruning.decay_edges(bed, half_life_days))


def time_warp(engine: Engine, scope: Scope, days: float) -> int:
    by, shifted = timedelta(days=checks.number("days", days, 0, MAX_DAYS)), 0
    for bed in _beds(engine, scope):
        with bed.change() as change:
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


def _pools(engine: Engine, scope: Scope) -> list[sleeping.Pool]:
    engine.journal.flush()
    with engine.database.read() as tx:
        return sleeping.pools(tx, scope)


def _beds(engine: Engine, scope: Scope) -> Iterator[Bed]:
    return (Bed(engine, pool, engine.now()) for pool in _pools(engine, scope))


def _total(done: Iterable[Counter[str]]) -> Consolidation:
    return Consolidation(**sum(done, Counter[str]()))
