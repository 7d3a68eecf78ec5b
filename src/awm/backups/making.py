"""Making one backup."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from awm.backups import opening, shelf
from awm.errors import InvalidInput
from awm.records import Backup
from awm.settings import Settings
from awm.store import snapshots
from awm.store.database import Database

log = logging.getLogger("awm")


def back_up(settings: Settings, file: Path | None) -> Backup:
    with opening.existing(settings) as database, shelf.explained(f"write to {file or shelf.folder(settings)}"):
        if file is None:
            with shelf.locked(settings):
                write(database, target := shelf.new_path(settings, "manual"))
        else:
            _write_elsewhere(settings, database, target := _free(file.resolve()))
        return shelf.described(target, "manual")


def write(database: Database, target: Path) -> None:
    """An earlier file of that name stays until the new one is whole, verified and on disk."""
    with shelf.draft(target.parent) as draft:
        snapshots.write(database, draft)
        shelf.publish(draft, target)


def _write_elsewhere(settings: Settings, database: Database, target: Path) -> None:
    """The store's own disk may be full or read-only, which is when a backup matters most."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(shelf.locked(settings))
        write(database, target)
        try:
            shelf.note_elsewhere(settings, target)
        except OSError as error:
            log.warning("Cannot note this backup beside the store (%s), so `awm forget` will miss it.", error.strerror)


def _free(file: Path) -> Path:
    if file.is_dir():
        raise InvalidInput(f"{file} is a folder. Name a file, such as {file / 'backup.db'}.")
    if not file.parent.is_dir():
        raise InvalidInput(f"There is no folder {file.parent}. Create it, or name another.")
    if file.exists() and not (file.is_file() and (file.stat().st_size == 0 or snapshots.is_backup(file))):
        raise InvalidInput(f"{file} exists, and only an earlier backup is overwritten. Name another file.")
    return file
