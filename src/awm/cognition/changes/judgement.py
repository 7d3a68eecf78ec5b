"""Whether a new memory updates, restates or merely resembles an older one. The caller brings the language models.

`python -m benchmarks.learning fit` writes the weights.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from functools import cache
from importlib.resources import files
from math import exp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awm.cognition.changes import features
from awm.cognition.changes.restatements import may_restate, titles_agree
from awm.cognition.changes.statements import Statement, read
from awm.text.copies import canonical

WEIGHTS_FILE = "weights.json"
UNTITLED = "untitled "

NEIGHBOURS = 5
MIN_COSINE = 0.42
# Longer texts hold several facts, and two of them overrun what the inference model reads.
MAX_CHARS = 400
# In a crowd of look-alikes, such as bug reports, the nearest is no more than that.
MIN_LEAD = 0.06
NEAR_COPY_COSINE = 0.9
# Below this, no model is asked.
MIN_CHANCE_BY_WORDS = 0.15

SUSPECT_AT = 0.15
FLAG_AT = 0.58
MIN_MERGE_COSINE = 0.55
# In both directions.
MIN_ENTAILMENT = 0.9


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
# Unit vectors of the default embedder, on which the weights were fitted.
Embed = Callable[[Sequence[str]], NDArray[np.float32]]


class Classifier:
    """A logistic regression, after any hidden layers of rectified units. A layer is its weights and its biases."""

    def __init__(self, layers: Sequence[tuple[Sequence[Sequence[float]], Sequence[float]]]) -> None:
        self.layers = [(np.array(weights), np.array(biases)) for weights, biases in layers]

    def __call__(self, inputs: Sequence[float]) -> float:
        values = np.array(inputs, float)
        for weights, biases in self.layers[:-1]:
            values = np.maximum(values @ weights + biases, 0)
        weights, biases = self.layers[-1]
        return 1 / (1 + exp(-(values @ weights + biases).item()))


# "attribute" tells from a vector whether an attribute takes many values, as "is allergic to" does and "lives in" does
# not. "title" is for `titles`. The others give the chance of an update, and are named after their inputs.
Models = Mapping[str, Classifier]


class Meaning(NamedTuple):
    # The chance that the frame that both share takes many values. It is 0 if they open differently.
    many_values: float
    # The same from -0.5 to 0.5, as far as only the value differs.
    another_value: float
    # The same for the whole texts, however they are worded.
    many_values_in_texts: float
    titles_alike: float
    # How much better each title fits its own text than the other's.
    old_title_apart: float
    new_title_apart: float


@cache
def fitted() -> Models:
    stored = json.loads(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return {name: Classifier(layers) for name, layers in stored.items()}


def candidates(cosines: Sequence[float]) -> list[int]:
    """Which of the NEIGHBOURS nearest older memories, given best first, are worth reading and judging."""
    crowd = cosines[NEIGHBOURS - 1] if len(cosines) >= NEIGHBOURS else 0.0
    return [
        rank
        for rank, cosine in enumerate(cosines[:2])
        if cosine >= NEAR_COPY_COSINE or (cosine >= MIN_COSINE and cosine - crowd >= MIN_LEAD * (rank + 1))
    ]


def judge(
    old: Statement,
    new: Statement,
    cosine: float,
    embed: Embed | None,
    infer: Infer | None,
    *,
    may_merge: bool,
    models: Models | None = None,
) -> Verdict:
    """Without `infer`, only a copy is a restatement. It is called at most twice."""
    models = models or fitted()
    if canonical(old.content) == canonical(new.content):
        return Verdict(Relation.RESTATEMENT if titles_agree(old, new) else Relation.DISTINCT, 0.0)
    if not (_is_a_fact(old) and _is_a_fact(new)) or features.roles_swapped(old, new) or features.names_differ(old, new):
        return Verdict(Relation.DISTINCT, 0.0)
    if features.is_denial(old, new) or features.abandons(old, new):
        return Verdict(Relation.UPDATE, 1.0)
    infer = infer and cache(infer)
    if infer and may_merge and cosine >= MIN_MERGE_COSINE and may_restate(old, new) and _entail(old, new, infer):
        return Verdict(Relation.RESTATEMENT, 0.0)
    # Where there are titles, much of the evidence is in them, so the texts alone have weights of their own.
    if kind := UNTITLED * (old.is_untitled or new.is_untitled):
        old, new = read(old.content, old.content), read(new.content, new.content)
    inputs: dict[str, Sequence[float]] = {"words": features.compare(old, new, cosine)}
    is_new_number = features.only_a_number_changed(old, new)
    if (chance := models[kind + "words"](inputs["words"])) < MIN_CHANCE_BY_WORDS and not is_new_number:
        return Verdict(Relation.DISTINCT, chance)
    if embed:
        inputs["meaning"] = found = meaning(old, new, embed, models["attribute"])
        is_new_number &= found.many_values < 0.5
    if is_new_number:
        return Verdict(Relation.UPDATE, 1.0)
    if infer:
        inputs["inference"] = inferences(old, new, infer)
    chance = models[kind + "+".join(inputs)]([value for values in inputs.values() for value in values])
    return Verdict(Relation.UPDATE if chance >= FLAG_AT else Relation.DISTINCT, chance)


def meaning(old: Statement, new: Statement, embed: Embed, attribute: Classifier) -> Meaning:
    shared = features.shared_opening(old, new)
    opening = [features.shared_frame(old, new)] * (shared > 1)
    old_title, new_title, old_text, new_text, *opened = embed(
        [old.concept, new.concept, old.content, new.content, *opening]
    )
    many = attribute(opened[0].tolist()) if opened else 0.0
    return Meaning(
        many_values=many,
        another_value=(many - 0.5) * shared / min(len(old.wording), len(new.wording)) if opened else 0.0,
        many_values_in_texts=(attribute(old_text.tolist()) + attribute(new_text.tolist())) / 2,
        titles_alike=float(old_title @ new_title),
        old_title_apart=float(old_title @ (old_text - new_text)),
        new_title_apart=float(new_title @ (new_text - old_text)),
    )


def inferences(old: Statement, new: Statement, infer: Infer) -> tuple[float, ...]:
    # Without titles, which are seldom sentences and so blur the result.
    return *infer(old.content, new.content)[:2], *infer(new.content, old.content)[:2]


def _entail(old: Statement, new: Statement, infer: Infer) -> bool:
    both_ways = (old.content, new.content), (new.content, old.content)
    return all(infer(*pair).entailment >= MIN_ENTAILMENT for pair in both_ways)


def _is_a_fact(statement: Statement) -> bool:
    return len(statement.content) <= MAX_CHARS and not statement.chatter
