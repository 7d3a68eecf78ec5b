"""Fits the weights of `awm.recall.calibration`, and reports them on sets that were left out of the fit.

python -m benchmarks.calibration
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from awm import Memory
from awm.recall import calibration
from awm.recall.calibration import Evidence, Signals
from benchmarks import datasets, scoring, stores
from benchmarks.datasets import Dataset, Question
from benchmarks.places import Skipped
from benchmarks.report import Table

# Each set's share in the fit. Only `squad` has many questions with no answer, and small pools are what every
# new user has.
SHARES = {"notes": 1.0, "squad": 3.0, "locomo": 1.0, "hops": 0.3, "notes, pools of 3": 0.4, "notes, pools of 30": 0.4}
# Its unmarked duplicates count as wrong, so it is only ever reported on.
NEVER_FITTED = "tracker"
# `prime` follows links for a second hop, so these sets are asked that way too.
WITH_HOPS = ("notes", "hops")
BAR = 0.5
SMALL_POOL_QUESTIONS = 120

Weights = dict[Evidence, Signals]


@dataclass(frozen=True)
class Observed:
    """One recall: the set's ids of its hits, and what the model was given for each."""

    question: Question
    evidence: Evidence
    found: list[str]
    signals: list[Signals]


def small_pools(dataset: Dataset, size: int) -> Dataset:
    """A pool for each question, which holds its answer seven times in ten."""
    chance, memories, questions = random.Random(size), [], []
    for number, question in enumerate(chance.sample(dataset.questions, SMALL_POOL_QUESTIONS)):
        relevant = question.relevant if chance.random() < 0.7 else frozenset()
        others = [record for record in dataset.memories if record.id not in question.relevant | question.stale]
        pool = [record for record in dataset.memories if record.id in relevant]
        pool += chance.sample(others, max(size - len(pool), 0))
        memories += [replace(record, agent=f"pool-{number}") for record in pool]
        questions.append(replace(question, agent=f"pool-{number}", relevant=relevant, stale=frozenset()))
    return Dataset(f"{dataset.name}, pools of {size}", tuple(memories), tuple(questions))


def observe(dataset: Dataset) -> dict[str, list[Observed]]:
    """By how recall ran: as it does by default, without the reranker, and without models."""
    settings = stores.settings_for(dataset)
    with stores.loaded(dataset, settings) as (memory, ids):
        runs = {"default": _ask(memory, ids, dataset), "fused": _ask(memory, ids, dataset, use_reranker=False)}
        if dataset.name in WITH_HOPS:
            runs["default"] += _ask(memory, ids, dataset, hops=2)
            runs["fused"] += _ask(memory, ids, dataset, hops=2, use_reranker=False)
        with Memory(memory.health().store, settings=replace(settings, embed_model=None)) as plain:
            return runs | {"keywords": _ask(plain, ids, dataset)}


def _ask(memory: Memory, ids: Mapping[str, str], dataset: Dataset, **options: int) -> list[Observed]:
    observed = []
    for question in dataset.questions:
        if question.kind not in scoring.SCORED_APART:
            with patch.object(calibration, "confidence", wraps=calibration.confidence) as spy:
                found = [ids[hit.id] for hit in memory.scoped(question.agent).recall(question.text, **options)]
            given = [call.args for call in spy.call_args_list][: len(found)]
            observed.append(Observed(question, given[0][0] if given else "fused", found, [each for _, each in given]))
    return observed


def fit(runs: Mapping[str, Mapping[str, list[Observed]]]) -> Weights:
    """Recall without the reranker is fitted on every query, and recall with it on those that it read."""
    sources: dict[Evidence, str] = {"reranked": "default", "fused": "fused", "keywords": "keywords"}
    return {
        evidence: _logistic(
            (name, each, len(runs[name][run])) for name in runs for each in runs[name][run] if each.evidence == evidence
        )
        for evidence, run in sources.items()
    }


def _logistic(recalls: Iterable[tuple[str, Observed, int]]) -> Signals:
    inputs, right, weights = [], [], []
    for name, observed, set_size in recalls:
        relevant = observed.question.relevant
        inputs += [signals[:-1] for signals in observed.signals]
        right += [id in relevant for id in observed.found]
        weights += [SHARES[name] * 300 / set_size] * len(observed.found)
    model = LogisticRegression(C=100, max_iter=5000).fit(np.array(inputs, float), right, sample_weight=weights)
    return Signals(*np.append(model.coef_[0], model.intercept_).round(2).tolist())


def figures(recalls: Sequence[Observed], weights: Weights) -> dict[str, float]:
    with patch.dict(calibration.WEIGHTS, weights):
        sure = [
            np.minimum.accumulate([calibration.confidence(each.evidence, one) for one in each.signals])
            for each in recalls
        ]
    firsts = [
        (float(p[0]), each.found[0] in each.question.relevant) for each, p in zip(recalls, sure, strict=True) if len(p)
    ]
    cut = scoring.score(
        scoring.Answer(each.question, each.found[: int((p >= BAR).sum())])
        for each, p in zip(recalls, sure, strict=True)
    )
    silent = {
        f"silent: {kind}": row["silent"] for kind, row in cut.items() if kind in ("absent", "chatter", "off-topic")
    }
    return {"ece": scoring.calibration_error(firsts), f"recall@10 at {BAR}": cut[scoring.ALL]["recall@10"], **silent}


def main() -> None:
    try:
        sets = [datasets.load(name) for name in datasets.NAMES]
    except Skipped as reason:
        print(reason)
        return
    notes = next(dataset for dataset in sets if dataset.name == "notes")
    sets = [dataset.every(2) if dataset.name == "locomo" else dataset for dataset in sets]
    runs = {dataset.name: observe(dataset) for dataset in [*sets, small_pools(notes, 3), small_pools(notes, 30)]}
    report(runs)


def report(runs: Mapping[str, Mapping[str, list[Observed]]]) -> None:
    fitted_on = {name: run for name, run in runs.items() if name != NEVER_FITTED}
    weights = fit(fitted_on)
    for run in ("default", "fused", "keywords"):
        rows = [{"set": name} | figures(runs[name][run], weights) for name in fitted_on]
        print(Table(f"In the fit: {run}", rows).markdown())
    # A set's small pools are made of its own texts, so they are left out with it.
    rests = {
        name: {other: run for other, run in fitted_on.items() if not other.startswith(name)} for name in datasets.NAMES
    }
    rows = [{"set": name} | figures(runs[name]["default"], fit(rest)) for name, rest in rests.items() if name in runs]
    print(Table("Left out of the fit", rows).markdown())
    print("WEIGHTS =", weights)


if __name__ == "__main__":
    main()
