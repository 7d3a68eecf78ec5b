"""What it takes to link the current sections of ingested files."""

import json
from typing import NamedTuple

from awm.store.database import Transaction
from awm.store.edges import Edge
from awm.store.rows import digest

_CURRENT = (
    "from sections s join memories m on m.pool = s.pool and m.seq = s.seq where s.pool = ? and m.retired_at is null"
)


class Entry(NamedTuple):
    seq: int
    path: str
    concept: str
    tags: list[str]
    may_link: bool


def entries(tx: Transaction, pool: int) -> list[Entry]:
    """In the order of their files and lines."""
    found = tx.all(
        f"select m.seq, m.source_path, m.concept, m.tags, strpos(m.content, '[[') {_CURRENT} "
        "order by m.source_path, m.source_line, m.seq",
        [pool],
    )
    return [Entry(seq, path, concept, json.loads(tags), at > 0) for seq, path, concept, tags, at in found]


def texts(tx: Transaction, pool: int, path: str) -> list[tuple[int, str]]:
    query = f"select m.seq, m.content {_CURRENT} and s.document = ? order by m.source_line, m.seq"
    return tx.all(query, [pool, digest(path)])


def edges_from_sections(tx: Transaction, pool: int, type: str) -> list[Edge]:
    found = tx.all(
        "select e.source, e.target, e.type, e.weight, e.uses, e.decayed_at from sections s "
        "join edges e on e.pool = s.pool and e.source = s.seq where s.pool = ? and e.type = ?",
        [pool, type],
    )
    return [Edge(*each) for each in found]
