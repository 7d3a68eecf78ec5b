"""When a running server sleeps: by the clock, and when the store has been quiet for a while."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from awm.engine import Engine
from awm.errors import InvalidInput
from awm.store import sleep

IDLE = timedelta(minutes=30)
LOOK_EVERY = timedelta(seconds=30)
# Further changed pools wait for one of these to sleep, or for the clock.
MAX_WATCHED = 10_000


class Due(NamedTuple):
    """Every server finds the same pools due. A sleep that ended after `since` was another's, and will do."""

    pool: int
    since: datetime


class Schedule:
    def __init__(self, cron: str | None) -> None:
        """`cron` is read in local time. With none, there is no automatic sleep."""
        self._cron = cron
        self._looked_at: datetime | None = None
        # Since when each changed pool has had its version.
        self._quiet: dict[tuple[int, int], datetime] = {}
        if cron:
            try:
                CronSim(cron, datetime.now().astimezone())
            except CronSimError as error:
                raise InvalidInput(
                    f"AWM_CONSOLIDATION_CRON must be a cron line such as '0 3 * * *': {error}."
                ) from error

    def due(self, engine: Engine) -> Iterable[Due]:
        now, last = engine.now(), self._looked_at
        if self._cron is None or (last and now - last < LOOK_EVERY):
            return []
        with engine.database.read() as tx:
            changed = sleep.changed(tx, MAX_WATCHED)
        self._looked_at = now
        self._quiet = {pool: self._quiet.get(pool, now) for pool in changed.items()}
        strikes = last and next(CronSim(self._cron, last.astimezone()), None)
        if strikes and strikes <= now:
            return (Due(pool, strikes) for pool in _every_pool(engine))
        return [Due(pool, now) for (pool, _), since in self._quiet.items() if now - since >= IDLE]


def _every_pool(engine: Engine) -> Iterator[int]:
    page = [0]
    while page:
        with engine.database.read() as tx:
            page = sleep.keys_after(tx, page[-1], MAX_WATCHED)
        yield from page
