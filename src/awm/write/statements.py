"""A memory's wording, read once for all the comparisons that it takes part in.

Differences between two wordings that can change the meaning, and that an inference model overlooks.

Only plain lower-case words may be reworded. Whatever else a text holds has to be there again, letter for letter.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, pairwise

from awm.text.terms import STOP_WORDS, canonical, is_identifier, stem, terms, terms_of_word, words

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

_PLAIN = re.compile(r"[a-z]+(?:['’-][a-z]+)*|I")
_PAUSE = re.compile(r"(?<=[^\W_])[.,;:]$")
# The function words that a rewording may add or drop. Any other sets a tense, a person, a quantity or a direction.
_FILLERS = frozenset(("a", "an", "the", "is", "are", "be", "do", "does", "has", "have", "we", "there", "that", "of"))
_PREPOSITIONS = frozenset(("by", "to", "in", "on", "at", "as", "for", "with"))
_BEING = frozenset(("is", "are", "be"))
_CLAUSES = re.compile(r"[.,;:]\s|\b(?:and|or|then)\b")
_SAME_FRAME = 0.6
# With fewer stems, a text leans on its title for its subject.
_SELF_CONTAINED = 4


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


def may_restate(old: Statement, new: Statement) -> bool:
    """Whether no difference is in sight. If so, the inference model has the last word."""
    first, second = _tokens(old.content, new.content), _tokens(new.content, old.content)
    return (
        titles_agree(old, new)
        and (old.negated, old.announces_change) == (new.negated, new.announces_change)
        and _literals(first) == _literals(second)
        and _function_words(first) == _function_words(second)
        and _in_order(first, second, _CLAUSES.search(f"{canonical(old.content)} {canonical(new.content)}") is None)
        and _governors_agree(first, second)
        and not _is_edit(first, second)
    )


def titles_agree(old: Statement, new: Statement) -> bool:
    """Whether neither title narrows its text to another subject, as "Staging" or "Preview port" does."""
    texts = f"{old.content} {new.content}"
    said = set(_content(_tokens(old.content, texts) + _tokens(new.content, texts)))
    first, second = (_tokens(each.concept, texts) for each in (old, new))
    if first != second and sorted(first) == sorted(second):
        return False
    titles = _content(first), _content(second)
    added = [[word for word in own if word not in said and word not in other] for own, other in (titles, titles[::-1])]
    if not any(added):
        return True
    if not all(_PLAIN.fullmatch(word) for word in chain(*added)) or len(old.body) < _SELF_CONTAINED:
        return False
    if canonical(old.content) == canonical(new.content) and all(added):
        return False
    # A last word says what kind of note it is, as in "Upload limit". One that stands before or after it narrows it.
    return not any(_narrows(*each) for each in zip(titles, titles[::-1], added, strict=True))


def _narrows(title: Sequence[str], other: Sequence[str], added: Sequence[str]) -> bool:
    return bool(added) and (len(title) == 1 or set(other) <= set(title) or (title[0] in added and title[-1] in other))


def _tokens(text: str, other: str) -> list[str]:
    """A capital that only opens a sentence is dropped, unless the `other` text shows that it matters."""
    telling = {token for token, opens in _split(other) if token.islower() == opens}
    openers = {token for token, opens in _split(other) if opens}
    tokens = []
    for token, opens in _split(text):
        is_name = token in telling or token.lower() in openers
        plain = token.lower() if opens and token[1:] == token[1:].lower() and not is_name else token
        tokens.append(NUMBER_WORDS.get(plain, plain) if plain.isalpha() else plain)
    return tokens


def _split(text: str) -> list[tuple[str, bool]]:
    """Each word with the signs that touch it, and whether it opens a sentence."""
    pieces = canonical(text).split(" ")
    return [
        (_PAUSE.sub("", piece), before.endswith(".") and piece[:1].isalpha())
        for before, piece in pairwise([".", *pieces])
    ]


def _literals(tokens: Sequence[str]) -> list[str]:
    """In order: numbers with their units, names, code and signs."""
    return [
        _stem(token) if len(token) > 3 else token
        for before, token in pairwise(["", *tokens])
        if not _PLAIN.fullmatch(token) or before[-1:].isdigit()
    ]


def _function_words(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if token.lower() in STOP_WORDS - _FILLERS - _PREPOSITIONS]


def _in_order(first: Sequence[str], second: Sequence[str], one_clause: bool) -> bool:
    """Words change places only between a clause and its passive, and cross over the verb just if that has a "by"."""
    other = _content(second)
    places = [other.index(word) for word in dict.fromkeys(_content(first)) if word in other]
    crosses = any(max(places[:at]) > places[at] > min(places[at + 1 :]) for at in range(1, len(places) - 1))
    one_is_passive = one_clause and _BEING.isdisjoint(first) != _BEING.isdisjoint(second)
    return crosses == (("by" in first) != ("by" in second)) and (places == sorted(places) or one_is_passive)


def _governors_agree(first: Sequence[str], second: Sequence[str]) -> bool:
    one, other = _governors(first), _governors(second)
    return all(one[word] == other[word] for word in one.keys() & other.keys())


def _governors(tokens: Sequence[str]) -> dict[str, str]:
    """The function word before each word that has one: "from" the edge, "to" the core."""
    bare = [token for token in tokens if token not in _FILLERS]
    return {_stem(word): before for before, word in pairwise(bare) if before in STOP_WORDS}


def _is_edit(first: Sequence[str], second: Sequence[str]) -> bool:
    """In the same sentence, a word more, less or other makes another fact: "the backup", "the staging backup"."""
    one, other = ([token for token in tokens if token not in _FILLERS] for tokens in (first, second))
    is_same_frame = SequenceMatcher(None, one, other, autojunk=False).ratio() >= _SAME_FRAME
    is_passive = _content(first) != _content(second) and sorted(_content(first)) == sorted(_content(second))
    return is_same_frame and one != other and not is_passive


def _content(tokens: Sequence[str]) -> list[str]:
    return [_stem(token) for token in tokens if token not in STOP_WORDS]


def _stem(token: str) -> str:
    return stem(token) if _PLAIN.fullmatch(token) else token
