"""Further wordings of a query, from the store's own vocabulary."""

from collections import Counter
from string import ascii_lowercase

import numpy as np

from awm.cognition import bm25
from awm.store.index.arrays import best
from awm.store.index.corpus import Corpus
from awm.text.terms import is_identifier, located_words, stem, terms, terms_of_word, words

MIN_WORD_CHARS, MAX_WORD_CHARS = 5, 20
MAX_REPAIRS = 4
FEEDBACK_MEMORIES = 4
FEEDBACK_WORDS = 3
READ_CHARS = 1000


def rewordings(corpus: Corpus, text: str) -> list[str]:
    """The query with its typing errors repaired, and that again with the words that its best matches share."""
    repaired = _repaired(corpus, text)
    return [repaired, " ".join([repaired, *_related_words(corpus, repaired)])]


def _repaired(corpus: Corpus, text: str) -> str:
    unknown = [found for found in located_words(text) if _may_be_mistyped(corpus, found[0])]
    for found in reversed(unknown[:MAX_REPAIRS]):
        spellings = _one_edit_away(found[0].lower())
        count, spelling = max(zip(corpus.frequencies([stem(each) for each in spellings]), spellings, strict=True))
        if count:
            text = text[: found.start()] + spelling + text[found.end() :]
    return text


def _may_be_mistyped(corpus: Corpus, word: str) -> bool:
    plain = (
        word.isascii() and word.isalpha() and not is_identifier(word) and MIN_WORD_CHARS <= len(word) <= MAX_WORD_CHARS
    )
    return plain and corpus.frequencies(terms_of_word(word)) == [0]


def _one_edit_away(word: str) -> list[str]:
    """Two letters swapped, one left out, or one too many. A changed letter too often makes another real word."""
    cuts = [(word[:at], word[at:]) for at in range(1, len(word))]
    swapped = [head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1]
    return (
        swapped
        + [head + tail[1:] for head, tail in cuts]
        + [head + new + tail for head, tail in cuts for new in ascii_lowercase]
    )


def _related_words(corpus: Corpus, text: str) -> list[str]:
    """Pseudo-relevance feedback (Rocchio, 1971): the rarest words that recur among the best keyword matches."""
    asked = set(terms(text))
    if not asked or not corpus.indexed:
        return []
    leading = best(corpus.coverage(sorted(asked)) * corpus.allowed(), FEEDBACK_MEMORIES, above=0)
    texts = [f"{row.engram.concept} {row.engram.content[:READ_CHARS]}" for row in corpus.rows(leading).values()]
    spelled = [{found[-1]: word for word in words(each) if (found := terms_of_word(word))} for each in texts]
    counts = Counter(term for held in spelled for term in held if term not in asked)
    shared = sorted(term for term, count in counts.items() if count > 1)
    weights = bm25.idf(np.array(corpus.frequencies(shared)), corpus.indexed) * [counts[term] for term in shared]
    chosen = [shared[place] for place in best(weights, FEEDBACK_WORDS)]
    return [next(held[term] for held in spelled if term in held) for term in chosen]
