"""A document as sections small enough to recall, each with the headings above it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from awm.ingest.front_matter import FrontMatter, read_front_matter
from awm.ingest.outline import MAX_HEADING_CHARS, Heading, Outline, line_starts, outline_markdown, outline_plain
from awm.ingest.pieces import cut
from awm.records import Anchor

_ONLY_RULES = re.compile(r"[\s*_=-]*")


@dataclass(frozen=True, slots=True)
class Section:
    """`text` is verbatim and starts on `line`, counted from 1. The pieces of a long section share their headings."""

    headings: tuple[str, ...]
    line: int
    text: str
    tags: tuple[str, ...] = ()
    anchors: tuple[Anchor, ...] = ()


def split(text: str, *, markdown: bool) -> list[Section]:
    """Split Markdown at its headings, and whatever is still long between its blocks or paragraphs."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    front = read_front_matter(text) if markdown else FrontMatter()
    outline = outline_markdown(text, front.end) if markdown else outline_plain(text)
    has_h1 = any(heading.level == 1 for heading in outline.headings)
    top = (front.title[:MAX_HEADING_CHARS],) if front.title and not has_h1 else ()
    lines = line_starts(text)
    return [
        Section((*top, *path), bisect_right(lines, offset), body, front.tags)
        for path, offset, body in _walk(text, 0 if front.broken else front.end, outline)
    ]


def _walk(text: str, start: int, outline: Outline) -> Iterator[tuple[tuple[str, ...], int, str]]:
    """The heading path, offset and text of each piece."""
    stops = [*outline.headings, Heading(level=0, title="", start=len(text), end=len(text))]
    above: list[Heading] = []
    for following in stops:
        path = tuple(heading.title for heading in above if heading.title)
        pieces = list(_pieces(text, start, following.start, outline))
        yield from ((path, offset, body) for offset, body in pieces)
        # With neither a body nor a subsection to carry its words, a heading is its own text.
        if not pieces and above and following.level <= above[-1].level and path:
            yield path, above[-1].start, path[-1]
        above = [*(heading for heading in above if heading.level < following.level), following]
        start = following.end


def _pieces(text: str, start: int, end: int, outline: Outline) -> Iterator[tuple[int, str]]:
    for first, last in cut(text, start, end, outline.boundaries):
        piece = text[first:last].rstrip()
        if not _ONLY_RULES.fullmatch(piece):
            # Blank lines go, but the first line keeps its indentation.
            blank = piece.rfind("\n", 0, len(piece) - len(piece.lstrip())) + 1
            yield first + blank, piece[blank:]
