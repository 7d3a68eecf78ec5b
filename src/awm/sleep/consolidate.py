"""What each step of sleep works with: one pool, and short transactions on it.

Groups the memories that are new since the last sleep. It follows their similarity edges, so its work is linear.

Lets unused edges fade, and keeps any one memory from gathering too many.

Lets noise sink. A memory that fades or is archived keeps its text, and one good use brings it back.

A night's sleep, step by step. Each step commits as it goes, so it may be interrupted anywhere.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, combinations

from awm import scoring, validation
from awm.engine import Engine
from awm.errors import InvalidInput, ModelError, StoreBusy
from awm.records import Consolidation
from awm.scoring import DAY
from awm.sleep.schedule import Due
from awm.store import activity, edges, memories, pins, pools, sleep, vectors
from awm.store.database import WRITE_WAIT_SECONDS, Transaction, batches
from awm.store.edges import Edge
from awm.store.pools import Change, Scope
from awm.store.rows import Row, from_millis, to_millis
from awm.write import embedding, syntheses

PAGE = 500

# A step yields what each of its transactions did, under the names of `Consolidation`'s fields.
Step = Iterator[Counter[str]]

JOINING_COSINE = 0.65
LINKING_COSINE = 0.5
MAX_MEMBERS = 8
STRENGTHENING = 0.02
# Two clusters get a bridge when this many edges already run between them.
MIN_CROSSINGS = 2

Clusters = dict[int, list[int]]

# Similarity and cause do not grow less true with time.
_FADING = "and type in ('hebbian', 'temporal', 'bridge') and decayed_at <= ?"

COPIES_KEPT = 2
SUPPORTING_COSINE = 0.6

MAX_DAYS = 36_500

log = logging.getLogger("awm")


class _Undo(Exception):
    pass


@dataclass(frozen=True)
class Bed:
    engine: Engine
    pool: sleep.Pool
    now: datetime
    dry_run: bool = False

    def pages(self, start: int = 0, stop: int | None = None) -> Iterator[range]:
        stop = self.pool.size if stop is None else stop
        for first in range(start, stop, PAGE):
            self.engine.traffic.give_way()
            yield range(first, min(first + PAGE, stop))

    def read(self) -> AbstractContextManager[Transaction]:
        return self.engine.database.read()

    @contextmanager
    def change(self) -> Iterator[Change]:
        """A dry run does the same work, and rolls it back."""
        with suppress(_Undo), self.engine.database.write() as tx:
            yield pools.change(tx, self.pool.key)
            if self.dry_run:
                raise _Undo


def cluster(bed: Bed) -> Step:
    with bed.read() as tx:
        ready = sleep.checked_below(tx, bed.pool)
    for page in bed.pages(bed.pool.clustered, ready):
        done: Counter[str] = Counter()
        with bed.change() as change:
            if sleep.claim_for_clustering(change, page):
                done = _cluster_page(bed, change, page)
        yield done


def _cluster_page(bed: Bed, change: Change, page: range) -> Counter[str]:
    grown, joined = _grow(change, page)
    seqs = sorted(seq for members in grown.values() for seq in members)
    rows = {row.seq: row for row in memories.by_seq(change.tx, change.pool, seqs)}
    touching = edges.touching(change.tx, change.pool, seqs)
    created, strengthened = _strengthen(bed, change, grown, joined, touching)
    return Counter(
        engrams_processed=sleep.count_current(change.tx, change.pool, page),
        clusters_found=len(grown),
        edges_created=created,
        edges_strengthened=strengthened,
        bridges_created=_bridge(bed, change, touching),
        confidence_adjusted=_support(change, [rows[seq] for seq in sorted(joined)]),
        syntheses_created=syntheses.write(
            change, [[rows[seq].engram for seq in each] for each in grown.values()], bed.now
        ),
    )


def _grow(change: Change, page: range) -> tuple[Clusters, set[int]]:
    """Each new memory joins the cluster of its nearest neighbour that has room. Returns those, and who joined."""
    tx, pool = change.tx, change.pool
    links = edges.leaving(tx, pool, page, "and type = 'connection' and weight >= ?", [JOINING_COSINE])
    current = memories.current_among(tx, pool, sorted({seq for link in links for seq in link[:2]}))
    leader_of = sleep.leaders(tx, pool, sorted(current))
    members = defaultdict(list, sleep.members(tx, pool, sorted(set(leader_of.values()))))
    joined: dict[int, int] = {}
    for link in sorted(links, key=lambda link: (link.source, -link.weight)):
        leader = leader_of.get(link.target, link.target)
        if link.source not in leader_of and current.issuperset(link[:2]) and len(members[leader]) < MAX_MEMBERS:
            for seq in (link.target, link.source):
                if seq not in leader_of:
                    leader_of[seq] = joined[seq] = leader
                    members[leader].append(seq)
    sleep.join(change, joined)
    return {leader: members[leader] for leader in sorted(set(joined.values()))}, set(joined)


def _strengthen(bed: Bed, change: Change, grown: Clusters, joined: set[int], touching: list[Edge]) -> tuple[int, int]:
    """A newcomer is tied to all of its cluster's members that it resembles, and not only to the nearest."""
    embedder = bed.engine.models.embedder.get(load=False)
    model = vectors.model_key(change.tx, embedder.name) if embedder else vectors.newest_model(change.tx)
    seqs = [seq for members in grown.values() for seq in members]
    found = vectors.of_memories(change.tx, change.pool, model, seqs) if model else {}
    centres = {seq: embedding.centre(passages) for seq, passages in found.items()}
    existing = {edge[:2]: edge for edge in touching if edge.type == "connection"}
    created, strengthened = [], []
    for members in grown.values():
        for pair in combinations(sorted(members, reverse=True), 2):
            if joined.isdisjoint(pair):
                continue
            if edge := existing.get(pair):
                strengthened.append(edge._replace(weight=min(edge.weight + STRENGTHENING, 1)))
            elif (
                centres.keys() >= set(pair) and (cosine := float(centres[pair[0]] @ centres[pair[1]])) >= LINKING_COSINE
            ):
                created.append(Edge(*pair, "connection", min(cosine, 1)))
    edges.add(change, created, bed.now)
    edges.save(change, strengthened)
    return len(created), len(strengthened)


