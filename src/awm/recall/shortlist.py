"""The few candidates whose text is read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awm.errors import StoreError
from awm.recall.candidates import Field
from awm.records import Replaced
from awm.store import entries, memories
from awm.store.edges import Edge
from awm.store.index.arrays import Slots
from awm.store.index.corpus import NOBODY
from awm.store.pools import Scope
from awm.store.rows import Row
from awm.text.passages import passage_span


@dataclass(slots=True, eq=False)
class Candidate:
    row: Row
    slot: int
    score: float
    signals: dict[str, float]
    # The wording of the query that it fits best, and the number of its passage that is nearest to that.
    asked: str
    passage: int
    # The question before it in its session, which it may answer.
    prompted_by: str | None = None
    lifted_by: Edge | None = None
    replaces: Replaced | None = None
    # How far its score stands out, before any reranker's part in it.
    lead: float = 0.0
    logit: float | None = None
    confidence: float = 0.0
    outdated_by: list["Candidate"] = field(default_factory=list)
    outdated_by_unshown: str | None = None
    outdates: list["Candidate"] = field(default_factory=list)
    # The newer candidates that go ahead of it, whether or not they are flagged.
    rivals: list["Candidate"] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.row.engram.id

    @property
    def span(self) -> tuple[int, int]:
        return passage_span(self.row.engram.content, self.passage)

    def lacks_what_was_named(self, other: "Candidate") -> bool:
        """Whether the other has the person, the time or the identifier that the query names, and this one has not."""
        return any(self.signals.get(name, 0) < other.signals.get(name, 0) for name in ("person", "time", "identifiers"))

    def add(self, signal: str, gain: float) -> None:
        self.score += gain
        self.signals[signal] = self.signals.get(signal, 0) + gain


class Reader:
    """Reads the memories at a field's places, each only once."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._rows: dict[int, Row] = {}

    def read_ahead(self, places: Slots) -> None:
        """One statement for many is cheaper than one for each."""
        self._fetch(self._field.slots[places].tolist())

    def row(self, place: int) -> Row:
        slot = int(self._field.slots[place])
        return self._fetch([slot])[slot]

    def passage(self, place: int) -> str:
        engram = self.row(place).engram
        start, end = passage_span(engram.content, int(self._field.passages[place]))
        # An episode's concept only says who spoke.
        return (
            engram.content[start:end]
            if engram.origin == "capture"
            else f"{engram.concept}: {engram.content[start:end]}"
        )

    def candidates(self, places: list[int]) -> list[Candidate]:
        field = self._field
        columns: list[NDArray[Any]] = [field.slots, field.scores, field.probes, field.passages, *field.signals.values()]
        rows = self._fetch(field.slots[places].tolist())
        return [
            Candidate(
                rows[slot],
                slot,
                score,
                dict(zip(field.signals, signals, strict=True)),
                field.query.probes[probe].text,
                passage,
            )
            for slot, score, probe, passage, *signals in zip(
                *(column[places].tolist() for column in columns), strict=True
            )
        ]

    def add_questions(self, candidates: list[Candidate]) -> None:
        corpus = self._field.corpus
        previous = corpus.neighbours(
            np.array([candidate.slot for candidate in candidates], np.intp), "previous"
        ).tolist()
        asking = [
            slot
            for slot in previous
            if slot != NOBODY and corpus.flags[slot] & entries.ASKS and self._field.allowed[slot]
        ]
        rows = self._fetch(asking)
        for candidate, slot in zip(candidates, previous, strict=True):
            if slot in asking:
                candidate.prompted_by = rows[slot].engram.content

    def add_what_they_replaced(self, scope: Scope, candidates: list[Candidate]) -> None:
        successors = {id: candidate for candidate in candidates if (id := candidate.row.engram.supersedes)}
        for id, row in memories.by_id(self._field.corpus.tx, scope, list(successors)).items():
            old, successor = row.engram, successors[id]
            date = old.retired_at or successor.row.engram.created_at
            successor.replaces = Replaced(id=id, text=old.content, reason=old.retired_reason, date=date)

    def _fetch(self, slots: list[int]) -> dict[int, Row]:
        if missing := [slot for slot in slots if slot not in self._rows]:
            self._rows |= self._field.corpus.rows(np.array(missing))
            if not self._rows.keys() >= set(missing):
                raise StoreError("The store's index names a memory that is not there. Run `awm reindex`.")
        return self._rows
