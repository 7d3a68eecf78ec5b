"""Retrieval measures, each a mean over the questions that it applies to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from benchmarks.datasets import Question

LIMIT = 10
ALL = "ALL"
# LoCoMo's fifth category, which most published figures leave out.
SCORED_APART = frozenset({"adversarial"})
CALIBRATION_BINS = 5

Figures = dict[str, float]


@dataclass(frozen=True, slots=True)
class Answer:
    """The set's ids of what was recalled, best first, and the first hit's confidence where there is one."""

    question: Question
    found: Sequence[str]
    confidence: float | None = None
    ms: float | None = None


def score(answers: Iterable[Answer]) -> dict[str, Figures]:
    """The figures for each kind of question, and for `ALL`."""
    groups = defaultdict(list)
    for answer in answers:
        groups[answer.question.kind].append(answer)
        if answer.question.kind not in SCORED_APART:
            groups[ALL].append(answer)
    return {kind: summarize(groups[kind]) for kind in sorted(groups, key=str.swapcase)}


def summarize(answers: Sequence[Answer]) -> Figures:
    rows = [measure(answer.question, answer.found) for answer in answers]
    names = dict.fromkeys(name for row in rows for name in row)
    figures = {"n": len(rows)} | {name: fmean(row[name] for row in rows if name in row) for name in names}
    firsts = [
        (answer.confidence, answer.found[0] in answer.question.relevant)
        for answer in answers
        if answer.found and answer.confidence is not None
    ]
    if firsts:
        figures["ece"] = calibration_error(firsts)
    if times := [answer.ms for answer in answers if answer.ms is not None]:
        figures |= latency(times)
    return figures


def measure(question: Question, found: Sequence[str]) -> Figures:
    found = found[:LIMIT]
    if not question.relevant:
        return {"silent": not found}
    ranks = sorted(found.index(id) + 1 for id in question.relevant.intersection(found))
    figures = {f"recall@{k}": sum(rank <= k for rank in ranks) / len(question.relevant) for k in (5, 10)}
    figures |= {"mrr": 1 / ranks[0] if ranks else 0.0, "all@10": len(ranks) == len(question.relevant)}
    if question.stale:
        figures["current-first"] = bool(ranks) and question.stale.isdisjoint(found[: ranks[0]])
    return figures


def calibration_error(predictions: Sequence[tuple[float, bool]]) -> float:
    """The expected calibration error of (confidence, was right) pairs, in bins of equal width."""
    gaps: dict[int, float] = defaultdict(float)
    for confidence, right in predictions:
        gaps[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)] += confidence - right
    return sum(map(abs, gaps.values())) / len(predictions)


def latency(times: Iterable[float]) -> Figures:
    ordered = sorted(times)
    return {"p50ms": ordered[len(ordered) // 2], "p95ms": ordered[int(len(ordered) * 0.95)]}
