"""How well memories fit a query by themselves: by meaning, by keywords and by exact identifiers."""

from typing import NamedTuple

import numpy as np

from awm.cognition import bm25
from awm.encoders.models import CheckedEmbedder
from awm.recall.understanding import Probe, Query
from awm.store.index.arrays import NO_SLOTS, Mask, Scores, Slots, best
from awm.store.index.corpus import Corpus

KEYWORD_WEIGHT = 0.4
IDENTIFIER_WEIGHT = 0.5
COMMON_GROUND, COMMON_GROUND_OF = 0.3, 50
# What a memory that awaits its vector is taken to have: about the cosine of a text with so much in common.
COSINE_PER_COVERAGE = 0.6


class Matches(NamedTuple):
    """For each of some memories: its fit, what that is made of, and the probe and passage that gave it."""

    fit: Scores
    meaning: Scores
    keywords: Scores
    identifiers: Scores
    probe: Slots
    passage: Slots


class Matcher:
    def __init__(self, corpus: Corpus, query: Query, allowed: Mask, count: int) -> None:
        self._searches = [_Search(corpus, probe, query.embedder, allowed, count) for probe in query.probes]

    def leading(self, narrowed: Mask | None = None) -> Slots:
        """The best by keywords and the best by meaning, for each probe: of all that are allowed, or of only these."""
        return np.concatenate([search.leading(narrowed) for search in self._searches])

    def match(self, slots: Slots) -> Matches:
        each = [search.match(slots) for search in self._searches]
        if len(each) == 1:
            return each[0]
        winner, places = np.argmax([matches.fit for matches in each], axis=0), np.arange(len(slots))
        return Matches(*(np.stack(rows)[winner, places] for rows in zip(*each, strict=True)))._replace(probe=winner)


class _Search:
    """One probe against the corpus."""

    def __init__(
        self, corpus: Corpus, probe: Probe, embedder: CheckedEmbedder | None, allowed: Mask, count: int
    ) -> None:
        self._corpus, self._probe, self._embedder = corpus, probe, embedder
        self._allowed, self._count = allowed, count
        self._coverage = corpus.coverage(probe.terms)
        self._nearest, self._vector, self._mass = NO_SLOTS, probe.vector, 1.0
        if probe.vector is not None:
            self._nearest, rows = corpus.nearest_passages(probe.vector, allowed, count)
            # What all the near passages share cannot tell them apart. In a small pool there is little of that.
            each = COMMON_GROUND / max(len(rows), COMMON_GROUND_OF)
            self._vector, self._mass = probe.vector - np.float32(each) * rows.sum(axis=0), 1 - each * len(rows)

    def leading(self, narrowed: Mask | None) -> Slots:
        nearest, vector = self._nearest, self._probe.vector
        if narrowed is not None and vector is not None:
            nearest = self._corpus.nearest(vector, narrowed, self._count)
        by_words = best(self._coverage * (self._allowed if narrowed is None else narrowed), self._count, above=0)
        return np.concatenate([by_words, nearest])

    def match(self, slots: Slots) -> Matches:
        cosines, passages = self._corpus.similarity(self._vector, slots)
        if self._embedder:
            cosines = self._embedder.comparable(cosines, self._mass)
        missing, keywords, identifiers = np.isnan(cosines), self._coverage[slots], self._identifiers(slots)
        fit = np.where(missing, COSINE_PER_COVERAGE * keywords, cosines)
        fit += KEYWORD_WEIGHT * keywords + IDENTIFIER_WEIGHT * identifiers
        return Matches(
            fit, np.where(missing, 0, cosines), keywords, identifiers, np.zeros(len(slots), np.intp), passages
        )

    def _identifiers(self, slots: Slots) -> Scores:
        """The rarest of the query's identifiers that each memory has: 1 if it is unique, and is the whole query."""
        rarest, identifiers = np.zeros(len(slots), np.float32), self._probe.identifiers
        if identifiers:
            unique, *weights = bm25.idf(np.array([1, *self._corpus.frequencies(identifiers)]), self._corpus.indexed)
            for identifier, weight in zip(identifiers, weights, strict=True):
                rarest = np.maximum(rarest, self._corpus.holds(identifier, slots) * (weight / unique) ** 2)
        return rarest * self._probe.literalness
