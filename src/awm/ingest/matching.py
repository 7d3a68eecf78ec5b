"""Tells which of a file's sections are as they were, which changed, which are new and which are gone."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from awm.records import Engram
from awm.store.rows import Row
from awm.text.terms import terms

# Under a new heading, a section is the same one if it shares this much of its wording.
MIN_OVERLAP_WHEN_RENAMED = 0.6
# Comparing every pair is quadratic. Past this many, sections are paired by heading and order alone.
MAX_COMPARED_PAIRS = 250_000

Pair = tuple[Row, Engram]


@dataclass(frozen=True)
class Plan:
    unchanged: list[Pair]
    changed: list[Pair]
    added: list[Engram]
    removed: list[Row]


def plan(before: Sequence[Row], now: Sequence[Engram]) -> Plan:
    old, new = {row.seq: row for row in before}, {engram.id: engram for engram in now}
    unchanged = _take_equal(old, new, lambda engram: (engram.concept, engram.content, engram.tags))
    unchanged += _take_retired(old, new)
    changed = _take_similar(old, new) + _take_equal(old, new, lambda engram: engram.concept)
    return Plan(unchanged, changed, list(new.values()), list(old.values()))


def _take_equal(old: dict[int, Row], new: dict[str, Engram], key: Callable[[Engram], Hashable]) -> list[Pair]:
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for seq, row in old.items():
        waiting[key(row.engram)].append(seq)
    return [
        (old.pop(seqs.popleft()), new.pop(id)) for id, engram in list(new.items()) if (seqs := waiting.get(key(engram)))
    ]


def _take_retired(old: dict[int, Row], new: dict[str, Engram]) -> list[Pair]:
    """A new heading, tag or line width must not bring back words that somebody has corrected."""
    retired = {seq: row for seq, row in old.items() if row.engram.retired_at}
    pairs = _take_equal(retired, new, lambda engram: " ".join(engram.content.split()))
    for row, _ in pairs:
        del old[row.seq]
    return pairs


def _take_similar(old: dict[int, Row], new: dict[str, Engram]) -> list[Pair]:
    if not 0 < len(old) * len(new) <= MAX_COMPARED_PAIRS:
        return []
    old_terms = {seq: set(terms(row.engram.content)) for seq, row in old.items()}
    ranked = []
    for id, engram in new.items():
        new_terms = set(terms(engram.content))
        for seq, row in old.items():
            overlap = len(new_terms & old_terms[seq]) / max(len(new_terms | old_terms[seq]), 1)
            same_heading = row.engram.concept == engram.concept
            if overlap > (0 if same_heading else MIN_OVERLAP_WHEN_RENAMED):
                ranked.append((overlap, same_heading, seq, id))
    return [(old.pop(seq), new.pop(id)) for *_, seq, id in sorted(ranked, reverse=True) if seq in old and id in new]
