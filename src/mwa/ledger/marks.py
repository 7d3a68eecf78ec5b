"""`ledger.marks`: small values that must outlast a restart, such as a channel's place in its updates."""

import json
from typing import Any

from mwa.ledger.database import Database


class Marks:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, name: str, default: Any = None) -> Any:
        row = self._db.row("select value from marks where name = ?", name)
        return json.loads(self._db.as_given(name, row["value"])) if row else default

    def set(self, name: str, value: object) -> None:
        """`value` is plain JSON, and `None` removes the mark."""
        with self._db.write():
            self._db.rows("delete from marks where name = ?", name)
            if value is not None:
                self._db.insert("marks", name=name, value=self._db.json_for_disk(name, value))
