"""Calibrates confidence, the chance that a hit answers the query: a logistic model on a few signals (Platt, 1999).

`python -m benchmarks.calibration` fits the weights, and reports them on sets that it leaves out.
"""

from math import exp, log
from operator import mul
from typing import TYPE_CHECKING, Literal, NamedTuple

from awm.recall.candidates import Candidate
from awm.recall.query import Query
from awm.text.queries import is_question

if TYPE_CHECKING:
    pass

Evidence = Literal["reranked", "fused", "keywords"]

# A score stands out against the candidate at this rank, within these bounds: a small pool has no such candidate,
# and in a large one it may be an answer too.
BACKGROUND_RANK = 24
LEAST_BACKGROUND, MOST_BACKGROUND = 0.1, 0.45
# The fit has seen few longer queries.
MAX_TERMS = 12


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


def calibrate(ranked: list[Candidate], query: Query, evidence: Evidence) -> None:
    """No hit is surer than the one before it, so a bar on confidence only ever cuts the end off."""
    question, log_terms = is_question(query.text), log(1 + min(len(query.probes[0].terms), MAX_TERMS))
    ceiling = 1.0
    for rank, candidate in enumerate(ranked, start=1):
        signals = Signals(
            lead=candidate.lead,
            statement_lead=0 if question else candidate.lead,
            margin=_margin(ranked) if rank == 1 else 0,
            approval=max(candidate.logit or 0, 0),
            linked=candidate.signals.get("links", 0),
            log_rank=log(rank),
            log_terms=log_terms,
        )
        own = confidence(evidence, signals)
        is_tied = rank > 1 and _may_conflict(candidate, ranked[rank - 2])
        candidate.confidence = ceiling = ceiling if is_tied else min(own, ceiling)


def confidence(evidence: Evidence, signals: Signals) -> float:
    return 1 / (1 + exp(-sum(map(mul, WEIGHTS[evidence], signals))))


def background(scores_best_first: list[float]) -> float:
    score = scores_best_first[BACKGROUND_RANK - 1] if len(scores_best_first) >= BACKGROUND_RANK else 0
    return min(max(score, LEAST_BACKGROUND), MOST_BACKGROUND)


def _margin(ranked: list[Candidate]) -> float:
    """Another value of the same fact is no rival to the first hit. With no rival, it is the whole lead."""
    rival = next((other for other in ranked[1:] if not _may_conflict(ranked[0], other)), None)
    return max(ranked[0].score - rival.score if rival else ranked[0].lead, 0)


def _may_conflict(first: Candidate, second: Candidate) -> bool:
    return first in second.rivals or second in first.rivals
