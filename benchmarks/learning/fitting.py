"""Fits the weights of `awm.write.changes`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from itertools import product
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier

from awm import Settings
from awm.encoders.runtime import load_cross_encoder
from awm.write import changes
from awm.write.changes import Classifier, Inference, Models, Relation, title_inputs
from awm.write.statements import features
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.learning import pairs
from benchmarks.learning.pairs import Pair
from benchmarks.places import Skipped

FOLDS = 10
REPEATS = 3

INPUTS = ("words", "words+meaning", "words+inference", "words+meaning+inference")


class Training:
    """The pairs to learn from, and the inference model that reads them."""

    def __init__(self) -> None:
        settings = Settings.from_env()
        if settings.inference_model is None:
            raise Skipped("the inference model is switched off. Unset AWM_INFERENCE_MODEL.")
        self._model = load_cross_encoder(settings.inference_model, settings.model_cache)
        self.infer = cache(self._infer)
        embedder = CachedEmbedder(real_embedder(settings))
        vector = cache(lambda text: embedder.embed_documents([text])[0])
        self.embed = lambda texts: np.stack(list(map(vector, texts)))
        attributes, titles = pairs.phrases("attributes", "many"), pairs.phrases("titles", "statement")
        # The inputs and targets of the two models that read a single phrase.
        self.phrases = {
            "attribute": (self.embed(attributes).tolist(), list(attributes.values())),
            "title": ([title_inputs(title, self.embed) for title in titles], list(titles.values())),
        }
        self._of_phrases = {name: _logistic(*given) for name, given in self.phrases.items()}
        self._inputs = cache(self._read)
        self.labelled, self.held_out = pairs.labelled(embedder), pairs.written(embedder, "held_out")
        self.without_notes = self.labelled + pairs.written(embedder, "training")
        self.all = self.without_notes + pairs.among_notes(embedder)
        self.untitled = pairs.untitled(embedder, self.all + self.held_out)

    def fit(self, given: Sequence[Pair]) -> Models:
        models = dict(self._of_phrases)
        untitled = [self.untitled[pair] for pair in given if pair in self.untitled]
        for (kind, chosen), name in product([("", given), (changes.UNTITLED, untitled)], INPUTS):
            rows = [[value for part in name.split("+") for value in self._inputs(pair)[part]] for pair in chosen]
            models[kind + name] = _network(rows, [pair.label is Relation.UPDATE for pair in chosen])
        return models

    def cross_validated(self) -> Iterator[tuple[Pair, Models]]:
        """Each pair of `without_notes`, REPEATS times, with weights that were fitted without it."""
        labels = [pair.label for pair in self.all]
        for seed in range(REPEATS):
            for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(labels, labels):
                models = self.fit([self.all[at] for at in train])
                yield from ((self.all[at], models) for at in test if at < len(self.without_notes))

    def accuracy(self, name: str) -> float:
        """Of a model of `phrases`, cross-validated."""
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        return float(cross_val_score(_regression(), *self.phrases[name], cv=folds).mean())

    def _read(self, pair: Pair) -> dict[str, Sequence[float]]:
        return {
            "words": features(pair.old, pair.new, pair.cosine),
            "meaning": changes.meaning(pair.old, pair.new, self.embed, self._of_phrases["attribute"]),
            "inference": changes.inferences(pair.old, pair.new, self.infer),
        }

    def _infer(self, premise: str, hypothesis: str) -> Inference:
        odds = np.exp(self._model.score([(premise, hypothesis)])[0].astype(float))
        return Inference(**dict(zip(map(str.lower, self._model.labels), (odds / odds.sum()).tolist(), strict=True)))


def judging_by(models: Models) -> AbstractContextManager[object]:
    """Within this, every store uses these weights in place of the shipped ones."""
    return patch.object(changes, "judge", partial(changes.judge, models=models))


def _regression() -> LogisticRegression:
    return LogisticRegression(C=3, max_iter=1000)


def _logistic(inputs: Sequence[Sequence[float]], targets: Sequence[bool]) -> Classifier:
    model = _regression().fit(np.array(inputs, float), targets)
    return Classifier([(model.coef_.T.round(2), model.intercept_.round(2))])


def _network(inputs: Sequence[Sequence[float]], targets: Sequence[bool]) -> Classifier:
    """The signs of an update depend on each other, and one small hidden layer reads them better than none."""
    model = MLPClassifier((16,), alpha=2, solver="lbfgs", max_iter=150, random_state=0)
    # It is stopped early on purpose.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(np.array(inputs, float), targets)
    layers = zip(model.coefs_, model.intercepts_, strict=True)
    return Classifier([(weights.round(3), biases.round(3)) for weights, biases in layers])
