"""Tasks are memories with a status, a priority and at most one blocker."""

from collections.abc import Iterator, Sequence
from typing import get_args

from awm.records import Priority, TaskStatus
from awm.store import memories
from awm.store.database import Transaction, marks
from awm.store.pools import EVERYONE, Change, Scope
from awm.store.rows import Row

BY_PRIORITY = (
    f"case m.task_priority {' '.join(f'when {name!r} then {n}' for n, name in enumerate(get_args(Priority)))} end"
)


def listed(tx: Transaction, scope: Scope, statuses: Sequence[TaskStatus], ordering: str) -> list[Row]:
    condition, values = scope.condition("m.pool")
    wanted = f"m.task_status in ({marks(statuses)}) and m.task_status is not null and m.retired_at is null"
    return memories.select(tx, f"where {condition} and {wanted} order by {ordering}", [*values, *statuses])


def chain(tx: Transaction, id: str | None) -> Iterator[str]:
    """That task, its blocker, that one's blocker, and so on."""
    while id:
        yield id
        id = memories.by_id(tx, EVERYONE, [id])[id].engram.blocked_by


def release(change: Change, blocker: str, successor: str | None = None) -> None:
    """Frees what waited for a task that is done or gone, or makes it wait for that task's next version."""
    clauses = "where m.pool = ? and m.task_status is not null and m.blocked_by = ?"
    # Whatever the next version itself waits for is freed, or the two would wait for each other.
    ahead = set(chain(change.tx, successor))
    for row in memories.select(change.tx, clauses, [change.pool, blocker]):
        waits_for = None if row.engram.id in ahead else successor
        status = "open" if row.engram.task_status == "blocked" and not waits_for else row.engram.task_status
        memories.save(change, row.changed(blocked_by=waits_for, task_status=status))
