"""A backup a day, while the store changes. Its times are the files' and the database's, and not the engine's clock."""

import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

from awm.backups import making, shelf
from awm.engine import Engine
from awm.errors import StoreBusy, StoreError
from awm.store import migrations, snapshots

EVERY = timedelta(days=1)
# So that neither a full disk nor an unchanged store is tried again on each write.
LOOK_EVERY = timedelta(hours=1)

log = logging.getLogger("awm")


def back_up_if_due(engine: Engine) -> None:
    """It follows other work, which has succeeded, so trouble is reported and not raised."""
    if not (engine.writable and engine.settings.keep_backups):
        return
    folder = shelf.folder(engine.settings)
    looked = folder / ".looked"
    try:
        if _is_within(looked, LOOK_EVERY) or _is_new_or_away(engine):
            return
        with shelf.locked(engine.settings, wait=False):
            looked.touch(0o600)
            _rotate(engine)
    except StoreBusy as error:
        log.debug("The automatic backup has to wait: %s", error)
    except (StoreError, OSError) as error:
        log.warning("The automatic backup in %s failed: %s", folder, error)


def _rotate(engine: Engine) -> None:
    earlier = [Path(backup.path) for backup in shelf.listed(engine.settings) if backup.kind == "automatic"]
    if earlier and (_is_within(earlier[0], EVERY) or snapshots.is_up_to_date(earlier[0], engine.database)):
        return
    making.write(engine.shared, shelf.new_path(engine.settings, "automatic"))
    # Only now, so that a failure costs no good backup.
    for old in earlier[engine.settings.keep_backups - 1 :]:
        old.unlink(missing_ok=True)


def _is_new_or_away(engine: Engine) -> bool:
    try:
        with engine.database.read() as tx:
            return datetime.now(UTC) - migrations.created_at(tx) < EVERY
    except StoreError as error:
        # Every other call reports it, and a worker would repeat the warning each round.
        log.debug("The automatic backup has to wait: %s", error)
        return True


def _is_within(file: Path, span: timedelta) -> bool:
    """A date far in the future, from a clock that was wrong, must not hold backups off."""
    return file.exists() and abs(datetime.now(UTC) - datetime.fromtimestamp(file.stat().st_mtime, UTC)) < span
