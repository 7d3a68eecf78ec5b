"""Where to cut a long stretch of text, so that an edit to one piece leaves the others as they were."""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

MIN_CHARS = 400
TARGET_CHARS = 1_600
# One block, such as a code listing, may be this long before it is cut inside.
WHOLE_BLOCK_CHARS = 3_200
MAX_CHARS = 8_000

# From best to worst: a blank line, a sentence's end, a line's end, a space.
_BREAKS_IN_A_BLOCK = tuple(map(re.compile, (r"\n[ \t]*\n", r"[.!?][ \n]|[。！？]", r"\n", r"\s")))
_SPACE = re.compile(r"\s")
_offset = attrgetter("offset")


class Boundary(NamedTuple):
    """Where a block starts. The higher the cost, the more it belongs with what comes before."""

    offset: int
    cost: int = 0


def cut(text: str, start: int, end: int, boundaries: Sequence[Boundary]) -> Iterator[tuple[int, int]]:
    """Spans that cover `text[start:end]`. The boundaries are in order."""
    while start < end:
        stop = _next_cut(text, start, end, boundaries)
        yield start, stop
        start = stop


def _next_cut(text: str, start: int, end: int, boundaries: Sequence[Boundary]) -> int:
    if end - start <= TARGET_CHARS:
        return end
    earliest, latest = start + MIN_CHARS, min(start + TARGET_CHARS, end - MIN_CHARS // 2)
    first, beyond = bisect_left(boundaries, earliest, key=_offset), bisect_right(boundaries, latest, key=_offset)
    if first < beyond:
        return _choose(text, boundaries[first:beyond])
    block_end = min(boundaries[beyond].offset, end) if beyond < len(boundaries) else end
    if block_end - start <= WHOLE_BLOCK_CHARS:
        return block_end
    for pattern in _BREAKS_IN_A_BLOCK:
        if breaks := [Boundary(match.end()) for match in pattern.finditer(text, earliest, latest)]:
            return _choose(text, breaks)
    limit = min(start + MAX_CHARS, end)
    space = _SPACE.search(text, latest, limit)
    return space.end() if space else limit


def _choose(text: str, candidates: Sequence[Boundary]) -> int:
    """Among the cheapest, let the words there decide, as in content-defined chunking.

    Filling each piece to the brim would move every later cut when one line is added.
    """

    def rank(boundary: Boundary) -> tuple[int, int, int]:
        opening = text[boundary.offset : boundary.offset + 48].partition("\n")[0]
        return boundary.cost, zlib.crc32(opening.encode(errors="replace")), -boundary.offset

    return min(candidates, key=rank).offset
