"""SQLite's errors, as ones that name the cause and the fix."""

from pathlib import Path

import apsw

from awm.errors import StoreBusy, StoreError, StoreFull
from awm.store.database import StoreDamaged

DISK_ERRORS = (apsw.FullError, apsw.IOError, apsw.ReadOnlyError, apsw.CantOpenError, apsw.PermissionsError)


class Unwritable(StoreError):
    """The disk is read-only, full or failing, or the permissions forbid writing."""


def translate(path: Path, error: apsw.Error) -> StoreError:
    match error:
        case apsw.BusyError() | apsw.LockedError():
            return busy(path)
        case apsw.FullError():
            return StoreFull(f"The disk that holds {path} is full. Free some space and try again.")
        case apsw.NotADBError():
            return StoreDamaged(
                f"{path} is not an awm store: it is no SQLite database. "
                "Name another file, or if it was a store, restore one of `awm backup --list`."
            )
        case apsw.CorruptError():
            return _damaged(path, error)
        case apsw.SQLError() if str(error).startswith(("no such table", "unsupported file format")):
            return _damaged(path, error)
        case apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.PermissionsError():
            return Unwritable(f"Cannot open {path} for writing. Check its permissions, its folder's, and its disk.")
        case apsw.IOError():
            return Unwritable(f"Cannot read or write {path} ({error}). Is the disk full or failing?")
    return StoreError(f"The store {path} failed: {error}")


def _damaged(path: Path, error: apsw.Error) -> StoreDamaged:
    return StoreDamaged(f"The store {path} is damaged ({error}). Restore it from a backup: see `awm backup --list`.")


def busy(path: Path) -> StoreBusy:
    return StoreBusy(f"Another writer is holding the store {path}. Try again when it has finished.")
