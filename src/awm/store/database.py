"""What the two databases have in common. All other SQL in this package is written once, for both."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from awm.errors import StoreError
from awm.store.claims import Claims

Values = Sequence[Any]
# Each table's columns, with their types in lower case.
Tables = dict[str, dict[str, str]]

WRITE_WAIT_SECONDS = 60
PAGE_ROWS = 500


class StoreDamaged(StoreError):
    """The database itself is broken, so no statement can repair it."""


class Transaction(Protocol):
    """Statements use `?` for values. Callers' text only ever travels as a value."""

    bytewise: str
    """What follows a text column to compare it byte by byte."""

    def all(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]: ...

    def run(self, sql: str, values: Values = ()) -> int:
        """Returns how many rows changed."""

    def run_many(self, sql: str, rows: Iterable[Values]) -> None: ...

    def pages(self, sql: str, values: Values = ()) -> Iterator[list[tuple[Any, ...]]]:
        """The rows of a result that may not fit in RAM."""

    def tables(self) -> Tables: ...

    def damage(self) -> list[str]:
        """What the database's own checks find."""

    def lock_all_tables(self) -> None:
        """Like `lock_all_pools`, and keeps out those who write to no pool too."""

    def skip_used_keys(self) -> None:
        """Makes generated keys continue after those that were inserted as values."""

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


class Graphs(Protocol):
    """The indexes that a database keeps for searching large pools' vectors. `pools` of `None` is all of them."""

    def build(self, model: int, pools: Sequence[int] | None = None) -> None:
        """Builds the missing ones and drops the useless, unless another process is at it. Nobody else waits for it."""

    def build_soon(self, model: int) -> None:
        """Does so in a thread of its own, and only now and then."""

    def dropped(self, pools: Sequence[int] | None = None) -> AbstractContextManager[None]:
        """Keeps them away while most of their vectors are replaced."""


class SharedDatabase(Database, Protocol):
    """With the upkeep that the processes on one database divide among themselves."""

    @property
    def claims(self) -> Claims: ...

    @property
    def graphs(self) -> Graphs: ...

    def upgrade_copies(self) -> list[str]:
        """The copies from before an upgrade that the database itself holds. SQLite's are files."""

    def upgrade_copy(self, name: str) -> AbstractContextManager[Transaction]:
        """A write transaction in one of those."""


def marks(values: Sequence[object]) -> str:
    """Placeholders for `in (...)`. An empty list matches nothing."""
    return ",".join("?" * len(values)) or "null"


def quoted(name: str) -> str:
    """A table's or column's name that was read from a database."""
    return '"' + name.replace('"', '""') + '"'


def scalar(tx: Transaction, sql: str, values: Values = ()) -> Any:
    rows = tx.all(sql, values)
    return rows[0][0] if rows else None


def batches(values: Sequence[Any], size: int = 5000) -> Iterator[Sequence[Any]]:
    """Keeps `in (...)` lists under both databases' limits on values."""
    return (values[start : start + size] for start in range(0, len(values), size))
