"""The nearest earlier memories of many memories at once, in one pass over the stored vectors.

For a batch this is several times quicker than a search for each, and it holds no lock that a recall needs.
"""

import math

import numpy as np

from awm.store import vectors
from awm.store.database import Transaction
from awm.store.index.arrays import Mask, Scores, Slots

# A seq and its cosine.
Neighbour = tuple[int, float]


def nearest_earlier(
    tx: Transaction, pool: int, model: int, seqs: Slots, queries: Scores, allowed: Mask, count: int
) -> tuple[Slots, Scores]:
    """For each seq, the owners and cosines of the `count` nearest passages of the allowed memories before it."""
    best_seqs = np.full((len(seqs), count), -1)
    best_cosines = np.full((len(seqs), count), -np.inf, np.float32)
    for owners, _, rows in vectors.changed_since(tx, pool, model, 0):
        usable = (owners < seqs.max()) & allowed[np.minimum(owners, len(allowed) - 1)]
        owners, cosines = owners[usable], queries @ rows[usable].astype(np.float32).T
        cosines[owners >= seqs[:, None]] = -np.inf
        for _ in range(min(count, len(owners))):
            _keep_next_best(cosines, owners, best_cosines, best_seqs)
    return best_seqs, best_cosines


def ranked(seqs: Slots, cosines: Scores) -> list[Neighbour]:
    """Each memory once, with its best cosine. Of equals, the later one leads."""
    found: dict[int, float] = {}
    for cosine, seq in sorted(zip(cosines.tolist(), seqs.tolist(), strict=True), reverse=True):
        if math.isfinite(cosine):
            found.setdefault(seq, cosine)
    return list(found.items())


def _keep_next_best(cosines: Scores, owners: Slots, best_cosines: Scores, best_seqs: Slots) -> None:
    """A few passes of argmax are far cheaper than partitioning every row."""
    queries, top, worst = np.arange(len(cosines)), cosines.argmax(axis=1), best_cosines.argmin(axis=1)
    better = cosines[queries, top] > best_cosines[queries, worst]
    best_cosines[queries[better], worst[better]] = cosines[queries, top][better]
    best_seqs[queries[better], worst[better]] = owners[top][better]
    cosines[queries, top] = -np.inf
