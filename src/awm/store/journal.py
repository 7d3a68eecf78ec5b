"""What recalls leave behind: use counts and log lines. They are written later, so no recall waits for the lock."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from awm.errors import StoreBusy, StoreError
from awm.records import Activity
from awm.store import activity, edges, memories, pools, sleep, tombstones
from awm.store.database import Database, Transaction
from awm.store.edges import Edge
from awm.store.rows import Row

DELAY_SECONDS = 0.5
# While the store cannot be written, the oldest lines beyond this are dropped, and so are further pools' uses.
MAX_WAITING = 5000

log = logging.getLogger("awm")


@dataclass
class _Uses:
    at: datetime
    memories: Counter[int] = field(default_factory=Counter)
    dormant: set[int] = field(default_factory=set)
    edges: set[Edge] = field(default_factory=set)


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lines: deque[Activity] = deque(maxlen=MAX_WAITING)
        self._uses: dict[int, _Uses] = {}
        self._timer: threading.Timer | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._flushing = threading.Lock()

    def record(self, lines: list[Activity], used: Iterable[tuple[Row, Edge | None]]) -> None:
        """`used` are the memories that counted as an answer, each with the edge that led to it, if one did."""
        with self._lock:
            self._lines += lines
            for row, edge in used:
                if row.pool not in self._uses and len(self._uses) >= MAX_WAITING:
                    continue
                uses = self._uses.setdefault(row.pool, _Uses(lines[0].at))
                uses.at = lines[0].at
                uses.memories[row.seq] += 1
                if row.engram.stage != "active":
                    uses.dormant.add(row.seq)
                if edge:
                    uses.edges.add(edge)
            self._schedule()

    def last_query(self, agent: str, session_id: str | None) -> Activity | None:
        """The agent's last recall, in that conversation if one is named."""
        with self._lock:
            recalls = [line for line in self._lines if line.event == "recall" and line.agent == agent]
        if not (found := [line for line in recalls if session_id in (None, line.session_id)]):
            which, values = ("", []) if session_id is None else ("and session_id = ?", [session_id])
            with self._database.read() as tx:
                found = activity.latest(tx, agent, 1, f"and event = 'recall' {which}", values)
        return found[-1] if found else None

    def flush(self, *, wait: bool = True) -> None:
        if not self._flushing.acquire(timeout=-1 if wait else 1):
            raise StoreBusy("The log is being written.")
        try:
            if self._lines:
                self._write(wait)
        finally:
            self._flushing.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._timer:
                self._timer.cancel()
        self.try_flush()

    def _schedule(self) -> None:
        if self._timer is None and self._lines and not self._closed:
            self._timer = threading.Timer(DELAY_SECONDS, self._on_timer)
            self._timer.daemon = True
            self._timer.start()

    def _on_timer(self) -> None:
        self.try_flush()
        with self._lock:
            self._timer = None
            self._schedule()

    def try_flush(self) -> None:
        """Writes what is waiting, unless that means waiting for the write lock."""
        try:
            self.flush(wait=False)
        except StoreError as error:
            log.debug("Use counts and the recall log have to wait: %s", error)

    def _write(self, wait: bool) -> None:
        with self._lock:
            lines, uses, self._uses = list(self._lines), self._uses, {}
        try:
            with self._database.write(wait=wait) as tx:
                for pool in pools.in_locking_order(tx, list(uses)):
                    _count(pools.change(tx, pool), uses[pool])
                _log(tx, lines)
        except StoreError:
            self._put_back(uses)
            raise
        with self._lock:
            written = set(map(id, lines))
            self._lines = deque((line for line in self._lines if id(line) not in written), MAX_WAITING)

    def _put_back(self, unwritten: dict[int, _Uses]) -> None:
        with self._lock:
            for pool, uses in unwritten.items():
                if later := self._uses.get(pool):
                    uses = _Uses(
                        later.at, uses.memories + later.memories, uses.dormant | later.dormant, uses.edges | later.edges
                    )
                self._uses[pool] = uses


class NoJournal(Journal):
    def record(self, lines: list[Activity], used: Iterable[tuple[Row, Edge | None]]) -> None:
        """A read-only memory keeps nothing, not even a use count."""


def _count(change: pools.Change, uses: _Uses) -> None:
    memories.count_uses(change, uses.memories, uses.at)
    edges.count_uses(change, sorted(uses.edges), uses.at)
    sleep.wake(change, memories.by_seq(change.tx, change.pool, sorted(uses.dormant)), uses.at)


def _log(tx: Transaction, lines: list[Activity]) -> None:
    """What was forgotten while a line waited must not appear after all."""
    activity.exclude_forgetting(tx)
    existing = memories.existing(tx, sorted({id for line in lines for id in line.memory_ids}))
    forgotten = tombstones.load(tx, min((line.at for line in lines), default=None))
    for line in lines:
        if not any(id not in existing or forgotten.has_id(id) for id in line.memory_ids):
            query = forgotten.from_log(line.agent, line.at, line.query or "")
            if query is not None:
                activity.add(tx, replace(line, query=line.query and query))
