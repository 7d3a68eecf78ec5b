"""Decides how much of each hit is handed over. Tokens are counted on the final text, fence and dates included."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from awm.cognition.ageing import FADED_CHARS
from awm.recall import rendering
from awm.recall.request import Request
from awm.records import Hit
from awm.text.tokens import count_tokens

COMPACT_CHARS = 200
LEADING_CHARS = 1000
LEADING_CONFIDENCE = 0.4
# Less than this says nothing.
MIN_EXCERPT_CHARS = 60
# The most that a hit which must be cut may take from those after it.
MAX_SHARE = 0.6

FENCE_TOKENS = count_tokens(rendering.OPENING) + count_tokens(rendering.CLOSING) + 1

Excerpter = Callable[[Hit, int], str]


def fit(hits: Sequence[Hit], request: Request, excerpt: Excerpter) -> list[Hit]:
    shown = [_at_granularity(hit, rank, request, excerpt) for rank, hit in enumerate(hits)]
    return shown if request.max_tokens is None else _within(shown, request.max_tokens - FENCE_TOKENS, excerpt)


def share_evenly(hits: Sequence[Hit], tokens: int, excerpt: Excerpter) -> list[Hit]:
    """For hits that matter alike. The short ones stay whole, and the long ones share what is left."""
    left, fitted = tokens - FENCE_TOKENS, {}
    for done, hit in enumerate(sorted(hits, key=_cost)):
        share = left // (len(hits) - done)
        fitted[hit.id] = hit if _cost(hit) <= share else _cut(hit, share, excerpt) or hit
        left -= min(_cost(fitted[hit.id]), share)
    return _within([fitted[hit.id] for hit in hits], tokens - FENCE_TOKENS, excerpt)


def _at_granularity(hit: Hit, rank: int, request: Request, excerpt: Excerpter) -> Hit:
    if hit.engram.stage == "fading" and hit.label is None:
        return replace(hit, summary=excerpt(hit, FADED_CHARS))
    if request.granularity == "full":
        return hit
    leads = request.granularity == "auto" and rank == 0 and hit.confidence >= LEADING_CONFIDENCE
    return replace(hit, summary=excerpt(hit, LEADING_CHARS if leads else COMPACT_CHARS))


def _within(hits: Sequence[Hit], left: int, excerpt: Excerpter) -> list[Hit]:
    kept: list[Hit] = []
    for rank, hit in enumerate(hits):
        fitting: Hit | None = hit
        # A memory leaves room for those that it seems to outdate.
        outdated = [later for later in hits[rank + 1 :] if later.outdated_by == hit.id]
        room = max(left - sum(map(_cost, outdated)), left // (len(outdated) + 1))
        if _cost(hit) > room:
            share = room if outdated or rank == len(hits) - 1 else int(left * MAX_SHARE)
            fitting = _cut(hit, share, excerpt) or (hit if _cost(hit) <= left else _cut(hit, left, excerpt))
        if fitting is None:
            break
        kept.append(fitting)
        left -= _cost(fitting)
    return kept


def _cut(hit: Hit, tokens: int, excerpt: Excerpter) -> Hit | None:
    overhead = _cost(replace(hit, summary=""))
    chars = min(len(hit.summary or hit.content), (tokens - overhead) * 5)
    while chars >= MIN_EXCERPT_CHARS:
        shorter = replace(hit, summary=excerpt(hit, chars))
        if (cost := _cost(shorter)) <= tokens:
            return shorter
        chars = min(chars - 8, chars * (tokens - overhead) // (cost - overhead))
    return None


def _cost(hit: Hit) -> int:
    return count_tokens(rendering.entry(hit)) + 1
