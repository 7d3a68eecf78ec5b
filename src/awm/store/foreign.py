"""Reads a SQLite file that is not the open store. It works on a copy, since even a reader leaves side files."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import apsw

from awm.errors import InvalidInput, StoreBusy
from awm.store.database import quoted
from awm.store.sqlite import APPLICATION_ID

SIGNATURE = b"SQLite format 3\x00"
ATTEMPTS = 10

_ORIGINAL_TABLES = ("engrams", "associations", "conscious_state")


@contextmanager
def copied(file: Path) -> Iterator[Path]:
    """With its log, which holds the newest rows."""
    real = file.resolve()
    with TemporaryDirectory(prefix="awm-import-") as folder:
        copy = Path(folder) / "source.db"
        for _ in range(ATTEMPTS):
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
