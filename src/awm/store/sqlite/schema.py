"""What marks a SQLite file as a store, and the tables of each format."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import apsw

from awm.store import migrations
from awm.store.database import Tables
from awm.store.sqlite.transaction import SqliteTransaction, add_functions

APPLICATION_ID = int.from_bytes(b"AWM!")

TYPES = {"serial": "integer primary key autoincrement", "blob": "blob", "vector": "blob"}
TYPES |= {"clustered": "without rowid", "bytewise": ""}


@contextmanager
def new_store(file: str, format: int | None = None) -> Iterator[SqliteTransaction]:
    """The first transaction of a store in that format, by default the present one."""
    with closing(apsw.Connection(file)) as connection, connection:
        add_functions(connection)
        tx = SqliteTransaction(connection)
        tx.run(f"pragma application_id = {APPLICATION_ID}")
        migrations.upgrade(tx, "A new store", TYPES, lambda found: None, format)
        yield tx


def expected_tables(format: int | None = None) -> Tables:
    with new_store(":memory:", format) as tx:
        return tx.tables()
