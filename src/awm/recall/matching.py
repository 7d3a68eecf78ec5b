"""How well memories fit a query by themselves: by meaning, by keywords and by exact identifiers."""

from dataclasses import dataclass

import numpy as np

from awm.cognition import bm25
from awm.recall.understanding import Probe, Query
from awm.store.index.arrays import Mask, Scores, Slots, best
from awm.store.index.corpus import Corpus

KEYWORD_WEIGHT = 0.4
IDENTIFIER_WEIGHT = 0.15
# What a memory that awaits its vector is taken to have: about the cosine of a text with so much in common.
COSINE_PER_COVERAGE = 0.6


@dataclass(frozen=True)
class Matches:
    """For each of some memories: its fit, what that is made of, and the probe and passage that gave it."""

    fit: Scores
    meaning: Scores
    keywords: Scores
    identifiers: Scores
    probe: Slots
    passage: Slots


class Matcher:
    def __init__(self, corpus: Corpus, query: Query) -> None:
        self._corpus = corpus
        self._probes, self._embedder = query.probes, query.embedder
        self._coverages = [corpus.coverage(probe.terms) for probe in query.probes]

    def leading(self, allowed: Mask, count: int) -> Slots:
        """The best by keywords and the best by meaning, for each probe."""
        found = [best(scores * allowed, count, above=0) for scores in self._coverages]
        found += [
            self._corpus.nearest(probe.vector, allowed, count) for probe in self._probes if probe.vector is not None
        ]
        return np.concatenate(found)

    def match(self, slots: Slots) -> Matches:
        each = [
            self._by(probe, scores[slots], slots) for probe, scores in zip(self._probes, self._coverages, strict=True)
        ]
        if len(each) == 1:
            fit, meaning, keywords, identifiers, passage = each[0]
            return Matches(fit, meaning, keywords, identifiers, np.zeros(len(slots), np.intp), passage)
        winner, places = np.argmax([signals[0] for signals in each], axis=0), np.arange(len(slots))
        fit, meaning, keywords, identifiers, passage = (
            np.stack(rows)[winner, places] for rows in zip(*each, strict=True)
        )
        return Matches(fit, meaning, keywords, identifiers, winner, passage)

    def _by(self, probe: Probe, keywords: Scores, slots: Slots) -> tuple[Scores, Scores, Scores, Scores, Slots]:
        cosines, passages = self._corpus.similarity(probe.vector, slots)
        missing = np.isnan(cosines)
        if self._embedder:
            cosines = self._embedder.comparable(cosines)
        identifiers = self._identifiers(probe, slots)
        fit = np.where(missing, COSINE_PER_COVERAGE * keywords, cosines)
        fit += KEYWORD_WEIGHT * keywords + IDENTIFIER_WEIGHT * identifiers
        return fit, np.where(missing, 0, cosines), keywords, identifiers, passages

    def _identifiers(self, probe: Probe, slots: Slots) -> Scores:
        """How rare the rarest of the query's identifiers is that each memory has: 1 if no other memory has it."""
        rarest = np.zeros(len(slots), np.float32)
        if probe.identifiers:
            frequencies = np.array([1, *self._corpus.frequencies(probe.identifiers)])
            unique, *weights = bm25.idf(frequencies, self._corpus.indexed)
            for identifier, weight in zip(probe.identifiers, weights, strict=True):
                rarest = np.maximum(rarest, self._corpus.holds(identifier, slots) * (weight / unique) ** 2)
        return rarest
