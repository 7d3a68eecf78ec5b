"""Rebuilds all that is derived from the text. It works in short transactions, so the store stays in use."""

from awm.engine import Engine, Progress
from awm.store import backlog, entries, memories, pools, vectors
from awm.store.pools import EVERYONE, Scope
from awm.upkeep.catch_up import catch_up
from awm.writing import embedding

BATCH = 1000


def reindex(engine: Engine, scope: Scope, progress: Progress | None = None) -> int:
    """Returns how many memories it indexed. If it is interrupted, `catch_up` finishes the vectors."""
    embedder = engine.models.embedder.get()
    model = embedder and embedding.registered(engine, embedder)
    with engine.database.read() as tx:
        found = pools.in_scope(tx, scope)
    count = sum(
        _rebuild(engine, pool, range(start, min(start + BATCH, size)))
        for pool, _, size in found
        for start in range(0, size, BATCH)
    )
    catch_up(engine, scope, progress)
    if model and scope == EVERYONE:
        with engine.database.write() as tx:
            vectors.drop_other_models(tx, model)
    return count


def _rebuild(engine: Engine, pool: int, seqs: range) -> int:
    """Without a model the vectors stay: they may be all that the store has."""
    with engine.database.write() as tx:
        change = pools.change(tx, pool)
        rows = memories.by_seq(tx, pool, seqs)
        entries.clear(change, seqs)
        entries.index_text(change, rows)
        if engine.models.embedder.get(load=False):
            vectors.delete(change, seqs)
            backlog.add_embeddings(change, seqs)
        else:
            vectors.restamp(change, seqs)
    return len(rows)
