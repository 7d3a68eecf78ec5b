"""Markdown as plain text with styles beside it, which can be cut anywhere without breaking any markup."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

Style = Literal["bold", "italic", "strikethrough", "code", "pre"]

# The parser drops what is nested deeper than this, and a link's definition.
_DEEPEST = 20
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST}).enable("strikethrough").disable("reference")
_STYLES: dict[str, Style] = {"strong": "bold", "heading": "bold", "em": "italic", "s": "strikethrough"}


@dataclass(frozen=True)
class Span:
    style: Style
    start: int
    end: int


@dataclass(frozen=True)
class Styled:
    text: str = ""
    spans: tuple[Span, ...] = ()

    def __add__(self, other: "Styled") -> "Styled":
        by = len(self.text)
        moved = (Span(span.style, span.start + by, span.end + by) for span in other.spans)
        return Styled(self.text + other.text, (*self.spans, *moved))

    def part(self, start: int, end: int) -> "Styled":
        clipped = (Span(span.style, max(span.start, start) - start, min(span.end, end) - start) for span in self.spans)
        return Styled(self.text[start:end], tuple(span for span in clipped if span.start < span.end))


def verbatim(text: str) -> Styled:
    return Styled(text, (Span("pre", 0, len(text)),))


def from_markdown(markdown: str) -> Styled:
    """A link's address is always spelled out, so that a label cannot hide where it leads."""
    tokens = _PARSER.parse(markdown)
    if any(token.level >= _DEEPEST - 2 for token in tokens):
        return Styled(markdown)
    writer = _Writer()
    for token in tokens:
        for each in (token.children or []) if token.type == "inline" else [token]:
            writer.write(each)
    styled = Styled(writer.text, tuple(writer.spans)).part(0, len(writer.text.rstrip()))
    return styled if styled.text else Styled(markdown)


def units(text: str) -> int:
    """Both services count in UTF-16, where most emoji are two."""
    return len(text.encode("utf-16-le", "replace")) // 2


def pieces(styled: Styled, limit: int, size: Callable[[Styled], int]) -> Iterator[Styled]:
    """Each has a `size` within `limit`, and ends at a paragraph, a line or a word if one is near."""
    start, text = 0, styled.text
    while start < len(text):
        room = limit
        while (found := size(piece := styled.part(start, end := _cut(text, start, room)))) > limit:
            room = max(1, (end - start) * limit // found)
        if piece.text.strip():
            yield piece
        start = end


def _cut(text: str, start: int, room: int) -> int:
    if start + room >= len(text):
        return len(text)
    for gap in ("\n\n", "\n", " "):
        if (at := text.rfind(gap, start + room // 2, start + room)) >= 0:
            return at + len(gap)
    return start + room


class _Writer:
    def __init__(self) -> None:
        self.text, self.spans = "", list[Span]()
        self._opened: list[tuple[int, str]] = []
        self._lists = 0

    def write(self, token: Token) -> None:
        kind = token.type.removesuffix("_open").removesuffix("_close")
        if token.nesting > 0:
            self._open(kind, token)
        elif token.nesting < 0:
            self._close(kind, token)
        elif kind in ("fence", "code_block"):
            # One word after the fence names a language. More are text that was meant to be read.
            first = f"{token.info}\n" if len(token.info.split()) > 1 or not token.content else ""
            self._styled("pre", (first + token.content).removesuffix("\n"))
            self._end_line(2)
        elif kind == "code_inline":
            self._styled("code", token.content)
        elif kind == "image":
            self.text += f"{token.content or 'Image'} ({token.attrs['src']})"
        else:
            self.text += {"softbreak": "\n", "hardbreak": "\n", "hr": "———\n\n"}.get(kind, token.content)

    def _open(self, kind: str, token: Token) -> None:
        self._lists += kind.endswith("_list")
        if kind == "list_item":
            self.text += "   " * (self._lists - 1) + (f"{token.info}. " if token.info else "• ")
        elif kind == "blockquote":
            self.text += "> "
        self._opened.append((len(self.text), str(token.attrs.get("href", ""))))

    def _close(self, kind: str, token: Token) -> None:
        start, address = self._opened.pop()
        self._lists -= kind.endswith("_list")
        if kind in _STYLES:
            self.spans.append(Span(_STYLES[kind], start, len(self.text)))
        if address and self.text[start:] != address.removeprefix("mailto:"):
            self.text += f" ({address})"
        if token.block:
            self._end_line(1 if token.hidden or (self._lists and kind != "paragraph") else 2)

    def _styled(self, style: Style, text: str) -> None:
        self.spans.append(Span(style, len(self.text), len(self.text) + len(text)))
        self.text += text

    def _end_line(self, breaks: int) -> None:
        self.text += "\n" * (breaks - (len(self.text) - len(self.text.rstrip("\n"))))
