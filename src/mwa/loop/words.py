"""Comparing texts by their words, where a model would be too slow or too sure."""

import re
from collections import Counter
from collections.abc import Sequence

import Stemmer

_WORD = re.compile(r"\w+(?:[.:-]\d+)*")
_EMPTY = re.compile(
    r"an?|the|and|or|but|of|to|in|on|at|by|for|from|with|as|is|are|was|were|be|been|it|its|this|that|these|those"
    r"|i|we|you|my|our|your|me|us|do|does|did|has|have|had|will|can|what|which|how|when|now|please|remember|note|s"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_LINE_CHARS = 300


def words(text: str) -> set[str]:
    """The stems of those that mean something."""
    found = [word for word in _WORD.findall(text[:50_000].lower()) if not _EMPTY.fullmatch(word)]
    return set(Stemmer.Stemmer("english", 0).stemWords(found))


def closest(texts: Sequence[str], cue: str, chars: int, most: int = 3) -> list[str]:
    """The texts that share the rarest words with the cue, each cut to its first line and the lines that share most."""
    wanted = words(cue)
    shared = [words(text) & wanted for text in texts]
    counts = Counter(word for each in shared for word in each)

    def weight(found: set[str]) -> float:
        return sum(1 / counts[word] for word in found if word in counts)

    best = sorted((at for at, each in enumerate(shared) if each), key=lambda at: (-weight(shared[at]), -at))[:most]
    chosen = []
    for at in best:
        lines, room = [line[:_LINE_CHARS] for line in sentences(texts[at])], chars // len(best)
        ranked = sorted(range(len(lines)), key=lambda number: (number > 0, -weight(words(lines[number]))))
        kept = [number for number in ranked if (room := room - len(lines[number]) - 1) >= 0]
        chosen.append("\n".join(lines[number] for number in sorted(kept)))
    return list(filter(None, chosen))


def sentences(text: str) -> list[str]:
    return [sentence for each in _SENTENCE_END.split(text) if (sentence := each.strip())]


def without_code(text: str) -> str:
    return "\n".join(text.split("```")[::2])
