"""Reading a prompt as a query: which parts of a long one ask something, and whether a short one leans on the last."""

import re

from awm.text.terms import STOP_WORDS, terms, words

# One vector blurs anything longer.
LONG_CHARS = 400
PART_CHARS = 300
MIN_PART_TERMS = 3
MAX_FOLLOW_UP_TERMS = 4

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_ERROR = re.compile(r"\w(?:Error|Exception)\b|\b(?:error|panic|panicked|fatal)\b", re.IGNORECASE)
_QUESTION = re.compile(r"[?？]\s*$|^(?:who|what|when|where|which|why|how|is|are|do|does|did|can)\b", re.IGNORECASE)
_SAYING = re.compile(
    r"\b(?:think|say|said|tell|told|suggest|recommend|feel|prefer|believe|opinion|view)s?\b", re.IGNORECASE
)
_PRONOUNS = frozenset({"it", "its", "it's", "they", "them", "their", "he", "him", "his", "she", "her"})
_POINTERS = frozenset({"that", "this", "those", "these"})


def telling_parts(prompt: str) -> list[str]:
    """Of a long prompt or a stack trace: its opening, its ending, its last question and its last error."""
    if len(prompt) <= LONG_CHARS:
        return []
    lines = (line.strip() for line in _SENTENCE_END.split(prompt))
    sentences = [line[:PART_CHARS] for line in lines if len(terms(line[:PART_CHARS])) >= MIN_PART_TERMS]
    questions = [sentence for sentence in sentences if sentence.endswith("?")]
    errors = [sentence for sentence in sentences if _ERROR.search(sentence)]
    return list(dict.fromkeys(sentences[:1] + sentences[-1:] + questions[-1:] + errors[-1:]))


def is_follow_up(prompt: str) -> bool:
    """Such as "why was that?" and "who changed it?", but not "the script that deploys"."""
    if len(prompt) > LONG_CHARS or len(terms(prompt)) > MAX_FOLLOW_UP_TERMS:
        return False
    said = [word if word == "IT" else word.lower() for word in words(prompt)]
    return any(
        word in _PRONOUNS or (word in _POINTERS and (at in (0, len(said) - 1) or said[at - 1] in STOP_WORDS))
        for at, word in enumerate(said)
    )


def is_question(prompt: str) -> bool:
    return bool(_QUESTION.search(prompt))


def asks_for_words(prompt: str) -> bool:
    """Such as "what does Ana think?" and "what did Ben say?"."""
    return bool(_SAYING.search(prompt[:LONG_CHARS]))


def without_saying(prompt: str) -> str:
    """People who say what they think seldom use those words."""
    return _SAYING.sub("", prompt)
