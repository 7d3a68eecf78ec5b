"""Records as JSON, under their own field names."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from awm.records import Engram, Recall
from awm.text.timestamps import timestamp

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_DERIVED: dict[type, tuple[str, ...]] = {Engram: ("status",), Recall: ("confidence",)}


def to_json(data: object) -> str:
    """All ASCII, so that no stored text can drive a terminal."""
    return json.dumps(data, default=_plain, indent=2)


def as_fields(record: "DataclassInstance") -> dict[str, object]:
    derived = [name for kind, names in _DERIVED.items() if isinstance(record, kind) for name in names]
    return {name: getattr(record, name) for name in [*(field.name for field in fields(record)), *derived]}


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return timestamp(value)
    if is_dataclass(value) and not isinstance(value, type):
        return as_fields(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
