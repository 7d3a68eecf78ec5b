"""Opens or creates the file, and lends connections to it."""

import os
import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

import apsw

from awm.errors import StoreBusy, StoreError, StoreFull
from awm.store import migrations
from awm.store.claims import FileClaims
from awm.store.database import WRITE_WAIT_SECONDS, scalar
from awm.store.sqlite.failures import DISK_ERRORS, Unwritable, busy, translate
from awm.store.sqlite.schema import APPLICATION_ID, TYPES
from awm.store.sqlite.transaction import SqliteTransaction, add_functions
from awm.store.sqlite.unwritable import StandIn, without_side_files

MAX_IDLE_CONNECTIONS = 8
ERASE_WAIT_SECONDS = 10

_RETRY_SECONDS = 0.002
_FEW_PAGES = 1000


class NoGraphs:
    """SQLite's vectors are searched in RAM."""

    def build(self, model: int, pools: Sequence[int] | None = None) -> None: ...

    def build_soon(self, model: int) -> None: ...

    def dropped(self, pools: Sequence[int] | None = None) -> AbstractContextManager[None]:
        return nullcontext()


class SqliteDatabase:
    searches_vectors = False
    graphs = NoGraphs()

    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = str(path)
        real = Path(os.path.realpath(path))
        self.claims = FileClaims(real.with_name(f".{real.name}.claims"))
        # Each with the inode of the file that it has open.
        self._idle: list[tuple[apsw.Connection, int]] = []
        self._closed = False
        # Threads queue here, because SQLite's own waiting is a sleep and a retry.
        self._writing = threading.Lock()
        self._create_file()
        # An older store that cannot be upgraded where it lies is read from an upgraded copy.
        self._stand_in: StandIn | None = None
        try:
            self._prepare()
        except StoreError:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[SqliteTransaction]:
        with self._connection(to_read=True) as connection:
            connection.execute("begin")
            yield SqliteTransaction(connection)

    @contextmanager
    def write(self, *, wait: bool = True) -> Iterator[SqliteTransaction]:
        if self._stand_in:
            self._upgrade()
            self._stand_in = None
        with self._write(wait) as tx:
            yield tx

    @contextmanager
    def _write(self, wait: bool) -> Iterator[SqliteTransaction]:
        if not self._writing.acquire(timeout=WRITE_WAIT_SECONDS if wait else 0):
            raise busy(self.path)
        try:
            with self._connection() as connection:
                _begin(connection, WRITE_WAIT_SECONDS if wait else 0)
                yield SqliteTransaction(connection)
                connection.execute("commit")
        finally:
            self._writing.release()

    def copy_to(self, target: str) -> None:
        """One snapshot, without the free space."""
        with self._connection(to_read=True) as connection:
            connection.execute("vacuum into ?", [target])

    def erase_deleted(self) -> None:
        """secure_delete has zeroed the rows, but the log still holds the pages as they were.

        Emptying it keeps writers out while it waits for readers, so it is tried often and briefly.
        """
        deadline = time.monotonic() + ERASE_WAIT_SECONDS
        with self._connection() as connection, _waiting(connection, 0.1):
            tx = SqliteTransaction(connection)
            while True:
                _, pages, copied = tx.all("pragma wal_checkpoint(passive)")[0]
                if pages - copied <= _FEW_PAGES and not scalar(tx, "pragma wal_checkpoint(truncate)"):
                    return
                if time.monotonic() > deadline:
                    raise StoreBusy(
                        f"A long reader keeps old pages in {self.path}-wal. "
                        "They go when every program has closed the store."
                    )
                time.sleep(0.1)

    def upgrade_copies(self) -> list[str]:
        return []

    def upgrade_copy(self, name: str) -> AbstractContextManager[SqliteTransaction]:
        raise LookupError(name)

    def close(self) -> None:
        self._closed, self._stand_in = True, None
        self.claims.close()
        while self._idle:
            self._idle.pop()[0].close()

    def _create_file(self) -> None:
        if self.path.is_dir():
            raise StoreError(f"{self.path} is a folder. Name a file, such as {self.path / 'memory.db'}.")
        try:
            if not self.path.exists():
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                _create_private(self.path)
        except OSError as error:
            raise StoreError(f"Cannot create the store {self.path}: {error.strerror}.") from error

    def _prepare(self) -> None:
        with self.read() as tx:
            found = self._format(tx)
            # A backup carries a checksum and has no log. Opened as a store, it becomes one.
            is_backup = scalar(tx, "pragma user_version")
        if migrations.is_current(found, self.description) and not is_backup:
            return
        try:
            self._upgrade()
        except (StoreFull, Unwritable):
            if not found:
                raise
            self._stand_in = StandIn(self.copy_to, self.description)

    def _upgrade(self) -> None:
        self._switch_to_wal()
        with self._write(True) as tx:
            tx.run(f"pragma application_id = {APPLICATION_ID}")
            tx.run("pragma user_version = 0")
            migrations.upgrade(tx, self.description, TYPES, self._back_up)

    def _format(self, tx: SqliteTransaction) -> int:
        tables = {name for (name,) in tx.all("select name from sqlite_schema where type = 'table'")}
        if not tables:
            return 0
        if scalar(tx, "pragma application_id") == APPLICATION_ID:
            return migrations.format_of(tx)
        if "engrams" in tables:
            old, new = shlex.quote(str(self.path)), shlex.quote(str(self.path.with_name(f"{self.path.stem}.awm.db")))
            raise StoreError(
                f"{self.path} is not an awm store: it is a database of the original AWM. "
                f"Convert it with `awm import {old} --db {new}`, which leaves it as it is. Then set AWM_DB_PATH={new}"
            )
        raise StoreError(f"{self.path} is not an awm store: it is a database of another program. Name another file.")

    def _switch_to_wal(self) -> None:
        # This pragma does not always honour the busy timeout when several processes create the store at once.
        deadline = time.monotonic() + WRITE_WAIT_SECONDS
        while True:
            try:
                with self._connection() as connection:
                    connection.pragma("journal_mode", "wal")
                return
            except StoreBusy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _back_up(self, found: int) -> None:
        target = self.path.with_name(f"{self.path.name}.format-{found}.bak")
        try:
            target.unlink(missing_ok=True)
            _create_private(target)
        except OSError as error:
            raise Unwritable(f"Cannot back up the store to {target} before its upgrade: {error.strerror}.") from error
        with (
            self._connection() as source,
            closing(apsw.Connection(str(target))) as copy,
            copy.backup("main", source, "main") as backup,
        ):
            backup.step()

    @contextmanager
    def _connection(self, *, to_read: bool = False) -> Iterator[apsw.Connection]:
        if self._closed:
            raise StoreError(f"The store {self.path} is closed.")
        try:
            with ExitStack() as stack:
                try:
                    if to_read and self._stand_in:
                        connection = stack.enter_context(closing(self._stand_in.connect()))
                    else:
                        connection, inode = self._take()
                        stack.callback(self._release, connection, inode)
                except DISK_ERRORS:
                    if not to_read:
                        raise
                    connection = stack.enter_context(without_side_files(self.path))
                yield connection
        except apsw.Error as error:
            raise translate(self.path, error) from error

    def _take(self) -> tuple[apsw.Connection, int]:
        """A restore replaces a damaged file, and a connection to the old one would go on using that."""
        try:
            inode = self.path.stat().st_ino
        except OSError as error:
            raise StoreError(f"Cannot open the store {self.path}: {error.strerror}.") from error
        while True:
            try:
                connection, opened = self._idle.pop()
            except IndexError:
                return self._connect(), inode
            if opened == inode:
                return connection, inode
            connection.close()

    def _connect(self) -> apsw.Connection:
        connection = apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI)
        connection.set_busy_timeout(WRITE_WAIT_SECONDS * 1000)
        try:
            connection.execute("pragma synchronous = full; pragma secure_delete = on")
            connection.execute("pragma journal_size_limit = 8388608").fetchall()
        except apsw.Error:
            connection.close()
            raise
        add_functions(connection)
        return connection

    def _release(self, connection: apsw.Connection, inode: int) -> None:
        if connection.in_transaction:
            connection.execute("rollback")
        if self._closed or len(self._idle) >= MAX_IDLE_CONNECTIONS:
            connection.close()
        else:
            self._idle.append((connection, inode))


def _create_private(path: Path) -> None:
    """SQLite gives its side files the mode of the main file."""
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def _begin(connection: apsw.Connection, seconds: float) -> None:
    """SQLite's own waiting sleeps for up to 100 ms, and would miss the pauses between a big job's steps."""
    deadline = time.monotonic() + seconds
    with _waiting(connection, 0):
        while True:
            try:
                connection.execute("begin immediate")
                return
            except apsw.BusyError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(_RETRY_SECONDS)


@contextmanager
def _waiting(connection: apsw.Connection, seconds: float) -> Iterator[None]:
    connection.set_busy_timeout(int(seconds * 1000))
    try:
        yield
    finally:
        connection.set_busy_timeout(WRITE_WAIT_SECONDS * 1000)
