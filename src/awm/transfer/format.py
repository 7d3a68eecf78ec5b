"""The records of an export. `docs/transfer.md` promises them: a field may be added, and none may change."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from awm import checks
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
from awm.store import moving
from awm.transfer import fields
from awm.transfer.fields import DIGEST, TAGS, TEXT, TIME, Column, Reader, checked, count, listed, name, one_of, text

NAME = "awm"
VERSION = 1

Record = dict[str, Any]


class Part(NamedTuple):
    """A kind of record that is a row of a pool. Its ends and columns are in the order of the table's."""

    table: moving.Table
    ends: tuple[str, ...]
    columns: Mapping[str, Column]


PARTS = {
    "revision": Part(
        moving.REVISIONS,
        ("memory",),
        {"recorded_at": TIME, "origin": Column(one_of(Origin)), "tags": TAGS, "concept": TEXT, "content": TEXT},
    ),
    "edge": Part(
        moving.EDGES,
        ("source", "target"),
        {
            "kind": Column(one_of(EdgeType)),
            "weight": Column(partial(checks.number, most=checks.MAX_INTEGER)),
            "uses": Column(count),
            "created_at": TIME,
            "used_at": TIME,
            "decayed_at": TIME,
        },
    ),
    "conflict": Part(
        moving.CONFLICTS,
        ("older", "newer"),
        {
            "chance": Column(checks.number),
            "flagged": Column(checks.flag, bool),
            "noticed_at": TIME,
            "dismissed_at": TIME._replace(required=False),
        },
    ),
    "section": Part(moving.SECTIONS, ("memory",), {"document": DIGEST}),
    "capture": Part(moving.CAPTURED, ("memory",), {"digest": DIGEST}),
    "pin": Part(moving.PINS, ("memory",), {"kind": Column(one_of(PinKind)), "pattern": TEXT, "marked_at": TIME}),
    "source": Part(moving.SOURCES, (), {"digest": DIGEST, "progress": TEXT}),
}


def _source(field: str, value: object) -> Source:
    return Source(**checked(value, {"path": text, "line": count}, "path", "line"))


def _features(field: str, value: object) -> Features:
    shares = dict.fromkeys(("surprise", "causal_depth", "resolution_effort"), checks.number)
    return Features(**checked(value, {**shares, "decision_made": checks.flag, "event_type": one_of(EventType)}))


def _reference(field: str, value: object) -> Reference:
    readers: dict[str, Reader] = {"type": one_of(ReferenceType), "id": name, "concept": text, "tags": fields.texts}
    return Reference(**checked(value, readers, "type"))


def _anchor(field: str, value: object) -> Anchor:
    given = checked(value, dict.fromkeys(("path", "symbol", "fingerprint", "commit"), text), "path", "fingerprint")
    return Anchor(symbol=given.pop("symbol", None), commit=given.pop("commit", None), **given)


LINKS = ("supersedes", "superseded_by", "retracted_by", "blocked_by")

MEMORY: dict[str, Reader] = {
    **dict.fromkeys(("id", "agent", "workspace", *LINKS), name),
    **dict.fromkeys(("concept", "content", "session_id", "episode_id", "retired_reason", "branch"), text),
    **dict.fromkeys(("created_at", "recorded_at", "last_accessed", "retired_at", "retracted_at"), checks.moment),
    **dict.fromkeys(("access_count", "useful_count", "unhelpful_count", "ttl_ms"), count),
    **dict.fromkeys(("confidence", "salience"), checks.number),
    **dict.fromkeys(("tags", "reason_codes"), fields.texts),
    "origin": one_of(Origin),
    "memory_class": one_of(MemoryClass),
    "memory_type": one_of(MemoryType),
    "stage": one_of(Stage),
    "task_status": one_of(TaskStatus),
    "task_priority": one_of(Priority),
    "sequence": checks.integer,
    "source": _source,
    "features": _features,
    "references": listed(_reference),
    "anchors": listed(_anchor),
}


def _reply(field: str, value: object) -> Reply:
    return Reply(**checked(value, {"kind": one_of(ReplyKind), "text": text}, "kind", "text"))


def _command(field: str, value: object) -> Command:
    return Command(**checked(value, {"run": text, "error": text, "fixes": checks.flag}, "run"))


TURN: dict[str, Reader] = {
    **dict.fromkeys(("id", "agent", "session", "branch"), name),
    **dict.fromkeys(("prompt", "answer"), text),
    **dict.fromkeys(("files", "read"), fields.texts),
    "at": checks.moment,
    "automated": checks.flag,
    "replies": listed(_reply),
    "commands": listed(_command),
}

CHECKPOINT: dict[str, Reader] = {
    **dict.fromkeys(("current_task", "notes", "session_id", "episode_id"), text),
    **dict.fromkeys(("decisions", "active_files", "next_steps", "related_memory_ids"), fields.texts),
    "agent": name,
    "saved_at": checks.moment,
    "automatic": checks.flag,
}
