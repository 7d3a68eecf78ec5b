"""How edges grow and fade, and how far a retraction's doubt spreads."""

from collections.abc import Sequence, Set

from awm.records import Cohesion

HEBBIAN_RATE = 0.3
WEAKENING = 0.7
INHERITED_SHARE = 0.7
TEMPORAL_WEIGHT = 0.3
CAUSAL_WEIGHT = 0.8
BRIDGE_WEIGHT = 0.2

HALF_LIFE_DAYS = 7.0
MAX_HALF_LIVES = 12
LEAST_WEIGHT = 0.01
MAX_TOTAL_WEIGHT = 10.0
MAX_EDGES = 20

DOUBT = 0.1
DOUBT_HOPS = 2


def strengthened(weight: float) -> float:
    """Hebb's rule with a soft bound (Gerstner & Kistler, 2002): a share of the way that is left to 1."""
    return weight + HEBBIAN_RATE * (1 - weight)


def decayed(weight: float, idle_days: float, uses: int, half_life_days: float = HALF_LIFE_DAYS) -> float:
    """Exponential, so that one long step equals many short ones. Each use makes an edge last longer."""
    return float(weight * 0.5 ** (idle_days / (half_life_days * min(1 + 4 * uses, MAX_HALF_LIVES))))


def doubt(weight: float, hop: int, cohesion: float) -> float:
    """The confidence that a retracted memory's neighbour loses. `weight` is that of the whole path to it."""
    return float(DOUBT * weight * 0.5 ** (hop - 1) * (0.5 + cohesion))


def cohesion(tags: Set[str], neighbours_tags: Sequence[Set[str]], links: int) -> Cohesion:
    """`links` is how many pairs among a memory and its neighbours have an edge."""
    if not neighbours_tags:
        return Cohesion()
    size = len(neighbours_tags) + 1
    density = links / (size * (size - 1) / 2)
    overlap = sum(len(tags & other) / max(len(tags | other), 1) for other in neighbours_tags) / len(neighbours_tags)
    return Cohesion(graph_density=density, tag_overlap=overlap, score=density * (1 + overlap) / 2, subgraph_size=size)
