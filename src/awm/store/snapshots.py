"""Copies of whole stores: backups, moves between databases, a dry run's copy, and files that are imported.

The databases are asked for their tables, so a new one is never left out. A backup is a SQLite store with no log, whose
header holds a checksum of the rest as its `user_version`.
"""

import shutil
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import apsw
import numpy as np

from awm.errors import InvalidInput, ReadOnly, StoreBusy, StoreError, StoreFull
from awm.store import migrations
from awm.store.database import WRITE_WAIT_SECONDS, Database, StoreDamaged, Transaction, batches, marks, quoted, scalar
from awm.store.sqlite import (
    APPLICATION_ID,
    SqliteDatabase,
    SqliteTransaction,
    add_functions,
    expected_tables,
    new_store,
)

SIGNATURE = b"SQLite format 3\x00"
_HEADER_BYTES = 100
_COPY_ATTEMPTS = 10

_LOGS = ("activity", "primings", "key_uses")
# What a store has after it was only served or asked.
_TRACES = (*_LOGS, "models", "pool_aliases", "hive", "redactions")
# No dry run reads these, and they are the largest.
_LEFT_OUT = ("vectors", "backlog", "turn_entries", "sentences")
_ORIGINAL_TABLES = ("engrams", "associations", "conscious_state")


def damage(tx: Transaction, format: int | None = None) -> list[str]:
    """What the database's own checks find, and what it lacks of our schema."""
    found, lacking = tx.tables(), []
    for table, columns in expected_tables(format).items():
        if table not in found:
            lacking.append(f"the table {table} is missing")
        else:
            lacking += [f"the column {table}.{name} is missing" for name in columns if name not in found[table]]
    return tx.damage() + lacking


def replace_all(source: Transaction, target: Transaction, *, but: Collection[str] = ()) -> None:
    """Gives `target` the rows of `source` in place of its own, `but` for those tables.

    A target of an older format gets the tables and columns that it has.
    """
    source_types, target_types = source.tables(), target.tables()
    for table, columns in _contents(migrations.format_of(target)).items():
        if table in but or table not in source_types:
            continue
        conversions = {
            place: convert
            for place, name in enumerate(columns)
            if (convert := _conversion(source, target, {source_types[table][name], target_types[table][name]}))
        }
        names = ", ".join(map(quoted, columns))
        target.run(f"delete from {quoted(table)}")
        for page in source.pages(f"select {names} from {quoted(table)}"):
            rows = [list(row) for row in page]
            for place, convert in conversions.items():
                for row in rows:
                    row[place] = None if row[place] is None else convert(row[place])
            target.run_many(f"insert into {quoted(table)} ({names}) values ({marks(columns)})", rows)
    target.skip_used_keys()
    migrations.start_generation(target)


def compared(source: Transaction, target: Transaction) -> Iterator[tuple[str, int, bool]]:
    """Each table, how many rows the source has in it, and whether the target has the very same."""
    for table, columns in _contents(migrations.format_of(source)).items():
        digest = _digest(source, table, columns)
        yield table, digest[0], digest == _digest(target, table, columns)


def is_empty(tx: Transaction) -> bool:
    tables = set(tx.tables()) - {*_TRACES, "migrations"}
    return not any(tx.all(f"select 1 from {quoted(table)} limit 1") for table in tables)


def write(database: Database, target: Path, format: int | None = None) -> None:
    """Copies one snapshot to a new file, in the present format or an older one, and verifies that. No writer waits."""
    if not isinstance(database, SqliteDatabase) or format not in (None, len(migrations.STEPS)):
        with database.read() as source:
            copy_rows(source, target, format)
    else:
        _compact(database, target)
    with _translated(database.description), closing(apsw.Connection(str(target))) as connection:
        connection.pragma("journal_mode", "delete")
        if found := damage(SqliteTransaction(connection), format):
            raise _damaged(database.description, found[0])
        connection.pragma("user_version", _checksum(target))


def copy_rows(source: Transaction, target: Path, format: int | None = None) -> None:
    """Makes a new SQLite store of them, by default in the source's format."""
    target.touch(0o600)
    with _translated(target), new_store(str(target), format or migrations.format_of(source)) as tx:
        replace_all(source, tx)


