"""The chance that a hit answers the query: a logistic model on a few signals (Platt, 1999).

`python -m benchmarks.calibration` fits the weights, and reports them on sets that it leaves out.

The cascade: cross-encoders read a candidate only where its place or its confidence is in doubt.

From a request to the shortlist in its final order, each with its confidence.
"""

from collections.abc import Set
from dataclasses import dataclass, field
from datetime import datetime
from math import exp, log
from operator import mul
from typing import TYPE_CHECKING, Literal, NamedTuple

from awm import scoring
from awm.engine import Engine
from awm.errors import ModelError
from awm.recall import candidates as recall_candidates
from awm.recall import conflicts, links
from awm.recall.candidates import Field
from awm.recall.links import walk
from awm.recall.query import Query, understand
from awm.recall.request import Request
from awm.recall.shortlist import Candidate, Reader
from awm.scoring import DAY
from awm.settings import DEFAULT_RERANKER
from awm.store import entries
from awm.store.conflicts import Pair
from awm.store.index.arrays import Mask
from awm.store.index.corpus import Corpus
from awm.store.pools import Scope
from awm.text.passages import excerpt
from awm.text.queries import is_question

if TYPE_CHECKING:
    from awm.encoders.runtime import CrossEncoder


Evidence = Literal["reranked", "fused", "keywords"]

# A score stands out against the candidate at this rank, within these bounds: a small pool has no such candidate,
# and in a large one it may be an answer too.
BACKGROUND_RANK = 24
LEAST_BACKGROUND, MOST_BACKGROUND = 0.1, 0.45
# The fit has seen few longer queries.
MAX_TERMS = 12

SCREENED = 16
SCREENING_WEIGHT = 0.02
RERANKED = 3
RERANKING_WEIGHT = 0.06
# A candidate this far behind the best is no contender.
GAP = 0.15
# With so small a lead nothing fits, and with so large a one and no contender the answer is plain.
HOPELESS_LEAD = 0.2
CLEAR_LEAD = 0.85
MAX_TOKENS = 128
WINDOW_CHARS = 350
QUESTION_CHARS = 150
QUERY_CHARS = 300

# Read beyond the limit, since use and the archive may still change the order.
SPARE = 1


class Signals(NamedTuple):
    # How far the score stands above the background.
    lead: float
    # The same again for a prompt that is no question, whose answers resemble it less.
    statement_lead: float
    # How far the first hit is ahead of the second.
    margin: float
    # The reranker's logit, where it is positive.
    approval: float
    # What it gained by being named in a better hit.
    linked: float
    log_rank: float
    # A long query is matched less closely, and less often by chance.
    log_terms: float
    bias: float = 1.0


WEIGHTS: dict[Evidence, Signals] = {
    "reranked": Signals(2.63, 2.53, 3.94, 0.2, 3.07, -1.48, 0.63, -3.41),
    "fused": Signals(4.58, 1.15, 8.07, 0.0, 1.53, -1.29, 0.88, -4.43),
    "keywords": Signals(3.21, 1.28, 5.82, 0.0, 3.37, -1.4, 1.1, -4.51),
}


def calibration_background(scores_best_first: list[float]) -> float:
    score = scores_best_first[BACKGROUND_RANK - 1] if len(scores_best_first) >= BACKGROUND_RANK else 0
    return min(max(score, LEAST_BACKGROUND), MOST_BACKGROUND)


def signals(
    *,
    lead: float,
    margin: float,
    logit: float | None,
    linked: float,
    rank: int,
    terms: int,
    question: bool,
) -> Signals:
    log_terms = log(1 + min(terms, MAX_TERMS))
    return Signals(lead, 0 if question else lead, margin, max(logit or 0, 0), linked, log(rank), log_terms)


def confidence(evidence: Evidence, found: Signals) -> float:
    return 1 / (1 + exp(-sum(map(mul, WEIGHTS[evidence], found))))


def screen(model: "CrossEncoder", ranked: list[Candidate], terms: Set[str]) -> None:
    """A tiny model on many."""
    if _in_doubt(ranked):
        leading = ranked[:SCREENED]
        for candidate, logit in zip(leading, _logits(model, leading, terms), strict=False):
            candidate.add("screener", SCREENING_WEIGHT * max(logit, 0))


def rerank(model: "CrossEncoder", ranked: list[Candidate], terms: Set[str]) -> bool:
    """A larger model on few. Returns whether it has read them.

    Only its yes counts: it was trained on questions, and says no to paraphrases and to prompts that give a task.
    """
    contenders = _contenders(ranked) if _in_doubt(ranked) else []
    for candidate, logit in zip(contenders, logits := _logits(model, contenders, terms), strict=False):
        candidate.logit = logit
        candidate.add("reranker", RERANKING_WEIGHT * max(logit, 0))
    return bool(logits)


def _contenders(ranked: list[Candidate]) -> list[Candidate]:
    """A model that reads only the text cannot see who said it or when, so it does not get to overrule those."""
    best = ranked[0]
    return [
        each for each in ranked[:RERANKED] if each.score >= best.score - GAP and not each.lacks_what_was_named(best)
    ]


