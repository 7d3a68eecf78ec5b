"""Writes a changed JSON document back into its text. What did not change keeps its spelling and its layout."""

import json
import re
from dataclasses import dataclass
from typing import Any

from awm.setup.formats import blocks

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"[\r\n]([ \t]+)\S")
# Python would read NaN as a number that does not equal itself.
_DECODER = json.JSONDecoder(parse_constant=str)


@dataclass
class _Member:
    """`lead` is the space before it, and `head` its key and colon."""

    lead: str
    head: str
    key: str | None
    value: Any
    source: str


def load(text: str) -> dict[str, Any]:
    try:
        document = _DECODER.decode(text) if text.strip() else {}
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(document, dict):
        raise ValueError("it holds no JSON object")
    return document


def dump(text: str, document: dict[str, Any]) -> str:
    if (old := load(text)) == document:
        return text
    end, indent, source = blocks.line_end(text), _INDENT.search(text), text.strip()
    patched = _Writer(indent[1] if indent else "  ").patched(source or "{}", old, document, end)
    return text.replace(source, patched, 1) if source else patched + end


@dataclass
class _Writer:
    """A `margin` is the line end and the indentation of a value's line. It is empty within a one-line value."""

    indent: str

    def patched(self, source: str, old: Any, new: Any, margin: str) -> str:
        if old == new:
            return source
        if not (isinstance(old, dict | list) and type(old) is type(new) and old and new):
            return self._fresh(new, margin)
        members, tail = _members(source)
        kept = self._object(members, new) if isinstance(new, dict) else self._array(members, new)
        leads = [member.lead for member in members]
        usual = leads[-1] or (" " if members[0].head.endswith(" ") or not members[0].head else "")
        leads += [usual] * len(kept)
        return source[0] + ",".join(lead + each for lead, each in zip(leads, kept, strict=False)) + tail

    def _object(self, members: list[_Member], new: dict[str, Any]) -> list[str]:
        # Of two members with one key, the last counts.
        counting = {member.key: member for member in members}
        kept = [
            each.head + self.patched(each.source, each.value, new[each.key], _margin(each))
            if counting[each.key] is each
            else each.head + each.source
            for each in members
            if each.key in new
        ]
        margin = _margin(members[-1])
        return kept + [f"{json.dumps(key)}: {self._fresh(new[key], margin)}" for key in new if key not in counting]

    def _array(self, members: list[_Member], new: list[Any]) -> list[str]:
        margin = _margin(members[-1])
        return [
            next((each.source for each in members if each.value == value), None) or self._fresh(value, margin)
            for value in new
        ]

    def _fresh(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.indent if margin else None, ensure_ascii=False).replace("\n", margin)


def _margin(member: _Member) -> str:
    found = re.search(r"(?:\r\n|\n|\r)[ \t]*\Z", member.lead)
    return found[0] if found else ""


def _members(source: str) -> tuple[list[_Member], str]:
    """Of a valid object or array that is not empty. With them comes the text after the last."""
    members, at = [], 1
    while True:
        start = value_at = _after_space(source, at)
        key = None
        if source[0] == "{":
            key, key_end = _DECODER.raw_decode(source, start)
            value_at = _after_space(source, _after_space(source, key_end) + 1)
        value, end = _DECODER.raw_decode(source, value_at)
        members.append(_Member(source[at:start], source[start:value_at], key, value, source[value_at:end]))
        at = _after_space(source, end) + 1
        if source[at - 1] != ",":
            return members, source[end:]


def _after_space(source: str, at: int) -> int:
    found = _SPACE.match(source, at)
    return found.end() if found else at
