"""When a running server sleeps: by the clock, and when the store has been quiet for a while."""

from datetime import datetime, timedelta

from cronsim import CronSim, CronSimError

from awm.engine import Engine
from awm.errors import InvalidInput
from awm.store import sleeping
from awm.store.pools import EVERYONE

IDLE = timedelta(minutes=30)
LOOK_EVERY = timedelta(seconds=30)


class Schedule:
    def __init__(self, cron: str | None) -> None:
        """`cron` is read in local time. With none, there is no automatic sleep."""
        self._cron = cron
        self._looked_at: datetime | None = None
        # Each pool's version, and since when it has had that.
        self._quiet: dict[int, tuple[int, datetime]] = {}
        if cron:
            try:
                CronSim(cron, datetime.now().astimezone())
            except CronSimError as error:
                raise InvalidInput(
                    f"AWM_CONSOLIDATION_CRON must be a cron line such as '0 3 * * *': {error}."
                ) from error

    def due(self, engine: Engine) -> list[sleeping.Pool]:
        now, last = engine.now(), self._looked_at
        if self._cron is None or (last and now - last < LOOK_EVERY):
            return []
        self._looked_at = now
        with engine.database.read() as tx:
            pools = sleeping.pools(tx, EVERYONE)
        idle = [pool for pool in pools if self._quiet_for(pool, now) >= IDLE and pool.changed]
        strikes = last and next(CronSim(self._cron, last.astimezone()), None)
        return pools if strikes and strikes <= now else idle

    def _quiet_for(self, pool: sleeping.Pool, now: datetime) -> timedelta:
        version, since = self._quiet.get(pool.key, (None, now))
        if version != pool.version:
            self._quiet[pool.key] = (pool.version, since := now)
        return now - since
