"""Tells what a source is by its content, and reads it."""

import json
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from awm.errors import InvalidInput
from awm.settings import user_path
from awm.store import foreign, open_database
from awm.store.database import Database
from awm.store.pools import EVERYONE
from awm.store.sqlite import SqliteDatabase
from awm.text.decoding import decode
from awm.transfer import documents, exporting, format, notes, original, tables
from awm.transfer.cargo import Cargo, Owners

_LISTINGS = ("results", "memories", "notes", "items", "data")


def read(source: str, owners: Owners, now: datetime, encoding: str | None) -> Cargo:
    if "://" in source:
        with closing(open_database(source)) as database:
            cargo = Cargo(database.description, owners, now)
            _read_store(cargo, database)
        return cargo
    cargo, file = Cargo(source, owners, now), user_path(source)
    try:
        with file.open("rb") as opened:
            data = opened.read(len(foreign.SIGNATURE))
            data += b"" if data == foreign.SIGNATURE else opened.read()
    except OSError as error:
        raise cargo.refusal(None, f"{error.strerror}.") from error
    if data == foreign.SIGNATURE:
        _read_database(cargo, file)
    else:
        _read_text(cargo, data, encoding)
    return cargo


def _read_database(cargo: Cargo, file: Path) -> None:
    with foreign.copied(file) as copy:
        if found := foreign.original_tables(copy, cargo.source):
            original.read_database(cargo, found)
        else:
            with closing(SqliteDatabase(copy)) as database:
                _read_store(cargo, database)


def _read_store(cargo: Cargo, database: Database) -> None:
    cargo.kind = "store"
    with database.read() as tx:
        for record in exporting.records(tx, EVERYONE):
            cargo.add(f"{record['type']} {record.get('id', '')}".strip(), json.loads(exporting.as_json(record)))


def _read_text(cargo: Cargo, data: bytes, encoding: str | None) -> None:
    try:
        text = decode(data, encoding)
    except InvalidInput as error:
        raise cargo.refusal(None, str(error)) from error
    if not text.strip():
        raise cargo.refusal(None, "the file is empty.")
    if (bare := documents.as_json(text)) is None:
        notes.read(cargo, list(tables.read(cargo, text)))
        return
    values = documents.read(cargo, bare)
    first = next(values)
    if _is_header(first[1]):
        _read_export(cargo, chain([first], values))
        return
    found = [first, *values]
    if any(isinstance(value, dict) and value.get("type") == "end" and "records" in value for _, value in found):
        raise cargo.refusal(first[0], "the start of this export is missing. Export again.")
    if all(original.is_export(value) for _, value in found):
        for _, value in found:
            original.read_export(cargo, value)
    else:
        notes.read(cargo, [item for each in found for item in _items(*each)])


def _is_header(record: object) -> bool:
    return isinstance(record, dict) and record.get("format") == format.NAME


def _read_export(cargo: Cargo, values: Iterator[tuple[str, Any]]) -> None:
    cargo.kind = "export"
    count: int | None = None
    for place, record in values:
        if not isinstance(record, dict) or (count is None) != _is_header(record):
            raise cargo.refusal(place, "this is not a record of the export. Export again.")
        if count is None:
            if record.get("version") not in range(1, format.VERSION + 1):
                raise cargo.refusal(place, f"this awm reads exports up to version {format.VERSION}. Upgrade it.")
            count = 0
        elif record.get("type") == "end":
            if not isinstance(written := record.get("records"), int) or count < written:
                raise cargo.refusal(place, f"the export had {written} records, and {count} are left. Export again.")
            count = None
        else:
            cargo.add(place, record)
            count += 1
    if count is not None:
        raise cargo.refusal(place, "the export is cut off after this line: it has no closing record. Export again.")


def _items(place: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict) and not notes.has_text(value):
        value = next((value[key] for key in _LISTINGS if isinstance(value.get(key), list)), value)
    return [(getattr(item, "place", place), item) for item in (value if isinstance(value, list) else [value])]
