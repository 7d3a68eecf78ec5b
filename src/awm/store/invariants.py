"""What must hold between the tables, as the rows that break it, and how `awm reindex` mends those that it can."""

from collections.abc import Iterator
from typing import NamedTuple

from awm.store import backlog, entries
from awm.store.database import Database, Transaction, scalar
from awm.store.pools import Scope


class Rule(NamedTuple):
    """`mend` starts a statement about the offending rows. Without it, mending would mean guessing or losing text."""

    problem: str
    table: str
    offends: str
    mend: str | None = None
    pool: str = "pool"


def _no_memory(table: str, column: str = "seq") -> str:
    return f"not exists (select 1 from memories m where m.pool = {table}.pool and m.seq = {table}.{column})"


def _no_id(column: str) -> str:
    return f"{column} is not null and not exists (select 1 from memories m where m.id = memories.{column})"


def _orphans(table: str, *columns: str) -> Rule:
    offends = " or ".join(_no_memory(table, column) for column in columns or ("seq",))
    return Rule(f"rows of {table} that belong to no memory", table, offends, f"delete from {table}")


_NEEDED_SIZE = "(select coalesce(max(seq) + 1, 0) from memories where pool = pools.key)"

# Sizes come first, because the rule for entries relies on them.
_RULES = (
    Rule(
        "pools that are smaller than what they hold",
        "pools",
        f"size < {_NEEDED_SIZE}",
        f"update pools set size = {_NEEDED_SIZE}",
        pool="key",
    ),
    Rule("memories that belong to no pool", "memories", "pool not in (select key from pools)"),
    Rule(
        "memories that share their id",
        "memories",
        "id in (select id from memories group by id having count(*) > 1)",
    ),
    Rule("memories whose successor is missing", "memories", _no_id("superseded_by")),
    Rule("memories whose predecessor is missing", "memories", _no_id("supersedes")),
    Rule("memories whose correction is missing", "memories", _no_id("retracted_by")),
    Rule(
        "superseded or retracted memories that count as current",
        "memories",
        "retired_at is null and (superseded_by is not null or retracted_at is not null)",
    ),
    Rule("tasks whose blocker is missing", "memories", _no_id("blocked_by")),
    Rule("revisions that belong to no memory", "revisions", _no_memory("revisions")),
    *map(_orphans, ("sections", "pins", "clusters", "citations", "captured", "tags", "vectors", "backlog")),
    Rule(
        "lasting sentences that belong to no memory",
        "sentences",
        f"seq is not null and {_no_memory('sentences')}",
        "delete from sentences",
    ),
    _orphans("edges", "source", "target"),
    _orphans("conflicts", "older", "newer"),
    Rule(
        "index entries that belong to no memory",
        "entries",
        # A forgotten memory keeps an empty one.
        f"{_no_memory('entries')} and not (flags = {entries.GONE} and length = 0 and length(terms) = 0 and "
        "seq >= 0 and seq < coalesce((select size from pools where key = entries.pool), 0))",
        "delete from entries",
    ),
    Rule(
        "index entries in an impossible family of near-copies",
        "entries",
        "family < 0 or family >= (select size from pools where key = entries.pool)",
        "update entries set family = null",
    ),
    Rule("vectors of an unknown model", "vectors", "model not in (select key from models)", "delete from vectors"),
    Rule(
        "backlog rows of an unknown model",
        "backlog",
        f"job <> {backlog.CHECK} and job not in (select key from models)",
        "delete from backlog",
    ),
)
_CHAINS = {
    "chains of versions that run in a circle": "coalesce(superseded_by, retracted_by)",
    "circles of tasks that wait for each other": "blocked_by",
}


def broken(tx: Transaction) -> Iterator[tuple[str, int, bool]]:
    """Each problem, how often it occurs, and whether `repair` mends it."""
    for rule in _RULES:
        if count := scalar(tx, f"select count(*) from {rule.table} where {rule.offends}"):
            yield rule.problem, count, rule.mend is not None
    for problem, link in _CHAINS.items():
        if count := _circles(dict(tx.all(f"select id, {link} from memories where {link} is not null"))):
            yield problem, count, False


def repair(database: Database, scope: Scope) -> None:
    """It searches a snapshot first, so that a sound store keeps no writer waiting."""
    for rule in (each for each in _RULES if each.mend):
        condition, values = scope.condition(rule.pool)
        offending = f"where {condition} and ({rule.offends})"
        with database.read() as tx:
            found = tx.all(f"select 1 from {rule.table} {offending} limit 1", values)
        if found:
            with database.write() as tx:
                tx.lock_all_pools()
                tx.run(f"{rule.mend} {offending}", values)


def _circles(links: dict[str, str]) -> int:
    count = 0
    while links:
        start, at = links.popitem()
        walked = {start}
        while at in links:
            walked.add(at)
            at = links.pop(at)
        count += at in walked
    return count
