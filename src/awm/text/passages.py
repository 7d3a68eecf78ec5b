"""Cuts a memory into the passages that are embedded, so that its end is as findable as its start."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

PASSAGE_CHARS = 600

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


def passages(concept: str, content: str) -> list[str]:
    return [f"{concept}: {content[start:end]}" for start, end in _spans(content)]


def passage_span(content: str, number: int) -> tuple[int, int]:
    """Where that passage starts and ends."""
    return deque(islice(_spans(content), number + 1), maxlen=1)[0]


def _spans(content: str) -> Iterator[tuple[int, int]]:
    """Whole sentences where it can, in pieces of about equal size."""
    start = 0
    while (left := len(content) - start) > PASSAGE_CHARS:
        pieces = -(-left // PASSAGE_CHARS)
        end = _break_near(content, start, start + left // pieces)
        yield start, end
        start = end
    yield start, len(content)


def _break_near(content: str, start: int, target: int) -> int:
    least, most = (start + target) // 2, start + PASSAGE_CHARS
    breaks = [match.end() for match in _SENTENCE_END.finditer(content, least, most)]
    if breaks:
        return min(breaks, key=lambda position: abs(position - target))
    return content.rfind(" ", least, target) + 1 or target
