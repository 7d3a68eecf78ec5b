"""Vector search inside PostgreSQL, so that a server holds no vectors."""

import numpy as np

from awm.store.database import Transaction
from awm.store.index.arrays import Mask, Scores, Slots


class Pgvector:
    bytes = 0

    def __init__(self, pool: int, model: int) -> None:
        self.pool, self.model = pool, model

    def follow(self, tx: Transaction, version: int, size: int) -> None:
        """There is no copy to bring up to date."""

    def remove(self, seqs: Slots) -> None:
        """There is no copy to remove them from."""

    def nearest(self, tx: Transaction, query: Scores, allowed: Mask, count: int) -> tuple[Slots, Scores]:
        allowed = np.trim_zeros(allowed, "b")
        few_allowed = 2 * np.count_nonzero(allowed) < len(allowed)
        test, listed = ("in", allowed) if few_allowed else ("not in", ~allowed)
        found = tx.all(
            f"select seq, vector from vectors where pool = ? and model = ? and seq < ? "
            f"and seq {test} (select unnest(?::bigint[])) order by vector <#> ? limit ?",
            [self.pool, self.model, len(allowed), np.flatnonzero(listed).tolist(), tx.pack(query), count],
        )
        rows = tx.unpack([vector for _, vector in found]).reshape(len(found), len(query))
        return np.array([seq for seq, _ in found], np.intp), rows.astype(np.float32)

    def cosines(self, tx: Transaction, query: Scores, seqs: Slots) -> tuple[Slots, Scores]:
        found = tx.all(
            "select wanted.place - 1, -(vector <#> ?) from unnest(?::bigint[]) with ordinality as wanted (seq, place) "
            "join vectors on pool = ? and vectors.seq = wanted.seq and model = ? order by wanted.place, passage",
            [tx.pack(query), seqs.tolist(), self.pool, self.model],
        )
        places, cosines = np.array(found).reshape(-1, 2).T
        return np.bincount(places.astype(np.intp), minlength=len(seqs)), cosines.astype(np.float32)
