"""Our SQL on a PostgreSQL connection."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pgvector import HalfVector

from awm.store.database import PAGE_ROWS, Tables, Values, quoted
from awm.store.index.pgvector import GRAPH_PREFIX
from awm.store.postgres.server import Connection


class PostgresTransaction:
    bytewise = 'collate "C"'

    def __init__(self, connection: Connection, schema: str = "awm") -> None:
        self._connection, self._schema = connection, schema

    def all(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]:
        return self._connection.execute(_native(sql), values, binary=True).fetchall()

    def run(self, sql: str, values: Values = ()) -> int:
        return self._connection.execute(_native(sql), values).rowcount

    def run_many(self, sql: str, rows: Iterable[Values]) -> None:
        if listed := list(rows):
            self._connection.cursor().executemany(_native(sql), listed)

    def pages(self, sql: str, values: Values = ()) -> Iterator[list[tuple[Any, ...]]]:
        with self._connection.cursor("pages", binary=True) as cursor:
            cursor.execute(_native(sql), values)
            while page := cursor.fetchmany(PAGE_ROWS):
                yield page

    def tables(self) -> Tables:
        """A partition counts as part of its table."""
        found: Tables = {}
        for table, column, kind in self.all(
            "select relname::text, attname::text, typname::text from pg_class "
            "join pg_attribute on attrelid = pg_class.oid join pg_type on pg_type.oid = atttypid "
            "where relnamespace = to_regnamespace(?) and relkind in ('r', 'p') and not relispartition "
            "and attnum > 0 order by relname, attnum",
            [self._schema],
        ):
            found.setdefault(table, {})[column] = kind
        return found

    def damage(self) -> list[str]:
        # A graph is invalid while it is being built, and one that was left so is built again.
        invalid = self.all(
            "select relname::text from pg_index join pg_class on oid = indexrelid "
            "where relnamespace = 'awm'::regnamespace and not indisvalid and not starts_with(relname, ?)",
            [GRAPH_PREFIX],
        )
        return [f"the index {name} is invalid" for (name,) in invalid]

    def lock_all_tables(self) -> None:
        # Writers take their pool first, so the same order avoids a deadlock.
        self.lock_all_pools()
        self.run(f"lock table {', '.join(map(quoted, self.tables()))} in exclusive mode")

    def skip_used_keys(self) -> None:
        for table, column in self.all(
            "select table_name::text, column_name::text from information_schema.columns "
            "where table_schema = ? and is_identity = 'YES'",
            [self._schema],
        ):
            # A sequence is not rolled back, so it only ever moves forward.
            self.run(
                f"select setval(name, greatest(nextval(name), (select max({quoted(column)}) from {quoted(table)}))) "
                "from pg_get_serial_sequence(?, ?) as name",
                [quoted(table), column],
            )

    def lock_all_pools(self) -> None:
        self.run("lock table pools in exclusive mode")

    def pack(self, vector: NDArray[np.float32]) -> object:
        return HalfVector(vector)

    def unpack(self, stored: Sequence[Any]) -> NDArray[np.float16]:
        return np.array([vector.to_numpy() for vector in stored], np.float16)


def _native(sql: str) -> str:
    return sql.replace("?", "%s")
