"""Works off the memories that were stored without being compared with the earlier ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from awm.encoders.models import CheckedEmbedder
from awm.encoders.protocols import Vectors
from awm.engine import Engine
from awm.store import backlog, entries, memories, neighbours, pools, vectors
from awm.store.neighbours import Neighbour
from awm.store.pools import Scope
from awm.writing import comparing, embedding, linking

BATCH = 1024
# Fewer than this many are quicker to search for one by one than in a pass over all vectors.
MIN_PASS = 48
PER_TRANSACTION = 64


def check_next(engine: Engine, embedder: CheckedEmbedder, scope: Scope, size: int) -> Iterator[int]:
    """Checks one batch whose vectors are all made, and yields how many memories each transaction dealt with."""
    with engine.database.read() as tx:
        model, batch = vectors.model_key(tx, embedder.name), backlog.next_batch(tx, backlog.CHECK, scope, size)
        if model is None or batch is None:
            return
        pool, seqs = batch
        scope = scope.narrowed(pools.name_of(tx, pool))
        if backlog.has_work(tx, model, pool):
            return
        centres = {seq: embedding.centre(made) for seq, made in vectors.of_memories(tx, pool, model, seqs).items()}
    near = _neighbours(engine, embedder, scope, pool, model, centres) if centres else {}
    for start in range(0, len(seqs), PER_TRANSACTION):
        yield _check(engine, pool, seqs[start : start + PER_TRANSACTION], near)


def _neighbours(
    engine: Engine, embedder: CheckedEmbedder, scope: Scope, pool: int, model: int, centres: dict[int, Vectors]
) -> dict[int, list[Neighbour]]:
    if len(centres) < MIN_PASS:
        return {seq: _nearest_earlier(engine, embedder, scope, seq, centre) for seq, centre in centres.items()}
    with engine.corpus(scope, None) as corpus:
        allowed = comparing.claims(corpus)
    seqs, queries = np.array(list(centres)), np.stack(list(centres.values()))
    with engine.database.read() as tx:
        found, cosines = neighbours.nearest_earlier(tx, pool, model, seqs, queries, allowed, comparing.SEARCHED)
    return dict(zip(centres, map(neighbours.ranked, found, embedder.comparable(cosines)), strict=True))


def _nearest_earlier(
    engine: Engine, embedder: CheckedEmbedder, scope: Scope, seq: int, centre: Vectors
) -> list[Neighbour]:
    engine.traffic.give_way()
    with engine.corpus(scope, embedder) as corpus:
        allowed = comparing.claims(corpus)
        allowed[seq:] = False
        return comparing.nearest(corpus, embedder, centre, allowed)


def _check(engine: Engine, pool: int, seqs: Sequence[int], near: dict[int, list[Neighbour]]) -> int:
    wanted = {*seqs, *(other for seq in seqs for other in comparing.worth_reading(near.get(seq, [])))}
    with engine.database.read() as tx:
        rows = {row.seq: row for row in memories.by_seq(tx, pool, sorted(wanted))}
    comparisons = {}
    for seq in seqs:
        if seq in rows and not rows[seq].engram.retired_at and entries.is_claim(rows[seq].engram):
            engine.traffic.give_way()
            comparisons[seq] = comparing.judge(engine, rows[seq].engram, near.get(seq, []), rows, merge=False)
    with engine.database.write() as tx:
        change, now = pools.change(tx, pool), engine.now()
        current = memories.current_among(tx, pool, seqs)
        for seq in sorted(current & comparisons.keys()):
            linking.record(change, rows[seq], comparisons[seq], now)
        backlog.done(change, backlog.CHECK, [seq for seq in seqs if seq not in current or seq not in comparisons])
    return len(seqs)