def _in_doubt(ranked: list[Candidate]) -> bool:
    lead = ranked[0].lead if ranked else 0
    return lead >= HOPELESS_LEAD and (lead < CLEAR_LEAD or len(_contenders(ranked)) > 1)


def _logits(model: "CrossEncoder", candidates: list[Candidate], terms: Set[str]) -> list[float]:
    """None at all if the model cannot read one of them, which would lose its place to those that it can."""
    pairs = [(candidate.asked[:QUERY_CHARS], _text(candidate, terms)) for candidate in candidates]
    if not pairs or not all(model.reads(text) for text in {text for pair in pairs for text in pair}):
        return []
    return list(model.score(pairs, MAX_TOKENS)[:, 0].tolist())


def _text(candidate: Candidate, terms: Set[str]) -> str:
    engram, (start, end) = candidate.row.engram, candidate.span
    # Its best passage with those beside it: the words may say better than the vector where the answer stands.
    first = max(start - WINDOW_CHARS, 0)
    window = excerpt(engram.content[first : end + WINDOW_CHARS], terms, WINDOW_CHARS, start - first).strip("…")
    question = candidate.prompted_by and candidate.prompted_by.strip()[-QUESTION_CHARS:].rpartition(". ")[2]
    return f"{question} {engram.concept}: {window}" if question else f"{engram.concept}: {window}"


@dataclass
class Ranking:
    query: Query
    candidates: list[Candidate] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    echoes: list[conflicts.Echo] = field(default_factory=list)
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
    conflicts.notes_first(ranking.echoes)
    ranking.sort()
    conflicts.mark(ranking.candidates, ranking.pairs)
    # Before any hit gives way to a newer one: a guess may cost a memory its place, and never its confidence.
    _calibrate(ranking)
    conflicts.newer_first(ranking.candidates, ranking.pairs)
    ranking.sort()
    return ranking


def first_stage(corpus: Corpus, query: Query, request: Request, now: datetime) -> tuple[Field, Reader]:
    candidates = Field(corpus, query, allowed(corpus, request), request.limit, request.as_of or now)
    reader = Reader(candidates)
    if len(candidates.slots):
        reader.read_ahead(candidates.order(request.limit))
        links.follow(candidates, reader, request.hops)
        candidates.lifted_by = walk(candidates)
        candidates.add("copies", recall_candidates.surplus_copies(corpus, candidates.slots, candidates.order()))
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
    read = RERANKED if engine.models.screener.switched_off else SCREENED
    places = order[: max(request.limit + SPARE, read)].tolist()
    ranking.pairs = conflicts.pairs_among(field, places)
    ranking.candidates = reader.candidates(places)
    reader.add_what_they_replaced(scope, ranking.candidates)
    conflicts.mark_past_filters(field, ranking.candidates, ranking.pairs, request.as_of)
    ranking.echoes = conflicts.echoes_among(field.corpus.tx, ranking.candidates)
    background = calibration_background(field.scores[order[:BACKGROUND_RANK]].tolist())
    for place, candidate in zip(places, ranking.candidates, strict=True):
        engram = candidate.row.engram
        candidate.lead, candidate.lifted_by = candidate.score - background, field.lifted_by.get(place)
        candidate.add("use", scoring.activation_bonus(engram.access_count, (field.now - engram.created_at) / DAY))
    ranking.sort()
    if embedder := ranking.query.embedder:
        personal = engine.settings.personal_workspace
        ranking.pairs += conflicts.pairs_across(field.corpus, embedder, ranking.candidates, personal)
    if request.use_reranker and ranking.candidates:
        reader.add_questions(ranking.candidates[:read])


def _rerank(engine: Engine, ranking: Ranking) -> None:
    models, terms, load = engine.models, ranking.query.terms, not engine.background
    try:
        if screener := models.screener.get(load=load):
            screen(screener, ranking.candidates, terms)
            ranking.sort()
        if (reranker := models.reranker.get(load=load)) and rerank(reranker, ranking.candidates, terms):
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
        found = signals(
            lead=candidate.lead,
            margin=_margin(ranking.candidates) if position == 1 else 0,
            logit=candidate.logit,
            linked=candidate.signals.get("links", 0),
            rank=position,
            terms=terms,
            question=question,
        )
        own = confidence(ranking.evidence, found)
        is_tied = position > 1 and _may_conflict(candidate, ranking.candidates[position - 2])
        candidate.confidence = ceiling = ceiling if is_tied else min(own, ceiling)


def _margin(ranked: list[Candidate]) -> float:
    """Another value of the same fact is no rival to the first hit. With no rival, it is the whole lead."""
    rival = next((other for other in ranked[1:] if not _may_conflict(ranked[0], other)), None)
    return max(ranked[0].score - rival.score if rival else ranked[0].lead, 0)


def _may_conflict(first: Candidate, second: Candidate) -> bool:
    return first in second.rivals or second in first.rivals
