"""Applies a named call once. Its name is stored in the same transaction as its first change."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from awm.errors import AlreadyApplied
from awm.store.database import Database, Transaction, scalar
from awm.store.rows import digest

# Many times what a spool can hold.
REMEMBERED = 100_000


class OnceDatabase:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name, self._recorded = database, digest(name), False
        self.description, self.searches_vectors = database.description, database.searches_vectors

    def read(self) -> AbstractContextManager[Transaction]:
        return self._database.read()

    @contextmanager
    def write(self, *, wait: bool = True) -> Iterator[Transaction]:
        with self._database.write(wait=wait) as tx:
            if not self._recorded:
                _record(tx, self._name)
            yield tx
        self._recorded = True

    def erase_deleted(self) -> None:
        self._database.erase_deleted()

    def close(self) -> None:
        self._database.close()


def _record(tx: Transaction, name: int) -> None:
    key = scalar(tx, "insert into applied_calls (name) values (?) on conflict do nothing returning key", [name])
    if key is None:
        raise AlreadyApplied("This call was applied before, so nothing was changed. Do not repeat it.")
    tx.run("delete from applied_calls where key <= ?", [key - REMEMBERED])
