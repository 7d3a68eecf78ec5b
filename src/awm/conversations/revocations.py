"""Taking back: "forget what I said about vitest" supersedes the quote that it means."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from awm.cognition import bm25
from awm.conversations import lines
from awm.engine import Engine
from awm.store import memories, pins, pools, sentences
from awm.store.pools import Scope
from awm.store.rows import Row, to_millis
from awm.store.sentences import Lasting
from awm.text.terms import terms
from awm.writing import placing

REASON = "taken back by the user"
REVOKES_FROM = 0.5
# How like the revoking sentence a quote must be to be the one that is meant, and how like that one its restatements.
MEANT_FROM = 0.3
RESTATES_FROM = 0.75
MAX_OPEN = 16
MAX_REVOCABLE = 2000


def apply(engine: Engine, scope: Scope, since: datetime) -> None:
    """For the turn of that time, and for later ones that found nothing to take back when they were read."""
    with engine.database.read() as tx:
        found = sentences.lasting(
            tx, scope, "at", MAX_OPEN, "and revokes >= ? and at >= ?", [REVOKES_FROM, to_millis(since)]
        )
        revoking = [each for each in found if lines.is_quote(each.row.engram) and not each.row.engram.supersedes]
        quotes = sentences.lasting(tx, scope, "at desc", MAX_REVOCABLE) if revoking else []
    for successor in revoking:
        pool, seq, at = successor.row.pool, successor.row.seq, successor.sentence.at
        earlier = [each for each in quotes if each.sentence.at < at and each.row.pool == pool and each.row.seq != seq]
        for meant in _meant(successor, earlier):
            _retire(engine, meant, successor.row)


def _meant(revoking: Lasting, earlier: Sequence[Lasting]) -> list[Row]:
    """Of the quotes that share a word with it, the one that is most like it, and that one's restatements."""
    named, worded = set(terms(revoking.row.engram.content)), [set(terms(each.row.engram.content)) for each in earlier]
    holders = Counter(term for each in worded for term in each)
    rarity = dict(zip(holders, bm25.idf(np.array(list(holders.values())), len(worded) + MAX_OPEN), strict=True))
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
            placing.succeed(change, current[meant.seq], current[successor.seq], REASON, engine.now())
