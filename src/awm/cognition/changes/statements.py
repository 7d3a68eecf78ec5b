"""A memory's wording, read once for all the comparisons that it takes part in."""

import re
from dataclasses import dataclass

from awm.text.terms import is_identifier, terms, terms_of_word, words

_CHANGE_CUE = re.compile(
    r"\b(?:now|no longer|any ?more|instead|rather than|used to|previously|formerly|from (?:this|next|today)|as of"
    r"|(?:chang|switch|mov|migrat|replac|renam|rais|lower|increas|decreas|reduc|extend|shorten|doubl|halv|bump|upgrad"
    r"|downgrad|dropp|remov|revers|revert|stopp|retir|deprecat|cancell?|postpon|reschedul|updat|correct)ed"
    r"|(?:took|taken|takes) over|(?:up|down) from)\b",
    re.IGNORECASE,
)
_LEAVING = re.compile(
    r"\b(?:(?:switched|moved|migrated) (?:away |over )?(?:from|off)|no longer us(?:e|es|ing)|stopped using|replaced) "
    r"(?P<left>[\w.+#-]+(?: [\w.+#-]+)??)(?: to | with | for |[,;]|\.?$|\. )",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:no|not|never|none|nobody|nothing|neither|cannot|without)\b|n['’]t\b", re.IGNORECASE)
# A question, an exclamation or a feeling. "I moved to Porto." and "Run it before you push." are still statements.
_CHATTER = re.compile(r"\w[!?]+(?:\s|$)|^\W*(?:hey|hi|thanks|wow|yeah|yes|yep|oh|ok|okay|sure)\b", re.IGNORECASE)
NUMBER_WORDS = {
    word: str(value)
    for names in (
        "zero one two three four five six seven eight nine ten eleven twelve",
        "- once twice third fourth fifth sixth seventh eighth ninth tenth",
    )
    for value, word in enumerate(names.split())
} | {"fifteen": "15", "twenty": "20", "thirty": "30", "forty": "40", "fifty": "50", "sixty": "60", "ninety": "90"}
_LONGEST_LABEL = 7
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass(frozen=True, slots=True)
class Statement:
    """`title` and `body` are the stems in order, without stop words, negations and words that announce a change.

    `wording` is every word of the content: "before" and "after" are stop words, yet differ.
    """

    concept: str
    content: str
    title: tuple[str, ...]
    body: tuple[str, ...]
    stems: frozenset[str]
    wording: tuple[str, ...]
    numbers: frozenset[str]
    # What it says was left behind: the "pnpm" of "we switched from pnpm to bun".
    abandoned: frozenset[str]
    announces_change: bool
    negated: bool
    chatter: bool
    about_a_name: bool

    @property
    def text(self) -> str:
        return f"{self.concept}: {self.content}"

    @property
    def is_untitled(self) -> bool:
        """Its title is only its text again, whole or cut short, as that of a quoted sentence is."""
        title, text = words(self.concept), words(self.content)
        return title == text or (len(title) > _LONGEST_LABEL and title[:-1] == text[: len(title) - 1])


def read(concept: str, content: str) -> Statement:
    title, body = _stems(concept), _stems(content)
    written = words(content)
    return Statement(
        concept=concept,
        content=content,
        title=title,
        body=body,
        stems=frozenset(title + body),
        wording=tuple(NUMBER_WORDS.get(word.lower(), word.lower()) for word in written),
        numbers=frozenset(number.lstrip("0") for stem in body for number in _NUMBER.findall(stem)),
        abandoned=frozenset(stem for found in _LEAVING.finditer(content) for stem in terms(found["left"])),
        announces_change=bool(_CHANGE_CUE.search(f"{concept}\n{content}")),
        negated=bool(_NEGATION.search(content)),
        chatter=bool(_CHATTER.search(content)),
        about_a_name=_is_name(concept, written),
    )


def _is_name(concept: str, written: list[str]) -> bool:
    """Whether the title is a proper name that the content spells out, as in an entry on a person or a place."""
    name = [word for word in words(concept.partition("(")[0]) if terms_of_word(word)]
    return 3 * sum(word[0].isupper() and word in written for word in name) >= 2 * len(name) > 0


def _stems(text: str) -> tuple[str, ...]:
    plain = _NEGATION.sub(" ", _CHANGE_CUE.sub(" ", text))
    parts = (part for word in words(plain) for part in ([word] if is_identifier(word) else word.split("-")))
    return tuple(stem for part in parts for stem in terms_of_word(NUMBER_WORDS.get(part.lower(), part)))
