"""Masks the secrets that an earlier redactor let through, in the store and in its backups.

It commits in short steps. What a step has masked stays masked and recorded, so an interrupted run is just run again.

The thread that loads the models, backs up, works off the backlog and sleeps, so that no caller waits for it.

The state of the store and the models, for people and for load balancers.

Rebuilds all that is derived from the text. It works in short transactions, so the store stays in use.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from awm import __version__, forget
from awm import backlog as backlog_module
from awm.backlog import catch_up, pending_checks
from awm.engine import Engine, Progress
from awm.errors import AwmError, StoreError
from awm.hive.workers import sweep
from awm.records import SHORT_ID_CHARS, Health
from awm.sleep.consolidate import steps
from awm.sleep.schedule import Schedule
from awm.store import backlog, entries, integrity, memories, migrations, pools, rewrite, snapshots, vectors
from awm.store.database import Transaction, in_steps, scalar
from awm.store.pools import EVERYONE, Scope
from awm.text import redaction
from awm.text.redaction import redact_stored
from awm.transfer.backups import back_up_if_due, change_backups
from awm.write import embedding

MOST_NAMED = 20

_HEADINGS = {"memory": "the memories", "table": "the tables", "backup": "the backups"}

# Other processes' writes announce themselves only in the store.
POLL_SECONDS = 2.0
STOP_SECONDS = 5.0
HIVE_SECONDS = 10.0

log = logging.getLogger("awm")


def mask_if_due(engine: Engine) -> None:
    """A store that cannot be written now is still read, and is cleaned another time."""
    try:
        if _is_due(engine):
            _mask(engine)
    except StoreError as error:
        log.warning("The search for secrets in older text has to wait: %s", error)


def report(engine: Engine) -> str | None:
    """Where the present redactor found secrets in older text. It never holds any of that text."""
    with engine.database.read() as tx:
        found = tx.all("select kind, place from redactions where version = ? order by place", [redaction.VERSION])
    named = {kind: _listed([place for each, place in found if each == kind]) for kind in (*_HEADINGS, "unchanged")}
    places = [f"{heading} {named[kind]}" for kind, heading in _HEADINGS.items() if named[kind]]
    sentences = [f"Secrets that an earlier version had stored are now masked in {'; '.join(places)}."] if places else []
    if named["unchanged"]:
        sentences.append(f"These copies could not be searched for secrets: {named['unchanged']}.")
    return " ".join(sentences) or None


def _is_due(engine: Engine) -> bool:
    with engine.database.read() as tx:
        return not scalar(tx, "select 1 from redactions where kind = 'done' and version >= ?", [redaction.VERSION])


def _mask(engine: Engine) -> None:
    database = engine.shared
    with database.read() as tx:
        is_empty = snapshots.is_empty(tx) and not tx.all(
            "select 1 from activity union all select 1 from primings limit 1"
        )
    if is_empty:
        with database.write() as tx:
            _record(tx, "done", [""])
        return
    with engine.claims.claim("redact") as ours:
        if not ours:
            return
        for table in rewrite.TABLES:
            with database.read() as tx:
                keys = list(rewrite.keys_to_change(tx, table, redact_stored, None))
            in_steps(database, keys, partial(_mask_rows, table))
        copies = change_backups(engine.settings, database, lambda copy: rewrite.rewrite_text(copy, redact_stored))
        with database.write() as tx:
            _record(tx, "backup", copies.backups)
            _record(tx, "unchanged", [f"{copy} ({cause})" for copy, cause in copies.failed.items()])
        database.erase_deleted()
        with database.write() as tx:
            _record(tx, "done", [""])
    if said := report(engine):
        log.warning("%s", said)


def _mask_rows(table: str, tx: Transaction, keys: Sequence[dict[str, Any]]) -> None:
    rewrite.rewrite_rows(table, redact_stored, tx, keys)
    if table in ("memories", "revisions"):
        ids = (
            scalar(tx, "select id from memories where pool = ? and seq = ?", [key["pool"], key["seq"]]) for key in keys
        )
        _record(tx, "memory", [id[:SHORT_ID_CHARS] for id in ids if id])
    else:
        _record(tx, "table", [table])


def _record(tx: Transaction, kind: str, places: Sequence[str]) -> None:
    rows = [(redaction.VERSION, kind, place) for place in places]
    tx.run_many("insert into redactions values (?, ?, ?) on conflict do nothing", rows)


def _listed(places: Sequence[str]) -> str:
    more = len(places) - MOST_NAMED
    return ", ".join(places[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


class Worker:
    def __init__(
        self, engine: Engine, schedule: Schedule, read_turns: Callable[[Engine, Scope], Iterator[object]]
    ) -> None:
        self._engine = engine
        self._schedule = schedule
        self._read_turns = read_turns
        self._turns: Iterator[object] = iter(())
        self._stopping = threading.Event()
        self._checks: Iterator[object] = iter(())
        self._sleep: Iterator[object] = iter(())
        self._failures: dict[object, str] = {}
        self._threads = [threading.Thread(target=self._run, name="awm-worker", daemon=True)]
        if engine.settings.coordination:
            # A download or a backup must not keep a dead worker's locks from being freed.
            self._threads.append(threading.Thread(target=self._run_hive, name="awm-hive", daemon=True))
        for thread in self._threads:
            thread.start()

    @property
    def failure(self) -> str | None:
        return " ".join(dict.fromkeys(self._failures.copy().values())) or None

    def stop(self) -> None:
        """A model may be in mid-download. The backlog is in the store, so nothing is lost by not waiting for it."""
        self._stopping.set()
        self._engine.work_waiting.set()
        for thread in self._threads:
            thread.join(STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._engine.work_waiting.clear()
            if not self._attempt(self._work) and not self._stopping.is_set():
                self._engine.work_waiting.wait(POLL_SECONDS)

    def _run_hive(self) -> None:
        chores = partial(sweep, self._engine)
        while not self._stopping.wait(HIVE_SECONDS):
            self._attempt(chores)

    def _attempt(self, job: Callable[[], bool | None]) -> bool:
        try:
            worked = job()
        except Exception as error:
            # The thread must outlive any fault. It is logged, and `health` shows it until a round succeeds.
            if str(error) != self._failures.get(job) and not self._stopping.is_set():
                log.warning("Background work failed: %s", error, exc_info=not isinstance(error, AwmError))
            self._failures[job] = str(error)
            return False
        self._failures.pop(job, None)
        return bool(worked)

    def _work(self) -> bool:
        mask_if_due(self._engine)
        self._engine.models.load()
        forget.resume(self._engine)
        back_up_if_due(self._engine)
        return self._most_urgent_step()

    def _most_urgent_step(self) -> bool:
        if _advance(backlog_module.embeddings(self._engine, EVERYONE)) or _advance(self._checks):
            return True
        self._checks = backlog_module.checks(self._engine, EVERYONE)
        if _advance(self._checks) or _advance(self._turns):
            return True
        self._turns = self._read_turns(self._engine, EVERYONE)
        if _advance(self._turns) or _advance(self._sleep):
            return True
        self._sleep = steps(self._engine, self._schedule.due(self._engine))
        return _advance(self._sleep)


def _advance(work: Iterator[object]) -> bool:
    return next(work, None) is not None


def health(engine: Engine, worker_failure: str | None) -> Health:
    if not engine.background:
        engine.models.load()
    embedder = engine.embedder()
    with engine.database.read() as tx:
        found = migrations.format_of(tx)
    return Health(
        version=__version__,
        store=engine.database.description,
        format=found,
        embedder=embedder.name if embedder else None,
        ready=engine.models.ready,
        degraded=engine.models.trouble or worker_failure,
        pending_embeddings=embedding.pending(engine, EVERYONE),
        pending_checks=pending_checks(engine, EVERYONE),
        masked=report(engine),
    )


def reindex(engine: Engine, scope: Scope, progress: Progress | None = None) -> int:
    """Returns how many memories it indexed. If it is interrupted, `catch_up` finishes the vectors."""
    integrity.repair(engine.database, scope)
    embedder = engine.models.embedder.get()
    model = embedder and embedding.registered(engine, embedder)
    with engine.database.read() as tx:
        found, widths = pools.in_scope(tx, scope), integrity.widths(tx)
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
        integrity.requeue_vectors(change, rows, widths)
        vectors.restamp(change, seqs)
    counts.append(len(rows))
