"""Primings on their way into the store. A prompt never waits for the write lock, so some may wait here instead."""

import logging
import threading
from collections import deque

from awm.errors import ReadOnly, StoreError
from awm.records import Priming
from awm.store import activity, primings
from awm.store.database import Database

MAX_WAITING = 1000
# How far back a conversation is read.
MAX_PER_CONVERSATION = 500

log = logging.getLogger("awm")


class PrimingLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[tuple[str, Priming]] = deque(maxlen=MAX_WAITING)
        self._lock = threading.Lock()

    def add(self, owner: str, priming: Priming) -> None:
        with self._lock:
            self._waiting.append((owner, priming))
        self.try_flush()

    @property
    def is_written(self) -> bool:
        return not self._waiting

    def try_flush(self) -> None:
        with self._lock:
            try:
                if self._waiting:
                    with self._database.write(wait=False) as tx:
                        activity.exclude_forgetting(tx)
                        for owner, priming in self._waiting:
                            primings.add(tx, owner, priming)
                    self._waiting.clear()
            except (StoreError, ReadOnly) as error:
                log.debug("The log of primings has to wait: %s", error)

    def find(self, agent: str, owner: str, id: str) -> Priming | None:
        # Before a connection is taken: whoever holds our lock may be waiting for one.
        waiting = [priming for priming in self._unwritten(agent, owner) if priming.id == id]
        with self._database.read() as tx:
            return next(
                iter(primings.latest(tx, agent, owner, 1, "and id = ? and owner = ?", [id, owner]) or waiting), None
            )

    def of_conversation(self, agent: str, owner: str, session: str) -> list[Priming]:
        """Newest first."""
        waiting = [priming for priming in self._unwritten(agent, owner) if priming.session == session]
        with self._database.read() as tx:
            stored = primings.latest(
                tx, agent, owner, MAX_PER_CONVERSATION, "and session_id = ? and owner = ?", [session, owner]
            )
        written = {priming.id for priming in stored}
        return sorted(
            [*(each for each in waiting if each.id not in written), *stored], key=lambda each: each.at, reverse=True
        )

    def _unwritten(self, agent: str, owner: str) -> list[Priming]:
        with self._lock:
            return [each for writer, each in reversed(self._waiting) if (each.agent, writer) == (agent, owner)]
