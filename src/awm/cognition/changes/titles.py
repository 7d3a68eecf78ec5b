"""The title of a memory's next version. A label ("Upload cap") is kept, and a statement of the old value is not."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from awm.cognition.changes.judgement import MAX_CHARS, Embed, fitted
from awm.text.copies import canonical
from awm.text.excerpts import excerpt
from awm.text.printable import one_line
from awm.text.terms import STOP_WORDS, terms

TITLE_CHARS = 80
GAP = "…"
STATEMENT_AT = 0.5
# A shorter text, such as "Now 4.", does not say what it is about.
MIN_TERMS = 3


def next_title(title: str, old: str, new: str, embed: Embed | None) -> str:
    """`old` and `new` are the two versions' contents. Without `embed`, only their words decide."""
    old, new = old[:MAX_CHARS], new.strip()[:MAX_CHARS]
    own, before, after = _words(title.removesuffix(GAP)), _words(old), _words(new)
    if after[: len(own)] == own:
        return title
    replaced = set(_replaced(own, before, after))
    repeats_old = own == before or (title.endswith(GAP) and before[: len(own) - 1] == own[:-1])
    if not (replaced or repeats_old or (embed and _states_a_value(title, embed))):
        return title
    stale = replaced or set(own[-1:])
    rest = " ".join(GAP if plain in stale else word for word, plain in zip(title.split(), own, strict=False))
    if len(terms(new)) < MIN_TERMS and terms(rest) and set(terms(rest)).isdisjoint(terms(new)):
        return rest
    return canonical(excerpt(one_line(new.partition("\n")[0]), set(), TITLE_CHARS)) or GAP


def title_inputs(title: str, embed: Embed) -> list[float]:
    """Its vector, its function words, and how it ends."""
    written = title.split()
    last = written[-1]
    shape = (len(written) == 1, len(written) == 2, _is_number(last), len(written) > 1 and last[0].isupper())
    inflected = (word.endswith(("s", "ed")) and not word.endswith("'s") for word in written[:-1])
    plain = set(_words(title))
    return [*embed([title])[0].tolist(), *(word in plain for word in sorted(STOP_WORDS)), *shape, any(inflected)]


def _states_a_value(title: str, embed: Embed) -> bool:
    return fitted()["title"](title_inputs(title, embed)) >= STATEMENT_AT


def _replaced(title: list[str], old: list[str], new: list[str]) -> Iterator[str]:
    """The title's words in whose place the new text has others."""
    lost = [word for word in old if _is_number(word) and word not in new]
    if set(lost) <= set(title) and any(_is_number(word) and word not in old for word in new):
        yield from lost
    for gone, come in _swaps(old, new):
        if set(gone) <= set(title) - set(new) and terms(" ".join(gone)) and len(come) == len(gone):
            yield from gone
    for gone, come in _swaps(title, new):
        if all(map(_is_number, gone + come)):
            yield from gone


def _swaps(first: list[str], second: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for tag, i, i_end, j, j_end in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        if tag == "replace" and i_end - i < len(first):
            yield first[i:i_end], second[j:j_end]


def _words(text: str) -> list[str]:
    return [canonical(word.rstrip(",;:")).strip("`").casefold() for word in text.split()]


def _is_number(word: str) -> bool:
    return any(map(str.isdigit, word))
