"""Lets noise sink. A memory that fades or is archived keeps its text, and one good use brings it back."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from awm.cognition import ageing, salience
from awm.sleep.bed import PAGE, Bed, Step
from awm.store import edges, memories, pins, sleeping, stages
from awm.store.database import Transaction, batches
from awm.store.pools import Change
from awm.store.rows import Row, from_millis, to_millis

COPIES_KEPT = 2
SUPPORTING_COSINE = 0.6


def fade_and_archive(bed: Bed) -> Step:
    for page in bed.pages():
        with bed.read() as tx:
            if not _aged(bed, tx, page):
                continue
        with bed.change() as change:
            aged = _aged(bed, change.tx, page)
            spent = [row for row in aged if ageing.is_spent(row.engram, bed.now)]
            fading = [row.changed(stage="fading") for row in aged if not ageing.is_spent(row.engram, bed.now)]
            memories.save(change, *fading)
            stages.archive(change, spent, bed.now)
        yield Counter(memories_faded=len(fading), memories_archived=len(spent))


def archive_copies(bed: Bed) -> Step:
    with bed.read() as tx:
        surplus = sleeping.surplus_copies(tx, bed.pool.key, COPIES_KEPT)
    for seqs in batches(surplus, PAGE):
        with bed.change() as change:
            unused = [row for row in _archivable(change, seqs) if _is_idle_copy(bed, row)]
            stages.archive(change, unused, bed.now)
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
            stages.wake(change, [row for row in staged if row.seq in supported], bed.now)
            stages.archive(change, expired, bed.now)
        yield Counter(staging_promoted=len(supported), staging_discarded=len(expired))


def evict(bed: Bed, cap: int | None) -> Step:
    """Archives the least worth keeping, until no more than `cap` are left or the rest must stay."""
    if cap is None:
        return
    with bed.read() as tx:
        counted = sleeping.unarchived(tx, bed.pool.key)
    excess = len(counted) - cap
    worth = {
        seq: ageing.worth(weight, confidence, uses, (bed.now - from_millis(used_at)) / ageing.DAY)
        for seq, weight, confidence, uses, used_at in counted
    }
    for seqs in batches(sorted(worth, key=lambda seq: (worth[seq], seq)), PAGE):
        if excess <= 0:
            return
        with bed.change() as change:
            chosen = sorted(_archivable(change, seqs), key=lambda row: (worth[row.seq], row.seq))[:excess]
            excess -= stages.archive(change, chosen, bed.now)
        yield Counter(evicted=len(chosen))


def _aged(bed: Bed, tx: Transaction, page: range) -> list[Row]:
    """The SQL only narrows the field. The rules are those of `ageing`."""
    rows = sleeping.movable(
        tx,
        bed.pool.key,
        page,
        "m.stage <> 'staging' and m.source_path is null and (m.memory_class = 'ephemeral' or m.salience < ? "
        "or (m.stage = 'active' and m.last_accessed < ? and length(m.content) >= ?))",
        [salience.STAGING_FROM, to_millis(bed.now - ageing.FADE_AFTER), ageing.MIN_FADING_CHARS],
    )
    return [
        row
        for row in rows
        if not ageing.is_kept_fresh(row.engram)
        and (
            ageing.is_spent(row.engram, bed.now) or (row.engram.stage == "active" and ageing.fades(row.engram, bed.now))
        )
    ]


def _archivable(change: Change, seqs: Sequence[int]) -> list[Row]:
    rows = memories.by_seq(change.tx, change.pool, seqs)
    return [
        row
        for row in rows
        if not (row.engram.retired_at or row.engram.stage == "archived" or ageing.is_kept_fresh(row.engram))
        and not pins.is_marked(change.tx, row)
    ]


def _is_idle_copy(bed: Bed, row: Row) -> bool:
    return not row.engram.useful_count and bed.now - row.engram.last_accessed > ageing.COPY_TTL


def _has_waited_too_long(bed: Bed, row: Row) -> bool:
    return bed.now - row.engram.recorded_at > ageing.STAGING_TTL or ageing.is_spent(row.engram, bed.now)


def _staged(tx: Transaction, pool: int, page: range) -> list[Row]:
    return sleeping.movable(tx, pool, page, "m.stage = 'staging'", [])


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
    return not engram.retired_at and engram.stage in ("active", "fading") and engram.salience >= salience.ACTIVE_FROM
