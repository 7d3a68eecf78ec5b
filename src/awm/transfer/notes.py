"""Loose notes, from a table, from JSON or from mem0, whatever their fields are called."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from awm import checks
from awm.errors import InvalidInput
from awm.text import dates
from awm.transfer.cargo import Cargo
from awm.transfer.format import LINKS, Record

# Where a row has several names for one field, the earliest counts.
_NAMES = {
    "content": ("content", "memory", "text", "body", "note", "notes", "description"),
    "concept": ("concept", "title", "subject", "name", "summary"),
    "tags": ("tags", "tag", "labels", "categories", "category", "keywords"),
    "created_at": ("createdat", "created", "date", "timestamp", "datetime", "time", "createddate", "datecreated"),
    "agent": ("userid", "agent", "agentid"),
    "session_id": ("sessionid", "session", "runid"),
    "memory_class": ("memoryclass", "class"),
    "task_priority": ("taskpriority",),
} | {
    field: (field.replace("_", ""),)
    for field in (
        *("id", "workspace", "memory_type", "task_status", "confidence", "salience", "sequence", "metadata"),
        *("retired_at", "retracted_at", "retracted", *LINKS),
    )
}
_KNOWN = {name for names in _NAMES.values() for name in names}
_MEM0_BOOKKEEPING = {"hash", "score", "updatedat", "structuredattributes", "immutable"}
_TIMES = ("created_at", "retired_at", "retracted_at")
_CHOICES = ("memory_class", "memory_type", "task_status", "task_priority")
_NOTHING = ("null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n")


def is_known(name: str) -> bool:
    return _key(name) in _KNOWN


def has_text(names: Iterable[str]) -> bool:
    if isinstance(names, Mapping):
        names = [name for name, value in names.items() if not isinstance(value, list)]
    return any(_key(name) in _NAMES["content"] for name in names)


def read(cargo: Cargo, items: Sequence[tuple[str, Any]]) -> None:
    rows, unused = [], dict[str, None]()
    for place, item in items:
        row = {"content": item} if isinstance(item, str) else item
        if not (isinstance(row, dict) and has_text(row)):
            cargo.remark(place, "Left out a record that has no content.")
            continue
        if "memory" in row and row.keys() & {"user_id", "hash", "metadata"}:
            cargo.kind = "mem0"
        chosen = _chosen(row)
        rows.append((place, {field: row[name] for field, name in chosen.items()}))
        unused |= {name: None for name, value in row.items() if name not in chosen.values() and not _blank(value)}
    if items and not rows:
        raise cargo.refusal(items[0][0], "no record has a field named content, text, note, body or memory.")
    day_first = dates.day_comes_first(row.get(field) for _, row in rows for field in _TIMES)
    for place, row in rows:
        with cargo.at(place):
            record = _record(row, day_first)
        if record.pop("retracted", False):
            record.setdefault("retracted_at", cargo.now)
        cargo.add(place, record)
    if names := [name for name in unused if cargo.kind != "mem0" or _key(name) not in _MEM0_BOOKKEEPING]:
        cargo.remark(None, f"Left out these fields, which a memory does not have: {', '.join(names)[:500]}.")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _blank(value: object) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def _chosen(row: Mapping[str, Any]) -> dict[str, str]:
    """The row's own name for each field that it fills."""
    filled = {_key(name): name for name, value in row.items() if not _blank(value)}
    return {field: filled[name] for field, names in _NAMES.items() for name in reversed(names) if name in filled}


def _record(row: Mapping[str, Any], day_first: bool | None) -> Record:
    record: Record = {"type": "memory"}
    for field, value in row.items():
        if field not in ("concept", "content") and str(value).strip().lower() in _NOTHING:
            continue
        if field in _TIMES:
            record[field] = dates.read(field, value, day_first)
        elif field in _CHOICES:
            record[field] = re.sub("[ -]", "_", str(value).strip().lower())
        elif field in ("confidence", "salience", "sequence"):
            record[field] = _number(field, value)
        elif field == "retracted":
            record[field] = _flag(field, value)
        elif field in ("tags", "metadata"):
            record["tags"] = checks.tags("tags", [*record.get("tags", ()), *_tags(value)])
        else:
            record[field] = str(value).rstrip("\x00").strip() if isinstance(value, str | int | float) else value
    return record


def _number(field: str, value: object) -> float:
    text = unicodedata.normalize("NFKC", str(value)).strip().replace(",", ".")
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError as error:
        raise InvalidInput(f"{field} {text[:40]!r} is not a number.") from error
    if field == "sequence" and re.fullmatch(r"\d+\.\d{3}", text):
        raise InvalidInput(f"{field} {value} is ambiguous. Write it without a separator.")
    return int(number) if number.is_integer() else number


def _flag(field: str, value: object) -> bool:
    text = str(value).strip().lower()
    if text not in ("1", "true", "yes", "y", "0", "false", "no", "n"):
        raise InvalidInput(f"{field} must be true or false.")
    return text[0] in "1ty"


def _tags(value: Any) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            # A list as Python prints it.
            value = [tag.strip(" '\"") for tag in value.strip("[] ").split(",")]
    if isinstance(value, dict):
        value = [f"{name}={each}" for name, each in value.items() if not _blank(each)]
    listed = value if isinstance(value, list) else re.split(r"[,;|\n]", str(value))
    return [str(tag) for tag in listed if not _blank(tag)]
