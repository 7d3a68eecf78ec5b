"""An empty, throwaway store on a clock that the benchmark moves."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from awm import Memory
from benchmarks import stores
from benchmarks.embeddings import CachedEmbedder, real_embedder


@dataclass
class Clock:
    # After the last memory of every set.
    now: datetime = datetime(2027, 1, 1, tzinfo=UTC)

    def __call__(self) -> datetime:
        return self.now


@contextmanager
def empty(clock: Clock | None = None) -> Iterator[Memory]:
    with tempfile.TemporaryDirectory(prefix="awm-bench-") as folder:
        settings = stores.isolated(Path(folder))
        embedder = CachedEmbedder(real_embedder(settings))
        with Memory(settings=settings, embedder=embedder, clock=clock or Clock()) as memory:
            yield memory
