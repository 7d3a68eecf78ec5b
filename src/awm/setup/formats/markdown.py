"""Our marked section in a file of instructions."""

import re

from awm.setup.formats import blocks

BEGIN = "<!-- awm:begin -->"
END = "<!-- awm:end -->"
HEADING = "## Memory (AWM)"

_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_NEXT_SECTION = re.compile(r"#{1,2}\s")


def with_section(text: str, body: str) -> str:
    """The original AWM's section has the same heading and no marks, and is replaced too."""
    spans = _marked(text) or _unmarked(text)
    changed = blocks.put(text, spans, f"{BEGIN}\n{HEADING}\n\n{body}\n{END}")
    if not _marked(changed):
        raise ValueError("a code fence in it is never closed")
    return changed


def without_section(text: str) -> str:
    return blocks.put(text, _marked(text), None)


def without_original(text: str) -> str:
    return text if _marked(text) else blocks.put(text, _unmarked(text), None)


def _marked(text: str) -> list[blocks.Span]:
    marks = [(at, line) for at, line, is_code in _lines(text) if not is_code and line.strip() in (BEGIN, END)]
    if [line.strip() for _, line in marks] != [BEGIN, END] * (len(marks) // 2):
        raise ValueError(f"its marks {BEGIN} and {END} do not pair up")
    return [(start, last + len(line)) for (start, _), (last, line) in zip(marks[::2], marks[1::2], strict=True)]


def _unmarked(text: str) -> list[blocks.Span]:
    spans: list[blocks.Span] = []
    inside = False
    for at, line, is_code in _lines(text):
        if not is_code and _NEXT_SECTION.match(line) and (inside := line.rstrip() == HEADING):
            spans.append((at, at))
        if inside:
            spans[-1] = (spans[-1][0], at + len(line))
    return spans


def _lines(text: str) -> list[tuple[int, str, bool]]:
    """Each with its start, and whether it is inside fenced code."""
    found, fence = [], ""
    for at, line in blocks.lines(text):
        found.append((at, line, bool(fence)))
        if mark := _FENCE.match(line.strip()):
            fence = mark[0] if not fence else "" if line.strip() == mark[0] and mark[0].startswith(fence) else fence
    return found
