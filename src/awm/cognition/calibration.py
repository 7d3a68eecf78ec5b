"""The chance that a hit answers the query: a logistic model on a few signals (Platt, 1999).

`python -m benchmarks.calibration` fits the weights, and reports them on sets that it leaves out.
"""

from math import exp, log
from typing import Literal, NamedTuple

Evidence = Literal["reranked", "fused", "keywords"]

# A score stands out against the candidate at this rank, within these bounds: a small pool has no such candidate,
# and in a large one it may be an answer too.
BACKGROUND_RANK = 24
LEAST_BACKGROUND, MOST_BACKGROUND = 0.1, 0.45


class Signals(NamedTuple):
    lead: float
    # The same again for a prompt that is no question, whose answers resemble it less.
    statement_lead: float
    # The reranker's logit where it is positive.
    approval: float
    log_rank: float
    bias: float = 1.0


WEIGHTS: dict[Evidence, Signals] = {
    "reranked": Signals(lead=4.7, statement_lead=3.3, approval=0.33, log_rank=-1.39, bias=-2.49),
    "fused": Signals(lead=6.75, statement_lead=2.3, approval=0, log_rank=-1.55, bias=-2.65),
    "keywords": Signals(lead=6.75, statement_lead=2.3, approval=0, log_rank=-1.55, bias=-2.65),
}


def background(scores_best_first: list[float]) -> float:
    score = scores_best_first[BACKGROUND_RANK - 1] if len(scores_best_first) >= BACKGROUND_RANK else 0
    return min(max(score, LEAST_BACKGROUND), MOST_BACKGROUND)


def signals(lead: float, logit: float | None, rank: int, *, question: bool) -> Signals:
    return Signals(lead, 0 if question else lead, max(logit or 0, 0), log(rank))


def confidence(evidence: Evidence, found: Signals) -> float:
    return 1 / (1 + exp(-sum(weight * signal for weight, signal in zip(WEIGHTS[evidence], found, strict=True))))
