"""How far each pool has been slept on, and the memories that time has caught up with."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from awm.store import backlog, entries, memories
from awm.store.database import Transaction, Values, scalar
from awm.store.pools import Change, Scope
from awm.store.rows import Row, from_millis, to_millis
from awm.text.copies import wording
from awm.text.terms import tag_values

_MOVABLE = (
    "m.retired_at is null and m.stage <> 'archived' and m.memory_class in ('working', 'ephemeral') "
    "and not exists (select 1 from pins where pins.pool = m.pool and pins.seq = m.seq)"
)
_TIMES = {
    "memories": ("created_at", "recorded_at", "last_accessed", "retired_at", "retracted_at"),
    "entries": ("created_at", "retired_at"),
    "revisions": ("recorded_at",),
    "edges": ("created_at", "used_at", "decayed_at"),
    "conflicts": ("noticed_at", "dismissed_at"),
}


class Pool(NamedTuple):
    key: int
    size: int
    # Memories below this number have been clustered.
    clustered: int
    changed: bool


def keys(tx: Transaction, scope: Scope) -> list[int]:
    condition, values = scope.condition("key")
    return [key for (key,) in tx.all(f"select key from pools where {condition} order by key", values)]


def keys_after(tx: Transaction, key: int, limit: int) -> list[int]:
    return [key for (key,) in tx.all("select key from pools where key > ? order by key limit ?", [key, limit])]


def changed(tx: Transaction, limit: int) -> dict[int, int]:
    """The versions of the pools that have changed since their last sleep, those that slept longest ago first."""
    order = "order by coalesce(slept_at, 0), key"
    return dict(tx.all(f"select key, version from pools where version > slept_version {order} limit ?", [limit]))


def pool(tx: Transaction, key: int, unless_slept_since: datetime | None = None) -> Pool | None:
    found = tx.all("select slept_at, key, size, clustered, version > slept_version from pools where key = ?", [key])
    for slept_at, *fields in found:
        if unless_slept_since is None or slept_at is None or slept_at < to_millis(unless_slept_since):
            return Pool(*fields)
    return None


def checked_below(tx: Transaction, pool: Pool) -> int:
    """Clustering follows similarity edges, so it stops at the first memory that has yet to get its own."""
    waiting = scalar(tx, "select min(seq) from backlog where job = ? and pool = ?", [backlog.CHECK, pool.key])
    return pool.size if waiting is None else min(int(waiting), pool.size)


def claim_for_clustering(change: Change, seqs: range) -> bool:
    """False if another sleeper has done these in the meantime."""
    claim = "update pools set clustered = ? where key = ? and clustered <= ?"
    return change.tx.run(claim, [seqs.stop, change.pool, seqs.start]) > 0


def count_current(tx: Transaction, pool: int, seqs: range) -> int:
    """Without the syntheses, which are sleep's own work."""
    within = "pool = ? and seq >= ? and seq < ? and retired_at is null and flags & ? = 0"
    values = [pool, seqs.start, seqs.stop, entries.GONE | entries.SYNTHESIS]
    return int(scalar(tx, f"select count(*) from entries where {within}", values))


def mark_slept(change: Change, at: datetime) -> None:
    change.tx.run("update pools set slept_version = version, slept_at = ? where key = ?", [to_millis(at), change.pool])


def movable(tx: Transaction, pool: int, seqs: range, clauses: str, values: Values) -> list[Row]:
    within = "m.pool = ? and m.seq >= ? and m.seq < ?"
    return memories.select(tx, f"where {within} and {_MOVABLE} and ({clauses})", [pool, seqs.start, seqs.stop, *values])


def surplus_copies(tx: Transaction, pool: int, kept: int) -> list[int]:
    """Of the copies of each text, all but the first and the newest few. A family also holds mere look-alikes."""
    found = tx.all(
        "select e.seq, e.flags, m.concept, m.content, m.tags from entries e "
        "join memories m on m.pool = e.pool and m.seq = e.seq "
        "where e.pool = ? and e.family is not null and e.retired_at is null order by e.seq desc",
        [pool],
    )
    copies = defaultdict(list)
    for seq, flags, concept, content, tags in found:
        subject = frozenset(tag_values(json.loads(tags)))
        if not flags & (entries.ARCHIVED | entries.HIDING):
            copies[wording(concept, content), subject].append(seq)
    return sorted(seq for seqs in copies.values() for seq in seqs[kept:])


def unarchived(tx: Transaction, pool: int) -> list[tuple[Any, ...]]:
    """The seq, salience, confidence, uses and last use of each memory that counts towards the cap."""
    return tx.all(
        "select seq, salience, confidence, access_count, last_accessed from memories m "
        "where pool = ? and retired_at is null and stage <> 'archived' and memory_class <> 'structural'",
        [pool],
    )


def backdate(change: Change, by: timedelta) -> int:
    millis = by // timedelta(milliseconds=1)
    shifted = {table: _shift(change, table, columns, millis) for table, columns in _TIMES.items()}
    change.tx.run("update pools set written_at = written_at - ? where key = ?", [millis, change.pool])
    change.tx.run("update entries set version = ? where pool = ?", [change.version, change.pool])
    return shifted["memories"]


def can_backdate(change: Change, by: timedelta) -> bool:
    earliest = scalar(change.tx, "select min(created_at) from memories where pool = ?", [change.pool])
    return earliest is None or from_millis(earliest) - datetime.min.replace(tzinfo=UTC) > by


def _shift(change: Change, table: str, columns: Sequence[str], millis: int) -> int:
    assignments = ", ".join(f"{column} = {column} - ?" for column in columns)
    return change.tx.run(f"update {table} set {assignments} where pool = ?", [*[millis] * len(columns), change.pool])
