"""A copy of some pools in RAM. A dry run works on it as a real one would on the store, and holds nobody up."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from awm.store.database import Database, Transaction, batches, marks, quoted
from awm.store.sqlite import new_store

# No dry run reads these, and they are the largest.
_LEFT_OUT = ("vectors", "backlog", "turn_entries", "sentences")


class _Scratch:
    description = "a dry run's copy"
    searches_vectors = False

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def read(self) -> AbstractContextManager[Transaction]:
        return nullcontext(self._tx)

    def write(self, *, wait: bool = True) -> AbstractContextManager[Transaction]:
        return nullcontext(self._tx)

    def erase_deleted(self) -> None: ...

    def close(self) -> None: ...


@contextmanager
def copy_of(database: Database, pools: Collection[str]) -> Iterator[Database]:
    with new_store(":memory:") as copy:
        with database.read() as tx:
            keys = [key for key, name in tx.all("select key, name from pools") if name in pools]
            others: dict[str, tuple[str, Sequence[object]]] = {
                "pools": ("key", keys),
                "checkpoints": ("agent", [name.removeprefix("agent:") for name in pools]),
                "tombstones": ("pending", [False, True]),
            }
            for table, columns in copy.tables().items():
                names = ", ".join(map(quoted, columns))
                column, values = ("pool", keys) if "pool" in columns else others.get(table, ("", []))
                for batch in () if table in _LEFT_OUT else batches(values):
                    for page in tx.pages(f"select {names} from {table} where {column} in ({marks(batch)})", batch):
                        copy.run_many(f"insert into {table} ({names}) values ({marks(list(columns))})", page)
        yield _Scratch(copy)
