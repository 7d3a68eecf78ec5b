"""What is derived from a memory for recall: its terms, its tags, and the few facts that filters read.

Each row carries the version of its pool's last change to it, so a cache asks only for what is newer than itself.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from awm.records import Engram
from awm.store.database import Transaction
from awm.store.pools import Change
from awm.store.rows import Row, digest, to_millis
from awm.text.terms import index_terms, person_terms

TERM = np.dtype([("key", "<u4"), ("count", "u1")])

# Why a memory is left out of an ordinary recall. A forgotten one keeps an empty entry, so that caches hear of it.
GONE = 1
RETRACTED = 2
STRUCTURAL = 4
HIDING = GONE | RETRACTED | STRUCTURAL
# It ends in a question, so the next memory of its session is likely the answer.
ASKS = 128

_PAGE = 32_768


def term_key(term: str) -> int:
    return crc32(term.encode())


def index_text(change: Change, rows: Sequence[Row]) -> None:
    """Writes the entries and tags of memories whose text is new."""
    change.tx.run_many(
        "insert into entries (flags, created_at, retired_at, version, pool, seq, terms_version, session, terms) "
        "values (?, ?, ?, ?, ?, ?, ?, ?, ?) on conflict (pool, seq) do update set flags = excluded.flags, "
        "created_at = excluded.created_at, retired_at = excluded.retired_at, version = excluded.version, "
        "terms_version = excluded.terms_version, session = excluded.session, terms = excluded.terms",
        [(*_facts(change, row), change.version, _session(row.engram), _packed_terms(row.engram)) for row in rows],
    )
    change.tx.run_many(
        "insert into tags values (?, ?, ?) on conflict do nothing",
        [(row.pool, row.seq, tag.casefold()) for row in rows for tag in row.engram.tags],
    )


def index_facts(change: Change, rows: Sequence[Row]) -> None:
    change.tx.run_many(
        "update entries set flags = ?, created_at = ?, retired_at = ?, version = ? where pool = ? and seq = ?",
        [_facts(change, row) for row in rows],
    )


def clear(change: Change, seqs: range) -> None:
    keys = [change.pool, seqs.start, seqs.stop]
    change.tx.run("delete from tags where pool = ? and seq >= ? and seq < ?", keys)
    change.tx.run(
        "update entries set flags = ?, created_at = 0, retired_at = null, session = 0, terms = ?, "
        "version = ?, terms_version = ? where pool = ? and seq >= ? and seq < ?",
        [GONE, b"", change.version, change.version, *keys],
    )


def changed_since(tx: Transaction, pool: int, version: int) -> Iterator[list[tuple[Any, ...]]]:
    """Pages of (version, seq, terms_version, flags, created_at, retired_at, session, terms)."""
    after = (version + 1, -1)
    while page := tx.all(
        "select version, seq, terms_version, flags, created_at, retired_at, session, terms from entries "
        "where pool = ? and (version, seq) > (?, ?) order by version, seq limit ?",
        [pool, *after, _PAGE],
    ):
        yield page
        if len(page) < _PAGE:
            return
        after = page[-1][:2]


def tagged(tx: Transaction, pool: int, tag: str) -> list[int]:
    return [seq for (seq,) in tx.all("select seq from tags where pool = ? and tag = ?", [pool, tag.casefold()])]


def _facts(change: Change, row: Row) -> tuple[int | None, ...]:
    engram = row.engram
    flags = RETRACTED * bool(engram.retracted_at) | STRUCTURAL * (engram.memory_class == "structural")
    flags |= ASKS * engram.content.rstrip().endswith(("?", "？"))
    retired_at = to_millis(engram.retired_at) if engram.retired_at else None
    return flags, to_millis(engram.created_at), retired_at, change.version, row.pool, row.seq


def _session(engram: Engram) -> int:
    return digest(engram.session_id) if engram.session_id else 0


def _packed_terms(engram: Engram) -> bytes:
    counts = Counter(map(term_key, index_terms(engram.concept, engram.content, engram.tags)))
    # A mark has the count 0, so that it adds nothing to the length.
    marks = dict.fromkeys(map(term_key, person_terms(engram.tags)), 0)
    return np.array([(key, min(count, 255)) for key, count in (marks | counts).items()], TERM).tobytes()
