"""Big jobs as many short transactions, between which other writers get their turn."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import TracebackType
from typing import Self, TypeVar

from awm.store.database import Database, Transaction

STEP_SECONDS = 0.1
# SQLite has no queue for its lock. This is several times as long as a waiting writer sleeps between two tries.
PAUSE_SECONDS = 0.015
# A step has costs of its own, and on a busy machine those alone could shrink it to nothing.
MIN_STEP_ITEMS = 20
MAX_STEP_ITEMS = 1000

T = TypeVar("T")


class Steps:
    """For a job that cannot be cut into items beforehand. It calls `next` wherever it may stop, if `is_due`."""

    def __init__(self, database: Database) -> None:
        self._database, self._open = database, ExitStack()

    def __enter__(self) -> Self:
        self.tx = self._open.enter_context(self._database.write())
        self._start = time.monotonic()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._open.__exit__(kind, error, trace)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._start > STEP_SECONDS

    def next(self) -> None:
        self._open.close()
        time.sleep(PAUSE_SECONDS)
        self.__enter__()


def in_steps(
    database: Database, items: Sequence[T], step: Callable[[Transaction, Sequence[T]], object], first: int = 32
) -> None:
    """Calls `step` for one run of the items after another, each in a transaction of about `STEP_SECONDS`."""
    done, size = 0, first
    while done < len(items):
        if done:
            time.sleep(PAUSE_SECONDS)
        with database.write() as tx:
            start = time.monotonic()
            step(tx, items[done : done + size])
        done += size
        growth = min(STEP_SECONDS / max(time.monotonic() - start, 1e-6), 2)
        size = min(max(int(size * growth), MIN_STEP_ITEMS), MAX_STEP_ITEMS)
