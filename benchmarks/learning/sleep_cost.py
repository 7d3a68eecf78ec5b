"""How sleep's time and memory grow with the pool."""

import tempfile
import time
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from shutil import copytree

from awm import Memory, Settings
from benchmarks import datasets, stores
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.learning.opening import Clock
from benchmarks.learning.writing_cost import in_one_pool
from benchmarks.report import Report, Table
from benchmarks.scoring import Figures

# Growth is about linear while the cost for each memory rises by no more than this.
LINEAR_WITHIN = 1.5
# Long enough for memories to fade.
IDLE = timedelta(days=60)

NOTE = """\
The first memories of `{name}`, in one pool. To the first sleep all of them are new, and to the next, a day later, \
none. The times include embedding the syntheses. The peak is that of Python's and NumPy's allocations, in a run of \
its own with no model. SQLite's page cache has a fixed size."""


def measure(report: Report, *, large: str, sizes: Sequence[int]) -> None:
    dataset, rows = datasets.load(large), []
    for size in sorted(sizes):
        pool = in_one_pool(dataset, size)
        with tempfile.TemporaryDirectory(prefix="awm-bench-") as folder:
            settings = replace(stores.isolated(Path(folder, "timed")), inference_model=None)
            with Memory(settings=settings, embedder=CachedEmbedder(real_embedder()), clock=Clock()) as memory:
                stores.write(memory, pool)
            twin = replace(settings, embed_model=None, home=copytree(settings.home, Path(folder, "traced")))
            rows.append({"memories": len(pool.memories), **_seconds(settings), "peak MB": _peak_megabytes(twin)})
    report.add(Table("The cost of sleep", rows, NOTE.format(name=large)))
    small, big = rows[0], rows[-1]
    for name in ("first sleep s", "peak MB"):
        growth = (big[name] / big["memories"]) / (small[name] / small["memories"])
        report.target(f"{name} for each memory, largest pool over smallest", growth, "at most", LINEAR_WITHIN)


def _seconds(settings: Settings) -> Figures:
    clock, figures = Clock(Clock.now + IDLE), {}
    with Memory(settings=settings, embedder=real_embedder(), clock=clock) as memory:
        for name in ("first sleep s", "next sleep s"):
            start = time.perf_counter()
            done = memory.consolidate()
            figures.setdefault("clusters", done.clusters_found)
            figures[name] = time.perf_counter() - start
            clock.now += timedelta(days=1)
    return figures


def _peak_megabytes(settings: Settings) -> float:
    with Memory(settings=settings, clock=Clock(Clock.now + IDLE)) as memory:
        tracemalloc.start()
        try:
            memory.consolidate()
            return tracemalloc.get_traced_memory()[1] / 1e6
        finally:
            tracemalloc.stop()
