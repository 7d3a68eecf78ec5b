"""Records as JSON, under their own field names."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime

from awm.records import Engram, Recall

_DERIVED: dict[type, tuple[str, ...]] = {Engram: ("status",), Recall: ("confidence",)}


def to_json(data: object) -> str:
    """All ASCII, so that no stored text can drive a terminal."""
    return json.dumps(data, default=_plain, indent=2)


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return timestamp(value)
    if is_dataclass(value):
        names = [*(field.name for field in fields(value)), *_DERIVED.get(type(value), ())]
        return {name: getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
