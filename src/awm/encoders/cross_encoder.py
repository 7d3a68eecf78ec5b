"""Pairs of texts to logits: relevance from a reranker, or entailment from an inference model."""

from collections.abc import Sequence
from pathlib import Path

from awm.encoders.cache import compiled
from awm.encoders.language import LanguageCheck
from awm.encoders.network import Floats, Network
from awm.errors import ModelError


class CrossEncoder:
    """A classifier that reads two texts together."""

    def __init__(self, network: Network, labels: Sequence[str]) -> None:
        self.network = network
        self.labels = tuple(labels)
        self._language = LanguageCheck(network.tokenizer)

    def score(self, pairs: Sequence[tuple[str, str]], max_tokens: int = 128) -> Floats:
        """A row of logits for each pair, in the order of `labels`. The longer text of a pair is cut first."""
        return self.network.rows(
            len(pairs), len(self.labels), lambda row: self.network.run(*pairs[row], max_tokens=max_tokens)
        )

    def reads(self, text: str) -> bool:
        """Whether the text is in a language that this model knows. If not, its scores mean nothing."""
        return self._language.reads(text)


def load_cross_encoder(model: str, cache: Path, *, quantized: bool = True, threads: int | None = None) -> CrossEncoder:
    """Load `owner/name` from the hub, or a folder. Only the first load needs the network.

    With `quantized` off, the graph is the model as published: fp32, every layer whole, and able to take padded batches.
    """
    entry, card = compiled(model, cache, quantized=quantized)
    if not card.labels:
        raise ModelError(f"{model} is not a cross-encoder. Choose one such as cross-encoder/ms-marco-MiniLM-L6-v2.")
    return CrossEncoder(Network(model, entry, card, threads), card.labels)