def _bridge(bed: Bed, change: Change, touching: list[Edge]) -> int:
    leader_of = sleep.leaders(change.tx, change.pool, sorted({seq for edge in touching for seq in edge[:2]}))
    crossing = defaultdict(list)
    for edge in touching:
        ends = frozenset(leader_of.get(seq) for seq in edge[:2])
        if len(ends) == 2 and None not in ends:
            crossing[ends].append(edge)
    bridges = [
        Edge(*max(between, key=lambda edge: edge.weight)[:2], "bridge", scoring.BRIDGE_WEIGHT)
        for between in crossing.values()
        if len(between) >= MIN_CROSSINGS and all(edge.type != "bridge" for edge in between)
    ]
    edges.add(change, bridges, bed.now)
    return len(bridges)


def _support(change: Change, joined: list[Row]) -> int:
    """Once for each memory, when it first finds company, so that sleeping often proves nothing."""
    supported = [
        row.changed(confidence=raised)
        for row in joined
        if (raised := scoring.moved(row.engram.confidence, scoring.SUPPORTED_STEP)) > row.engram.confidence
    ]
    memories.save(change, *supported)
    return len(supported)


def pruning_decay_edges(bed: Bed, half_life_days: float = scoring.HALF_LIFE_DAYS) -> Step:
    due = [to_millis(bed.now - DAY / 2)]
    for page in bed.pages():
        with bed.read() as tx:
            if not edges.leaving(tx, bed.pool.key, page, f"{_FADING} limit 1", due):
                continue
        with bed.change() as change:
            faded = [
                _faded(bed, edge, half_life_days) for edge in edges.leaving(change.tx, change.pool, page, _FADING, due)
            ]
            kept = [edge for edge in faded if edge.weight >= scoring.LEAST_WEIGHT]
            edges.save(change, kept)
            edges.delete(change, [edge for edge in faded if edge.weight < scoring.LEAST_WEIGHT])
        yield Counter(edges_decayed=len(kept), edges_pruned=len(faded) - len(kept))


def normalise_hubs(bed: Bed) -> Step:
    for page in bed.pages() if bed.pool.changed else ():
        with bed.read() as tx:
            hubs = edges.hubs(tx, bed.pool.key, page, scoring.MAX_EDGES, scoring.MAX_TOTAL_WEIGHT + 1e-6)
        if hubs:
            with bed.change() as change:
                done = sum((_normalise(change, hub) for hub in hubs), Counter[str]())
            yield done


