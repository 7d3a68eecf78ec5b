"""One pool's index. A memory's number in its pool is its position in every array."""

from typing import Any

import numpy as np

from awm.errors import StoreError
from awm.store import entries
from awm.store.database import Transaction
from awm.store.index.arrays import with_room
from awm.store.index.matrix import Matrix
from awm.store.index.pgvector import Pgvector
from awm.store.index.postings import Postings

NEVER = np.iinfo(np.int64).max
NOBODY = -1

# Each per-memory array, with its type and what an unknown memory has there.
_COLUMNS: dict[str, tuple[Any, int]] = {
    "flags": (np.uint8, entries.GONE),
    "ordinary": (np.bool_, False),
    "created_at": (np.int64, 0),
    "retired_at": (np.int64, NEVER),
    "length": (np.float32, 0),
    "session": (np.int64, 0),
    "previous": (np.int32, NOBODY),
    "next": (np.int32, NOBODY),
}


class PoolIndex:
    def __init__(self, key: int) -> None:
        self.key = key
        self.version = 0
        self.size = 0
        self.indexed = 0
        self.total_length = 0.0
        self.postings = Postings()
        self.vectors: Matrix | Pgvector | None = None
        self._columns = {name: np.empty(0, dtype) for name, (dtype, _) in _COLUMNS.items()}
        self._last_in_session: dict[int, int] = {}

    @property
    def bytes(self) -> int:
        return 4096 + 40 * self.size + self.postings.bytes + (self.vectors.bytes if self.vectors else 0)

    def column(self, name: str) -> np.ndarray[Any, Any]:
        return self._columns[name][: self.size]

    def follow(self, tx: Transaction, version: int, size: int) -> None:
        """Takes in what any process has changed since the last look."""
        if version == self.version:
            return
        self._columns = {name: with_room(self._columns[name], size, fill) for name, (_, fill) in _COLUMNS.items()}
        try:
            for page in entries.changed_since(tx, self.key, self.version):
                self._take(page)
        except (ValueError, TypeError, IndexError) as error:
            raise StoreError(f"The store's keyword index is damaged ({error}). Run `awm reindex`.") from error
        self._link_sessions(self.size, size)
        self.version, self.size = version, size

    def _take(self, page: list[tuple[Any, ...]]) -> None:
        _, seqs, terms_versions, flags, created_at, retired_at, sessions, terms = zip(*page, strict=True)
        at, columns = np.array(seqs), self._columns
        columns["flags"][at], columns["created_at"][at], columns["session"][at] = flags, created_at, sessions
        columns["retired_at"][at] = [NEVER if moment is None else moment for moment in retired_at]
        columns["ordinary"][at] = (columns["flags"][at] & entries.HIDING == 0) & (columns["retired_at"][at] == NEVER)
        reworded = [place for place, version in enumerate(terms_versions) if version > self.version]
        if reworded:
            self._take_terms(at[reworded], [terms[place] for place in reworded])

    def _take_terms(self, seqs: np.ndarray[Any, Any], packed: list[Any]) -> None:
        if len(known := seqs[seqs < self.size]):
            self.postings.remove(known)
            if self.vectors:
                self.vectors.remove(known)
        found = np.frombuffer(b"".join(packed), entries.TERM)
        places = np.repeat(np.arange(len(seqs)), [len(terms) // entries.TERM.itemsize for terms in packed])
        self.postings.add(found["key"], seqs.astype(np.int32)[places], found["count"])
        before, after = self._columns["length"][seqs], np.bincount(places, found["count"], len(seqs))
        self.indexed += int(np.count_nonzero(after) - np.count_nonzero(before))
        self.total_length += float(after.sum() - before.sum())
        self._columns["length"][seqs] = after

    def _link_sessions(self, start: int, end: int) -> None:
        sessions = self._columns["session"][start:end]
        within = np.flatnonzero(sessions)
        for seq, session in zip((within + start).tolist(), sessions[within].tolist(), strict=True):
            if (last := self._last_in_session.get(session)) is not None:
                self._columns["previous"][seq], self._columns["next"][last] = last, seq
            self._last_in_session[session] = seq
