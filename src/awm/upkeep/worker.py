"""The thread that loads the models, backs up, works off the backlog and sleeps, so that no caller waits for it."""

import logging
import threading
from collections.abc import Callable, Iterator
from functools import partial

from awm import forget
from awm.backups.automatic import back_up_if_due
from awm.engine import Engine
from awm.errors import AwmError
from awm.hive.chores import tend
from awm.sleep.night import steps
from awm.sleep.schedule import Schedule
from awm.store.pools import EVERYONE, Scope
from awm.upkeep import catch_up, old_secrets

# Other processes' writes announce themselves only in the store.
POLL_SECONDS = 2.0
STOP_SECONDS = 5.0
HIVE_SECONDS = 10.0

log = logging.getLogger("awm")


class Worker:
    def __init__(
        self, engine: Engine, schedule: Schedule, read_turns: Callable[[Engine, Scope], Iterator[object]]
    ) -> None:
        self._engine = engine
        self._schedule = schedule
        self._read_turns = read_turns
        self._turns: Iterator[object] = iter(())
        self._stopping = threading.Event()
        self._checks: Iterator[object] = iter(())
        self._sleep: Iterator[object] = iter(())
        self._failures: dict[object, str] = {}
        self._threads = [threading.Thread(target=self._run, name="awm-worker", daemon=True)]
        if engine.settings.coordination:
            # A download or a backup must not keep a dead worker's locks from being freed.
            self._threads.append(threading.Thread(target=self._run_hive, name="awm-hive", daemon=True))
        for thread in self._threads:
            thread.start()

    @property
    def failure(self) -> str | None:
        return " ".join(dict.fromkeys(self._failures.copy().values())) or None

    def stop(self) -> None:
        """A model may be in mid-download. The backlog is in the store, so nothing is lost by not waiting for it."""
        self._stopping.set()
        self._engine.work_waiting.set()
        for thread in self._threads:
            thread.join(STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._engine.work_waiting.clear()
            if not self._attempt(self._work) and not self._stopping.is_set():
                self._engine.work_waiting.wait(POLL_SECONDS)

    def _run_hive(self) -> None:
        chores = partial(tend, self._engine)
        while not self._stopping.wait(HIVE_SECONDS):
            self._attempt(chores)

    def _attempt(self, job: Callable[[], bool | None]) -> bool:
        try:
            worked = job()
        except Exception as error:
            # The thread must outlive any fault. It is logged, and `health` shows it until a round succeeds.
            if str(error) != self._failures.get(job) and not self._stopping.is_set():
                log.warning("Background work failed: %s", error, exc_info=not isinstance(error, AwmError))
            self._failures[job] = str(error)
            return False
        self._failures.pop(job, None)
        return bool(worked)

    def _work(self) -> bool:
        old_secrets.mask_if_due(self._engine)
        self._engine.models.load()
        forget.resume(self._engine)
        back_up_if_due(self._engine)
        return self._most_urgent_step()

    def _most_urgent_step(self) -> bool:
        if _advance(catch_up.embeddings(self._engine, EVERYONE)) or _advance(self._checks):
            return True
        self._checks = catch_up.checks(self._engine, EVERYONE)
        if _advance(self._checks) or _advance(self._turns):
            return True
        self._turns = self._read_turns(self._engine, EVERYONE)
        if _advance(self._turns) or _advance(self._sleep):
            return True
        self._sleep = steps(self._engine, self._schedule.due(self._engine))
        return _advance(self._sleep)


def _advance(work: Iterator[object]) -> bool:
    return next(work, None) is not None
