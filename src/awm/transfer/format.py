"""How each kind of value is written to an export, and checked and cleaned of secrets on its way back.

The records of an export. `docs/transfer.md` promises them: a field may be added, and none may change.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from awm import validation
from awm.errors import InvalidInput
from awm.records import (
    Anchor,
    Command,
    EdgeType,
    EventType,
    Features,
    MemoryClass,
    MemoryType,
    Origin,
    PinKind,
    Priority,
    Reference,
    ReferenceType,
    Reply,
    ReplyKind,
    Source,
    Stage,
    TaskStatus,
)
from awm.store import transfer
from awm.store.rows import from_millis, to_json, to_millis
from awm.text.dates import timestamp
from awm.text.redaction import redact, redact_stored

Reader = Callable[[str, Any], Any]

MAX_ITEMS = 100_000

NAME = "awm"
VERSION = 1

Record = dict[str, Any]


LINKS = ("supersedes", "superseded_by", "retracted_by", "blocked_by")


class Column(NamedTuple):
    """A value that a table holds in another form than an export does."""

    read: Reader
    write: Callable[[Any], object] = lambda value: value
    required: bool = True


def text(field: str, value: object, clean: Callable[[str], str] = redact) -> str:
    """It may be empty. What a database cannot hold is replaced, which is better than losing the rest."""
    return clean(validation.NOT_TEXT.sub("\ufffd", validation.string(field, value, validation.MAX_CONTENT_CHARS)))


def name(field: str, value: object) -> str:
    return validation.name(field, text(field, value))


def texts(field: str, value: Any, clean: Callable[[str], str] = redact) -> tuple[str, ...]:
    return tuple(
        cleaned for each in validation.items(field, value, MAX_ITEMS) if (cleaned := text(field, each, clean)).strip()
    )


def one_of(literal: object) -> Reader:
    return partial(validation.choice, literal=literal)


def listed(read: Reader) -> Reader:
    return lambda field, value: tuple(read(field, each) for each in validation.items(field, value, MAX_ITEMS))


def count(field: str, value: object) -> int:
    return validation.integer(field, value, 0)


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
    if not re.fullmatch("[0-9a-f]{16}", digits := validation.string(field, value)):
        raise InvalidInput(f"{field} must be 16 hexadecimal digits.")
    return int.from_bytes(bytes.fromhex(digits), signed=True)


_stored_text, _stored_texts = partial(text, clean=redact_stored), partial(texts, clean=redact_stored)

TEXT = Column(text)
WORDING = Column(_stored_text)
TIME = Column(
    lambda field, value: to_millis(validation.moment(field, value)), lambda millis: timestamp(from_millis(millis))
)


TAGS = Column(lambda field, value: to_json(_stored_texts(field, value)), json.loads)


# As a number, most JSON readers would round it.
DIGEST = Column(_digest, lambda number: number.to_bytes(8, signed=True).hex())


class Part(NamedTuple):
    """A kind of record that is a row of a pool. Its ends and columns are in the order of the table's."""

    table: transfer.Table
    ends: tuple[str, ...]
    columns: Mapping[str, Column]


PARTS = {
    "revision": Part(
        transfer.REVISIONS,
        ("memory",),
        {"recorded_at": TIME, "origin": Column(one_of(Origin)), "tags": TAGS, "concept": WORDING, "content": WORDING},
    ),
    "edge": Part(
        transfer.EDGES,
        ("source", "target"),
        {
            "kind": Column(one_of(EdgeType)),
            "weight": Column(partial(validation.number, most=validation.MAX_INTEGER)),
            "uses": Column(count),
            "created_at": TIME,
            "used_at": TIME,
            "decayed_at": TIME,
        },
    ),
    "conflict": Part(
        transfer.CONFLICTS,
        ("older", "newer"),
        {
            "chance": Column(validation.number),
            "flagged": Column(validation.flag, bool),
            "noticed_at": TIME,
            "dismissed_at": TIME._replace(required=False),
        },
    ),
    "section": Part(transfer.SECTIONS, ("memory",), {"document": DIGEST}),
    "capture": Part(transfer.CAPTURED, ("memory",), {"digest": DIGEST}),
    "pin": Part(transfer.PINS, ("memory",), {"kind": Column(one_of(PinKind)), "pattern": TEXT, "marked_at": TIME}),
    "source": Part(transfer.SOURCES, (), {"digest": DIGEST, "progress": TEXT}),
}


def _source(field: str, value: object) -> Source:
    return Source(**checked(value, {"path": text, "line": count}, "path", "line"))


def _features(field: str, value: object) -> Features:
    shares = dict.fromkeys(("surprise", "causal_depth", "resolution_effort"), validation.number)
    return Features(**checked(value, {**shares, "decision_made": validation.flag, "event_type": one_of(EventType)}))


def _reference(field: str, value: object) -> Reference:
    readers: dict[str, Reader] = {"type": one_of(ReferenceType), "id": name, "concept": text, "tags": texts}
    return Reference(**checked(value, readers, "type"))


def _anchor(field: str, value: object) -> Anchor:
    given = checked(value, dict.fromkeys(("path", "symbol", "fingerprint", "commit"), text), "path", "fingerprint")
    return Anchor(symbol=given.pop("symbol", None), commit=given.pop("commit", None), **given)


MEMORY: dict[str, Reader] = {
    **dict.fromkeys(("id", "agent", "workspace", *LINKS), name),
    **dict.fromkeys(("concept", "content", "session_id", "episode_id", "retired_reason", "branch"), text),
    **dict.fromkeys(("created_at", "recorded_at", "last_accessed", "retired_at", "retracted_at"), validation.moment),
    **dict.fromkeys(("access_count", "useful_count", "unhelpful_count", "ttl_ms"), count),
    **dict.fromkeys(("confidence", "salience"), validation.number),
    **dict.fromkeys(("tags", "reason_codes"), texts),
    "origin": one_of(Origin),
    "memory_class": one_of(MemoryClass),
    "memory_type": one_of(MemoryType),
    "stage": one_of(Stage),
    "task_status": one_of(TaskStatus),
    "task_priority": one_of(Priority),
    "sequence": validation.integer,
    "source": _source,
    "features": _features,
    "references": listed(_reference),
    "anchors": listed(_anchor),
}
# From one of our own stores or exports, whose notes must come back whole.
OWN_MEMORY = MEMORY | dict.fromkeys(("concept", "content", "retired_reason"), _stored_text) | {"tags": _stored_texts}


def _reply(field: str, value: object) -> Reply:
    return Reply(**checked(value, {"kind": one_of(ReplyKind), "text": text}, "kind", "text"))


def _command(field: str, value: object) -> Command:
    return Command(**checked(value, {"run": text, "error": text, "fixes": validation.flag}, "run"))


TURN: dict[str, Reader] = {
    **dict.fromkeys(("id", "agent", "session", "branch"), name),
    **dict.fromkeys(("prompt", "answer"), text),
    **dict.fromkeys(("files", "read"), texts),
    "at": validation.moment,
    "automated": validation.flag,
    "replies": listed(_reply),
    "commands": listed(_command),
}


CHECKPOINT: dict[str, Reader] = {
    **dict.fromkeys(("current_task", "notes", "session_id", "episode_id"), text),
    **dict.fromkeys(("decisions", "active_files", "next_steps", "related_memory_ids"), texts),
    "agent": name,
    "saved_at": validation.moment,
    "automatic": validation.flag,
}
