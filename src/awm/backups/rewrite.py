"""Changes every backup that we made as the store was changed. A backup keeps its format and its date."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from awm.backups import shelf
from awm.errors import ReadOnly, StoreError
from awm.settings import Settings
from awm.store import copying, snapshots
from awm.store.database import Database, SharedDatabase
from awm.store.sqlite import SqliteDatabase

# Changes a store of the present format, and returns whether there was anything to change.
Job = Callable[[Database], object]


@dataclass
class Rewritten:
    """`failed` gives the cause for each copy that is unchanged."""

    backups: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


def change_backups(settings: Settings, database: SharedDatabase, job: Job) -> Rewritten:
    """One that is damaged or away stops no other."""
    done = Rewritten()
    if not (shelf.folder(settings).exists() or shelf.listed(settings) or database.upgrade_copies()):
        return done
    with shelf.explained(f"change the backups in {shelf.folder(settings)}"), shelf.locked(settings) as folder:
        elsewhere, away = shelf.made_elsewhere(settings)
        if away:
            others = f" So have {len(away) - 1:,} older ones." * (len(away) > 1)
            done.failed[str(away[-1])] = f"It has been moved, changed or deleted, or its disk is away.{others}"
        for file in [*(Path(backup.path) for backup in shelf.listed(settings)), *elsewhere]:
            try:
                with shelf.explained(f"change {file}"):
                    done.backups += [str(file)] * _change_file(file, folder, job)
            except StoreError as error:
                done.failed[str(file)] = str(error)
        for name in database.upgrade_copies():
            try:
                done.backups += [f"the schema {name}"] * _change_schema(database, name, folder, job)
            except StoreError as error:
                done.failed[f"in the schema {name}"] = str(error)
    return done


def _change_file(file: Path, folder: Path, job: Job) -> bool:
    """The job works on a scratch copy in the present format, so that it needs to know no other."""
    if _needs_no_change(file, job):
        return False
    made = file.stat()
    with shelf.draft(folder) as scratch, closing(snapshots.stage(file, scratch)) as staged:
        if not job(staged):
            return False
        with shelf.draft(file.parent) as draft:
            snapshots.write(staged, draft, snapshots.format_of(file))
            os.utime(draft, ns=(made.st_atime_ns, made.st_mtime_ns))
            for suffix in ("-wal", "-shm"):
                Path(f"{file}{suffix}").unlink(missing_ok=True)
            shelf.publish(draft, file)
    return True


def _needs_no_change(file: Path, job: Job) -> bool:
    """Spares most backups the copying."""
    if (opened := snapshots.readable(file)) is None:
        return False
    try:
        return not job(opened)
    except ReadOnly:
        return False


def _change_schema(database: SharedDatabase, name: str, folder: Path, job: Job) -> bool:
    with shelf.draft(folder) as scratch:
        with database.upgrade_copy(name) as old:
            snapshots.copy_rows(old, scratch)
        with closing(SqliteDatabase(scratch)) as staged:
            if not job(staged):
                return False
            with staged.read() as source, database.upgrade_copy(name) as old:
                copying.replace_all(source, old, but=("entries", "vectors"))
    return True
