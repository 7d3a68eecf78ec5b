"""Differences between two wordings that can change the meaning, and that an inference model overlooks.

Only plain lower-case words may be reworded. Whatever else a text holds has to be there again, letter for letter.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import chain, pairwise

from awm.cognition.changes.statements import NUMBER_WORDS, Statement
from awm.text.copies import canonical
from awm.text.terms import STOP_WORDS, stem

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
