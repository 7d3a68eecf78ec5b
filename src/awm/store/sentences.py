"""What the classifier made of each sentence that the user typed. A row holds a digest and scores, and no text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awm.store import memories
from awm.store.database import Transaction, Values, marks
from awm.store.pools import Change, Scope
from awm.store.rows import Row
from awm.store.turns import owner_of


class SentenceRow(NamedTuple):
    """`seq` is the memory that stands for it, if it lasts. `said` counts the other conversations that said the like."""

    pool: int
    owner: str
    turn: int | None
    session: int
    at: int
    digest: int
    seq: int | None
    score: float
    rule: float
    revokes: float
    said: int
    model: int
    vector: bytes | None


class Lasting(NamedTuple):
    """A sentence, and the memory that stands for it."""

    sentence: SentenceRow
    row: Row


_COLUMNS = ", ".join(SentenceRow._fields)


def select(tx: Transaction, clauses: str, values: Values = ()) -> list[SentenceRow]:
    return [SentenceRow(*found) for found in tx.all(f"select {_COLUMNS} from sentences {clauses}", values)]


def of_turn(tx: Transaction, turn: int) -> list[SentenceRow]:
    return select(tx, "where turn = ? order by key", [turn])


def of_memory(tx: Transaction, pool: int, seq: int) -> list[SentenceRow]:
    return select(tx, "where pool = ? and seq = ?", [pool, seq])


def insert(change: Change, rows: Sequence[SentenceRow]) -> None:
    insertion = f"insert into sentences (version, {_COLUMNS}) values (?, {marks(SentenceRow._fields)})"
    change.tx.run_many(insertion, [(change.version, *row) for row in rows])


def delete(change: Change, turn: int, digests: Sequence[int]) -> None:
    deletion = "delete from sentences where turn = ? and pool = ? and digest = ?"
    change.tx.run_many(deletion, [(turn, change.pool, each) for each in digests])


def delete_stand_ins(change: Change, rows: Sequence[SentenceRow]) -> None:
    """A quote that was scored before its turn's own sentence was stored got one that names no turn and no owner."""
    deletion = "delete from sentences where pool = ? and seq = ? and turn is null and session = ? and at = ?"
    linked = [(change.pool, each.seq, each.session, each.at) for each in rows if each.seq is not None]
    change.tx.run_many(deletion, linked)


def set_said(change: Change, said: Mapping[int, int]) -> None:
    change.tx.run_many("update sentences set said = ? where key = ?", [(count, key) for key, count in said.items()])


def move(change: Change, old: int, new: int) -> None:
    """Lets another memory stand for the sentences that `old` stood for."""
    update = "update sentences set seq = ?, version = ? where pool = ? and seq = ?"
    change.tx.run(update, [new, change.version, change.pool, old])


def lasting(
    tx: Transaction, scope: Scope, order: str, limit: int, clauses: str = "", values: Values = ()
) -> list[Lasting]:
    """The caller's own lasting sentences, each with its current memory."""
    condition, names = scope.condition()
    found = select(
        tx,
        f"where {condition} and seq is not null and owner in (?, '') {clauses} order by {order} limit ?",
        [*names, owner_of(scope), *values, limit],
    )
    rows = {
        (pool, row.seq): row
        for pool in {each.pool for each in found}
        for row in memories.by_seq(tx, pool, sorted({each.seq or 0 for each in found if each.pool == pool}))
        if not row.engram.retired_at
    }
    return [Lasting(each, row) for each in found if (row := rows.get((each.pool, each.seq or 0)))]


def cosines(found: Sequence[SentenceRow]) -> NDArray[np.float32]:
    """Of each with each. Two sentences whose vectors are missing, or not of one model, have 0."""
    likeness = np.zeros((len(found), len(found)), np.float32)
    for model in {each.model for each in found if each.vector}:
        places = [place for place, each in enumerate(found) if each.vector and each.model == model]
        packed = np.frombuffer(b"".join(found[place].vector or b"" for place in places), "<f2")
        vectors = packed.reshape(len(places), -1).astype(np.float32)
        likeness[np.ix_(places, places)] = vectors @ vectors.T
    return likeness


def unrated(tx: Transaction, scope: Scope, tag: str, limit: int) -> list[Row]:
    """Current memories with that tag that no sentence stands behind: an import's, or an earlier release's."""
    condition, values = scope.condition("key")
    clauses = (
        f"join tags t on t.pool = m.pool and t.seq = m.seq where t.pool in (select key from pools where {condition}) "
        "and t.tag = ? and m.retired_at is null and m.origin = 'capture' "
        "and not exists (select 1 from sentences s where s.pool = m.pool and s.seq = m.seq) limit ?"
    )
    return memories.select(tx, clauses, [*values, tag, limit])
