"""Text to unit vectors."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from awm.encoders.cache import compiled
from awm.encoders.catalog import Card, short_name
from awm.encoders.network import Floats, Network
from awm.errors import ModelError


class OnnxEmbedder:
    """A sentence embedder. Vectors may be compared if, and only if, their embedders have the same `name`."""

    def __init__(self, name: str, network: Network, card: Card) -> None:
        self.name = name
        self._network = network
        self._card = card
        self.dimensions = len(self.embed_query(""))

    def embed_query(self, text: str) -> Floats:
        return self._embed(self._card.query_prefix + text)

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        prefix = self._card.document_prefix
        return self._network.rows(len(texts), self.dimensions, lambda row: self._embed(prefix + texts[row]))

    def _embed(self, text: str) -> Floats:
        vector = _pool(self._network.run(text), self._card.pooling)
        return vector / np.float32(np.linalg.norm(vector) or 1)


def load_embedder(model: str, cache: Path, *, threads: int | None = None) -> OnnxEmbedder:
    """Load `owner/name` from the hub, or a folder. Only the first load needs the network."""
    entry, card = compiled(model, cache)
    if card.labels:
        raise ModelError(f"{model} is a cross-encoder, not an embedder. Choose a sentence-transformers model.")
    return OnnxEmbedder(f"{short_name(model)}@{card.fingerprint}", Network(model, entry, card, threads), card)


def load_first_layers(model: str, cache: Path, layers: int, *, threads: int | None = None) -> OnnxEmbedder:
    """The first layers of a cross-encoder, as an embedder. They show how a thing is said, more than its subject."""
    entry, card = compiled(model, cache)
    network = Network(model, entry, card, threads, layers=layers)
    return OnnxEmbedder(f"{short_name(model)}@{card.fingerprint}:{layers}", network, replace(card, pooling="mean"))


def _pool(tokens: Floats, pooling: str) -> Floats:
    if tokens.ndim == 1:  # Some published graphs pool by themselves.
        return tokens
    if pooling == "cls":
        return np.asarray(tokens[0])
    return np.asarray(tokens.max(axis=0) if pooling == "max" else tokens.mean(axis=0))