def _faded(bed: Bed, edge: Edge, half_life_days: float) -> Edge:
    idle_days = (bed.now - from_millis(edge.decayed_at)) / DAY
    weight = scoring.decayed(edge.weight, idle_days, edge.uses, half_life_days)
    return edge._replace(weight=weight, decayed_at=to_millis(bed.now))


def _normalise(change: Change, hub: int) -> Counter[str]:
    """What feedback taught goes last."""
    ranked = sorted(edges.touching(change.tx, change.pool, [hub]), key=lambda edge: (-edge.uses, -edge.weight))
    kept, surplus = ranked[: scoring.MAX_EDGES], ranked[scoring.MAX_EDGES :]
    edges.delete(change, surplus)
    scale = scoring.MAX_TOTAL_WEIGHT / max(sum(edge.weight for edge in kept), scoring.MAX_TOTAL_WEIGHT)
    scaled = [edge._replace(weight=edge.weight * scale) for edge in kept] if scale < 1 else []
    edges.save(change, scaled)
    return Counter(edges_pruned=len(surplus), edges_normalized=len(scaled))


def fade_and_archive(bed: Bed) -> Step:
    for page in bed.pages():
        with bed.read() as tx:
            if not _aged(bed, tx, page):
                continue
        with bed.change() as change:
            aged = _aged(bed, change.tx, page)
            spent = [row for row in aged if scoring.is_spent(row.engram, bed.now)]
            fading = [row.changed(stage="fading") for row in aged if not scoring.is_spent(row.engram, bed.now)]
            memories.save(change, *fading)
            sleep.archive(change, spent, bed.now)
        yield Counter(memories_faded=len(fading), memories_archived=len(spent))


def archive_copies(bed: Bed) -> Step:
    with bed.read() as tx:
        surplus = sleep.surplus_copies(tx, bed.pool.key, COPIES_KEPT)
    for seqs in batches(surplus, PAGE):
        with bed.change() as change:
            unused = [row for row in _archivable(change, seqs) if _is_idle_copy(bed, row)]
            sleep.archive(change, unused, bed.now)
        yield Counter(redundancy_pruned=len(unused))


def sweep_staging(bed: Bed) -> Step:
    for page in bed.pages():
        with bed.read() as tx:
            if not _staged(tx, bed.pool.key, page):
                continue
        with bed.change() as change:
            staged = _staged(change.tx, change.pool, page)
            supported = _supported(change, [row.seq for row in staged])
            waiting = [row for row in staged if row.seq not in supported]
            expired = [row for row in waiting if _has_waited_too_long(bed, row)]
            sleep.wake(change, [row for row in staged if row.seq in supported], bed.now)
            sleep.archive(change, expired, bed.now)
        yield Counter(staging_promoted=len(supported), staging_discarded=len(expired))


def sinking_evict(bed: Bed, cap: int | None) -> Step:
    """Archives the least worth keeping, until no more than `cap` are left or the rest must stay."""
    if cap is None:
        return
    with bed.read() as tx:
        counted = sleep.unarchived(tx, bed.pool.key)
    excess = len(counted) - cap
    worth = {
        seq: scoring.worth(weight, confidence, uses, (bed.now - from_millis(used_at)) / scoring.DAY)
        for seq, weight, confidence, uses, used_at in counted
    }
    for seqs in batches(sorted(worth, key=lambda seq: (worth[seq], seq)), PAGE):
        if excess <= 0:
            return
        with bed.change() as change:
            chosen = sorted(_archivable(change, seqs), key=lambda row: (worth[row.seq], row.seq))[:excess]
            excess -= sleep.archive(change, chosen, bed.now)
        yield Counter(evicted=len(chosen))


def _aged(bed: Bed, tx: Transaction, page: range) -> list[Row]:
    """The SQL only narrows the field. The rules are those of `ageing`."""
    rows = sleep.movable(
        tx,
        bed.pool.key,
        page,
        "m.stage <> 'staging' and m.source_path is null and (m.memory_class = 'ephemeral' or m.salience < ? "
        "or (m.stage = 'active' and m.last_accessed < ? and length(m.content) >= ?))",
        [scoring.STAGING_FROM, to_millis(bed.now - scoring.FADE_AFTER), scoring.MIN_FADING_CHARS],
    )
    return [
        row
        for row in rows
        if not scoring.is_kept_fresh(row.engram)
        and (
            scoring.is_spent(row.engram, bed.now)
            or (row.engram.stage == "active" and scoring.fades(row.engram, bed.now))
        )
    ]


