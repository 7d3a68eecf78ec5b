"""Checking a store from one snapshot, from the database's own structure up to the derived rows."""

from collections import Counter

from awm.backups import opening
from awm.engine import Progress
from awm.records import Checked, Fault
from awm.settings import Settings
from awm.store import copying, derived, invariants, memories, pools
from awm.store.database import StoreDamaged, Transaction
from awm.store.pools import EVERYONE

BATCH = 1000
REINDEX = "Run `awm reindex`."
RESTORE = "Run `awm restore FILE` with one of `awm backup --list`."


def check(settings: Settings, progress: Progress | None = None) -> Checked:
    try:
        with opening.existing(settings) as database, database.read() as tx:
            if found := copying.damage(tx):
                return _damaged(database.description, found[0])
            faults = [
                Fault(problem=problem, count=count, fix=REINDEX if mendable else RESTORE)
                for problem, count, mendable in invariants.broken(tx)
            ]
            total = memories.count(tx, EVERYONE)
            faults += _against_the_text(tx, total, progress)
            return Checked(store=database.description, memories=total, faults=tuple(faults))
    except StoreDamaged as error:
        return _damaged(settings.location, str(error.__cause__ or error))


def _damaged(store: str, cause: str) -> Checked:
    fault = Fault(problem=f"the database is damaged ({cause})", count=1, fix=RESTORE)
    return Checked(store=store, memories=0, faults=(fault,))


def _against_the_text(tx: Transaction, total: int, progress: Progress | None) -> list[Fault]:
    widths, done, unreadable = derived.widths(tx), 0, 0
    found: Counter[str] = Counter()
    for pool, _, size in pools.in_scope(tx, EVERYONE):
        for start in range(0, size, BATCH):
            rows, failed = derived.readable(tx, pool, range(start, min(start + BATCH, size)))
            found += derived.mismatches(tx, rows, widths)
            done, unreadable = done + len(rows), unreadable + failed
            if progress:
                progress(done + unreadable, total)
    lost = [Fault(problem="memories that cannot be read", count=unreadable, fix=RESTORE)] if unreadable else []
    return lost + [Fault(problem=problem, count=count, fix=REINDEX) for problem, count in found.items()]
