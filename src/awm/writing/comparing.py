"""Compares a memory with the earlier ones: which it resembles, which it restates, and which it seems to outdate."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from awm.cognition.changes import judgement, pairs
from awm.cognition.changes.judgement import Inference, Relation, Verdict
from awm.encoders.models import CheckedEmbedder
from awm.encoders.protocols import Vectors
from awm.engine import Engine
from awm.errors import ModelError
from awm.records import Engram
from awm.store import entries, memories, neighbours, ordering
from awm.store.index.arrays import Mask
from awm.store.index.corpus import Corpus
from awm.store.neighbours import Neighbour
from awm.store.pools import Scope
from awm.store.rows import Row
from awm.writing import embedding, placing
from awm.writing.embedding import Embedded
from awm.writing.merging import is_copy, may_merge

# Passages, of which a long memory may own several.
SEARCHED = 8
# The original retires the older memory in this case. We only flag it.
SAME_CONCEPT_EVENTS = ("friction", "surprise")
SAME_CONCEPT_CHANCE = 0.7

log = logging.getLogger("awm")


class Overtaken(Exception):
    """Another writer has changed what a comparison rests on, so it has to be made again."""


@dataclass
class Comparison:
    neighbours: list[Neighbour] = field(default_factory=list)
    restated: Row | None = None
    contradicted: list[tuple[Row, float]] = field(default_factory=list)
    suspected: list[tuple[Row, float]] = field(default_factory=list)
    # False where the models were away, and the backlog has to do it again.
    complete: bool = False
    pool_size: int = 0

    @property
    def merges_into(self) -> Row | None:
        """To repeat the newest value is a restatement. To repeat an earlier one is a change back."""
        if self.restated is None:
            return None
        since = (ordering.position(self.restated.engram), self.restated.seq)
        is_newest = all((ordering.position(row.engram), row.seq) < since for row, _ in self.contradicted)
        return self.restated if is_newest else None

    @property
    def nearest_cosine(self) -> float:
        return self.neighbours[0][1] if self.neighbours else 0.0


def compare_new(engine: Engine, engram: Engram, embedded: Embedded | None) -> Comparison:
    """For a memory that is not stored yet."""
    if not entries.is_claim(engram):
        return Comparison()
    scope = Scope(engram.agent, (placing.pool_of(engram),))
    with engine.corpus(scope, embedded.by if embedded else None) as corpus:
        near = nearest(corpus, embedded.by, embedding.centre(embedded.passages), claims(corpus)) if embedded else []
        rows = corpus.rows(np.array(worth_reading(near), np.intp))
        namesake = memories.by_concept(corpus.tx, scope, engram.concept)
        complete = embedded is not None and not corpus.awaits_vectors()
    comparison = judge(engine, engram, near, rows, merge=True)
    comparison.complete &= complete
    comparison.pool_size = corpus.size
    if namesake and entries.is_claim(namesake.engram):
        _consider_namesake(comparison, namesake, engram)
    return comparison


def claims(corpus: Corpus) -> Mask:
    mask: Mask = corpus.allowed() & (corpus.flags & entries.NOT_A_CLAIM == 0)
    return mask


def nearest(corpus: Corpus, embedder: CheckedEmbedder, vector: Vectors, allowed: Mask) -> list[Neighbour]:
    slots = corpus.nearest(vector, allowed, SEARCHED)
    return neighbours.ranked(slots, embedder.comparable(corpus.similarity(vector, slots)[0]))


def worth_reading(near: Sequence[Neighbour]) -> list[int]:
    return [near[rank][0] for rank in judgement.candidates([cosine for _, cosine in near])]


def judge(engine: Engine, new: Engram, near: list[Neighbour], rows: Mapping[int, Row], *, merge: bool) -> Comparison:
    comparison, cosines = Comparison(near, complete=True), dict(near)
    for row in (rows[seq] for seq in worth_reading(near) if seq in rows and entries.is_claim(rows[seq].engram)):
        mergeable = merge and may_merge(row.engram, new)
        pair = _in_order(row.engram, new, is_stored=not merge)
        if not (mergeable or pairs.may_outdate(*pair)):
            continue
        try:
            verdict = _verdict(engine, comparison, pair, cosines[row.seq], mergeable, patient=not merge)
        except ModelError as error:
            log.warning("The memory is checked by its words alone, because %s", error)
            verdict = pairs.verdict(*pair, cosines[row.seq], None, None, mergeable)
        if verdict.relation is Relation.RESTATEMENT and mergeable:
            comparison.restated = comparison.restated or row
        elif verdict.update_chance >= judgement.SUSPECT_AT and pairs.may_outdate(*pair):
            kind = comparison.contradicted if verdict.relation is Relation.UPDATE else comparison.suspected
            kind.append((row, verdict.update_chance))
    return comparison


def _in_order(earlier: Engram, new: Engram, *, is_stored: bool = False) -> tuple[Engram, Engram]:
    """A backdated or imported memory may be the older one, though it came later."""
    is_older = ordering.position(new) < ordering.position(earlier) if is_stored else ordering.is_backdated(new, earlier)
    return (new, earlier) if is_older else (earlier, new)


def fitted_embed(engine: Engine) -> judgement.Embed | None:
    embedder = engine.embedder()
    return embedder.embed_documents if embedder and embedder.is_fitted else None


def _verdict(
    engine: Engine, comparison: Comparison, pair: tuple[Engram, Engram], cosine: float, mergeable: bool, patient: bool
) -> Verdict:
    embed = fitted_embed(engine)
    try:
        return pairs.verdict(*pair, cosine, embed, partial(_infer, engine, patient), mergeable)
    except _NoInference:
        comparison.complete &= engine.models.inference.settled
        return pairs.verdict(*pair, cosine, embed, None, mergeable)


class _NoInference(Exception):
    """The inference model is away, has failed, or cannot read the texts."""


def _infer(engine: Engine, patient: bool, premise: str, hypothesis: str) -> Inference:
    try:
        chances = engine.infer(premise, hypothesis, patient=patient)
    except ModelError as error:
        log.warning("The memory is checked without the inference model, because %s", error)
        raise _NoInference from error
    if chances is None:
        raise _NoInference
    return Inference(**chances)


def _consider_namesake(comparison: Comparison, namesake: Row, new: Engram) -> None:
    """What can be told from the same concept alone, with or without models."""
    if is_copy(namesake.engram, new):
        if may_merge(namesake.engram, new):
            comparison.restated = namesake
    elif new.features.event_type in SAME_CONCEPT_EVENTS and pairs.may_outdate(*_in_order(namesake.engram, new)):
        already = namesake == comparison.restated or namesake.seq in (row.seq for row, _ in comparison.contradicted)
        if not already:
            comparison.contradicted.append((namesake, SAME_CONCEPT_CHANCE))
