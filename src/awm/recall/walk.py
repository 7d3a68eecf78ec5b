"""A short walk on the learned edges, from the leading candidates. It proposes, and the ranking still decides."""

from collections import defaultdict

import numpy as np

from awm.recall.field import Field
from awm.store import edges
from awm.store.edges import Edge

SEEDS = 3
STEPS = 2
# The share of the way up to its seed that an edge of weight 1 lifts a memory. Similarity edges are not walked: they
# add nothing that the vectors do not know. Nor are temporal ones, since the session's order is used already.
SHARES = {"hebbian": 0.6, "causal": 0.3, "bridge": 0.1}
MIN_SHARE_TO_GO_ON = 0.15


def walk(field: Field) -> dict[int, Edge]:
    """Returns, for each place that rose, the edge that lifted it."""
    lifted_by: dict[int, Edge] = {}
    seeds = field.order(SEEDS).tolist()
    for _ in range(STEPS):
        links, used = _links(field, seeds)
        risen = field.pull("graph", links) - lifted_by.keys()
        lifted_by |= {place: used[int(field.slots[place])] for place in risen}
        seeds = [place for place in sorted(risen) if _share(lifted_by[place]) >= MIN_SHARE_TO_GO_ON]
        if not seeds:
            break
    return lifted_by


def _links(field: Field, seeds: list[int]) -> tuple[dict[int, dict[int, float]], dict[int, Edge]]:
    links: dict[int, dict[int, float]] = defaultdict(dict)
    used = {}
    seed_at = {int(field.slots[place]): place for place in seeds}
    for pool, offset, seqs in field.corpus.by_pool(np.array(list(seed_at), np.intp)):
        for edge in sorted(edges.touching(field.corpus.tx, pool, seqs), key=_share):
            for seq in edge[:2]:
                if _share(edge) and (seed := seed_at.get(offset + seq)) is not None:
                    links[seed][offset + edge.other(seq)] = _share(edge)
                    used[offset + edge.other(seq)] = edge
    return links, used


def _share(edge: Edge) -> float:
    return SHARES.get(edge.type, 0) * edge.weight
