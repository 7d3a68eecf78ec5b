"""Where a newer memory seems to outdate an older one, the newer comes first and the older is marked."""

from datetime import datetime

import numpy as np

from awm.recall.field import Field
from awm.recall.shortlist import Candidate
from awm.store import conflicts, ordering
from awm.store.conflicts import Pair

# An unflagged pair changes places only if the newer stands out this far: enough to pass for the answer by itself.
ANSWERING_LEAD = 0.4
# And at least this share as far as the older does. In a small pool, anything on the subject stands out.
RIVAL_SHARE = 0.5
MAX_CHAIN = 40

_JUST_AHEAD = 1e-4


def pairs_among(field: Field, places: list[int]) -> list[Pair]:
    """The conflicts in which these are the older, in slots. Their newer sides join the field and `places`,
    unless a filter keeps them out.
    """
    found: list[Pair] = []
    slots, seen = field.slots[places], set(places)
    for _ in range(MAX_CHAIN):
        known = [
            pair._replace(older=offset + pair.older, newer=offset + pair.newer)
            for pool, offset, seqs in field.corpus.by_pool(slots)
            for pair in conflicts.undismissed(field.corpus.tx, pool, seqs)
        ]
        pairs = [pair for pair in known if field.allowed[pair.newer]]
        found += [pair for pair in known if pair.flagged and not field.allowed[pair.newer]]
        found += pairs
        field.admit(pair.newer for pair in pairs if pair.flagged)
        joined = {place for pair in pairs if (place := field.place(pair.newer)) is not None} - seen
        if not joined:
            break
        places += sorted(joined)
        seen |= joined
        slots = np.array([field.slots[place] for place in joined])
    return found


def mark_past_filters(field: Field, candidates: list[Candidate], pairs: list[Pair], as_of: datetime | None) -> None:
    """A tag filter decides whether the newer memory is returned, and not whether the older one is marked."""
    if hidden := [pair for pair in pairs if not field.allowed[pair.newer]]:
        holding = field.corpus.allowed(as_of=as_of)
        newer_of = {
            pair.older: pair.newer for pair in sorted(hidden, key=lambda pair: pair.newer) if holding[pair.newer]
        }
        rows = field.corpus.rows(np.array(sorted(set(newer_of.values())), np.intp))
        for candidate in candidates:
            if candidate.slot in newer_of:
                candidate.outdated_by_unshown = rows[newer_of[candidate.slot]].engram.id


def mark(candidates: list[Candidate], pairs: list[Pair]) -> None:
    for older, newer, pair in _present(candidates, pairs):
        if pair.flagged:
            older.outdated_by.append(newer)
            newer.outdates.append(older)
        if pair.flagged or _are_rival_answers(older, newer):
            older.rivals.append(newer)


def newer_first(candidates: list[Candidate], pairs: list[Pair]) -> None:
    """A question about a fact is one about its present value, so the newer is as sure as the older was."""
    for older, newer, _ in _present(candidates, pairs):
        if newer in older.rivals:
            newest = _newest_after(newer)
            put_ahead(newest, older, "newer")
            newest.confidence = max(newest.confidence, older.confidence)


def _present(candidates: list[Candidate], pairs: list[Pair]) -> list[tuple[Candidate, Candidate, Pair]]:
    by_slot = {candidate.slot: candidate for candidate in candidates}
    present = [(by_slot[pair.older], by_slot[pair.newer], pair) for pair in pairs if pair.newer in by_slot]
    return sorted(present, key=lambda each: (ordering.position(each[0].row.engram), each[0].slot))


def _newest_after(candidate: Candidate) -> Candidate:
    """Only the end of a chain rises. Else a numbered series, each of which outdates the last, would fill the list."""
    # Imported conflicts may run in a circle.
    passed = {candidate}
    while ahead := [newer for newer in candidate.outdated_by if newer not in passed]:
        candidate = max(ahead, key=lambda newer: (ordering.position(newer.row.engram), newer.slot))
        passed.add(candidate)
    return candidate


def put_ahead(first: Candidate, second: Candidate, signal: str) -> None:
    """If `first` is behind, it goes just ahead, and takes over the evidence that confidence is worked out from."""
    if (gap := second.score - first.score) >= 0:
        first.add(signal, gap + _JUST_AHEAD)
        first.lead, first.logit = second.lead, second.logit


def _are_rival_answers(older: Candidate, newer: Candidate) -> bool:
    """The gap between their scores says little: a question tends to use the old wording, and so favours the older.

    Two notes of one session that merely look alike are two sides of its subject.
    """
    session = older.row.engram.session_id
    if (session and session == newer.row.engram.session_id) or newer.lacks_what_was_named(older):
        return False
    return newer.lead >= max(ANSWERING_LEAD, RIVAL_SHARE * older.lead)
