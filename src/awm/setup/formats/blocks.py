"""Lines that are added to the end of a text, in such a way that taking them out gives that text back."""

import re

Span = tuple[int, int]

_LINE_END = re.compile(r"\r\n|\n|\r")
_LAST_LINE_END = re.compile(r"(?:\r\n|\n|\r)\Z")
_BLANK_LAST_LINE = re.compile(r"(?:(?<=\n)\r?\n|(?<=\r)\r)\Z")


def line_end(text: str) -> str:
    found = _LINE_END.search(text)
    return found[0] if found else "\n"


def lines(text: str) -> list[tuple[int, str]]:
    """Where each starts, and its text without the line end."""
    return [(found.start(), found[0]) for found in re.finditer(r"[^\r\n]+", text)]


def put(text: str, spans: list[Span], block: str | None) -> str:
    """The block takes the place of the first span, and the others go. A span has no final line end."""
    end = line_end(text)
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
