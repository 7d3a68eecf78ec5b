"""What an embedder must offer, for callers who bring their own."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Names the vector space. Vectors made under two names never meet."""

    def embed_query(self, text: str) -> Vectors:
        """One vector."""

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        """One row for each text."""
