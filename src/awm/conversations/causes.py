"""Tells whether a prompt reports a failure, and where an answer gives a cause.

`python -m benchmarks.causes` fits the weights.
"""

import re
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise
from math import exp, sqrt
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from awm.conversations import lines

Head = Literal["cause", "report"]

WEIGHTS_FILE = "causes.npz"
BARS: dict[Head, float] = {"cause": 0.5, "report": 0.45}
# What comes before the cause in its thought is part of it from this chance on.
OPENING_BAR = 0.25
READ_CHARS = 300

_TOKEN = re.compile(r"`[^`]*`|[^\W\d_]+|\d+|[?:;,—]")


class Detector:
    """Logistic regression on a text's words."""

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self.weights = dict(weights)
        self._of_gram: dict[Head, dict[int, float]] = {
            head: dict(zip(weights[f"{head}.grams"].tolist(), weights[f"{head}.weights"].tolist(), strict=True))
            for head in BARS
        }

    def chance(self, head: Head, text: str) -> float:
        found, weights = grams(text), self._of_gram[head]
        logit = float(self.weights[f"{head}.bias"]) + sum(weights.get(gram, 0) for gram in found) / sqrt(len(found))
        return 1 / (1 + exp(-logit))


@cache
def shipped() -> Detector:
    with (files(__package__) / WEIGHTS_FILE).open("rb") as file:
        return Detector(np.load(file))


def reports_failure(prompt: str) -> bool:
    return shipped().chance("report", prompt) > BARS["report"]


def cause_in(answer: str, chars: int) -> str:
    """The thought that most surely says why something failed, from where it starts to say so, or else nothing."""
    best, found = BARS["cause"], list[str]()
    for thought in lines.thoughts(answer[: lines.READ_CHARS]):
        # A lead-in is judged with what it introduces, and is nothing without it.
        alone = [shipped().chance("cause", sentence) for sentence in thought]
        chances = [
            shipped().chance("cause", " ".join(thought[at : at + 2])) if sentence.endswith(":") else alone[at]
            for at, sentence in enumerate(thought[: -1 if thought[-1].endswith(":") else None])
        ]
        if max(chances, default=0) > best:
            best = max(chances)
            start = next((at for at, chance in enumerate(alone) if chance > OPENING_BAR), len(thought))
            found = thought[min(start, chances.index(best)) :]
    return lines.filled(found, chars)


def grams(text: str) -> set[int]:
    """Checksums, so that the weights hold no text: of words' starts, of pairs, and of pairs with one word's ending."""
    tokens = _TOKEN.findall(re.sub("['’]", "", text[:READ_CHARS].lower()))
    words = ["^", *("`" if each[0] == "`" else "0" if each.isdigit() else each for each in tokens), "$"]
    found = [word[:length] for word in words for length in (4, 7)]
    for first, second in pairwise(words):
        found += [f"{first} {second}", f"{first} -{second[-2:]}", f"-{first[-2:]} {second}"]
    return {zlib.crc32(gram.encode()) for gram in found}
