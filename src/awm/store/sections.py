"""Which memories stand for the sections that an ingested file had when it was last read."""

from collections.abc import Sequence

from awm.store import memories
from awm.store.database import Transaction
from awm.store.pools import Change
from awm.store.rows import Row, digest


def of_document(tx: Transaction, pool: int, path: str) -> list[Row]:
    return memories.select(
        tx,
        "where m.pool = ? and m.seq in (select seq from sections where pool = ? and document = ?) "
        "and m.source_path = ? order by m.source_line, m.seq",
        [pool, pool, digest(path), path],
    )


def documents(tx: Transaction, pool: int) -> list[str]:
    found = tx.all(
        "select source_path from memories where pool = ? "
        "and seq in (select min(seq) from sections where pool = ? group by document) order by source_path",
        [pool, pool],
    )
    return [path for (path,) in found]


def track(change: Change, path: str, rows: Sequence[Row]) -> None:
    """Makes these rows the document's sections, in place of any that it had."""
    change.tx.run("delete from sections where pool = ? and document = ?", [change.pool, digest(path)])
    change.tx.run_many("insert into sections values (?, ?, ?)", [(row.pool, row.seq, digest(path)) for row in rows])
