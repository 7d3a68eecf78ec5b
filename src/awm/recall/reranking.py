"""The cascade: cross-encoders read a candidate only where its place or its confidence is in doubt."""

from collections.abc import Set
from typing import TYPE_CHECKING

from awm.recall.shortlist import Candidate
from awm.text.excerpts import excerpt

if TYPE_CHECKING:
    from awm.encoders.cross_encoder import CrossEncoder

SCREENED = 16
SCREENING_WEIGHT = 0.02
RERANKED = 3
RERANKING_WEIGHT = 0.06
# A candidate this far behind the best is no contender.
GAP = 0.15
# With so small a lead nothing fits, and with so large a one and no contender the answer is plain.
HOPELESS_LEAD = 0.2
CLEAR_LEAD = 0.85
MAX_TOKENS = 128
WINDOW_CHARS = 350
QUESTION_CHARS = 150
QUERY_CHARS = 300


def screen(model: "CrossEncoder", ranked: list[Candidate], terms: Set[str]) -> None:
    """A tiny model on many."""
    if _in_doubt(ranked):
        leading = ranked[:SCREENED]
        for candidate, logit in zip(leading, _logits(model, leading, terms), strict=False):
            candidate.add("screener", SCREENING_WEIGHT * max(logit, 0))


def rerank(model: "CrossEncoder", ranked: list[Candidate], terms: Set[str]) -> bool:
    """A larger model on few. Returns whether it has read them.

    Only its yes counts: it was trained on questions, and says no to paraphrases and to prompts that give a task.
    """
    contenders = _contenders(ranked) if _in_doubt(ranked) else []
    for candidate, logit in zip(contenders, logits := _logits(model, contenders, terms), strict=False):
        candidate.logit = logit
        candidate.add("reranker", RERANKING_WEIGHT * max(logit, 0))
    return bool(logits)


def _contenders(ranked: list[Candidate]) -> list[Candidate]:
    """A model that reads only the text cannot see who said it or when, so it does not get to overrule those."""
    best = ranked[0]
    return [
        each for each in ranked[:RERANKED] if each.score >= best.score - GAP and not each.lacks_what_was_named(best)
    ]


def _in_doubt(ranked: list[Candidate]) -> bool:
    lead = ranked[0].lead if ranked else 0
    return lead >= HOPELESS_LEAD and (lead < CLEAR_LEAD or len(_contenders(ranked)) > 1)


def _logits(model: "CrossEncoder", candidates: list[Candidate], terms: Set[str]) -> list[float]:
    """None at all if the model cannot read one of them, which would lose its place to those that it can."""
    pairs = [(candidate.asked[:QUERY_CHARS], _text(candidate, terms)) for candidate in candidates]
    if not pairs or not all(model.reads(text) for text in {text for pair in pairs for text in pair}):
        return []
    return list(model.score(pairs, MAX_TOKENS)[:, 0].tolist())


def _text(candidate: Candidate, terms: Set[str]) -> str:
    engram, (start, end) = candidate.row.engram, candidate.span
    # Its best passage with those beside it: the words may say better than the vector where the answer stands.
    first = max(start - WINDOW_CHARS, 0)
    window = excerpt(engram.content[first : end + WINDOW_CHARS], terms, WINDOW_CHARS, start - first).strip("…")
    question = candidate.prompted_by and candidate.prompted_by.strip()[-QUESTION_CHARS:].rpartition(". ")[2]
    return f"{question} {engram.concept}: {window}" if question else f"{engram.concept}: {window}"
