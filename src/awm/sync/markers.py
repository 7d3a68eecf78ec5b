"""Git's conflict markers: finding them, taking the two sides apart, and keeping a note's own from passing for them."""

import re

_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
_LOOKALIKE = r"(?=\\*(?:<{7}|>{7}|={7}|\|{7})(?: |$))"
_HUNK = re.compile(
    r"^<{7}(?: [^\n]*)?\n(?P<ours>(?:(?!<{7}|\|{7}|={7}\n)[^\n]*\n)*+)"
    r"(?:\|{7}[^\n]*\n(?:(?!<{7}|={7}\n)[^\n]*\n)*+)?"
    r"={7}\n(?P<theirs>(?:(?!<{7}|>{7})[^\n]*\n)*+)>{7}[^\n]*\n?",
    re.MULTILINE,
)


def first_line(text: str) -> int | None:
    found = _MARKER.search(text)
    return text.count("\n", 0, found.start()) + 1 if found else None


def sides(text: str) -> tuple[str, str]:
    """A hunk that is not whole keeps its markers."""
    return _HUNK.sub(r"\g<ours>", text), _HUNK.sub(r"\g<theirs>", text)


def escaped(text: str) -> str:
    return re.sub(f"(?m)^{_LOOKALIKE}", r"\\", text)


def unescaped(text: str) -> str:
    return re.sub(rf"(?m)^\\{_LOOKALIKE}", "", text)
