"""How each kind of value is written to an export, and checked and cleaned of secrets on its way back."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from awm import checks
from awm.errors import InvalidInput
from awm.store.rows import from_millis, to_json, to_millis
from awm.text.redaction import redact
from awm.text.timestamps import timestamp

Reader = Callable[[str, Any], Any]

MAX_ITEMS = 100_000


class Column(NamedTuple):
    """A value that a table holds in another form than an export does."""

    read: Reader
    write: Callable[[Any], object] = lambda value: value
    required: bool = True


def text(field: str, value: object, most: int = checks.MAX_CONTENT_CHARS) -> str:
    """It may be empty. What a database cannot hold is replaced, which is better than losing the rest."""
    return redact(checks.NOT_TEXT.sub("\ufffd", checks.string(field, value, most)))


def name(field: str, value: object) -> str:
    return checks.name(field, text(field, value))


def texts(field: str, value: Any) -> tuple[str, ...]:
    return tuple(cleaned for each in checks.items(field, value, MAX_ITEMS) if (cleaned := text(field, each)).strip())


def one_of(literal: object) -> Reader:
    return partial(checks.choice, literal=literal)


def listed(read: Reader) -> Reader:
    return lambda field, value: tuple(read(field, each) for each in checks.items(field, value, MAX_ITEMS))


def count(field: str, value: object) -> int:
    return checks.integer(field, value, 0)


def checked(given: object, readers: Mapping[str, Reader], *required: str) -> dict[str, Any]:
    """The fields that are given. One that we do not know is a later version's, and is passed over."""
    if not isinstance(given, Mapping):
        raise InvalidInput(f"expected an object with {', '.join(required or readers)}.")
    for field in required:
        if given.get(field) is None:
            raise InvalidInput(f"{field} is missing.")
    return {field: read(field, given[field]) for field, read in readers.items() if given.get(field) is not None}


def plain(value: Any) -> object:
    """For `json.dumps`."""
    return timestamp(value) if isinstance(value, datetime) else asdict(value)


def _digest(field: str, value: object) -> int:
    if not re.fullmatch("[0-9a-f]{16}", digits := checks.string(field, value)):
        raise InvalidInput(f"{field} must be 16 hexadecimal digits.")
    return int.from_bytes(bytes.fromhex(digits), signed=True)


TEXT = Column(text)
TIME = Column(
    lambda field, value: to_millis(checks.moment(field, value)), lambda millis: timestamp(from_millis(millis))
)
TAGS = Column(lambda field, value: to_json(texts(field, value)), json.loads)
# As a number, most JSON readers would round it.
DIGEST = Column(_digest, lambda number: number.to_bytes(8, signed=True).hex())
