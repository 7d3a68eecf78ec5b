"""A source's pins and guards. They are reported to whoever imports, and set only if that person takes them."""

from collections.abc import Sequence

from awm import checks
from awm.records import ImportedPin
from awm.store import entries, memories, pins, pools, stages
from awm.store.database import Transaction
from awm.store.pools import Scope
from awm.store.rows import from_millis
from awm.transfer import identities
from awm.transfer.cargo import Cargo, Row


def import_pins(tx: Transaction, scope: Scope, cargo: Cargo, given: Sequence[Row], take: bool) -> list[ImportedPin]:
    """Call it once the source's memories are stored."""
    ids = [identities.resolved(cargo.names, each.ends[0]) for each in given]
    rows, found = memories.by_id(tx, scope, ids), []
    for id, (place, _, (kind, pattern, marked_at), _) in zip(ids, given, strict=True):
        row, pattern = rows.get(id), "" if kind == "pin" else pattern.strip()
        if row is None or row.engram.retired_at or entries.is_synthesis(row.engram):
            cargo.remark(place, "Left out a pin or guard whose memory is missing, or no longer current.")
        elif kind != "pin" and not 0 < len(pattern) <= checks.MAX_TAG_CHARS:
            cargo.remark(place, "Left out a guard whose pattern is empty or too long.")
        elif not pins.has(tx, row, kind, pattern):
            if take:
                scope.require_changing(row.engram.workspace)
                change = pools.change(tx, row.pool)
                pins.add(change, row.seq, kind, pattern, from_millis(marked_at))
                stages.wake(change, [row], cargo.now)
            concept, content = row.engram.concept, row.engram.content
            found.append(
                ImportedPin(memory_id=id, concept=concept, content=content, kind=kind, pattern=pattern, taken=take)
            )
    return found
