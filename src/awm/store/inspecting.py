"""Queries for a person's view of the store: what happened when, and which notes name code."""

import json
from typing import NamedTuple

from awm.store import activity, entries, memories, pools, primings
from awm.store.database import Transaction
from awm.store.pools import Scope
from awm.store.rows import Row


class Turn(NamedTuple):
    at: int
    tokens: int
    judged: int
    used: int


def writes(tx: Transaction, scope: Scope, start: int, end: int) -> list[int]:
    """When each memory was stored. The log would not do: it has one line for a whole batch."""
    condition, values = scope.condition()
    during = "recorded_at >= ? and recorded_at < ? and strpos(reason_codes, ?) = 0"
    query = f"select recorded_at from memories where {condition} and {during}"
    return [at for (at,) in tx.all(query, [*values, start, end, entries.SYNTHESIS_REASON])]


def recalls(tx: Transaction, scope: Scope, start: int, end: int) -> list[tuple[int, float | None]]:
    """The time and latency of each."""
    whose, names = pools.whose(scope)
    query = f"select at, latency_ms from activity where {whose} and event = 'recall' and at >= ? and at < ?"
    return tx.all(query, [*names, start, end])


def turns(tx: Transaction, scope: Scope, start: int, end: int) -> list[Turn]:
    whose, names = pools.whose(scope)
    query = f"select at, tokens, shown, used from primings where {whose} and at >= ? and at < ?"
    return [
        Turn(at, tokens, 0, 0) if used is None else Turn(at, tokens, _memories(shown), len(json.loads(used)))
        for at, tokens, shown, used in tx.all(query, [*names, start, end])
    ]


def _memories(shown: str) -> int:
    """Use is judged only of memories."""
    return sum(each.get("kind", "note") in ("note", "quote") for each in json.loads(shown))


def logged_from(tx: Transaction, scope: Scope) -> int | None:
    """The time from which both logs are whole, if either is full."""
    whose, names = pools.whose(scope)
    starts = [
        int(oldest)
        for table, kept in (("activity", activity.MAX_LINES), ("primings", primings.MAX_KEPT))
        for count, oldest in tx.all(f"select count(*), min(at) from {table} where {whose} group by agent", names)
        if count >= kept
    ]
    return max(starts, default=None)


def anchored_notes(tx: Transaction, scope: Scope, limit: int) -> list[Row]:
    """The most lately used first. Ingested text follows its file by itself, and an episode only tells what was."""
    condition, values = scope.condition("m.pool")
    notes = "m.retired_at is null and m.anchors <> '[]' and m.source_path is null and m.origin <> 'capture'"
    return memories.select(
        tx, f"where {condition} and {notes} order by m.last_accessed desc, m.seq desc limit ?", [*values, limit]
    )
