"""Big jobs as many short transactions, between which other writers get their turn."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from awm.store.database import Database, Transaction

STEP_SECONDS = 0.1
# SQLite has no queue for its lock. This is several times as long as a waiting writer sleeps between two tries.
PAUSE_SECONDS = 0.015
FIRST_STEP_ITEMS = 32
MAX_STEP_ITEMS = 1000

T = TypeVar("T")


def in_steps(database: Database, items: Sequence[T], step: Callable[[Transaction, Sequence[T]], object]) -> None:
    """Calls `step` for one run of the items after another, each in a transaction of about `STEP_SECONDS`."""
    done, size = 0, FIRST_STEP_ITEMS
    while done < len(items):
        if done:
            time.sleep(PAUSE_SECONDS)
        with database.write() as tx:
            start = time.monotonic()
            step(tx, items[done : done + size])
        done += size
        growth = min(STEP_SECONDS / max(time.monotonic() - start, 1e-6), 2)
        size = min(max(int(size * growth), 1), MAX_STEP_ITEMS)
