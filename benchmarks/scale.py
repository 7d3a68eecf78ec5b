"""What a growing pool adds to a recall's time, and to the server's resident memory."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from awm import Memory
from benchmarks import large_stores, stores, timing
from benchmarks.arms import recalling
from benchmarks.datasets import Dataset
from benchmarks.embeddings import real_embedder
from benchmarks.report import Report, Table
from benchmarks.server import serving

SIZES = (28_000, 280_000, 1_000_000)
MOST_MEGABYTES = {28_000: 400, 1_000_000: 1200}
QUESTIONS = 60
SCANS = 21

_MODES = {"default": {}, "no-reranker": {"use_reranker": False}}


def measure_growth(report: Report, dataset: Dataset, sizes: Sequence[int]) -> None:
    real = _sampled(dataset, sizes)
    rows = [
        {"memories": size, **_recall_times(path, real), "bare scan ms": _scan_ms(size), "file MB": _megabytes(path)}
        for size, path in large_stores.built(real, sizes).items()
    ]
    note = f"Medians of {len(real.questions)} questions. The first recall, which reads the index, has no reranker."
    report.add(Table("Growth of one pool", rows, note))
    smallest, *larger = rows
    for row in larger:
        for mode in _MODES:
            added = row[f"{mode} ms"] - smallest[f"{mode} ms"]
            what = f"{smallest['memories']:,} to {row['memories']:,} memories: time added ({mode}) / one bare scan"
            report.target(what, added / row["bare scan ms"], "at most", 1)


def measure_memory(report: Report, dataset: Dataset, sizes: Sequence[int]) -> None:
    real, rows = _sampled(dataset, sizes), []
    paths = large_stores.built(real, sizes)
    for size in sorted({min(sizes), max(sizes)}):
        with serving(paths[size]) as server:
            empty, _ = server.resident_megabytes()
            timing.answers(server.ask, real)
            now, peak = server.resident_megabytes()
        rows.append({"memories": size, "before recalls MB": empty, "after MB": now, "peak MB": peak})
        if size in MOST_MEGABYTES:
            for name, megabytes in (("resident", now), ("peak", peak)):
                report.target(f"Server at {size:,} memories: {name} MB", megabytes, "at most", MOST_MEGABYTES[size])
    report.add(Table("The server's resident memory", rows, f"Around {len(real.questions)} recalls over HTTP."))


def _sampled(dataset: Dataset, sizes: Sequence[int]) -> Dataset:
    return large_stores.real_part(dataset, sizes).every(-(-len(dataset.questions) // QUESTIONS))


def _recall_times(store: Path, real: Dataset) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory(prefix="awm-bench-") as home,
        Memory(store, settings=stores.isolated(Path(home)), embedder=real_embedder()) as memory,
    ):
        first = timing.answer(recalling(memory, use_reranker=False), timing.warm_ups(real)[0])
        return {"first recall ms": timing.median_ms([first])} | {
            f"{mode} ms": timing.median_ms(timing.answers(recalling(memory, **options), real))
            for mode, options in _MODES.items()
        }


def _scan_ms(count: int) -> float:
    query = real_embedder().embed_query("scan")
    # Written out in full: untouched pages would all be one page, which stays in the processor's cache.
    vectors = np.tile(query, (count, 1))
    times = []
    for _ in range(SCANS):
        start = time.perf_counter()
        np.matmul(vectors, query)
        times.append((time.perf_counter() - start) * 1000)
    return median(times)


def _megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6
