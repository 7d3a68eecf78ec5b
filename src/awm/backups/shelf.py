"""Where a store's backups lie, and how a file gets there whole or not at all."""

import glob
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from hashlib import blake2s
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl

from awm.client import files
from awm.errors import StoreBusy, StoreError
from awm.records import Backup
from awm.settings import Settings

DRAFT_PREFIX = ".awm-draft-"
LOCK_WAIT_SECONDS = 600

_ELSEWHERE = ".elsewhere.json"
_NAME = re.compile(r"(automatic|manual|replaced|damaged)-\d{8}-\d{6}-\d{6}\.db")


def store_file(settings: Settings) -> Path | None:
    return None if "://" in settings.location else Path(settings.location).resolve()


def folder(settings: Settings) -> Path:
    if store := store_file(settings):
        return store.with_name(f"{store.name}.backups")
    # A database keeps its backups when its user or password changes.
    address, _, query = settings.location.partition("://")[2].partition("?")
    where = [address.rpartition("@")[2], *(v for k, v in sorted(parse_qsl(query)) if k in ("host", "port", "dbname"))]
    return settings.home / "backups" / f"postgresql-{blake2s(' '.join(where).encode(), digest_size=6).hexdigest()}"


def made_folder(settings: Settings) -> Path:
    files.make_folder(str(found := folder(settings)))
    return found


def new_path(settings: Settings, kind: str) -> Path:
    return made_folder(settings) / f"{kind}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.db"


def listed(settings: Settings) -> list[Backup]:
    """Newest first."""
    kinds = {path: named[1] for path in folder(settings).glob("*.db") if (named := _NAME.fullmatch(path.name))}
    if store_file(settings):
        store = Path(settings.location)
        kinds |= dict.fromkeys(store.parent.glob(f"{glob.escape(store.name)}.format-*.bak"), "upgrade")
    found = []
    for path, kind in kinds.items():
        # Another process may be rotating them.
        with suppress(FileNotFoundError):
            found.append(described(path, kind))
    return sorted(found, key=lambda backup: (backup.made_at, backup.path), reverse=True)


def described(path: Path, kind: Any) -> Backup:
    status = path.stat()
    return Backup(path=str(path), kind=kind, made_at=datetime.fromtimestamp(status.st_mtime, UTC), bytes=status.st_size)


@contextmanager
def locked(settings: Settings, *, wait: bool = True) -> Iterator[Path]:
    """The folder, in which no other process makes, changes or restores a backup meanwhile."""
    found = made_folder(settings)
    deadline = time.monotonic() + LOCK_WAIT_SECONDS * wait
    while (lock := files.lock(str(found / ".lock"))) is None:
        if time.monotonic() >= deadline:
            raise StoreBusy(f"Another process is working on the backups in {found}. Try again when it has finished.")
        time.sleep(0.05)
    try:
        # What a killed process left may hold text that has been forgotten since.
        for abandoned in found.glob(f"{DRAFT_PREFIX}*"):
            shutil.rmtree(abandoned)
        yield found
    finally:
        os.close(lock)


def note_elsewhere(settings: Settings, file: Path) -> None:
    """Remembers a backup outside the folder, by its path and its date, so that forgetting can reach it."""
    known = _elsewhere(settings) | {str(file): file.stat().st_mtime_ns}
    files.write(str(folder(settings) / _ELSEWHERE), json.dumps(known).encode(), durable=True)


def made_elsewhere(settings: Settings) -> tuple[list[Path], list[Path]]:
    """Those that are still as they were made, and those that are not."""
    own = {Path(backup.path) for backup in listed(settings)}
    known = {Path(path): made for path, made in _elsewhere(settings).items() if Path(path) not in own}
    present = [file for file, made in known.items() if os.path.isfile(file) and file.stat().st_mtime_ns == made]  # noqa: PTH113
    return present, [file for file in known if file not in present]


def _elsewhere(settings: Settings) -> dict[str, int]:
    return dict(json.loads(files.read(str(folder(settings) / _ELSEWHERE)) or "{}"))


@contextmanager
def draft(beside: Path) -> Iterator[Path]:
    """A name in a private folder inside that one. The folder goes afterwards, with SQLite's side files."""
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=beside) as scratch:
        yield Path(scratch, "store.db")


def publish(finished: Path, target: Path) -> None:
    _sync(finished, os.O_RDWR)
    finished.replace(target)
    if sys.platform != "win32":
        _sync(target.parent, os.O_RDONLY)


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot {doing}: {error.strerror or error}.") from error


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
