"""Moving memories between stages, with the log lines from which staging is measured."""

from collections.abc import Sequence
from datetime import datetime

from awm.cognition import ageing, salience
from awm.records import Engram
from awm.store import activity, memories
from awm.store.pools import Change
from awm.store.rows import Row

DISCARDED = "staging:discarded"


def wake(change: Change, rows: Sequence[Row], now: datetime) -> int:
    """Use or support makes a staged, faded or archived memory active."""
    dormant = [row for row in rows if row.engram.stage != "active" and not row.engram.retired_at]
    engrams = [row.engram for row in dormant]
    activity.note_each(change.tx, "promoted", now, [engram for engram in engrams if engram.stage == "staging"])
    activity.note_each(change.tx, "revived", now, [engram for engram in engrams if DISCARDED in engram.reason_codes])
    memories.save(change, *map(_active, dormant))
    return len(dormant)


def archive(change: Change, rows: Sequence[Row], now: datetime) -> int:
    staged = [row for row in rows if row.engram.stage == "staging"]
    activity.note_each(change.tx, "discarded", now, [row.engram for row in staged])
    memories.save(change, *map(_archived, rows))
    return len(rows)


def ttl_ms(engram: Engram) -> int | None:
    """How long it stays out of the archive without being used."""
    if engram.memory_class == "ephemeral":
        return int(ageing.EPHEMERAL_TTL.total_seconds() * 1000)
    return int(ageing.STAGING_TTL.total_seconds() * 1000) if engram.stage == "staging" else None


def _active(row: Row) -> Row:
    row = row.changed(
        stage="active",
        salience=max(row.engram.salience, salience.ACTIVE_FROM),
        reason_codes=tuple(code for code in row.engram.reason_codes if code != DISCARDED),
    )
    return row.changed(ttl_ms=ttl_ms(row.engram))


def _archived(row: Row) -> Row:
    codes = (*row.engram.reason_codes, *[DISCARDED] * (row.engram.stage == "staging"))
    return row.changed(stage="archived", ttl_ms=None, reason_codes=codes)
