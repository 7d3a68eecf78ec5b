"""`ledger.events`: what each run did, in order."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from awm import redact
from mwa.ledger.database import Database, Row, moment, to_json
from mwa.records import Event


@dataclass
class _Stream:
    """One step's text so far, and what is stored of it. `last` has its last piece as given and as stored."""

    step: object
    clean: Callable[[str], str]
    text: str = ""
    stored: str = ""
    last: tuple[dict[str, Any], str, int] | None = None

    def more(self, upto: int) -> str:
        cleaned = self.clean(self.text[:upto])
        if not cleaned.startswith(self.stored):
            return ""
        added, self.stored = cleaned[len(self.stored) :], cleaned
        return added


class Events:
    """`listeners` hear of each event that this process adds, once it is stored."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._streams: dict[str, _Stream] = {}
        self.listeners: list[Callable[[Event], None]] = []

    def add(self, run: str, kind: str, /, **data: Any) -> Event:
        """Secrets are taken out of `data`."""
        data = self._db.scrubbed(data)
        with self._db.write():
            if run in self._streams and (kind != "text" or data["step"] != self._streams[run].step):
                self._end_stream(run)
            number = self.last(run) + 1
            text = self._piece(run, number, data) if kind == "text" else self._db.json_for_disk((run, number), data)
            event = self._event(
                self._db.insert("events", run=run, number=number, kind=kind, data=text, at=self._db.now())
            )
            self._db.after_commit(lambda: self._announce(event))
        return event

    def after(self, run: str, number: int = 0) -> list[Event]:
        rows = self._db.rows("select * from events where run = ? and number > ? order by number", run, number)
        return [self._event(row) for row in rows]

    def last(self, run: str) -> int:
        return int(self._db.rows("select coalesce(max(number), 0) as last from events where run = ?", run)[0]["last"])

    def _announce(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def _piece(self, run: str, number: int, data: dict[str, Any]) -> str:
        """A secret may lie across pieces, so the disk gets streamed text a whole line at a time."""
        stream = self._streams.setdefault(run, _Stream(data["step"], lambda text: redact(self._db.scrub(text))))
        stream.text += data["delta"]
        lines = stream.more(stream.text.rindex("\n") + 1) if "\n" in data["delta"] else ""
        stream.last = data, lines, number
        return self._db.for_disk((run, number), to_json(data), to_json(data | {"delta": lines}))

    def _end_stream(self, run: str) -> None:
        stream = self._streams.pop(run)
        if stream.last and (rest := stream.more(len(stream.text))):
            data, lines, number = stream.last
            stored = self._db.for_disk((run, number), to_json(data), to_json(data | {"delta": lines + rest}))
            self._db.rows("update events set data = ? where run = ? and number = ?", stored, run, number)

    def _event(self, row: Row) -> Event:
        data = json.loads(self._db.as_given((row["run"], row["number"]), row["data"]))
        return Event(row["run"], row["number"], row["kind"], data, moment(row["at"]))
