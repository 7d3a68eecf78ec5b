"""What a memory gains from its surroundings: its session, who said it, when, and how much it says."""

from datetime import timedelta

import numpy as np

from awm.recall.understanding import Query
from awm.store import entries
from awm.store.index.arrays import Mask, Scores, Slots
from awm.store.index.corpus import Corpus
from awm.store.index.pool import NOBODY
from awm.store.rows import to_millis
from awm.text.prompts import asks_for_words
from awm.text.terms import person_term

# The share of the way up to its best neighbour that a memory is lifted, and up to the question that it answers.
NEIGHBOUR_SHARE = 0.3
ANSWER_SHARE = 0.6
PERSON_WEIGHT = 0.2
# What someone thinks or said is in their own words, and not in what others say to them.
SPEAKER_WEIGHT = 0.4
PERIOD_WEIGHT = 0.3
# People tell of things in the days after they happened, and a day begins at another hour in every zone.
EARLY, LATE = timedelta(days=1), timedelta(days=7)
NEARBY_SHARE = 0.5
# "Sure, thanks!" is near many questions and answers none.
BREVITY_WEIGHT = 0.09
FULL_TERMS = 24


def around(corpus: Corpus, slots: Slots) -> Slots:
    """Four rows: each memory's two predecessors in its session, and its two successors. NOBODY fills the gaps."""
    before, after = corpus.neighbours(slots, "previous"), corpus.neighbours(slots, "next")
    return np.stack([before, corpus.neighbours(before, "previous"), after, corpus.neighbours(after, "next")])


def from_session(corpus: Corpus, slots: Slots, fit: Scores) -> Scores | None:
    """`slots` are sorted. A neighbour that is not among them fits too poorly to lift anything."""
    if len(slots) < 2 or not corpus.sessions[slots].any():
        return None
    neighbours = around(corpus, slots)
    places = np.minimum(slots.searchsorted(neighbours), len(slots) - 1)
    leads = np.where(slots[places] == neighbours, np.maximum(fit[places] - fit, 0), 0)
    answers = (neighbours[0] != NOBODY) & (corpus.flags[neighbours[0]] & entries.ASKS > 0)
    lift: Scores = NEIGHBOUR_SHARE * leads.max(axis=0) + ANSWER_SHARE * leads[0] * answers
    return lift


def from_people(corpus: Corpus, slots: Slots, query: Query) -> Scores | None:
    """Of two people called Sam, the one whose other name is in the query too gains more."""
    if not query.people:
        return None
    names = np.sum([corpus.holds(person_term(stem), slots) for stem in query.people], axis=0, dtype=np.float32)
    share: Scores = names / names.max(initial=1)
    return (SPEAKER_WEIGHT if asks_for_words(query.text) else PERSON_WEIGHT) * share


def in_period(corpus: Corpus, query: Query) -> Mask | None:
    if query.period is None:
        return None
    start, end = query.period
    return (corpus.created_at >= to_millis(start - EARLY)) & (corpus.created_at < to_millis(end + LATE))


def from_period(corpus: Corpus, slots: Slots, query: Query) -> Scores | None:
    """The full weight within the period, and a share of it in the days around it."""
    if query.period is None:
        return None
    start, end = map(to_millis, query.period)
    created = corpus.created_at[slots]
    outside = np.maximum(
        (start - created) / (1000 * EARLY.total_seconds()), (created - end) / (1000 * LATE.total_seconds())
    )
    nearness: Scores = np.where(outside <= 0, 1, NEARBY_SHARE * (outside < 1)).astype(np.float32)
    return PERIOD_WEIGHT * nearness


def from_brevity(corpus: Corpus, slots: Slots) -> Scores:
    """Only for a session's turns as they came. What capture picked out says something, however short it is."""
    shortfall = np.log(np.clip(corpus.lengths[slots], 1, FULL_TERMS) / FULL_TERMS)
    is_turn = (corpus.sessions[slots] != 0) & (corpus.flags[slots] & entries.CAPTURED == 0)
    penalty: Scores = BREVITY_WEIGHT * shortfall * is_turn
    return penalty