def _archivable(change: Change, seqs: Sequence[int]) -> list[Row]:
    rows = memories.by_seq(change.tx, change.pool, seqs)
    return [
        row
        for row in rows
        if not (row.engram.retired_at or row.engram.stage == "archived" or scoring.is_kept_fresh(row.engram))
        and not pins.is_marked(change.tx, row)
    ]


def _is_idle_copy(bed: Bed, row: Row) -> bool:
    return not row.engram.useful_count and bed.now - row.engram.last_accessed > scoring.COPY_TTL


def _has_waited_too_long(bed: Bed, row: Row) -> bool:
    return bed.now - row.engram.recorded_at > scoring.STAGING_TTL or scoring.is_spent(row.engram, bed.now)


def _staged(tx: Transaction, pool: int, page: range) -> list[Row]:
    return sleep.movable(tx, pool, page, "m.stage = 'staging'", [])


def _supported(change: Change, staged: list[int]) -> set[int]:
    """Those that a trusted memory resembles. One that is promoted supports others."""
    tx, pool = change.tx, change.pool
    links = [
        edge[:2]
        for edge in edges.touching(tx, pool, staged)
        if edge.type == "connection" and edge.weight >= SUPPORTING_COSINE
    ]
    rows = memories.by_seq(tx, pool, sorted({seq for link in links for seq in link}))
    trusted = {row.seq for row in rows if _is_trusted(row)}
    alike = defaultdict(set)
    for first, second in links:
        alike[first].add(second)
        alike[second].add(first)
    waiting = set(staged)
    while trusted := waiting & {other for seq in trusted for other in alike[seq]}:
        waiting -= trusted
    return set(staged) - waiting


def _is_trusted(row: Row) -> bool:
    engram = row.engram
    return not engram.retired_at and engram.stage in ("active", "fading") and engram.salience >= scoring.ACTIVE_FROM


def consolidate(engine: Engine, scope: Scope, dry_run: bool) -> Consolidation:
    dry_run = validation.flag("dry_run", dry_run)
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
    yield from sweep_staging(bed)
    yield from cluster(bed)
    yield from pruning_decay_edges(bed)
    yield from normalise_hubs(bed)
    yield from fade_and_archive(bed)
    yield from archive_copies(bed)
    yield from sinking_evict(bed, bed.engine.settings.max_active)
    with bed.change() as change:
        sleep.mark_slept(change, bed.engine.now())
    yield Counter()


def evict(engine: Engine, scope: Scope, max_active: int | None) -> Consolidation:
    cap = engine.settings.max_active if max_active is None else validation.integer("max_active", max_active, 0)
    return _in_turn(engine, scope.as_named(), lambda bed: chain(sinking_evict(bed, cap), normalise_hubs(bed)))


def decay_edges(engine: Engine, scope: Scope, half_life_days: float) -> Consolidation:
    half_life_days = validation.number("half_life_days", half_life_days, 0.001, MAX_DAYS)
    return _in_turn(engine, scope.as_named(), lambda bed: pruning_decay_edges(bed, half_life_days))


def time_warp(engine: Engine, scope: Scope, days: float) -> int:
    by, shifted = timedelta(days=validation.number("days", days, 0, MAX_DAYS)), 0
    for pool in _pools(engine, scope.as_named()):
        with engine.database.write() as tx:
            change = pools.change(tx, pool)
            if not sleep.can_backdate(change, by):
                raise InvalidInput("days would put a memory before the year 1. Give fewer.")
            shifted += sleep.backdate(change, by)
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
        return sleep.keys(tx, scope.changeable(tx))


def _bed(engine: Engine, key: int, unless_slept_since: datetime | None = None, *, dry_run: bool = False) -> Bed | None:
    with engine.database.read() as tx:
        pool = sleep.pool(tx, key, unless_slept_since)
    return Bed(engine, pool, engine.now(), dry_run) if pool else None
