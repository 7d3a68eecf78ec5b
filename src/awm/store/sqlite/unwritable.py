"""Reading a store on a full or read-only disk, where SQLite cannot make the side files that even its readers use."""

import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from awm.errors import StoreBusy
from awm.store import migrations
from awm.store.sqlite.schema import TYPES
from awm.store.sqlite.transaction import SqliteTransaction, add_functions

_NO_LOCKS = "win32-none" if sys.platform == "win32" else "unix-none"


@contextmanager
def without_side_files(path: Path) -> Iterator[apsw.Connection]:
    """It takes no lock, so it cannot keep a snapshot. It fails afterwards if someone has written after all."""
    path = path.resolve()
    before = _state(path)
    # With an exclusive locking mode, SQLite keeps the index of the log in RAM.
    options = f"vfs={_NO_LOCKS}" if before[1] else "immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    with closing(apsw.Connection(f"{path.as_uri()}?{options}", flags=flags)) as connection:
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        connection.execute("pragma locking_mode = exclusive; pragma temp_store = memory").fetchall()
        add_functions(connection)
        yield connection
    if _state(path) != before:
        raise StoreBusy(f"{path} changed while it was being read without a lock. Try again.")


class StandIn:
    """A copy in RAM, in the present format. `copy_to` copies the store to a file or a URI."""

    def __init__(self, copy_to: Callable[[str], None], store: str) -> None:
        self._uri = f"file:/{uuid.uuid4().hex}?vfs=memdb"
        # The copy lasts as long as this connection does.
        self._keeper = self.connect()
        copy_to(self._uri)
        with self._keeper:
            migrations.upgrade(SqliteTransaction(self._keeper), store, TYPES, lambda found: None)

    def connect(self) -> apsw.Connection:
        flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI
        add_functions(connection := apsw.Connection(self._uri, flags=flags))
        return connection


def _state(path: Path) -> list[tuple[int, int] | None]:
    """The size and date of the store and of its log. An empty log counts as none."""
    found = [file.stat() if file.exists() else None for file in (path, Path(f"{path}-wal"))]
    return [(each.st_size, each.st_mtime_ns) if each and each.st_size else None for each in found]
