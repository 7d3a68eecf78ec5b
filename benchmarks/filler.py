"""Any number of made-up memories that weigh on the indexes as real ones do."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from awm.encoders.models import Vectors
from awm.text.passages import PASSAGE_CHARS
from benchmarks.datasets import Record


def records(real: Sequence[Record], count: int, seed: int) -> list[Record]:
    """Each is spliced from halves of real ones, so that a term is in the same share of memories at every size."""
    draw = random.Random(seed)
    made = []
    for _ in range(count):
        first, second, third, fourth = draw.choices(real, k=4)
        content = _spliced(third.content, fourth.content)[:PASSAGE_CHARS]
        made.append(replace(first, id="filler", concept=_spliced(first.concept, second.concept), content=content))
    return made


class SyntheticVectors:
    """Draws unit vectors with the mean and covariance of real ones."""

    def __init__(self, real: Vectors, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._mean = real.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(real, rowvar=False))
        self._spread = (axes * np.sqrt(variances.clip(0))).T.astype(np.float32)

    def draw(self, count: int) -> Vectors:
        vectors = self._random.standard_normal((count, len(self._mean)), np.float32) @ self._spread + self._mean
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _spliced(opening: str, ending: str) -> str:
    first, second = opening.split(), ending.split()
    return " ".join(first[: len(first) // 2] + second[len(second) // 2 :]) or opening
