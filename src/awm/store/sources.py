"""How far each source has been read. A source is known by a digest alone, which outlives what it gave."""

from collections.abc import Mapping, Sequence

from awm.store.database import Transaction, batches, marks
from awm.store.pools import Change, Scope
from awm.store.rows import digest


def progress(tx: Transaction, scope: Scope, names: Sequence[str]) -> dict[str, str]:
    """By name, for those that have been read."""
    condition, values = scope.condition()
    named = {digest(name): name for name in names}
    return {
        named[source]: reached
        for batch in batches(list(named))
        for source, reached in tx.all(
            f"select source, progress from sources where {condition} and source in ({marks(batch)})", [*values, *batch]
        )
    }


def record(change: Change, reached: Mapping[str, str]) -> None:
    change.tx.run_many(
        "insert into sources values (?, ?, ?) on conflict (pool, source) do update set progress = excluded.progress",
        [(change.pool, digest(name), each) for name, each in reached.items()],
    )
