"""Working off the backlog: all of it on request, or a little beside each call where no worker runs."""

import logging
from collections.abc import Iterator, Sequence

from awm.backups.automatic import back_up_if_due
from awm.engine import Engine, Progress
from awm.errors import ModelError, StoreError
from awm.records import Engram
from awm.store import backlog
from awm.store.pools import Scope
from awm.writing import checking, embedding, placing

log = logging.getLogger("awm")


def embeddings(engine: Engine, scope: Scope) -> Iterator[int]:
    """Makes the missing vectors, and yields the size of each batch."""
    embedder = engine.models.embedder.get()
    while embedder and (count := embedding.embed_next(engine, embedder, scope)):
        yield count


def checks(engine: Engine, scope: Scope, batch: int = checking.BATCH) -> Iterator[int]:
    """Compares one batch of memories with the earlier ones, and yields as it goes."""
    if embedder := engine.models.embedder.get():
        yield from checking.check_next(engine, embedder, scope, batch)


def pending_checks(engine: Engine, scope: Scope) -> int:
    if engine.models.embedder.switched_off:
        return 0
    with engine.database.read() as tx:
        return backlog.count(tx, backlog.CHECK, scope)


def catch_up(engine: Engine, scope: Scope, progress: Progress | None = None) -> int:
    """Returns how many memories it embedded."""
    engine.journal.flush()
    lazy = engine.models.embedder
    if lazy.get() is None and not lazy.switched_off:
        raise ModelError(f"No vectors can be made, because {lazy.problem}.")
    total, done = embedding.pending(engine, scope), 0
    for count in embeddings(engine, scope):
        done += count
        if progress:
            progress(min(done, total), total)
    while sum(checks(engine, scope)):
        pass
    return done


def after_write(engine: Engine, written: Sequence[Engram]) -> None:
    """Does about as much work as the write has made. It is durable by now, so trouble is reported and not raised."""
    if engine.background:
        engine.work_waiting.set()
        return
    scope = Scope(None, tuple({placing.pool_of(engram) for engram in written}))
    try:
        unembedded = unchecked = len(written)
        for count in embeddings(engine, scope) if written else ():
            if (unembedded := unembedded - count) <= 0:
                break
        while unchecked > 0 and (count := sum(checks(engine, scope, min(unchecked + 8, checking.BATCH)))):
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
