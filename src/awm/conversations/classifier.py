"""Tells which of the user's words last, and what a prompt is for. `python -m benchmarks.lasting` fits the weights."""

import hashlib
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise
from math import log1p
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from awm.conversations.sentences import Sentence, answered_questions, named_option, own_sentences
from awm.encoders.models import CheckedEmbedder
from awm.encoders.protocols import Vectors
from awm.records.conversations import Turn

Kind = Literal["rule", "decision", "fact"]

WEIGHTS_FILE = "classifier.npz"
KINDS: tuple[Kind, ...] = ("rule", "decision", "fact")
HEADS = ("lasts", "standing", *KINDS, "revokes", "everywhere", "steers", "steers_first", "corrects", "quotes", "picks")
READ_CHARS = 400

_TOKEN = re.compile(r"[^\W\d_]+|\d+|[?!,:`\"/@]")


@dataclass(frozen=True)
class Statement:
    text: str
    """As it is quoted. Where the user chose from options, it names the option."""
    kind: Kind
    score: float
    """The chance that it should outlast the conversation."""
    rule: float
    """The chance that it is a standing rule that bears on most future work."""
    revokes: float
    """The chance that it takes back something said earlier."""
    everywhere: bool
    """The user said that it holds for all their projects."""
    vector: Vectors | None


@dataclass(frozen=True)
class Intent:
    steers: float
    """The chance that the prompt only steers the work at hand, or is chatter, and so needs no memory."""
    corrects: float
    """The chance that it corrects the assistant or states a standing rule."""


class Classifier:
    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self.weights = dict(weights)
        self.version = hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()[:12]
        self._rows = {gram: row for row, gram in enumerate(weights["grams"].tolist())}

    def bar(self, embedder: CheckedEmbedder | None) -> float:
        """The score from which a statement is kept."""
        return float(self.weights["meaning.bar" if embedder and embedder.is_fitted else "words.bar"])

    def statements(self, turn: Turn, previous: Turn | None, embedder: CheckedEmbedder | None) -> list[Statement]:
        """Every sentence that the user typed in the turn, scored."""
        sentences = [] if turn.automated else list(self._sentences(turn, previous))
        if not sentences:
            return []
        vectors = embedder.embed_documents([each.text for each in sentences]) if embedder else [None] * len(sentences)
        found = []
        for sentence, vector in zip(sentences, vectors, strict=True):
            chance = self._chances(sentence.text, vector if embedder and embedder.is_fitted else None)
            own = 1 - self._chances(sentence.lead, None)["quotes"] if sentence.lead else 1
            found.append(
                Statement(
                    sentence.text,
                    max(KINDS, key=chance.__getitem__),
                    own * chance["lasts"],
                    own * chance["standing"],
                    own * chance["revokes"],
                    own * chance["everywhere"] > 0.5,
                    vector,
                )
            )
        return found

    def intent(self, prompt: str, vector: Vectors | None, *, first: bool) -> Intent:
        """`vector` is the prompt's, if the embedder `is_fitted`, and otherwise `None`."""
        chance = self._chances(prompt, vector)
        return Intent(chance["steers_first" if first else "steers"], chance["corrects"])

    def _sentences(self, turn: Turn, previous: Turn | None) -> Iterator[Sentence]:
        for sentence in own_sentences(turn.prompt):
            option = previous and named_option(sentence.text, previous.answer)
            picks = option and self._chances(sentence.text, None)["picks"] > 0.5
            yield Sentence(f"{sentence.text} [{option}]") if picks else sentence
        for reply in turn.replies:
            if reply.kind == "choice":
                yield from (Sentence(f"{q} {a}"[:READ_CHARS]) for q, a in answered_questions(reply.text))
            else:
                yield from own_sentences(reply.text)

    def _chances(self, text: str, vector: Vectors | None) -> dict[str, float]:
        model = "words" if vector is None else "meaning"
        found = grams(text)
        rows = [self._rows[gram] for gram in found if gram in self._rows]
        logits = self.weights[f"{model}.grams"][rows].sum(axis=0, dtype=np.float32) / np.sqrt(len(found))
        logits += np.concatenate([shape(text), [] if vector is None else vector]) @ self.weights[f"{model}.dense"]
        return dict(zip(HEADS, (1 / (1 + np.exp(-logits))).tolist(), strict=True))


@cache
def shipped() -> Classifier:
    with (files(__package__) / WEIGHTS_FILE).open("rb") as file:
        return Classifier(np.load(file))


def grams(text: str) -> set[int]:
    """Checksums of the words and word pairs, so that the weights hold no text."""
    tokens = _TOKEN.findall(re.sub("['’]", "", text[:READ_CHARS].lower()))
    words = ["^", *("0" if token.isdigit() else token for token in tokens), "$"]
    return {zlib.crc32(gram.encode()) for gram in (*words[1:-1], *map(" ".join, pairwise(words)))}


def shape(text: str) -> list[float]:
    return [1, log1p(len(text[:READ_CHARS].split())) / 2 - 1]
