"""Several servers on one store. Each `Memory` here has its own connections and locks, as a process has."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from awm import Note, StoreBusy, worker
from awm.sleep import consolidate, schedule
from awm.sleep.schedule import Due, Schedule
from tests.support import WordEmbedder, until

HOLDER = """
import sys
from awm.store import open_database
with open_database(sys.argv[1]).claims.claim("sleep-1") as ours:
    print(ours, flush=True)
    sys.stdin.read()
"""


def test_only_one_at_a_time_sleeps_a_pool_and_a_strike_of_the_clock_is_slept_once(store, open_at, clock, monkeypatch):
    monkeypatch.setattr(consolidate, "WRITE_WAIT_SECONDS", 0)
    monkeypatch.setattr(schedule, "MAX_WATCHED", 1)
    first, second = open_at(store), open_at(store)
    notes = {
        agent: first.scoped(agent).write("Parking", "The van is on level three.", memory_class="ephemeral")
        for agent in ("billing", "other")
    }
    schedules = [(memory._engine, Schedule("0 3 * * *")) for memory in (first, second)]
    assert [list(each.due(engine)) for engine, each in schedules] == [[], []]
    clock.advance(days=3)
    ours, theirs = (list(each.due(engine)) for engine, each in schedules)
    assert [due.pool for due in ours] == [1, 2]

    sleeping = consolidate.steps(first._engine, ours)
    next(sleeping)
    with pytest.raises(StoreBusy, match="Another process is sleeping"):
        second.consolidate()
    second.consolidate(dry_run=True)
    assert list(consolidate.steps(second._engine, theirs[:1])) == []
    list(consolidate.steps(second._engine, theirs))
    assert second.scoped("other").get(notes["other"].id).stage == "archived"

    list(sleeping)
    assert first.get(notes["billing"].id).stage == "archived"
    assert list(consolidate.steps(second._engine, theirs)) == []
    assert list(consolidate.steps(second._engine, [Due(1, clock())]))


def test_a_sleeper_waits_its_turn_and_a_killed_one_holds_nothing(store, open_at):
    memory = open_at(store)
    memory.write("Parking", "The van is on level three.")
    command = [sys.executable, "-c", HOLDER, store]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
        ThreadPoolExecutor() as run,
    ):
        assert holder.stdout.readline().strip() == b"True"
        waiting = run.submit(memory.consolidate)
        assert list(consolidate.steps(memory._engine, [Due(1, memory._engine.now())])) == []
        assert not waiting.done()
        holder.kill()
        assert waiting.result().engrams_processed == 1


def test_workers_divide_the_backlog(store, open_at, monkeypatch):
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.02)
    together = threading.Barrier(2, timeout=60)

    class Meeting(WordEmbedder):
        def embed_documents(self, texts):
            if not self.embedded:
                together.wait()
            return super().embed_documents(texts)

    writer = open_at(store, embed_model=None, embedder=None)
    for agent in ("a", "b", "c"):
        writer.scoped(agent).write_many(Note("Note", f"Number {n} of {agent}.") for n in range(10))
    embedders = Meeting(), Meeting()
    servers = [open_at(store, embedder=each, background=True) for each in embedders]

    until(lambda: all(each.embedded for each in embedders) and not servers[0].health().pending_checks)
    assert sum(each.embedded for each in embedders) == 30


def test_the_cache_stays_within_its_budget_and_drops_nothing_but_speed(tmp_path, open_at):
    wide = WordEmbedder(dimensions=4096)
    small, roomy = (open_at(tmp_path / "memory.db", embedder=wide, cache_megabytes=size) for size in (1, None))
    agents = [f"agent{n}" for n in range(8)]
    for agent in agents:
        small.scoped(agent).write_many(Note("Note", f"{agent} keeps thing{n}") for n in range(16))

    for memory in (small, roomy):
        for agent in agents * 2:
            assert memory.scoped(agent).recall("thing7")[0].content == f"{agent} keeps thing7"

    held = [sum(each.index.bytes for each in memory._engine.indexes._held.values()) for memory in (small, roomy)]
    assert 0 < held[0] <= 1 << 20 < held[1]
