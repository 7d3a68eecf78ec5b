"""`ledger.changes`: what is needed to take a run's writes back."""

import json
from collections.abc import Mapping
from typing import Any

from awm import redact_data
from mwa.ledger.database import Database, Row, moment, to_json
from mwa.records import Change


class Changes:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(
        self, run: str, kind: str, target: str, before: bytes | None, details: Mapping[str, Any] | None = None
    ) -> Change:
        """Call it before the write, so that a crash loses nothing."""
        with self._db.write():
            described = to_json(redact_data(details or {}))
            row = self._db.insert(
                "changes", run=run, kind=kind, target=target, before=before, details=described, at=self._db.now()
            )
        return _change(row)

    def of(self, run: str) -> list[Change]:
        """Those not yet undone, the newest first."""
        rows = self._db.rows("select * from changes where run = ? and not undone order by id desc", run)
        return [_change(row) for row in rows]

    def last_run(self) -> str | None:
        """The run that made the newest change that still stands."""
        row = self._db.row("select run from changes where not undone order by id desc limit 1")
        return row["run"] if row else None

    def mark_undone(self, id: int) -> None:
        with self._db.write():
            self._db.rows("update changes set undone = 1, before = null where id = ?", id)


def _change(row: Row) -> Change:
    return Change(
        id=row["id"],
        run=row["run"],
        kind=row["kind"],
        target=row["target"],
        before=row["before"],
        details=json.loads(row["details"]),
        at=moment(row["at"]),
    )
