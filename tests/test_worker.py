import time

import pytest

from awm import InvalidInput, Note, Settings, worker
from tests.support import until


@pytest.fixture(autouse=True)
def eager_worker(monkeypatch):
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.01)


def test_a_batch_is_checked_in_the_background(open_memory):
    memory = open_memory(background=True)
    old, new = memory.write_many(Note("Upload cap", f"Uploads are capped at {n} MB.") for n in (20, 75))

    until(lambda: memory.health().pending_checks == 0)

    assert [(each.older.id, each.newer.id) for each in memory.conflicts.list()] == [(old.id, new.id)]


@pytest.mark.parametrize(("cron", "changed"), [("0 0 1 1 *", True), ("0 * * * *", False)], ids=["idle", "cron"])
def test_it_sleeps_when_idle_after_a_change_and_otherwise_by_the_clock(open_memory, clock, cron, changed):
    settings = Settings(embed_model=None, sleep_schedule=cron)
    writer = open_memory(settings=settings)
    note = writer.write("Parking", "The van is on level three.", memory_class="ephemeral")
    if not changed:
        writer.consolidate()
    clock.advance(days=3)
    memory = open_memory(settings=settings, background=True)
    time.sleep(0.1)
    assert memory.get(note.id).stage == "active"

    until(lambda: clock.advance(minutes=10) or memory.get(note.id).stage == "archived", seconds=20)


def test_a_bad_schedule_is_refused(open_memory):
    with pytest.raises(InvalidInput, match="AWM_CONSOLIDATION_CRON"):
        open_memory(settings=Settings(embed_model=None, sleep_schedule="nightly"), background=True)
