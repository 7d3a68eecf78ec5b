"""The textbook rankings, in RAM and with no store: what recall has to beat, and the least time that it could take."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from awm import Embedder
from awm.store.index import keywords
from awm.text.passages import passages
from awm.text.terms import index_terms, terms
from benchmarks.datasets import Record
from benchmarks.embeddings import passages_of

Scores = NDArray[np.float32]
Places = NDArray[np.intp]

# Reciprocal rank fusion's usual constant (Cormack, Clarke & Büttcher, 2009).
FUSION_OFFSET = 60
FUSION_DEPTH = 100


class Baselines:
    """One agent's memories. A ranking is a list of places in `records`, best first."""

    def __init__(self, records: Sequence[Record], embedder: Embedder) -> None:
        self.records = records
        self._embedder = embedder

    def bm25(self, query: str, count: int) -> Places:
        scores = np.zeros(len(self.records), np.float32)
        for term in dict.fromkeys(terms(query)):
            if term in self._postings:
                places, weights = self._postings[term]
                scores[places] += weights
        ranked = top(scores, count)
        return ranked[scores[ranked] > 0]

    def cosine(self, query: str, count: int) -> Places:
        """By each memory's best passage."""
        return top(np.maximum.reduceat(self.scan(query), self._first_passages), count)

    def hybrid(self, query: str, count: int) -> Places:
        scores = np.zeros(len(self.records), np.float32)
        for ranked in (self.bm25(query, FUSION_DEPTH), self.cosine(query, FUSION_DEPTH)):
            scores[ranked] += 1 / (FUSION_OFFSET + 1 + np.arange(len(ranked)))
        return top(scores, count)

    def scan(self, query: str) -> Scores:
        """The floor: the query's embedding, and one product with every passage's vector."""
        return self._vectors @ self._embedder.embed_query(query)

    @cached_property
    def _vectors(self) -> Scores:
        return self._embedder.embed_documents(passages_of(self.records))

    @cached_property
    def _first_passages(self) -> Places:
        counts = np.array([len(passages(record.concept, record.content)) for record in self.records])
        return np.cumsum(counts) - counts

    @cached_property
    def _postings(self) -> dict[str, tuple[Places, Scores]]:
        bags = [Counter(index_terms(record.concept, record.content, record.tags)) for record in self.records]
        lengths = np.array([bag.total() for bag in bags], np.float32)
        mean_length = float(lengths.mean())
        occurrences = defaultdict(list)
        for place, bag in enumerate(bags):
            for term, count in bag.items():
                occurrences[term].append((place, count))
        postings = {}
        for term, found in occurrences.items():
            places, counts = np.array(found).T
            idf = keywords.idf(np.array([len(places)]), len(bags))
            postings[term] = places, idf * keywords.saturation(counts, lengths[places], mean_length)
        return postings


def top(scores: Scores, count: int) -> Places:
    kept = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return kept[np.argsort(-scores[kept], kind="stable")]
