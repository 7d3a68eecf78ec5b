"""A source file as sections: one for each definition, and the code between them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from awm.anchors.definitions import members
from awm.ingest.pieces import TARGET_CHARS
from awm.ingest.sections import Section, split

_MAX_DEPTH = 3
_PREAMBLE = re.compile(r"\s*(?:#(?!include|!)|//|/\*|\*|@)")
_IMPORT = re.compile(r"\s*(?:import|from \S+ import|use|using|package|require|#\s*include)\b")
_WORDS = re.compile(r"(?!\s*end\s*$).*\w")


def split_code(text: str, suffix: str) -> list[Section]:
    """A section's one heading is its dotted symbol. What lies outside any definition has none."""
    lines = text.split("\n")
    return [
        replace(piece, headings=(symbol,) if symbol else (), line=span.start + piece.line)
        for symbol, span in _spans(text, lines, suffix, "", range(len(lines)))
        if any(_WORDS.match(lines[at]) and not _IMPORT.match(lines[at]) for at in span)
        for piece in split("\n".join(lines[span.start : span.stop]), markdown=False)
    ]


def _spans(text: str, lines: list[str], suffix: str, owner: str, within: range) -> Iterator[tuple[str, range]]:
    """Covers `within`. A definition that is too long for one section is split at its members."""
    position = within.start
    for symbol, span in members(text, suffix, owner, within):
        # A one-line constant reads better with its neighbours.
        if span.start < position or (len(span) == 1 and "(" not in lines[span.start].partition("=")[0]):
            continue
        start = span.start
        while start > position and _PREAMBLE.match(lines[start - 1]):
            start -= 1
        yield owner, range(position, start)
        if sum(len(lines[at]) for at in span) > TARGET_CHARS and symbol.count(".") < _MAX_DEPTH:
            (_, head), *rest = _spans(text, lines, suffix, symbol, span)
            yield from [(symbol, range(start, head.stop)), *rest]
        else:
            yield symbol, range(start, span.stop)
        position = span.stop
    yield owner, range(position, within.stop)
