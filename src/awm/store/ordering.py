"""Which of two memories is the newer: the one that was written later, unless its writer gave it an earlier date.

A pool's `recorded_at` never goes back, whatever the clock does. `created_at` stays what the clock or the writer said.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from awm.records import Engram
from awm.store.database import scalar
from awm.store.pools import Change, Scope
from awm.store.rows import from_millis, to_millis

# Tells a memory that was written while the clock was behind from one that its writer backdated.
CLOCK_BEHIND = "clock:behind"
# `dated` and `position`, for a row `m` of memories.
DATED = f"case when strpos(m.reason_codes, '{CLOCK_BEHIND}') > 0 then m.recorded_at else m.created_at end"
POSITION = f"case when m.created_at > m.recorded_at then m.recorded_at else {DATED} end"


def dated(engram: Engram) -> datetime:
    """Its date, for sorting."""
    return engram.recorded_at if CLOCK_BEHIND in engram.reason_codes else engram.created_at


def position(engram: Engram) -> datetime:
    """A date in the future does not put a memory ahead of what is written after it. Ties go by the row's number."""
    return min(dated(engram), engram.recorded_at)


def stamped(change: Change, engrams: Sequence[Engram], seen: Scope | None) -> list[Engram]:
    """Puts them after all that their pool holds, and after all that their writer has `seen` in others."""
    condition, values = seen.condition("key") if seen and seen.agent and seen.pools else ("1 = 0", [])
    query = f"select max(written_at) from pools where key = ? or {condition}"
    latest = scalar(change.tx, query, [change.pool, *values])
    placed = [each if to_millis(each.recorded_at) >= latest else _recorded(each, latest + 1) for each in engrams]
    newest = max([latest, *(to_millis(each.recorded_at) for each in placed)])
    change.tx.run("update pools set written_at = ? where key = ?", [newest, change.pool])
    return placed


def _recorded(engram: Engram, millis: int) -> Engram:
    undated = engram.created_at == engram.recorded_at
    return replace(
        engram, recorded_at=from_millis(millis), reason_codes=(*engram.reason_codes, *[CLOCK_BEHIND] * undated)
    )


def is_backdated(new: Engram, stored: Engram) -> bool:
    """Whether a memory that is about to be written will be the older of the two."""
    return new.created_at < new.recorded_at and new.created_at < position(stored)
