"""The backup file: a SQLite store with no log, whose header holds a checksum of the rest as its `user_version`."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import apsw

from awm.errors import ReadOnly, StoreError, StoreFull
from awm.store import copying, migrations
from awm.store.database import WRITE_WAIT_SECONDS, Database, StoreDamaged, Transaction, scalar
from awm.store.sqlite import APPLICATION_ID, SqliteDatabase, SqliteTransaction, add_functions, new_store

_HEADER_BYTES = 100


class _Readable:
    """A backup as a database, for a job that may find nothing to do there."""

    searches_vectors = False

    def __init__(self, file: Path) -> None:
        self._file, self.description = file, str(file)

    def read(self) -> AbstractContextManager[Transaction]:
        return _reading(self._file)

    def write(self, *, wait: bool = True) -> AbstractContextManager[Transaction]:
        raise ReadOnly(f"{self._file} is a backup.")

    def erase_deleted(self) -> None: ...

    def close(self) -> None: ...


def write(database: Database, target: Path, format: int | None = None) -> None:
    """Copies one snapshot to a new file, in the present format or an older one, and verifies that. No writer waits."""
    if not isinstance(database, SqliteDatabase) or format not in (None, len(migrations.STEPS)):
        with database.read() as source:
            copy_rows(source, target, format)
    else:
        _compact(database, target)
    with _translated(database.description), closing(apsw.Connection(str(target))) as connection:
        connection.pragma("journal_mode", "delete")
        if found := copying.damage(SqliteTransaction(connection), format):
            raise _damaged(database.description, found[0])
        connection.pragma("user_version", _checksum(target))


def copy_rows(source: Transaction, target: Path, format: int | None = None) -> None:
    """Makes a new SQLite store of them, by default in the source's format."""
    target.touch(0o600)
    with _translated(target), new_store(str(target), format or migrations.format_of(source)) as tx:
        copying.replace_all(source, tx)


def format_of(backup: Path) -> int:
    with _reading(backup) as tx:
        return migrations.format_of(tx)


def readable(backup: Path) -> Database | None:
    """The backup itself, to be read only. It is nothing if it has an older format."""
    return _Readable(backup) if migrations.is_current(format_of(backup), str(backup)) else None


def stage(backup: Path, target: Path) -> SqliteDatabase:
    """A verified copy of a backup, open and in the present format. The backup is only read."""
    with _reading(backup) as tx:
        if scalar(tx, "pragma application_id") != APPLICATION_ID:
            raise StoreError(f"{backup} is not an awm backup. For an export or another tool's data, try `awm import`.")
        migrations.is_current(migrations.format_of(tx), str(backup))
        if found := tx.damage():
            raise _damaged(backup, found[0])
        if (seal := scalar(tx, "pragma user_version")) and seal != _checksum(backup):
            raise _damaged(backup, "it has changed since it was made")
        target.touch(0o600)
        tx.run("vacuum into ?", [str(target)])
    with _translated(backup), closing(apsw.Connection(str(target))) as connection:
        connection.pragma("journal_mode", "wal")
    staged = SqliteDatabase(target)
    with staged.read() as tx:
        found = copying.damage(tx)
    if found:
        staged.close()
        raise _damaged(backup, found[0])
    return staged


@contextmanager
def untouched(file: Path) -> Iterator[SqliteTransaction | None]:
    """A snapshot of a store that others may be writing, or of a backup. It is nothing if there is no store."""
    if file.is_dir():
        raise StoreError(f"{file} is a folder. Name a file, such as {file / 'memory.db'}.")
    if not file.exists() or file.stat().st_size == 0:
        yield None
        return
    # Opened read-only, it would leave its side files behind.
    with _translated(file), closing(apsw.Connection(str(file), flags=apsw.SQLITE_OPEN_READWRITE)) as connection:
        connection.set_busy_timeout(WRITE_WAIT_SECONDS * 1000)
        tx = SqliteTransaction(connection)
        try:
            tx.run("pragma query_only = on; begin; select count(*) from sqlite_schema")
            is_ours = scalar(tx, "pragma application_id") == APPLICATION_ID
        except apsw.NotADBError:
            is_ours = False
        if not is_ours:
            raise StoreError(f"{file} is not an awm store. For an export or another tool's data, try `awm import`.")
        yield tx


def is_backup(file: Path) -> bool:
    """Whether `write` made it, and nobody has used it as a store since."""
    try:
        with _reading(file) as tx:
            return scalar(tx, "pragma application_id") == APPLICATION_ID and bool(scalar(tx, "pragma user_version"))
    except StoreError:
        return False


def is_up_to_date(backup: Path, database: Database) -> bool:
    try:
        with _reading(backup) as tx:
            then = copying.fingerprint(tx)
    except StoreError:
        # It is damaged or of an older format, and either way it is time for another.
        return False
    with database.read() as now:
        return copying.fingerprint(now) == then


def _compact(source: SqliteDatabase, target: Path) -> None:
    target.touch(0o600)
    try:
        # A copy is made through its source's file system, which may be RAM, unless another is named.
        source.copy_to(f"{target.absolute().as_uri()}?vfs={apsw.vfs_names()[0]}")
    except StoreError as error:
        # The store's own messages would blame its disk, and not the target's.
        with _translated(source.description):
            raise error.__cause__ or error from None


@contextmanager
def _reading(file: Path) -> Iterator[SqliteTransaction]:
    # Unless it is told that nothing can change, even a reader leaves side files. A log must be read, though.
    uri = file.absolute().as_uri() + ("" if Path(f"{file.resolve()}-wal").exists() else "?immutable=1")
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    with _translated(file), closing(apsw.Connection(uri, flags=flags)) as connection:
        add_functions(connection)
        yield SqliteTransaction(connection)


@contextmanager
def _translated(source: Path | str) -> Iterator[None]:
    try:
        yield
    except apsw.FullError as error:
        raise StoreFull(f"The disk has no room for a copy of {source}. Free some space and try again.") from error
    except apsw.NotADBError as error:
        raise StoreDamaged(
            f"{source} is not an awm backup, or its start is destroyed. For an export, try `awm import`."
        ) from error
    except (apsw.CorruptError, apsw.SQLError, apsw.ConstraintError, UnicodeDecodeError) as error:
        raise _damaged(source, str(error)) from error
    except apsw.Error as error:
        raise StoreError(f"Cannot copy {source} ({error}). Check the permissions, and the disk's room.") from error


def _damaged(what: Path | str, cause: str) -> StoreDamaged:
    return StoreDamaged(f"{what} is damaged ({cause}). Restore an earlier backup: see `awm backup --list`.")


def _checksum(file: Path) -> int:
    """SQLite's own check does not notice a changed byte inside a text. It is never 0, which means none."""
    total = 0
    with file.open("rb") as opened:
        opened.seek(_HEADER_BYTES)
        while block := opened.read(1 << 20):
            total = zlib.crc32(block, total)
    return total >> 1 or 1
