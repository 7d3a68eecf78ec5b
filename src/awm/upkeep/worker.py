"""The thread that loads the models and works off the backlog, so that no caller waits for either."""

import logging
import threading

from awm.engine import Engine
from awm.errors import AwmError
from awm.store.pools import EVERYONE
from awm.upkeep import catch_up

# Other processes' writes announce themselves only in the store.
POLL_SECONDS = 2.0
STOP_SECONDS = 5.0

log = logging.getLogger("awm")


class Worker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._stopping = threading.Event()
        self.failure: str | None = None
        self._thread = threading.Thread(target=self._run, name="awm-worker", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """A model may be in mid-download. The backlog is in the store, so nothing is lost by not waiting for it."""
        self._stopping.set()
        self._engine.work_waiting.set()
        self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._engine.work_waiting.clear()
            if not self._work() and not self._stopping.is_set():
                self._engine.work_waiting.wait(POLL_SECONDS)

    def _work(self) -> bool:
        try:
            self._engine.models.load()
            done = catch_up.step(self._engine, EVERYONE)
        except Exception as error:
            # The thread must outlive any fault. It is logged, and `health` shows it until a round succeeds.
            if str(error) != self.failure and not self._stopping.is_set():
                log.warning("Background work failed: %s", error, exc_info=not isinstance(error, AwmError))
            self.failure = str(error)
            return False
        self.failure = None
        return done > 0
