"""From a request to the shortlist in its final order, each with its confidence."""

from dataclasses import dataclass, field
from datetime import datetime

from awm.cognition import calibration, learning
from awm.cognition.ageing import DAY
from awm.cognition.calibration import Evidence
from awm.engine import Engine
from awm.errors import ModelError
from awm.recall import crossing, currency, links, precedence, reranking, standing
from awm.recall.field import Field
from awm.recall.request import Request
from awm.recall.shortlist import Candidate, Reader
from awm.recall.understanding import Query, understand
from awm.recall.walk import walk
from awm.settings import DEFAULT_RERANKER
from awm.store import entries
from awm.store.conflicts import Pair
from awm.store.index.arrays import Mask
from awm.store.index.corpus import Corpus
from awm.store.pools import Scope
from awm.text.prompts import is_question

# Read beyond the limit, since use and the archive may still change the order.
SPARE = 1


@dataclass
class Ranking:
    query: Query
    candidates: list[Candidate] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    echoes: list[precedence.Echo] = field(default_factory=list)
    evidence: Evidence = "fused"
    troubles: list[str] = field(default_factory=list)
    calibrated: bool = True

    def sort(self) -> None:
        self.candidates.sort(key=lambda candidate: (-candidate.score, -candidate.slot))


def rank(engine: Engine, scope: Scope, request: Request) -> Ranking:
    ranking = Ranking(understand(engine, scope, request))
    with engine.corpus(scope, ranking.query.embedder) as corpus:
        _note_what_is_missing(ranking, corpus)
        if corpus.size:
            _shortlist(engine, scope, request, ranking, *first_stage(corpus, ranking.query, request, engine.now()))
    if request.use_reranker and ranking.evidence == "fused":
        _rerank(engine, ranking)
    precedence.notes_first(ranking.echoes)
    ranking.sort()
    currency.mark(ranking.candidates, ranking.pairs)
    # Before any hit gives way to a newer one: a guess may cost a memory its place, and never its confidence.
    _calibrate(ranking)
    currency.newer_first(ranking.candidates, ranking.pairs)
    ranking.sort()
    return ranking


def first_stage(corpus: Corpus, query: Query, request: Request, now: datetime) -> tuple[Field, Reader]:
    candidates = Field(corpus, query, allowed(corpus, request), request.limit, request.as_of or now)
    reader = Reader(candidates)
    if len(candidates.slots):
        reader.read_ahead(candidates.order(request.limit))
        links.follow(candidates, reader, request.hops)
        candidates.lifted_by = walk(candidates)
        candidates.add("copies", standing.surplus_copies(corpus, candidates.slots, candidates.order()))
    return candidates, reader


def allowed(corpus: Corpus, request: Request) -> Mask:
    """A synthesis only repeats its members, so it is left out unless its tag is asked for, and then they are."""
    if entries.SYNTHESIS_TAG in (tag.casefold() for tag in request.tags):
        also = entries.STRUCTURAL | entries.SYNTHESIS
    else:
        also = entries.STRUCTURAL * request.include_structural
    allowed = corpus.allowed(tags=request.tags, as_of=request.as_of, also=also)
    if request.memory_type:
        allowed = allowed & corpus.having("memory_type", request.memory_type)
    return allowed if request.include_staging else allowed & ~corpus.having("stage", "staging")


def _note_what_is_missing(ranking: Ranking, corpus: Corpus) -> None:
    embedder = ranking.query.embedder
    ranking.calibrated = bool(embedder and embedder.is_fitted)
    if embedder is None:
        ranking.evidence = "keywords"
        ranking.troubles.append(f"Recall used keywords only, because {ranking.query.problem}.")
    elif corpus.awaits_vectors():
        ranking.calibrated = False
        ranking.troubles.append("Some memories await their vectors, and were searched by keyword only.")


def _shortlist(engine: Engine, scope: Scope, request: Request, ranking: Ranking, field: Field, reader: Reader) -> None:
    order = field.order()
    read = reranking.RERANKED if engine.models.screener.switched_off else reranking.SCREENED
    places = order[: max(request.limit + SPARE, read)].tolist()
    ranking.pairs = currency.pairs_among(field, places)
    ranking.candidates = reader.candidates(places)
    reader.add_what_they_replaced(scope, ranking.candidates)
    currency.mark_past_filters(field, ranking.candidates, ranking.pairs, request.as_of)
    ranking.echoes = precedence.echoes_among(field.corpus.tx, ranking.candidates)
    background = calibration.background(field.scores[order[: calibration.BACKGROUND_RANK]].tolist())
    for place, candidate in zip(places, ranking.candidates, strict=True):
        engram = candidate.row.engram
        candidate.lead, candidate.lifted_by = candidate.score - background, field.lifted_by.get(place)
        candidate.add("use", learning.activation_bonus(engram.access_count, (field.now - engram.created_at) / DAY))
    ranking.sort()
    if embedder := ranking.query.embedder:
        personal = engine.settings.personal_workspace
        ranking.pairs += crossing.pairs_across(field.corpus, embedder, ranking.candidates, personal)
    if request.use_reranker and ranking.candidates:
        reader.add_questions(ranking.candidates[:read])


def _rerank(engine: Engine, ranking: Ranking) -> None:
    models, terms, load = engine.models, ranking.query.terms, not engine.background
    try:
        if screener := models.screener.get(load=load):
            reranking.screen(screener, ranking.candidates, terms)
            ranking.sort()
        if (reranker := models.reranker.get(load=load)) and reranking.rerank(reranker, ranking.candidates, terms):
            if engine.settings.reranker_model == DEFAULT_RERANKER:
                ranking.evidence = "reranked"
            else:
                ranking.calibrated = False
    except ModelError as error:
        ranking.troubles.append(f"Recall did without reranking: {error}")
    for model in (models.screener, models.reranker):
        if model.problem and not model.switched_off:
            ranking.troubles.append(f"Recall did without reranking, because {model.problem}.")


def _calibrate(ranking: Ranking) -> None:
    """No hit is surer than the one before it, so a bar on confidence only ever cuts the end off."""
    question, terms, ceiling = is_question(ranking.query.text), len(ranking.query.probes[0].terms), 1.0
    for position, candidate in enumerate(ranking.candidates, start=1):
        found = calibration.signals(
            lead=candidate.lead,
            margin=_margin(ranking.candidates) if position == 1 else 0,
            logit=candidate.logit,
            linked=candidate.signals.get("links", 0),
            rank=position,
            terms=terms,
            question=question,
        )
        own = calibration.confidence(ranking.evidence, found)
        is_tied = position > 1 and _may_conflict(candidate, ranking.candidates[position - 2])
        candidate.confidence = ceiling = ceiling if is_tied else min(own, ceiling)


def _margin(ranked: list[Candidate]) -> float:
    """Another value of the same fact is no rival to the first hit. With no rival, it is the whole lead."""
    rival = next((other for other in ranked[1:] if not _may_conflict(ranked[0], other)), None)
    return max(ranked[0].score - rival.score if rival else ranked[0].lead, 0)


def _may_conflict(first: Candidate, second: Candidate) -> bool:
    return first in second.rivals or second in first.rivals
