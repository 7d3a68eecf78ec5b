"""The few candidates whose text is read."""

from dataclasses import dataclass

from awm.recall.candidates import Field
from awm.recall.understanding import Probe, Query
from awm.records import Replaced
from awm.store import memories
from awm.store.index.arrays import Slots
from awm.store.index.corpus import Corpus
from awm.store.pools import Scope
from awm.store.rows import Row
from awm.text.passages import passage_spans


@dataclass(slots=True)
class Candidate:
    row: Row
    score: float
    signals: dict[str, float]
    probe: Probe
    passage: int
    replaces: Replaced | None = None
    confidence: float = 0.0

    @property
    def id(self) -> str:
        return self.row.engram.id

    @property
    def span(self) -> tuple[int, int]:
        """Where in the content the passage stands that is nearest to the query."""
        spans = passage_spans(self.row.engram.content)
        return spans[min(self.passage, len(spans) - 1)]


def read(corpus: Corpus, scope: Scope, query: Query, field: Field, places: Slots) -> list[Candidate]:
    matches = field.matches
    named = {"meaning": matches.meaning, "keywords": matches.keywords, "identifiers": matches.identifiers} | field.lifts
    signals = zip(*(values[places].tolist() for values in named.values()), strict=True)
    facts = (values[places].tolist() for values in (field.slots, field.scores, matches.probe, matches.passage))
    rows = corpus.rows(field.slots[places])
    shortlist = [
        Candidate(rows[slot], score, dict(zip(named, values, strict=True)), query.probes[probe], passage)
        for values, slot, score, probe, passage in zip(signals, *facts, strict=True)
        if slot in rows
    ]
    _add_what_they_replaced(corpus, scope, shortlist)
    return shortlist


def _add_what_they_replaced(corpus: Corpus, scope: Scope, shortlist: list[Candidate]) -> None:
    successors = {old: candidate for candidate in shortlist if (old := candidate.row.engram.supersedes)}
    for id, row in memories.by_id(corpus.tx, scope, list(successors)).items():
        old, successor = row.engram, successors[id]
        date = old.retired_at or successor.row.engram.created_at
        successor.replaces = Replaced(id=id, text=old.content, reason=old.retired_reason, date=date)
