"""Tells from a model's vocabulary whether it can read a text."""

import re
from functools import lru_cache

from tokenizers import CompiledTokenizer

from awm.text.terms import STOP_WORDS

SAMPLE_CHARS = 400
# English vocabularies have 30,000 to 50,000 tokens, and multilingual ones 105,000 or more.
MULTILINGUAL_VOCABULARY = 100_000
MAX_OTHER_SCRIPT = 0.25
MIN_WORDS = 3
MAX_UNKNOWN_WORDS = 0.5
MIN_FUNCTION_WORDS = 0.1

_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u02ff\u1e00-\u1eff]")
_LETTER = re.compile(r"[^\W\d_]")
_PUNCTUATION = ".,;:!?¿¡\"'«»“”„"
# Leaves out those that are as common in German, Dutch, or a Romance or Slavic language.
_ONLY_ENGLISH = (STOP_WORDS | {"not"}) - {"a", "also", "am", "an", "as", "do", "i", "in", "me", "on", "so", "was"}


class LanguageCheck:
    """Text is foreign if it is in another script, or has many unknown words and no English grammar between them."""

    def __init__(self, tokenizer: CompiledTokenizer) -> None:
        self._tokenizer = tokenizer
        self._multilingual = tokenizer.get_vocab_size() >= MULTILINGUAL_VOCABULARY
        self._knows = lru_cache(maxsize=1 << 13)(self._is_one_token)

    def reads(self, text: str) -> bool:
        if self._multilingual:
            return True
        sample = text[:SAMPLE_CHARS]
        return not _in_other_script(sample) and not self._in_other_language(_prose_words(sample))

    def _in_other_language(self, words: list[str]) -> bool:
        if sum(word in _ONLY_ENGLISH for word in words) >= MIN_FUNCTION_WORDS * len(words):
            return False
        # A list of jargon has unknown words too, but neither accents nor another language's short words.
        if all(len(word) > 3 and word.isascii() for word in words):
            return False
        # Every pair of letters is a token, so short words say nothing.
        telling = [word for word in words if len(word) > 2]
        unknown = sum(not self._knows(word) for word in telling)
        return len(telling) >= MIN_WORDS and unknown >= MAX_UNKNOWN_WORDS * len(telling)

    def _is_one_token(self, word: str) -> bool:
        if not word.isascii():  # An uncased vocabulary would drop the accents, and may then know the word.
            return False
        return len(self._tokenizer.encode(f" {word}", add_special_tokens=False, padding=None, truncation=None)) == 1


def _in_other_script(text: str) -> bool:
    return not text.isascii() and len(_OTHER_SCRIPT.findall(text)) > MAX_OTHER_SCRIPT * len(_LETTER.findall(text))


def _prose_words(text: str) -> list[str]:
    """Lower-cased words, without paths, symbols, acronyms and other code."""
    words = (word.strip(_PUNCTUATION) for word in text.split())
    return [word.lower() for word in words if word.isalpha() and (word.islower() or word.istitle())]
