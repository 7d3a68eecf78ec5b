"""Rebuilds all that is derived from the text. It works in short transactions, so the store stays in use."""

from collections.abc import Sequence
from functools import partial

from awm.engine import Engine, Progress
from awm.store import backlog, derived, entries, invariants, memories, migrations, pools, vectors
from awm.store.database import Transaction
from awm.store.pools import EVERYONE, Scope
from awm.store.steps import in_steps
from awm.upkeep.catch_up import catch_up
from awm.writing import embedding


def reindex(engine: Engine, scope: Scope, progress: Progress | None = None) -> int:
    """Returns how many memories it indexed. If it is interrupted, `catch_up` finishes the vectors."""
    invariants.repair(engine.database, scope)
    embedder = engine.models.embedder.get()
    model = embedder and embedding.registered(engine, embedder)
    with engine.database.read() as tx:
        found, widths = pools.in_scope(tx, scope), derived.widths(tx)
    counts: list[int] = []
    with engine.graphs.dropped([pool for pool, _, _ in found]):
        for pool, _, size in found:
            in_steps(engine.database, range(size), partial(_rebuild, engine, pool, widths, counts))
    with engine.database.write() as tx:
        # A process may have taken damaged rows into its RAM.
        migrations.start_generation(tx)
    catch_up(engine, scope, progress)
    if model and scope == EVERYONE:
        vectors.drop_other_models(engine.database, model)
    return sum(counts)


def _rebuild(
    engine: Engine, pool: int, widths: dict[int, int], counts: list[int], tx: Transaction, some: Sequence[int]
) -> None:
    """Without a model the sound vectors stay: they may be all that the store has."""
    change, seqs = pools.change(tx, pool), range(some[0], some[-1] + 1)
    rows = memories.by_seq(tx, pool, seqs)
    entries.clear(change, seqs)
    entries.index_text(change, rows)
    if engine.models.embedder.get(load=False):
        vectors.delete(change, seqs)
        backlog.add_embeddings(change, seqs)
    else:
        derived.requeue_vectors(change, rows, widths)
        vectors.restamp(change, seqs)
    counts.append(len(rows))
