"""A transaction in SQLite's dialect."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import apsw
import numpy as np
from numpy.typing import NDArray

from awm.store.database import PAGE_ROWS, Tables, Values


class SqliteTransaction:
    bytewise = ""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def all(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, values).fetchall()

    def run(self, sql: str, values: Values = ()) -> int:
        self.all(sql, values)
        return self._connection.changes()

    def run_many(self, sql: str, rows: Iterable[Values]) -> None:
        self._connection.executemany(sql, rows)

    def pages(self, sql: str, values: Values = ()) -> Iterator[list[tuple[Any, ...]]]:
        cursor = self._connection.execute(sql, values)
        while page := list(islice(cursor, PAGE_ROWS)):
            yield page

    def tables(self) -> Tables:
        found: Tables = {}
        for table, column, kind in self.all(
            "select t.name, c.name, c.type from sqlite_schema t, pragma_table_info(t.name) c "
            "where t.type = 'table' and t.name not glob 'sqlite_*' order by t.name, c.cid"
        ):
            found.setdefault(table, {})[column] = kind.lower()
        return found

    def damage(self) -> list[str]:
        return [line.splitlines()[-1] for (line,) in self.all("pragma integrity_check(5)") if line != "ok"]

    def lock_all_tables(self) -> None:
        """SQLite has one writer at a time, and this is it."""

    def skip_used_keys(self) -> None:
        """SQLite does so by itself."""

    def lock_all_pools(self) -> None:
        """SQLite has one writer at a time, and this is it."""

    def pack(self, vector: NDArray[np.float32]) -> object:
        return vector.astype("<f2").tobytes()

    def unpack(self, stored: Sequence[Any]) -> NDArray[np.float16]:
        if len(set(map(len, stored))) > 1:
            raise ValueError("stored vectors differ in size")
        return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1)


def add_functions(connection: apsw.Connection) -> None:
    """PostgreSQL's spellings, and lower case for all of Unicode."""
    connection.create_scalar_function("lower", _lower, 1, deterministic=True)
    connection.create_scalar_function("strpos", _strpos, 2, deterministic=True)


def _lower(*arguments: Any) -> str:
    return str(arguments[0]).lower()


def _strpos(*arguments: Any) -> int | None:
    text, part = arguments
    return None if text is None else str(text).find(part) + 1
