"""The candidates of one recall, scored without reading their text."""

from collections.abc import Iterable, Mapping
from datetime import datetime

import numpy as np

from awm.recall import context, standing
from awm.recall.matching import Matcher
from awm.recall.understanding import Query
from awm.store.edges import Edge
from awm.store.index.arrays import Mask, Scores, Slots
from awm.store.index.corpus import Corpus
from awm.store.index.pool import NOBODY

# How many each way of searching proposes.
BREADTH = 60


class Field:
    """Parallel arrays. A `slot` names a memory in the corpus, and a `place` is a position in these arrays."""

    def __init__(self, corpus: Corpus, query: Query, allowed: Mask, limit: int, now: datetime) -> None:
        self.corpus, self.query, self.allowed, self.now = corpus, query, allowed, now
        self._matcher = Matcher(corpus, query, allowed, max(BREADTH, 2 * limit))
        self.slots = self._proposed()
        self.scores, self.signals, self.probes, self.passages = self._score(self.slots)
        self._places = {slot: place for place, slot in enumerate(self.slots.tolist())}
        self.lifted_by: dict[int, Edge] = {}

    def order(self, count: int | None = None) -> Slots:
        """Places, best first. Of equals, the later memory leads."""
        return np.lexsort((-self.slots, -self.scores))[:count]

    def place(self, slot: int) -> int | None:
        return self._places.get(slot)

    def admit(self, slots: Iterable[int]) -> None:
        """Scores those of these memories that are allowed and are no candidates yet."""
        if new := sorted({slot for slot in slots if slot not in self._places and self.allowed[slot]}):
            scores, signals, probes, passages = self._score(np.array(new))
            self._places |= {slot: place for place, slot in enumerate(new, len(self.slots))}
            self.slots, self.scores = np.concatenate([self.slots, new]), np.concatenate([self.scores, scores])
            self.probes, self.passages = (
                np.concatenate([self.probes, probes]),
                np.concatenate([self.passages, passages]),
            )
            nothing = np.zeros(len(new), np.float32)
            self.signals = {
                name: np.concatenate([old, signals.get(name, nothing)]) for name, old in self.signals.items()
            }

    def add(self, signal: str, gains: Mapping[int, float]) -> None:
        """Changes the scores at these places, and records under which signal."""
        if gains:
            places, values = list(gains), np.array(list(gains.values()), np.float32)
            self.scores[places] += values
            self.signals.setdefault(signal, np.zeros(len(self.slots), np.float32))[places] += values

    def pull(self, signal: str, links: Mapping[int, Mapping[int, float]]) -> set[int]:
        """Lifts each linked slot a share of the way up to the place that links to it. Returns the places that rose."""
        self.admit(slot for shares in links.values() for slot in shares)
        gains: dict[int, float] = {}
        for seed, shares in links.items():
            for slot, share in shares.items():
                if (place := self.place(slot)) is not None:
                    gain = share * float(self.scores[seed] - self.scores[place])
                    if gain > gains.get(place, 0):
                        gains[place] = gain
        self.add(signal, gains)
        return set(gains)

    def _proposed(self) -> Slots:
        slots = self._matcher.leading()
        if (unflooded := standing.without_floods(self.corpus, slots, self.allowed)) is not None:
            slots = np.append(slots, self._matcher.leading(unflooded))
        if (then := context.in_period(self.corpus, self.query)) is not None:
            slots = np.append(slots, self._matcher.leading(self.allowed & then))
        slots = np.unique(np.append(slots, context.around(self.corpus, slots)))
        kept: Slots = slots[(slots != NOBODY) & self.allowed[slots]]
        return kept

    def _score(self, slots: Slots) -> tuple[Scores, dict[str, Scores], Slots, Slots]:
        corpus, query, matches = self.corpus, self.query, self._matcher.match(slots)
        possible = {
            "context": context.from_session(corpus, slots, matches.fit),
            "person": context.from_people(corpus, slots, query),
            "time": context.from_period(corpus, slots, query),
            "brevity": context.from_brevity(corpus, slots),
            "standing": standing.earned(corpus, slots, self.now),
        }
        lifts = {name: lift for name, lift in possible.items() if lift is not None}
        scores = sum(lifts.values(), matches.fit.copy())
        signals = {"meaning": matches.meaning, "keywords": matches.keywords, "identifiers": matches.identifiers}
        return scores, signals | lifts, matches.probe, matches.passage
