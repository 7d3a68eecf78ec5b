"""A note that was written on purpose ranks above an episode that says the same."""

from awm.recall.currency import put_ahead
from awm.recall.shortlist import Candidate
from awm.store import edges
from awm.store.database import Transaction

SAME_COSINE = 0.7

# An episode, and the note that says the same.
Echo = tuple[Candidate, Candidate]


def echoes_among(tx: Transaction, candidates: list[Candidate]) -> list[Echo]:
    notes = {
        candidate.row[:2]: candidate for candidate in candidates if candidate.row.engram.origin in ("user", "agent")
    }
    return [
        (episode, note)
        for episode in candidates
        if notes and episode.row.engram.origin == "capture"
        for edge in edges.touching(tx, episode.row.pool, [episode.row.seq])
        if edge.type == "connection" and edge.weight >= SAME_COSINE
        if (note := notes.get((episode.row.pool, edge.other(episode.row.seq))))
    ]


def notes_first(echoes: list[Echo]) -> None:
    for episode, note in echoes:
        put_ahead(note, episode, "note")
