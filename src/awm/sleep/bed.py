"""What each step of sleep works with: one pool, and short transactions on it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from awm.engine import Engine
from awm.store import pools, sleeping
from awm.store.database import Transaction
from awm.store.pools import Change

PAGE = 500

# A step yields what each of its transactions did, under the names of `Consolidation`'s fields.
Step = Iterator[Counter[str]]


class _Undo(Exception):
    pass


@dataclass(frozen=True)
class Bed:
    engine: Engine
    pool: sleeping.Pool
    now: datetime
    dry_run: bool = False

    def pages(self, start: int = 0, stop: int | None = None) -> Iterator[range]:
        stop = self.pool.size if stop is None else stop
        for first in range(start, stop, PAGE):
            self.engine.traffic.give_way()
            yield range(first, min(first + PAGE, stop))

    def read(self) -> AbstractContextManager[Transaction]:
        return self.engine.database.read()

    @contextmanager
    def change(self) -> Iterator[Change]:
        """A dry run does the same work, and rolls it back."""
        with suppress(_Undo), self.engine.database.write() as tx:
            yield pools.change(tx, self.pool.key)
            if self.dry_run:
                raise _Undo
