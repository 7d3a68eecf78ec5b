"""Fits the weights of `awm.cognition.changes.judgement`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from awm import Settings
from awm.cognition.changes import judgement
from awm.cognition.changes.features import compare
from awm.cognition.changes.judgement import Inference, Logistic, Models, Relation, restatement_inputs, update_inputs
from awm.encoders.cross_encoder import load_cross_encoder
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.learning import pairs
from benchmarks.learning.pairs import Pair
from benchmarks.places import Skipped

FOLDS = 10
REPEATS = 5

_compare = cache(compare)


class Training:
    """The pairs to learn from, and the inference model that reads them."""

    def __init__(self) -> None:
        settings = Settings.from_env()
        if settings.inference_model is None:
            raise Skipped("the inference model is switched off. Unset AWM_INFERENCE_MODEL.")
        self._model = load_cross_encoder(settings.inference_model, settings.model_cache)
        self.infer = cache(self._infer)
        embedder = CachedEmbedder(real_embedder(settings))
        self.labelled, self.held_out = pairs.labelled(embedder), pairs.written(embedder, "held_out")
        self.without_notes = self.labelled + pairs.written(embedder, "training")
        self.all = self.without_notes + pairs.among_notes(embedder)

    def fit(self, given: Sequence[Pair]) -> Models:
        # Restatements are told apart by entailment, so the first two models learn only update from distinct.
        changed = [pair for pair in given if pair.label is not Relation.RESTATEMENT]
        features = [_compare(pair.old, pair.new, pair.cosine) for pair in changed]
        inferences = [self.infer(pair.old.text, pair.new.text) for pair in changed]
        is_update = [pair.label is Relation.UPDATE for pair in changed]
        return Models(
            by_words=_logistic(features, is_update),
            with_inference=_logistic(list(map(update_inputs, features, inferences)), is_update),
            restatement=_logistic(
                [restatement_inputs(pair.old, pair.new, self.infer) for pair in given],
                [pair.label is Relation.RESTATEMENT for pair in given],
            ),
        )

    def cross_validated(self) -> Iterator[tuple[Pair, Models]]:
        """Each labelled pair, REPEATS times, with weights that were fitted without it."""
        labels = [pair.label for pair in self.all]
        for seed in range(REPEATS):
            for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(labels, labels):
                models = self.fit([self.all[at] for at in train])
                yield from ((self.all[at], models) for at in test if at < len(self.labelled))

    def _infer(self, premise: str, hypothesis: str) -> Inference:
        odds = np.exp(self._model.score([(premise, hypothesis)])[0].astype(float))
        return Inference(**dict(zip(map(str.lower, self._model.labels), (odds / odds.sum()).tolist(), strict=True)))


def judging_by(models: Models) -> AbstractContextManager[object]:
    """Within this, every store uses these weights in place of the shipped ones."""
    return patch.object(judgement, "judge", partial(judgement.judge, models=models))


def _logistic(inputs: Sequence[Sequence[float]], targets: Sequence[bool]) -> Logistic:
    model = LogisticRegression(C=10, max_iter=1000).fit(np.array(inputs, float), targets)
    return Logistic(round(float(model.intercept_[0]), 2), tuple(model.coef_[0].round(2).tolist()))
