"""Whether a new memory updates, restates or merely resembles an older one. Pure: the caller brings the models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import exp, log
from typing import NamedTuple

from awm.cognition.changes.features import (
    Features,
    abandons,
    compare,
    elaborates,
    is_copy,
    is_denial,
    must_not_merge,
    names_differ,
    only_a_number_changed,
    roles_swapped,
)
from awm.cognition.changes.statements import Statement

NEIGHBOURS = 5
MIN_COSINE = 0.42
# Longer texts hold several facts, and two of them overrun what the inference model reads.
MAX_CHARS = 400
# In a crowd of look-alikes, such as bug reports, the nearest is no more than that.
MIN_LEAD = 0.06
NEAR_COPY_COSINE = 0.9
MIN_CHANCE_BY_WORDS = 0.25

SUSPECT_AT = 0.15
FLAG_AT = 0.55
FLAG_BY_WORDS_AT = 0.6
MIN_MERGE_COSINE = 0.55
MERGE_AT = 0.55
MAX_CONTRADICTION = 0.05


class Relation(StrEnum):
    UPDATE = "update"
    RESTATEMENT = "restatement"
    DISTINCT = "distinct"


class Verdict(NamedTuple):
    relation: Relation
    update_chance: float


class Inference(NamedTuple):
    """Probabilities that a premise contradicts, entails or says nothing of a hypothesis."""

    contradiction: float
    entailment: float
    neutral: float


Infer = Callable[[str, str], Inference]


@dataclass(frozen=True, slots=True)
class Logistic:
    bias: float
    weights: tuple[float, ...]

    def __call__(self, values: Sequence[float]) -> float:
        return 1 / (1 + exp(-self.bias - sum(w * x for w, x in zip(self.weights, values, strict=True))))


@dataclass(frozen=True, slots=True)
class Models:
    by_words: Logistic
    with_inference: Logistic
    restatement: Logistic


# Printed by `python -m benchmarks.learning fit`.
FITTED = Models(
    by_words=Logistic(
        bias=-3.02, weights=(1.9, 4.33, 0.69, 2.38, -4.14, 2.4, 0.36, -1.06, -1.6, -1.54, -2.6, -1.75, -2.29)
    ),
    with_inference=Logistic(
        bias=-4.14, weights=(1.49, 3.98, 0.7, 2.58, -4.25, 2.53, 0.66, -1.26, -2.16, -1.46, -3.01, -2.01, -2.87, 2.29)
    ),
    restatement=Logistic(bias=2.19, weights=(1.04, 0.35)),
)


def candidates(cosines: Sequence[float]) -> list[int]:
    """Which of the NEIGHBOURS nearest older memories, given best first, are worth reading and judging."""
    crowd = cosines[NEIGHBOURS - 1] if len(cosines) >= NEIGHBOURS else 0.0
    return [
        rank
        for rank, cosine in enumerate(cosines[:2])
        if cosine >= NEAR_COPY_COSINE or (cosine >= MIN_COSINE and cosine - crowd >= MIN_LEAD * (rank + 1))
    ]


def judge(
    old: Statement, new: Statement, cosine: float, infer: Infer | None, *, may_merge: bool, models: Models = FITTED
) -> Verdict:
    """Call `infer` at most once, or four times if `may_merge`. Without it, only an exact copy is a restatement."""
    if is_copy(old, new):
        return Verdict(Relation.RESTATEMENT, 0.0)
    if old.content == new.content or not (_is_a_fact(old) and _is_a_fact(new)):
        return Verdict(Relation.DISTINCT, 0.0)
    if roles_swapped(old, new) or names_differ(old, new):
        return Verdict(Relation.DISTINCT, 0.0)
    if is_denial(old, new) or abandons(old, new) or only_a_number_changed(old, new):
        return Verdict(Relation.UPDATE, 1.0)
    features = compare(old, new, cosine)
    chance = models.by_words(features)
    if infer is None:
        return _flag(chance, FLAG_BY_WORDS_AT)
    mergeable = may_merge and cosine >= MIN_MERGE_COSINE and not must_not_merge(old, new)
    if mergeable and models.restatement(restatement_inputs(old, new, infer)) >= MERGE_AT:
        return Verdict(Relation.RESTATEMENT, 0.0)
    if mergeable and elaborates(old, new) and infer(old.content, new.content).contradiction < MAX_CONTRADICTION:
        return Verdict(Relation.RESTATEMENT, 0.0)
    if chance < MIN_CHANCE_BY_WORDS:
        return Verdict(Relation.DISTINCT, chance)
    inference = infer(old.text, new.text)
    # What follows from the old memory is no change, however alike the words make them look.
    return _flag(models.with_inference(update_inputs(features, inference)) * (1 - inference.entailment), FLAG_AT)


def update_inputs(features: Features, inference: Inference) -> tuple[float, ...]:
    return (*features, 1 - inference.neutral)


def restatement_inputs(old: Statement, new: Statement, infer: Infer) -> tuple[float, ...]:
    # Without titles, which are seldom sentences and so blur the entailment.
    return _logit(infer(old.content, new.content).entailment), _logit(infer(new.content, old.content).entailment)


def _is_a_fact(statement: Statement) -> bool:
    return len(statement.content) <= MAX_CHARS and not statement.chatter


def _flag(chance: float, bar: float) -> Verdict:
    return Verdict(Relation.UPDATE if chance >= bar else Relation.DISTINCT, chance)


def _logit(probability: float) -> float:
    return log((probability + 1e-4) / (1 - probability + 1e-4))
