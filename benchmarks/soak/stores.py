"""An empty store for one run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.places import Skipped
from tests.databases import postgres_server, scratch_database


@contextmanager
def scratch_store(database: str, folder: Path) -> Iterator[str]:
    if database == "sqlite":
        yield str(folder / "memory.db")
    elif server := postgres_server():
        with scratch_database(server) as url:
            yield url
    else:
        raise Skipped("run `make postgres`, or set AWM_TEST_POSTGRES_URL")
