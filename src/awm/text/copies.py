"""When two texts are copies. Any sign, capital or space inside a text can carry its meaning, so none is ignored."""

import re
import unicodedata

# After a word. `git add .` and `cd ..` keep theirs.
_FULL_STOP = re.compile(r"(?<=[^\W_])\.\Z")


def canonical(text: str) -> str:
    """The same for two texts that differ only in their line ends, the space around them, or a last full stop."""
    return _FULL_STOP.sub("", unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip())


def wording(concept: str, content: str) -> tuple[str, str]:
    """The same for two memories of which one is a copy of the other. A title may or may not open with a capital."""
    first, space, rest = canonical(concept).partition(" ")
    is_word = len(first) > 1 and first.isalpha() and first.istitle()
    return (first.lower() if is_word else first) + space + rest, canonical(content)
