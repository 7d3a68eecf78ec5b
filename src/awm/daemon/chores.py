"""The server's own thread: it drains the spool, saves checkpoints, and ends the server when nobody needs it."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from awm.client import faults, files, server
from awm.daemon.door import Use
from awm.daemon.draining import Appliers, drain
from awm.memory import Memory

POLL_SECONDS = 1.0
RETRY_SECONDS = 5.0
STOP_SECONDS = 10.0
CHECKPOINT_MINUTES = 15
# A backlog that has not moved for this long will not, and it keeps in the store.
STUCK_SECONDS = 600

log = logging.getLogger("awm.daemon")


class Chores:
    def __init__(
        self,
        memory: Memory,
        environ: Mapping[str, str],
        appliers: Appliers,
        catch_up: Callable[[], bool],
        use: Use,
        idle_seconds: float,
        end: Callable[[], None],
    ) -> None:
        self._memory, self._environ, self._appliers = memory, environ, appliers
        self._catch_up = catch_up
        self._use, self._idle_seconds, self._end = use, idle_seconds, end
        self._checkpointed = self._backlog_moved = time.monotonic()
        self._backlog = (0, 0)
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="awm-chores", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self.wake()
        self._thread.join(STOP_SECONDS)

    def wake(self) -> None:
        self._woken.set()

    def _run(self) -> None:
        # With its state file gone, no client could find this server or stop it.
        while not self._stopping.is_set() and Path(files.path(self._environ, server.STATE)).exists():
            self._woken.clear()
            try:
                if not self._work() and self._is_idle() and not self._has_backlog():
                    break
            except Exception as error:
                # The thread must outlive any fault, or the server would never end.
                log.exception("A chore failed")
                faults.record(self._environ, f"The background server cannot do its work. {faults.describe(error)}")
                if self._is_idle():
                    break
                self._stopping.wait(RETRY_SECONDS)
            self._woken.wait(POLL_SECONDS)
        self._end()

    def _work(self) -> bool:
        drained = drain(self._environ, self._appliers, self._stopping.is_set)
        if (minutes := (time.monotonic() - self._checkpointed) / 60) >= CHECKPOINT_MINUTES:
            self._checkpointed = time.monotonic()
            self._memory.unscoped().conversations.checkpoint_active(minutes)
        if caught_up := self._catch_up():
            self.wake()
        return drained > 0 or caught_up

    def _is_idle(self) -> bool:
        return self._use.idle_seconds >= self._idle_seconds

    def _has_backlog(self) -> bool:
        if files.is_remote(self._environ):
            return False
        health = self._memory.health()
        if (backlog := (health.pending_embeddings, health.pending_checks)) != self._backlog:
            self._backlog, self._backlog_moved = backlog, time.monotonic()
        workable = not health.ready or (any(backlog) and not health.degraded)
        return workable and time.monotonic() - self._backlog_moved < STUCK_SECONDS
