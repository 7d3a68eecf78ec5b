"""Totals over a scope."""

from awm.store import entries
from awm.store.database import Transaction, scalar
from awm.store.pools import Scope


def by_state(tx: Transaction, scope: Scope) -> dict[str, tuple[int, float]]:
    """The number of memories, and their summed confidence: by stage if current, else by status. Syntheses apart."""
    condition, values = scope.condition("m.pool")
    state = (
        "case when e.flags & ? > 0 then 'synthesis' when m.retracted_at is not null then 'retracted' "
        "when m.superseded_by is not null then 'superseded' when m.retired_at is not null then 'removed' "
        "else m.stage end"
    )
    found = tx.all(
        f"select {state}, count(*), sum(m.confidence) from memories m "
        f"left join entries e on e.pool = m.pool and e.seq = m.seq where {condition} group by 1",
        [entries.SYNTHESIS, *values],
    )
    return {name: (count, confidence) for name, count, confidence in found}


def edges(tx: Transaction, scope: Scope) -> tuple[int, float | None]:
    """How many there are, and their mean time of creation."""
    condition, values = scope.condition()
    [(count, created_at)] = tx.all(f"select count(*), avg(created_at) from edges where {condition}", values)
    return count, None if created_at is None else float(created_at)


def edges_used(tx: Transaction, scope: Scope, since: int) -> int:
    condition, values = scope.condition()
    return int(
        scalar(tx, f"select count(*) from edges where {condition} and uses > 0 and used_at >= ?", [*values, since])
    )
