"""Working off the backlog: all of it on request, or a little beside each call where no worker runs."""

import logging
from collections.abc import Sequence

from awm.engine import Engine, Progress
from awm.errors import ModelError, StoreError
from awm.records import Engram
from awm.store.pools import Scope
from awm.writing import embedding, placing

log = logging.getLogger("awm")


def step(engine: Engine, scope: Scope, *, wait: bool = True) -> int:
    """One batch. Returns how many memories it dealt with."""
    embedder = engine.models.embedder.get()
    return embedding.embed_next(engine, embedder, scope, wait=wait) if embedder else 0


def catch_up(engine: Engine, scope: Scope, progress: Progress | None = None) -> int:
    lazy = engine.models.embedder
    if lazy.get() is None and not lazy.switched_off:
        raise ModelError(f"No vectors can be made, because {lazy.problem}.")
    total, done = embedding.pending(engine, scope), 0
    while count := step(engine, scope):
        done += count
        if progress:
            progress(min(done, total), total)
    return done


def after_write(engine: Engine, written: Sequence[Engram]) -> None:
    """The write is durable by now, so trouble here is reported and not raised."""
    if engine.background:
        engine.work_waiting.set()
        return
    scope, left = Scope(None, tuple({placing.pool_of(engram) for engram in written})), len(written)
    try:
        while left > 0 and (count := step(engine, scope)):
            left -= count
    except (ModelError, StoreError) as error:
        log.warning("The text is stored, and its vectors will follow later: %s", error)


def before_recall(engine: Engine, scope: Scope) -> None:
    """A recall never waits for the write lock. What is still missing, it names in `degraded`."""
    if not engine.background:
        try:
            step(engine, scope, wait=False)
        except (ModelError, StoreError) as error:
            log.info("The backlog has to wait: %s", error)
