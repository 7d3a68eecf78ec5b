"""The edges and conflicts that a new memory brings."""

import uuid
from dataclasses import replace
from datetime import datetime, timedelta

from awm.cognition import graph
from awm.records import Engram
from awm.store import backlog, conflicts, edges, entries, memories, ordering
from awm.store.edges import Edge
from awm.store.pools import Change
from awm.store.rows import Row
from awm.writing.comparing import Comparison

EPISODE_GAP = timedelta(hours=1)
SIMILAR_COSINE = 0.6
MAX_SIMILAR = 3
NEAR_COPY_COSINE = 0.92

# How far back to look for the previous memory, since other conversations write in between.
_RECENT = 8


def previous_in_episode(change: Change, engram: Engram) -> Row | None:
    """What the same conversation wrote just before."""
    clauses = (
        "where m.pool = ? and m.seq >= (select size from pools where key = ?) - ? and m.agent = ? "
        "and coalesce(m.session_id, '') = ? and m.episode_id is not null order by m.seq desc limit 1"
    )
    found = memories.select(
        change.tx, clauses, [change.pool, change.pool, _RECENT, engram.agent, engram.session_id or ""]
    )
    return found[0] if found and abs(engram.created_at - found[0].engram.created_at) <= EPISODE_GAP else None


def in_episode(engram: Engram, previous: Row | None) -> Engram:
    return replace(engram, episode_id=previous.engram.episode_id if previous else str(uuid.uuid4()))


def link_in_time(change: Change, row: Row, previous: Row | None) -> None:
    """A note on a cause is taken to explain the one before it."""
    if previous and not previous.engram.retired_at:
        edge = Edge(row.seq, previous.seq, "temporal", graph.TEMPORAL_WEIGHT)
        if row.engram.features.event_type == "causal":
            edge = edge._replace(type="causal")
        edges.add(change, [edge], row.engram.recorded_at)


def record(change: Change, row: Row, comparison: Comparison, now: datetime) -> list[str]:
    """Stores what a comparison found, as far as it still holds. Returns the ids that `row` seems to outdate."""
    similar = [(seq, cosine) for seq, cosine in comparison.neighbours[:MAX_SIMILAR] if cosine >= SIMILAR_COSINE]
    doubted = [(*each, True) for each in comparison.contradicted] + [(*each, False) for each in comparison.suspected]
    seqs = [seq for seq, _ in similar] + [other.seq for other, _, _ in doubted]
    current = memories.current_among(change.tx, change.pool, seqs)
    similar = [(seq, cosine) for seq, cosine in similar if seq in current]
    edges.add(change, [Edge(row.seq, seq, "connection", min(cosine, 1)) for seq, cosine in similar], now)
    if similar and similar[0][1] >= NEAR_COPY_COSINE:
        entries.join_family(change, row.seq, similar[0][0])
    outdated = []
    for other, chance, flagged in doubted:
        if other.seq in current:
            is_newer = ordering.position(row.engram) >= ordering.position(other.engram)
            older, newer = (other, row) if is_newer else (row, other)
            conflicts.add(change, conflicts.Pair(older.seq, newer.seq, chance, flagged), now)
            outdated += [other.engram.id] * (is_newer and flagged)
    if comparison.complete:
        backlog.done(change, backlog.CHECK, [row.seq])
    return outdated
