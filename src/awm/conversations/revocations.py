"""Taking back: "forget what I said about vitest" supersedes the quote that it means."""

import re
from collections import Counter
from collections.abc import Sequence, Set

import numpy as np

from awm.engine import Engine
from awm.store import memories, pins, pools, sentences, turns
from awm.store.database import Transaction
from awm.store.index import keywords
from awm.store.pools import Scope
from awm.store.rows import Row, to_millis
from awm.store.sentences import Lasting
from awm.store.turns import TurnRow
from awm.text.passages import excerpt
from awm.text.terms import terms
from awm.write import placement
from awm.write.notes import is_quote

REASON = "taken back by the user"
REVOKES_FROM = 0.5
# How like the revoking sentence a quote must be to be the one that is meant, and how like that one its restatements.
MEANT_FROM = 0.3
RESTATES_FROM = 0.75
MAX_OPEN = 16
MAX_REVOCABLE = 2000
MEANT_CHARS = 80

# The pronoun alone, which can only mean what was said just before.
_POINTS_BACK = re.compile(r"\bthat\b(?! (?:about|I|we)\b)", re.IGNORECASE)


def apply(engine: Engine, scope: Scope, row: TurnRow, kept: Set[int]) -> None:
    """For the sentences just `kept` from the turn, by digest, and for later ones that found nothing to take back."""
    with engine.database.read() as tx:
        found = sentences.lasting(
            tx, scope, "at", MAX_OPEN, "and revokes >= ? and at >= ?", [REVOKES_FROM, to_millis(row.at)]
        )
        revoking = [
            each
            for each in found
            if is_quote(each.row.engram)
            and (not each.row.engram.supersedes or (each.sentence.turn == row.key and each.sentence.digest in kept))
        ]
        quotes = sentences.lasting(tx, scope, "at desc", MAX_REVOCABLE) if revoking else []
    for successor in revoking:
        pool, seq, at = successor.row.pool, successor.row.seq, successor.sentence.at
        here = [each for each in quotes if each.row.pool == pool]
        # What was said again afterwards holds.
        later = {seq, *(each.row.seq for each in here if each.sentence.at > at)}
        earlier = [each for each in here if each.sentence.at < at and each.row.seq not in later]
        for meant in _meant(successor, earlier) or _just_said(engine, successor, earlier):
            _retire(engine, meant, successor.row)


def spelled_out(tx: Transaction, row: Row) -> str | None:
    """Among other quotes, a "scratch that" would seem to mean the one above it."""
    if not (row.engram.supersedes and _POINTS_BACK.search(row.engram.content)):
        return None
    meant = [each.engram.content for each in memories.predecessors(tx, row) if each.engram.retired_reason == REASON]
    return f"{row.engram.content} [takes back: {excerpt(meant[-1], set(), MEANT_CHARS)}]" if meant else None


def _just_said(engine: Engine, revoking: Lasting, earlier: Sequence[Lasting]) -> list[Row]:
    """The last quote of the turn before."""
    if revoking.sentence.turn is None or not _POINTS_BACK.search(revoking.row.engram.content):
        return []
    with engine.database.read() as tx:
        before = (turns.before(tx, row) for row in turns.by_key(tx, [revoking.sentence.turn]).values())
        said = [each for row in before if row for each in sentences.of_turn(tx, row.key) if each.seq is not None]
    return [each.row for each in earlier if each.sentence in said[-1:]]


def _meant(revoking: Lasting, earlier: Sequence[Lasting]) -> list[Row]:
    """Of the quotes that share a word with it, the one that is most like it, and that one's restatements."""
    named, worded = set(terms(revoking.row.engram.content)), [set(terms(each.row.engram.content)) for each in earlier]
    holders = Counter(term for each in worded for term in each)
    rarity = dict(zip(holders, keywords.idf(np.array(list(holders.values())), len(worded) + MAX_OPEN), strict=True))
    shares = {
        each: sum(rarity[term] for term in words & named) / sum(rarity[term] for term in words)
        for each, words in zip(earlier, worded, strict=True)
        if words & named
    }
    if not shares:
        return []
    cosines = sentences.cosines([revoking.sentence, *(each.sentence for each in shares)])
    by_words, by_meaning = np.array(list(shares.values())), cosines[0, 1:]
    likeness = np.where(by_meaning == 0, by_words, (by_words + by_meaning) / 2)
    same = cosines[1 + likeness.argmax(), 1:] >= RESTATES_FROM
    same[likeness.argmax()] = True
    return list({each.row: None for each, meant in zip(shares, same & (likeness >= MEANT_FROM), strict=True) if meant})


def _retire(engine: Engine, meant: Row, successor: Row) -> None:
    """It is a guess, so it ends no pin, no guard and nothing that a person wrote down."""
    with engine.database.write() as tx:
        change = pools.change(tx, successor.pool)
        found = memories.by_seq(tx, change.pool, [meant.seq, successor.seq])
        current = {each.seq: each for each in found if not each.engram.retired_at}
        if len(current) == 2 and not pins.is_marked(tx, meant) and meant.engram.origin != "user":
            placement.succeed(change, current[meant.seq], current[successor.seq], REASON, engine.now())
