"""The first stage: every memory that may answer, scored without reading its text."""

from dataclasses import dataclass

import numpy as np

from awm.recall import context
from awm.recall.matching import Matcher, Matches
from awm.recall.understanding import Query
from awm.store.index.arrays import Mask, Scores, Slots
from awm.store.index.corpus import Corpus
from awm.store.index.pool import NOBODY

# How many each way of searching proposes.
BREADTH = 60


@dataclass(frozen=True)
class Field:
    """The candidates. `lifts` are what is added to their fit, by name."""

    slots: Slots
    matches: Matches
    lifts: dict[str, Scores]
    scores: Scores

    def order(self) -> Slots:
        """Places in the field, best first. Of equals, the later one leads."""
        return np.lexsort((-self.slots, -self.scores))


def gather(corpus: Corpus, query: Query, allowed: Mask, limit: int) -> Field | None:
    matcher = Matcher(corpus, query)
    slots = _proposed(corpus, query, matcher, allowed, max(BREADTH, 2 * limit))
    if not len(slots):
        return None
    matches = matcher.match(slots)
    lifts = {
        "context": context.from_session(corpus, slots, matches.fit),
        "person": context.from_people(corpus, slots, query),
        "time": context.from_period(corpus, slots, query),
        "brevity": context.from_brevity(corpus, slots),
    }
    return Field(slots, matches, lifts, sum(lifts.values(), matches.fit))


def _proposed(corpus: Corpus, query: Query, matcher: Matcher, allowed: Mask, count: int) -> Slots:
    slots = matcher.leading(allowed, count)
    if (then := context.in_period(corpus, query)) is not None:
        slots = np.append(slots, matcher.leading(allowed & then, count))
    slots = np.unique(np.append(slots, context.around(corpus, slots)))
    return slots[(slots != NOBODY) & allowed[slots]]
