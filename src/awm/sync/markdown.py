"""A page as Markdown: written in one way, and read in the many ways in which people save it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import yaml

from awm import checks
from awm.errors import InvalidInput
from awm.records import MemoryClass, MemoryType
from awm.sync import markers, pages
from awm.sync.pages import Page, PageStatus
from awm.text import dates
from awm.text.printable import printable
from awm.writing import notes

_OPENING = re.compile(r"\s*---[ \t]*\n(?=\s*(?:[\w\"' -]+:|#|---))")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_HEADING = re.compile(r"\s*#[ \t]+(\S[^\n]*)")
_MAX_HEADER_CHARS = 200_000


class Damage(InvalidInput):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def render(page: Page) -> str:
    fields = {
        "date": page.date and page.date.date(),
        "status": page.status != "current" and page.status,
        "reason": page.reason,
        "conflicts": page.rival,
        "class": page.memory_class,
        "type": page.memory_type != "unclassified" and page.memory_type,
        "tags": list(page.tags),
    }
    given = {key: value for key, value in fields.items() if value}
    header = yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=_MAX_HEADER_CHARS)
    text = markers.escaped(page.text)
    # Every line changes, so git cannot merge a retraction with somebody's new text, and retract that unseen.
    if page.retracted:
        text = "\n".join(f"> {line}".rstrip() for line in text.split("\n"))
    # A control character would make it a binary file to git, and could hide text from a reviewer.
    return printable(f"---\n{header}---\n\n# {page.title}\n\n{text}\n")


def parse(text: str, name: str, *, is_side: bool = False) -> Page:
    """The page, without its secrets. One side of a git conflict may have been given the other's front matter."""
    if line := markers.first_line(text):
        raise Damage(line, "Git's conflict markers are in it. Resolve them, or sync with --keep-both to review both.")
    fields, start = _front_matter(text)
    heading = None if "title" in fields else _HEADING.match(text, start)
    body = pages.trimmed(text[heading.end() if heading else start :])
    if fields.get("status") == "retracted":
        if all(line.startswith(">") for line in body.split("\n")):
            body = pages.trimmed(re.sub("(?m)^> ?", "", body))
        elif is_side:
            fields |= {"status": "current", "reason": None}
    body = markers.unescaped(body)
    line = text.count("\n", 0, heading.end() if heading else start) + 1
    if not body:
        raise Damage(line, "The note has no text. Write some below its title, or delete the file.")
    try:
        fields.setdefault("title", _title(heading[1] if heading else PurePosixPath(name).stem.replace("-", " ")))
        page = Page(text=pages.trimmed(notes.clean_text("The text", body, checks.MAX_CONTENT_CHARS)), **fields)
    except InvalidInput as error:
        raise Damage(line, str(error)) from error
    return replace(page, tags=tuple(tag for tag in page.tags if not _is_local(tag)))


def _is_local(tag: str) -> bool:
    return tag.startswith(notes.SESSION_TAG) or tag == notes.LOW_SALIENCE_TAG


def _front_matter(text: str) -> tuple[dict[str, Any], int]:
    """The page's fields that it gives, and where it ends."""
    if not (opening := _OPENING.match(text)):
        return {}, 0
    first_line = text.count("\n", 0, opening.end()) + 1
    closing = _CLOSING.search(text, opening.end())
    if not closing or closing.start() > _MAX_HEADER_CHARS:
        raise Damage(first_line - 1, "The front matter that opens here is never closed. End it with a line of ---.")
    fields: dict[str, Any] = {}
    for key, node in _entries(text[opening.end() : closing.start()], first_line):
        if (spelled := key.value.strip().casefold()) in _FIELDS and node.value not in ("", "~", "null", []):
            field, read = _FIELDS[spelled]
            line = first_line + key.start_mark.line
            if field in fields:
                raise Damage(line, f"{spelled} is given twice. Keep one.")
            try:
                fields[field] = read(_value(spelled, node))
            except InvalidInput as error:
                raise Damage(line, str(error)) from error
    return fields, closing.end()


def _entries(source: str, first_line: int) -> list[tuple[yaml.Node, yaml.Node]]:
    try:
        # Nodes know their lines, and nothing is built from them: no alias is expanded, and no tag runs.
        root = yaml.compose(source, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it cannot be read"
        advice = "Put quotes around a value that holds a colon."
        line = first_line + (mark.line if mark else 0)
        raise Damage(line, f"The front matter is not YAML: {problem}. {advice}") from error
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise Damage(first_line, "The front matter must be lines of `key: value`.")
    return [(key, node) for key, node in root.value if isinstance(key, yaml.ScalarNode)] if root else []


def _value(key: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value.strip()
    if key == "tags" and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    raise InvalidInput(f"{key} must be {'a list of words' if key == 'tags' else 'text'}.")


def _title(value: str) -> str:
    return " ".join(notes.clean_text("title", value, checks.MAX_CONCEPT_CHARS).split())


def _tags(value: str | list[str]) -> tuple[str, ...]:
    listed = re.split("[,;]", value) if isinstance(value, str) else value
    return notes.clean_tags("tags", [tag for tag in listed if tag.strip()])


_FIELDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "title": ("title", _title),
    "tags": ("tags", _tags),
    "class": ("memory_class", lambda value: checks.choice("class", value.casefold(), MemoryClass)),
    "type": ("memory_type", lambda value: checks.choice("type", value.casefold(), MemoryType)),
    "status": ("status", lambda value: checks.choice("status", value.casefold(), PageStatus)),
    "date": ("date", lambda value: dates.read("date", value)),
    "reason": ("reason", notes.clean_reason),
    "conflicts": ("rival", lambda value: checks.text("conflicts", value)),
}
