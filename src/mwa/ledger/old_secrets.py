"""Masks the secrets that an earlier release wrote to the ledger. Each release does so once."""

import json
from itertools import groupby
from operator import itemgetter

from awm import __version__, redact, redact_data
from mwa.ledger.database import Database, to_json
from mwa.ledger.marks import Marks
from mwa.ledger.runs import stored_state

_MARK = "redacted by"
_PAGE = 200
_PLAIN = {"runs": ("instruction", "check_command", "summary"), "approvals": ("summary",), "jobs": ("instruction",)}
_JSON = {"events": "data", "approvals": "arguments", "changes": "details", "marks": "value"}


def is_due(marks: Marks) -> bool:
    return bool(marks.get(_MARK) != __version__)


def mask(database: Database, marks: Marks) -> list[str]:
    """Returns the tables in which it found any. It commits page by page, and may be interrupted and run again."""
    found = {"events"} if _mask_streams(database) else set()
    columns = [(table, column, redact) for table, columns in _PLAIN.items() for column in columns]
    for table, column, edit in [
        *columns,
        *((*each, _redacted_json) for each in _JSON.items()),
        ("runs", "state", _state),
    ]:
        last = 0
        query = f"select rowid as at, {column} as text from {table} where rowid > ? and {column} is not null"
        while page := database.rows(f"{query} order by rowid limit {_PAGE}", last):
            last = page[-1]["at"]
            if changed := [(new, row) for row in page if (new := edit(row["text"])) != row["text"]]:
                found.add(table)
                with database.write():
                    for new, row in changed:
                        update = f"update or replace {table} set {column} = ? where rowid = ? and {column} = ?"
                        database.rows(update, new, row["at"], row["text"])
    if found:
        database.rows("vacuum; pragma wal_checkpoint(truncate)")
    marks.set(_MARK, __version__)
    return sorted(found)


def _redacted_json(text: str) -> str:
    value = json.loads(text)
    return text if (cleaned := redact_data(value)) == value else to_json(cleaned)


def _state(text: str) -> str:
    value = json.loads(text)
    return text if (cleaned := stored_state(value)) == value else to_json(cleaned)


def _mask_streams(database: Database) -> bool:
    """A secret may lie across the pieces of a streamed text, so the first piece takes all of it."""
    found = False
    for run in database.rows("select id from runs"):
        rows = database.rows("select number, data from events where run = ? and kind = 'text' order by 1", run["id"])
        pieces = [json.loads(row["data"]) | {"number": row["number"]} for row in rows]
        for step, stream in ((step, list(each)) for step, each in groupby(pieces, itemgetter("step"))):
            text = "".join(piece["delta"] for piece in stream)
            if redact(text) != text:
                found = True
                with database.write():
                    for piece in stream:
                        data = to_json({"delta": redact(text) if piece is stream[0] else "", "step": step})
                        update = "update events set data = ? where run = ? and number = ?"
                        database.rows(update, data, run["id"], piece["number"])
    return found
