"""What a memory's past does to its score: feedback, the archive, an ephemeral's age, and its near-copies."""

from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np

from awm.cognition import ageing
from awm.store import entries
from awm.store.index.arrays import Mask, Scores, Slots
from awm.store.index.corpus import Corpus
from awm.store.rows import to_millis
from awm.text.copies import wording

ARCHIVE_PENALTY = 0.1
# An archived memory is returned only at this confidence or more.
STRONG_MATCH = 0.3
SPENT_PENALTY = 0.3
# Of the copies of one text, this many keep their place, and the others make room.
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
    """Penalties, by place, for the copies of a text beyond its best few, and for a flood of look-alikes beyond theirs.

    Short of a flood, memories that differ in any way keep their places.
    """
    families = corpus.families[slots]
    if np.count_nonzero(families != slots) < COPIES_SHOWN:
        return {}
    members = defaultdict(list)
    for place, family in zip(order.tolist(), families[order].tolist(), strict=True):
        members[family].append(place)
    groups = [places for places in members.values() if len(places) >= FLOOD]
    doubtful = [place for places in members.values() if COPIES_SHOWN < len(places) < FLOOD for place in places]
    rows, by_text = corpus.rows(slots[doubtful]), defaultdict(list)
    for place in doubtful:
        engram = rows[int(slots[place])].engram
        by_text[wording(engram.concept, engram.content)].append(place)
    return {place: -COPY_PENALTY for places in (*groups, *by_text.values()) for place in places[COPIES_SHOWN:]}