def format_of(backup: Path) -> int:
    with _open_backup(backup) as tx:
        return migrations.format_of(tx)


def readable(backup: Path) -> Database | None:
    """The backup itself, to be read only. It is nothing if it has an older format."""
    return _BackupDatabase(backup) if migrations.is_current(format_of(backup), str(backup)) else None


def stage(backup: Path, target: Path) -> SqliteDatabase:
    """A verified copy of a backup, open and in the present format. The backup is only read."""
    with _open_backup(backup) as tx:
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
        found = damage(tx)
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
        with _open_backup(file) as tx:
            return scalar(tx, "pragma application_id") == APPLICATION_ID and bool(scalar(tx, "pragma user_version"))
    except StoreError:
        return False


def is_up_to_date(backup: Path, database: Database) -> bool:
    try:
        with _open_backup(backup) as tx:
            then = _fingerprint(tx)
    except StoreError:
        # It is damaged or of an older format, and either way it is time for another.
        return False
    with database.read() as now:
        return _fingerprint(now) == then


@contextmanager
def copied(file: Path) -> Iterator[Path]:
    """A copy of a SQLite file to read from, since even a reader leaves side files. Its log has the newest rows."""
    real = file.resolve()
    with TemporaryDirectory(prefix="awm-import-") as folder:
        copy = Path(folder) / "source.db"
        for _ in range(_COPY_ATTEMPTS):
            if _copy_at_rest(real, copy):
                yield copy
                return
    raise StoreBusy(f"{file} keeps changing while it is read. Stop the program that writes to it, and try again.")


def original_tables(copy: Path, name: str) -> dict[str, list[dict[str, Any]]] | None:
    """The rows of the original AWM's tables, by column name. Nothing, if the file is a store of ours."""
    try:
        with closing(apsw.Connection(str(copy))) as connection:
            if connection.pragma("application_id") == APPLICATION_ID:
                return None
            found = {table: _rows(connection, table) for table in _ORIGINAL_TABLES}
    except (apsw.Error, UnicodeDecodeError) as error:
        raise InvalidInput(f"{name}: the database is damaged ({error}). Import a backup of it.") from error
    if found["engrams"] is None:
        raise InvalidInput(f"{name}: this is a database of another program. Export its notes as CSV or JSON Lines.")
    return {table: rows or [] for table, rows in found.items()}


@contextmanager
def copy_of(database: Database, pools: Collection[str]) -> Iterator[Database]:
    """Those pools in RAM. A dry run works on them as a real one would on the store, and holds nobody up."""
    with new_store(":memory:") as copy:
        with database.read() as tx:
            keys = [key for key, name in tx.all("select key, name from pools") if name in pools]
            others: dict[str, tuple[str, Sequence[object]]] = {
                "pools": ("key", keys),
                "checkpoints": ("agent", [name.removeprefix("agent:") for name in pools]),
                "tombstones": ("pending", [False, True]),
            }
            for table, columns in copy.tables().items():
                names = ", ".join(map(quoted, columns))
                column, values = ("pool", keys) if "pool" in columns else others.get(table, ("", []))
                for batch in () if table in _LEFT_OUT else batches(values):
                    for page in tx.pages(f"select {names} from {table} where {column} in ({marks(batch)})", batch):
                        copy.run_many(f"insert into {table} ({names}) values ({marks(list(columns))})", page)
        yield _ScratchDatabase(copy)


class _BackupDatabase:
    """A backup as a database, for a job that may find nothing to do there."""

    searches_vectors = False

    def __init__(self, file: Path) -> None:
        self._file, self.description = file, str(file)

    def read(self) -> AbstractContextManager[Transaction]:
        return _open_backup(self._file)

    def write(self, *, wait: bool = True) -> AbstractContextManager[Transaction]:
        raise ReadOnly(f"{self._file} is a backup.")

    def erase_deleted(self) -> None: ...

    def close(self) -> None: ...


