"""How much of the exact top ten the quantized scan of a large pool finds."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from awm.encoders.models import Vectors
from awm.store.index.vectors import _QuantizedRows
from benchmarks import large_stores
from benchmarks.baselines import top
from benchmarks.datasets import Dataset
from benchmarks.embeddings import CachedEmbedder, passages_of, real_embedder
from benchmarks.filler import SyntheticVectors
from benchmarks.report import Report, Table
from benchmarks.scoring import LIMIT

QUESTIONS = 100
# About as many as recall takes from the scan.
CANDIDATES = 100

_CHUNK = 32_768


def measure(report: Report, dataset: Dataset, sizes: Sequence[int]) -> None:
    dataset = large_stores.real_part(dataset, sizes).every(-(-len(dataset.questions) // QUESTIONS))
    embedder = CachedEmbedder(real_embedder())
    real = embedder.embed_documents(passages_of(dataset.memories))
    queries = np.stack([embedder.embed_query(question.text) for question in dataset.questions])
    rows = [
        {"vectors": size, "real": len(real), **_shares_found(real, size, queries)}
        for size in sorted({len(real), max(len(real), *sizes)})
    ]
    note = (
        f"Means of {len(queries)} questions. The real vectors alone are quantized here, though a store's would not be."
    )
    report.add(Table("Share of the exact top ten that the quantized scan finds", rows, note))


def _shares_found(real: Vectors, size: int, queries: Vectors) -> dict[str, float]:
    quantized, exact, start = _QuantizedRows(real, size), np.empty((len(queries), size), np.float32), 0
    for chunk in _chunks(real, size):
        # The store keeps half precision, and that loss counts too.
        quantized.put(start, chunk.astype(np.float16).astype(np.float32))
        exact[:, start : start + len(chunk)] = queries @ chunk.T
        start += len(chunk)
    wanted, everything = [top(cosines, LIMIT) for cosines in exact], np.ones(size, np.bool_)
    return {
        f"in its top {count}": fmean(
            np.isin(best, quantized.nearest(query, everything, count)).mean()
            for query, best in zip(queries, wanted, strict=True)
        )
        for count in (LIMIT, CANDIDATES)
    }


def _chunks(real: Vectors, size: int) -> Iterator[Vectors]:
    yield real
    synthetic = SyntheticVectors(real, size)
    for start in range(len(real), size, _CHUNK):
        yield synthetic.draw(min(_CHUNK, size - start))
