"""The schema, as the list of steps in `formats/`, which only grows. A released step is never edited."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from awm.errors import StoreError
from awm.store.database import Transaction, scalar

STEPS = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("formats").glob("*.sql"))]

_COMMENT = re.compile("--.*")
_LEDGER = "create table if not exists migrations (number integer primary key, applied_at text not null)"


def format_of(tx: Transaction) -> int:
    return int(scalar(tx, "select coalesce(max(number), 0) from migrations"))


def created_at(tx: Transaction) -> datetime:
    stamp = datetime.fromisoformat(scalar(tx, "select applied_at from migrations where number = 1"))
    return stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)


def upgraded_at(tx: Transaction, number: int) -> datetime | None:
    """When a store that was in use in an earlier format was brought to this one."""
    stamps = dict(tx.all("select number, applied_at from migrations where number in (1, ?)", [number]))
    return None if stamps.get(number, stamps[1]) == stamps[1] else datetime.fromisoformat(stamps[number])


def generation(tx: Transaction) -> str | None:
    """Keys and versions compare only within one generation. The ledger holds it as step 0."""
    found: str | None = scalar(tx, "select applied_at from migrations where number = 0")
    return found


def start_generation(tx: Transaction) -> None:
    """Makes every process drop what it holds in RAM."""
    stamp = [os.urandom(16).hex()]
    if not tx.run("update migrations set applied_at = ? where number = 0", stamp):
        tx.run("insert into migrations values (0, ?) on conflict do nothing", stamp)


def is_current(found: int, store: str) -> bool:
    if found > len(STEPS):
        raise StoreError(
            f"{store} was written by a newer awm (format {found}; this one reads up to {len(STEPS)}). "
            "Upgrade agent-working-memory. The store was not changed."
        )
    return found == len(STEPS)


def upgrade(
    tx: Transaction, store: str, types: Mapping[str, str], back_up: Callable[[int], None], format: int | None = None
) -> None:
    """Applies the missing steps. The caller holds the write lock, so that a second process finds nothing to do."""
    tx.run(_LEDGER)
    found = format_of(tx)
    if is_current(found, store):
        return
    if found:
        back_up(found)
    now = datetime.now(UTC).isoformat()
    for number, step in enumerate(STEPS[found:format], start=found + 1):
        for statement in filter(str.strip, _COMMENT.sub("", step).format_map(types).split(";")):
            tx.run(statement)
        tx.run("insert into migrations values (?, ?)", [number, now])
