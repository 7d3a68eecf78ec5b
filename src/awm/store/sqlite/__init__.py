"""SQLite in WAL mode: one file, shared safely by many threads and processes."""

from awm.store.sqlite.database import SqliteDatabase
from awm.store.sqlite.schema import APPLICATION_ID, expected_tables, new_store
from awm.store.sqlite.transaction import SqliteTransaction, add_functions

__all__ = ["APPLICATION_ID", "SqliteDatabase", "SqliteTransaction", "add_functions", "expected_tables", "new_store"]
