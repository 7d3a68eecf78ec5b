"""Working off the backlog: all of it on request, or a little beside each call where no worker runs."""

import logging
from collections.abc import Iterator, Sequence

from awm import forget
from awm.engine import Engine, Progress
from awm.errors import ModelError, StoreError
from awm.records import Engram
from awm.store import backlog, pools, vectors
from awm.store.pools import Scope
from awm.transfer.backups import back_up_if_due
from awm.write import compare, embedding, placement

log = logging.getLogger("awm")


def embeddings(engine: Engine, scope: Scope) -> Iterator[int]:
    """A worker's share: one batch of vectors, in a pool that no other server is embedding. It yields the size."""
    if (embedder := engine.models.embedder.get()) is None:
        return
    model = embedding.registered(engine, embedder)
    engine.graphs.build_soon(model)
    for pool, narrowed in _waiting(engine, scope, model):
        with engine.claims.claim(f"embed-{pool}") as ours:
            count = embedding.embed_next(engine, embedder, narrowed) if ours else 0
        if count:
            yield count
            return


def checks(engine: Engine, scope: Scope) -> Iterator[int]:
    """A worker's share: compares one batch with the earlier memories, in a pool that no other server is checking."""
    if (embedder := engine.models.embedder.get()) is None:
        return
    for pool, narrowed in _waiting(engine, scope, backlog.CHECK):
        with engine.claims.claim(f"check-{pool}") as ours:
            count = 0
            for count in compare.check_next(engine, embedder, narrowed, compare.BATCH) if ours else ():
                yield count
        if count:
            return


def pending_checks(engine: Engine, scope: Scope) -> int:
    if engine.models.embedder.switched_off:
        return 0
    with engine.database.read() as tx:
        return backlog.count(tx, backlog.CHECK, scope)


def catch_up(engine: Engine, scope: Scope, progress: Progress | None = None) -> int:
    """Returns how many memories it embedded."""
    engine.journal.flush()
    if engine.writable:
        forget.resume(engine)
    lazy = engine.models.embedder
    if lazy.get() is None and not lazy.switched_off:
        raise ModelError(f"No vectors can be made, because {lazy.problem}.")
    total, done = embedding.pending(engine, scope), 0
    for count in _embed(engine, scope):
        done += count
        if progress:
            progress(min(done, total), total)
    _build_graphs(engine, scope)
    while _check(engine, scope):
        pass
    return done


def after_write(engine: Engine, written: Sequence[Engram]) -> None:
    """Does about as much work as the write has made. It is durable by now, so trouble is reported and not raised."""
    if engine.background:
        engine.work_waiting.set()
        return
    scope = Scope(None, tuple({placement.pool_of(engram) for engram in written}))
    try:
        unembedded = unchecked = len(written)
        for count in _embed(engine, scope, long=False) if written else ():
            if (unembedded := unembedded - count) <= 0:
                break
        while unchecked > 0 and (count := _check(engine, scope, min(unchecked + 8, compare.BATCH))):
            unchecked -= count
    except (ModelError, StoreError) as error:
        log.warning("The text is stored, and its vectors will follow later: %s", error)
    back_up_if_due(engine)


def before_recall(engine: Engine, scope: Scope) -> None:
    """A recall never waits for the write lock. What is still missing, it names in `degraded`."""
    if not engine.background and engine.writable and (embedder := engine.embedder()):
        try:
            embedding.embed_next(engine, embedder, scope, wait=False)
        except (ModelError, StoreError) as error:
            log.info("The backlog has to wait: %s", error)


def _build_graphs(engine: Engine, scope: Scope) -> None:
    """Indexes the large pools' vectors. A server's worker does that by itself, so that no caller waits for it."""
    if engine.background or not engine.writable or (embedder := engine.embedder()) is None:
        return
    with engine.database.read() as tx:
        model = vectors.model_key(tx, embedder.name)
        keys = None if scope.pools is None else [key for key, _, _ in pools.in_scope(tx, scope)]
    if model is not None:
        engine.graphs.build(model, keys)


def _waiting(engine: Engine, scope: Scope, job: int) -> Iterator[tuple[int, Scope]]:
    """The key and the scope of each pool that has such work, newest first."""
    pool = None
    while True:
        with engine.database.read() as tx:
            found = backlog.next_pool(tx, job, pool)
        if found is None:
            return
        pool, name = found
        if scope.pools is None or name in scope.pools:
            yield pool, scope.narrowed(name)


def _embed(engine: Engine, scope: Scope, *, long: bool = True) -> Iterator[int]:
    """Makes the missing vectors, whoever else is at it, and yields the size of each batch."""
    embedder = engine.models.embedder.get()
    while embedder and (count := embedding.embed_next(engine, embedder, scope, long=long)):
        yield count


def _check(engine: Engine, scope: Scope, batch: int = compare.BATCH) -> int:
    """Compares one batch of memories with the earlier ones, and returns its size."""
    embedder = engine.models.embedder.get()
    return sum(compare.check_next(engine, embedder, scope, batch)) if embedder else 0
