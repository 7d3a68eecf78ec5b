"""Lets unused edges fade, and keeps any one memory from gathering too many."""

from collections import Counter

from awm.cognition import graph
from awm.cognition.ageing import DAY
from awm.sleep.bed import Bed, Step
from awm.store import edges
from awm.store.edges import Edge
from awm.store.pools import Change
from awm.store.rows import from_millis, to_millis

# Similarity and cause do not grow less true with time.
_FADING = "and type in ('hebbian', 'temporal', 'bridge') and decayed_at <= ?"


def decay_edges(bed: Bed, half_life_days: float = graph.HALF_LIFE_DAYS) -> Step:
    due = [to_millis(bed.now - DAY / 2)]
    for page in bed.pages():
        with bed.read() as tx:
            if not edges.leaving(tx, bed.pool.key, page, f"{_FADING} limit 1", due):
                continue
        with bed.change() as change:
            faded = [
                _faded(bed, edge, half_life_days) for edge in edges.leaving(change.tx, change.pool, page, _FADING, due)
            ]
            kept = [edge for edge in faded if edge.weight >= graph.LEAST_WEIGHT]
            edges.save(change, kept)
            edges.delete(change, [edge for edge in faded if edge.weight < graph.LEAST_WEIGHT])
        yield Counter(edges_decayed=len(kept), edges_pruned=len(faded) - len(kept))


def normalise_hubs(bed: Bed) -> Step:
    for page in bed.pages() if bed.pool.changed else ():
        with bed.read() as tx:
            hubs = edges.hubs(tx, bed.pool.key, page, graph.MAX_EDGES, graph.MAX_TOTAL_WEIGHT + 1e-6)
        if hubs:
            with bed.change() as change:
                done = sum((_normalise(change, hub) for hub in hubs), Counter[str]())
            yield done


def _faded(bed: Bed, edge: Edge, half_life_days: float) -> Edge:
    idle_days = (bed.now - from_millis(edge.decayed_at)) / DAY
    weight = graph.decayed(edge.weight, idle_days, edge.uses, half_life_days)
    return edge._replace(weight=weight, decayed_at=to_millis(bed.now))


def _normalise(change: Change, hub: int) -> Counter[str]:
    """What feedback taught goes last."""
    ranked = sorted(edges.touching(change.tx, change.pool, [hub]), key=lambda edge: (-edge.uses, -edge.weight))
    kept, surplus = ranked[: graph.MAX_EDGES], ranked[graph.MAX_EDGES :]
    edges.delete(change, surplus)
    scale = graph.MAX_TOTAL_WEIGHT / max(sum(edge.weight for edge in kept), graph.MAX_TOTAL_WEIGHT)
    scaled = [edge._replace(weight=edge.weight * scale) for edge in kept] if scale < 1 else []
    edges.save(change, scaled)
    return Counter(edges_pruned=len(surplus), edges_normalized=len(scaled))
