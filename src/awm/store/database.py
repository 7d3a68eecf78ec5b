"""What the two databases have in common. All other SQL in this package is written once, for both."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Values = Sequence[Any]

WRITE_WAIT_SECONDS = 60


class Transaction(Protocol):
    """Statements use `?` for values. Callers' text only ever travels as a value."""

    def all(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]: ...

    def run(self, sql: str, values: Values = ()) -> int:
        """Returns how many rows changed."""

    def run_many(self, sql: str, rows: Iterable[Values]) -> None: ...

    def lock_all_pools(self) -> None:
        """Waits for every other writer, and keeps them out until this transaction ends."""

    def pack(self, vector: NDArray[np.float32]) -> object:
        """A vector as this database stores it, in half precision."""

    def unpack(self, stored: Sequence[Any]) -> NDArray[np.float16]:
        """Stored vectors as the rows of a matrix."""


class Database(Protocol):
    description: str
    """The file, or the URL without its password."""

    searches_vectors: bool

    def read(self) -> AbstractContextManager[Transaction]:
        """A consistent snapshot, which never waits for a writer."""

    def write(self, *, wait: bool = True) -> AbstractContextManager[Transaction]:
        """All or nothing, and durable on exit. Raises `StoreBusy` when the lock is not to be had."""

    def erase_deleted(self) -> None:
        """Removes what deleted rows have left in the database's files."""

    def close(self) -> None: ...


def marks(values: Sequence[object]) -> str:
    """Placeholders for `in (...)`. An empty list matches nothing."""
    return ",".join("?" * len(values)) or "null"


def scalar(tx: Transaction, sql: str, values: Values = ()) -> Any:
    rows = tx.all(sql, values)
    return rows[0][0] if rows else None


def batches(values: Sequence[Any], size: int = 5000) -> Iterator[Sequence[Any]]:
    """Keeps `in (...)` lists under both databases' limits on values."""
    return (values[start : start + size] for start in range(0, len(values), size))
