"""Cuts a memory into the passages that are embedded, so that its end is as findable as its start."""

import re

PASSAGE_CHARS = 600

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


def passage_spans(content: str) -> list[tuple[int, int]]:
    """Start and end of each passage: whole sentences where it can, in pieces of about equal size."""
    spans, start = [], 0
    while (left := len(content) - start) > PASSAGE_CHARS:
        pieces = -(-left // PASSAGE_CHARS)
        end = _break_near(content, start, start + left // pieces)
        spans.append((start, end))
        start = end
    return [*spans, (start, len(content))]


def passages(concept: str, content: str) -> list[str]:
    return [f"{concept}: {content[start:end]}" for start, end in passage_spans(content)]


def _break_near(content: str, start: int, target: int) -> int:
    least, most = (start + target) // 2, start + PASSAGE_CHARS
    breaks = [match.end() for match in _SENTENCE_END.finditer(content, least, most)]
    if breaks:
        return min(breaks, key=lambda position: abs(position - target))
    return content.rfind(" ", least, target) + 1 or target
