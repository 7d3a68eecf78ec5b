"""What a memory's past does to its score: feedback, the archive, an ephemeral's age, and its near-copies."""

from datetime import datetime, timedelta

import numpy as np

from awm.cognition import ageing
from awm.store import entries
from awm.store.index.arrays import Mask, Scores, Slots
from awm.store.index.corpus import Corpus
from awm.store.rows import to_millis

ARCHIVE_PENALTY = 0.1
# An archived memory is returned only at this confidence or more.
STRONG_MATCH = 0.3
SPENT_PENALTY = 0.3
# Of one family of near-copies, this many keep their place, and the others make room.
COPIES_SHOWN = 3
COPY_PENALTY = 0.5
FLOOD = 20


def earned(corpus: Corpus, slots: Slots, now: datetime) -> Scores:
    standing, flags = corpus.standing[slots], corpus.flags[slots]
    if (flags & (entries.ARCHIVED | entries.EPHEMERAL)).any():
        half_lives = (to_millis(now) - corpus.created_at[slots]) / (
            ageing.EPHEMERAL_HALF_LIFE / timedelta(milliseconds=1)
        )
        spent = (1 - 0.5 ** np.maximum(half_lives, 0)) * (flags & entries.EPHEMERAL > 0)
        standing = (standing - SPENT_PENALTY * spent - ARCHIVE_PENALTY * (flags & entries.ARCHIVED > 0)).astype(
            np.float32
        )
    return standing


def without_floods(corpus: Corpus, proposed: Slots, allowed: Mask) -> Mask | None:
    """If a few families took the places of the candidates, the memories outside those."""
    families = corpus.families[proposed]
    if np.count_nonzero(families != proposed) < FLOOD:
        return None
    found, counts = np.unique(families, return_counts=True)
    flooding = found[counts >= FLOOD]
    return allowed & ~np.isin(corpus.families, flooding) if len(flooding) else None


def surplus_copies(corpus: Corpus, slots: Slots, order: Slots) -> dict[int, float]:
    """Penalties, by place, for each family's members beyond its best few."""
    families = corpus.families[slots]
    if np.count_nonzero(families != slots) < COPIES_SHOWN:
        return {}
    seen: dict[int, int] = {}
    penalties = {}
    for place, family in zip(order.tolist(), families[order].tolist(), strict=True):
        seen[family] = seen.get(family, 0) + 1
        if seen[family] > COPIES_SHOWN:
            penalties[place] = -COPY_PENALTY
    return penalties