class _ScratchDatabase:
    description = "a dry run's copy"
    searches_vectors = False

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def read(self) -> AbstractContextManager[Transaction]:
        return nullcontext(self._tx)

    def write(self, *, wait: bool = True) -> AbstractContextManager[Transaction]:
        return nullcontext(self._tx)

    def erase_deleted(self) -> None: ...

    def close(self) -> None: ...


def _fingerprint(tx: Transaction) -> list[object]:
    """It changes with what a store holds, and not with a recall or with a sleep that found nothing to do."""
    tables = [table for table in _contents() if table not in _LOGS]
    return [
        tx.all("select pool, max(version) from entries group by pool order by pool"),
        sorted(tx.all("select alias, agent from pool_aliases")),
        scalar(tx, "select max(saved_at) from checkpoints"),
        scalar(tx, "select max(marked_at) from pins"),
        scalar(tx, "select max(dismissed_at) from conflicts"),
        scalar(tx, "select max(revoked_at) from api_keys"),
        [scalar(tx, f"select count(*) from {quoted(table)}") for table in tables],
    ]


def _contents(format: int | None = None) -> dict[str, list[str]]:
    """The ledger describes a database and not what it holds, so each keeps its own."""
    return {table: list(columns) for table, columns in expected_tables(format).items() if table != "migrations"}


def _conversion(source: Transaction, target: Transaction, types: set[str]) -> Callable[[Any], object] | None:
    if "halfvec" in types:
        return partial(_repacked, source, target)
    return bool if "bool" in types else None


def _repacked(source: Transaction, target: Transaction, stored: Any) -> object:
    return target.pack(source.unpack([stored])[0].astype(np.float32))


def _digest(tx: Transaction, table: str, columns: list[str]) -> tuple[int, int]:
    """The number of rows and the sum of their hashes, which depends neither on their order nor on the database."""
    types = tx.tables()[table]
    # Only SQLite's declared type is the same for a vector and for other bytes.
    kinds = ["halfvec" if (table, name) == ("vectors", "vector") else types[name] for name in columns]
    count = total = 0
    for page in tx.pages(f"select {', '.join(map(quoted, columns))} from {quoted(table)}"):
        for row in page:
            plain = [_plain(tx, kind, value) for kind, value in zip(kinds, row, strict=True)]
            total += int.from_bytes(blake2b(repr(plain).encode(), digest_size=16).digest())
        count += len(page)
    return count, total


def _plain(tx: Transaction, kind: str, value: Any) -> object:
    if value is None:
        return None
    if kind == "halfvec":
        return tx.unpack([value]).astype("<f2").tobytes().hex()
    if isinstance(value, float):
        # PostgreSQL keeps a `real` in single precision, and SQLite drops the sign of a zero.
        return (float(np.float32(value)) if kind in ("real", "float4") else value) + 0.0
    return int(value) if isinstance(value, bool) else value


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
def _open_backup(file: Path) -> Iterator[SqliteTransaction]:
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


def _rows(connection: apsw.Connection, table: str) -> list[dict[str, Any]] | None:
    described = connection.execute("select name from pragma_table_info(?)", [table])
    columns = [str(name) for (name,) in described if name != "embedding"]
    if not columns:
        return None
    found = connection.execute(f"select {', '.join(map(quoted, columns))} from {table}")
    return [dict(zip(columns, row, strict=True)) for row in found]


def _copy_at_rest(file: Path, copy: Path) -> bool:
    before = _state(file)
    for suffix in ("", "-wal", "-journal"):
        Path(f"{copy}{suffix}").unlink(missing_ok=True)
        try:
            shutil.copyfile(f"{file}{suffix}", f"{copy}{suffix}")
        except FileNotFoundError:
            if not suffix:
                raise
    return _state(file) == before


def _state(file: Path) -> tuple[int, int, bytes]:
    """A log that only grows does no harm, as SQLite ignores a torn end. One that starts anew gets another header."""
    try:
        with Path(f"{file}-wal").open("rb") as log:
            header = log.read(32)
    except FileNotFoundError:
        header = b""
    status = file.stat()
    return status.st_mtime_ns, status.st_size, header
