"""Okapi BM25 (Robertson & Zaragoza, 2009), with Lucene's idf, which is never negative."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Below the usual 1.2: in a short memory, a repeated word says little more than one.
K1 = 0.6
B = 0.75
# A term in the concept earns this share of its idf again.
TITLE_BONUS = 0.25


def idf(frequencies: NDArray[Any], documents: int) -> NDArray[np.float32]:
    """How much each term tells, given how many of the documents hold it."""
    weights: NDArray[np.float32] = np.log1p((documents - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)
    return weights


def saturation(counts: NDArray[Any], lengths: NDArray[np.float32], mean_length: float) -> NDArray[np.float32]:
    """A term's share of its idf: 1 for one occurrence in a document of average length, and at most K1 + 1."""
    tf = counts.astype(np.float32)
    return tf * np.float32(K1 + 1) / (tf + lengths * np.float32(K1 * B / mean_length) + np.float32(K1 * (1 - B)))
