"""Edits JSON, Markdown and TOML, and leaves every other character as it was. Bad text raises `ValueError`."""

import json
import re
import tomllib
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

Span = tuple[int, int]

BEGIN = "<!-- awm:begin -->"
END = "<!-- awm:end -->"
HEADING = "## Memory (AWM)"

_LINE_END = re.compile(r"\r\n|\n|\r")
_LAST_LINE_END = re.compile(r"(?:\r\n|\n|\r)\Z")
_BLANK_LAST_LINE = re.compile(r"(?:(?<=\n)\r?\n|(?<=\r)\r)\Z")

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"[\r\n]([ \t]+)\S")
# Python would read NaN as a number that does not equal itself.
_DECODER = json.JSONDecoder(parse_constant=str)


_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_NEXT_SECTION = re.compile(r"#{1,2}\s")


def load(text: str) -> dict[str, Any]:
    try:
        document = _DECODER.decode(text) if text.strip() else {}
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(document, dict):
        raise ValueError("it holds no JSON object")
    return document


def dump(text: str, document: dict[str, Any]) -> str:
    """Writes a changed JSON document back into its text. What did not change keeps its spelling and its layout."""
    if (old := load(text)) == document:
        return text
    end, indent, source = _line_end(text), _INDENT.search(text), text.strip()
    patched = _JsonWriter(indent[1] if indent else "  ").patched(source or "{}", old, document, end)
    return text.replace(source, patched, 1) if source else patched + end


def with_section(text: str, body: str) -> str:
    """Markdown with our marked section. The original AWM's has the same heading and no marks, and is replaced too."""
    spans = _marked(text) or _unmarked(text)
    changed = _put(text, spans, f"{BEGIN}\n{HEADING}\n\n{body}\n{END}")
    if not _marked(changed):
        raise ValueError("a code fence in it is never closed")
    return changed


def without_section(text: str) -> str:
    return _put(text, _marked(text), None)


def without_original(text: str) -> str:
    return text if _marked(text) else _put(text, _unmarked(text), None)


def table(text: str, parent: str, name: str) -> Any:
    try:
        tables = tomllib.loads(text).get(parent, {})
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(tables, dict):
        raise ValueError(f"{parent} is not a table")
    return tables.get(name)


def with_table(text: str, parent: str, name: str, value: dict[str, Any] | None) -> str:
    """TOML with one table set. `None` removes it."""
    if table(text, parent, name) == value:
        return text
    for edit in (_by_lines, _by_tree):
        try:
            changed = edit(text, parent, name, value)
            if table(changed, parent, name) == value and _rest(changed, parent, name) == _rest(text, parent, name):
                return changed
        except (tomllib.TOMLDecodeError, TOMLKitError, RecursionError):
            continue
    raise ValueError(f"{parent} is written in a form that cannot be edited safely")


def _line_end(text: str) -> str:
    found = _LINE_END.search(text)
    return found[0] if found else "\n"


def _lines(text: str) -> list[tuple[int, str]]:
    """Where each starts, and its text without the line end."""
    return [(found.start(), found[0]) for found in re.finditer(r"[^\r\n]+", text)]


def _put(text: str, spans: list[Span], block: str | None) -> str:
    """The block takes the place of the first span, and the others go. A span has no final line end.

    With no span, it is added to the end in such a way that taking it out gives the text back.
    """
    end = _line_end(text)
    for span in reversed(spans if block is None else spans[1:]):
        text = _cut(text, span)
    if block is None:
        return text
    block = block.replace("\n", end)
    if spans:
        return text[: spans[0][0]] + block + text[spans[0][1] :]
    if not text:
        return block + end
    return text + end + block + end if _LAST_LINE_END.search(text) else text + end + end + block


def _cut(text: str, span: Span) -> str:
    before, after = _BLANK_LAST_LINE.sub("", text[: span[0]]), text[span[1] :]
    return before + _LINE_END.sub("", after, count=1) if after else _LAST_LINE_END.sub("", before)


@dataclass
class _Member:
    """`lead` is the space before it, and `head` its key and colon."""

    lead: str
    head: str
    key: str | None
    value: Any
    source: str


@dataclass
class _JsonWriter:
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


def _marked(text: str) -> list[Span]:
    marks = [(at, line) for at, line, is_code in _markdown_lines(text) if not is_code and line.strip() in (BEGIN, END)]
    if [line.strip() for _, line in marks] != [BEGIN, END] * (len(marks) // 2):
        raise ValueError(f"its marks {BEGIN} and {END} do not pair up")
    return [(start, last + len(line)) for (start, _), (last, line) in zip(marks[::2], marks[1::2], strict=True)]


def _unmarked(text: str) -> list[Span]:
    spans: list[Span] = []
    inside = False
    for at, line, is_code in _markdown_lines(text):
        if not is_code and _NEXT_SECTION.match(line) and (inside := line.rstrip() == HEADING):
            spans.append((at, at))
        if inside:
            spans[-1] = (spans[-1][0], at + len(line))
    return spans


def _markdown_lines(text: str) -> list[tuple[int, str, bool]]:
    """Each with its start, and whether it is inside fenced code."""
    found, fence = [], ""
    for at, line in _lines(text):
        found.append((at, line, bool(fence)))
        if mark := _FENCE.match(line.strip()):
            fence = mark[0] if not fence else "" if line.strip() == mark[0] and mark[0].startswith(fence) else fence
    return found


def _by_lines(text: str, parent: str, name: str, value: dict[str, Any] | None) -> str:
    """Tried first, because tomlkit takes the comment above the next table away with this one."""
    ours = re.compile(rf"""\s*\[\s*["']?{re.escape(parent)}["']?\s*\.\s*["']?{re.escape(name)}["']?\s*[.\]]""")
    spans: list[Span] = []
    inside = False
    for at, line in _lines(text):
        if line.lstrip().startswith("[") and (inside := bool(ours.match(line))):
            spans.append((at, at))
        if inside and line.strip() and not line.lstrip().startswith("#"):
            spans[-1] = (spans[-1][0], at + len(line))
    if value is None:
        return _put(text, spans, None)
    rows = [f"{key} = {_inline(each).as_string()}" for key, each in value.items()]
    return _put(text, spans, "\n".join([f"[{parent}.{name}]", *rows]))


def _by_tree(text: str, parent: str, name: str, value: dict[str, Any] | None) -> str:
    """For inline tables and dotted keys."""
    document = tomlkit.parse(text)
    tables = document.setdefault(parent, {})
    tables.pop(name, None)
    if value is not None:
        tables[name] = _inline(value)
    return document.as_string()


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    inline = tomlkit.inline_table()
    inline.update({key: _inline(each) for key, each in value.items()})
    return inline


def _rest(text: str, parent: str, name: str) -> dict[str, Any]:
    # Floats stay text, because nan does not equal itself.
    document = tomllib.loads(text, parse_float=str)
    document.setdefault(parent, {}).pop(name, None)
    return document
