"""What else changes when a memory stops being current."""

from datetime import datetime

from awm.cognition import graph, learning
from awm.records import Cohesion, EdgeType
from awm.store import clusters, edges, memories, pins, sentences, tasks
from awm.store.edges import Edge
from awm.store.pools import Change
from awm.store.rows import Row
from awm.writing import syntheses

MAX_NEIGHBOURS = 20

_LEARNED = ("hebbian", "causal", "bridge")


def hand_over(change: Change, old: Row, new: Row, link: EdgeType, now: datetime) -> int:
    """The next version takes the old one's place, and a share of its learned edges. Returns how many of those."""
    learned = [edge for edge in edges.touching(change.tx, old.pool, [old.seq]) if edge.type in _LEARNED]
    current = memories.current_among(change.tx, old.pool, [edge.other(old.seq) for edge in learned]) - {new.seq}
    inherited = [
        Edge.between(new.seq, edge.other(old.seq), edge.type, edge.weight * graph.INHERITED_SHARE)
        for edge in learned
        if edge.other(old.seq) in current
    ]
    edges.add(change, [Edge(new.seq, old.seq, link, graph.CAUSAL_WEIGHT), *inherited], now)
    pins.move(change, old.seq, new.seq)
    if new.engram.origin != "capture":
        sentences.move(change, old.seq, new.seq)
    clusters.inherit(change, old.seq, new.seq)
    syntheses.follow(change, old.engram.id, new.engram.id)
    if old.engram.task_status:
        unfinished = new.engram.task_status not in (None, "done")
        tasks.release(change, old.engram.id, new.engram.id if unfinished else None)
    return len(inherited)


def end_earlier_versions(change: Change, old: Row, since: datetime) -> None:
    """From its date on, the version that was written last holds, and none that came before `old` does."""
    # A rewording keeps its date, and changes nothing about the past.
    waiting = [old] if since != old.engram.created_at else []
    for row in waiting:
        for earlier in memories.predecessors(change.tx, row):
            if earlier.engram.retired_at and earlier.engram.retired_at > since:
                memories.save(change, earlier.changed(retired_at=max(since, earlier.engram.created_at)))
                waiting.append(earlier)


def let_go(change: Change, old: Row) -> None:
    """For a memory with no next version."""
    syntheses.follow(change, old.engram.id, None)
    if old.engram.task_status:
        tasks.release(change, old.engram.id)


def spread_doubt(change: Change, wrong: Row) -> tuple[int, Cohesion]:
    """Lowers the confidence of a retracted memory's neighbours. Returns how many lost some, and their cohesion."""
    paths = _paths_from(change, wrong.seq)
    rows = memories.by_seq(change.tx, wrong.pool, sorted(paths))
    members = {wrong.seq, *paths}
    among = edges.touching(change.tx, wrong.pool, sorted(members))
    links = {frozenset(edge[:2]) for edge in among if members.issuperset(edge[:2])}
    cohesion = graph.cohesion(set(wrong.engram.tags), [set(row.engram.tags) for row in rows], len(links))
    doubted = [
        row.changed(confidence=lowered)
        for row in rows
        if (lowered := learning.moved(row.engram.confidence, -graph.doubt(*paths[row.seq], cohesion.score)))
        < row.engram.confidence
    ]
    memories.save(change, *doubted)
    return len(doubted), cohesion


def _paths_from(change: Change, start: int) -> dict[int, tuple[float, int]]:
    """The current memories within reach, each with the weight and length of its best shortest path."""
    paths: dict[int, tuple[float, int]] = {}
    frontier = {start: 1.0}
    for hop in range(1, graph.DOUBT_HOPS + 1):
        reached: dict[int, float] = {}
        for edge in edges.touching(change.tx, change.pool, sorted(frontier)):
            for seq in frontier.keys() & set(edge[:2]):
                if (other := edge.other(seq)) != start and other not in paths:
                    reached[other] = max(reached.get(other, 0), frontier[seq] * min(edge.weight, 1))
        current = memories.current_among(change.tx, change.pool, sorted(reached))
        strongest = sorted(current, key=lambda seq: (-reached[seq], seq))[: MAX_NEIGHBOURS - len(paths)]
        frontier = {seq: reached[seq] for seq in strongest}
        paths |= {seq: (weight, hop) for seq, weight in frontier.items()}
    return paths
