import math

import pytest

from awm import Note


def test_keyword_scores_match_the_formula_worked_out_by_hand(keyword_memory):
    documents = [["cache", "cache", "redis"], ["cache", "disk", "tape", "drum", "reel"], ["queue"]]
    keyword_memory.write_many(Note("the", " ".join(words)) for words in documents)
    keyword_memory.scoped("another pool").write_many(Note("the", "redis") for _ in range(50))
    query = ["cache", "redis", "unseen"]

    def idf(word):
        holders = sum(word in words for words in documents)
        return math.log(1 + (3 - holders + 0.5) / (holders + 0.5))

    def bm25(words):
        return sum(
            idf(word) * words.count(word) * 1.6 / (words.count(word) + 0.6 * (0.25 + 0.75 * len(words) / 3))
            for word in query
        )

    found = keyword_memory.recall(" ".join(query))

    expected = [bm25(words) / sum(map(idf, query)) for words in documents[:2]]
    assert [hit.signals["keywords"] for hit in found] == pytest.approx(expected, rel=1e-5)
