"""Big jobs let others write between their steps, and leave a whole store wherever they stop."""

import json
from types import SimpleNamespace

import pytest

from awm import Note, StoreError
from awm.store import database
from tests.support import ids

COUNT = 60


@pytest.fixture
def between_steps(monkeypatch):
    """Makes the steps small, and calls what it is given in each pause."""
    monkeypatch.setattr(database, "MIN_STEP_ITEMS", 10)
    monkeypatch.setattr(database, "MAX_STEP_ITEMS", 10)
    monkeypatch.setattr("awm.transfer.importer.FIRST_STEP", 10)

    def do(action):
        def pause(seconds):
            with monkeypatch.context() as patch:
                patch.setattr(database.time, "sleep", lambda seconds: None)
                action()

        monkeypatch.setattr(database, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pause))

    return do


@pytest.fixture
def rows(tmp_path):
    """Its links run forwards and backwards, across any step."""
    notes = [{"id": str(n), "text": f"Parcel {n} is due.", "class": "canonical"} for n in range(COUNT)]
    notes[0]["superseded_by"], notes[45]["supersedes"] = "50", "1"
    notes[2] |= {"task_status": "blocked", "blocked_by": "55"}
    notes[55] |= {"task_status": "open"}
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, notes)))
    return file


def test_another_writer_gets_its_turn_during_each_big_job(keyword_memory, between_steps, rows, tmp_path):
    memory, turns = keyword_memory, []
    between_steps(lambda: turns.append(memory.scoped("other").write_many([Note("Job", "A job ended.")])))
    jobs = [lambda: memory.transfer.load(rows), memory.reindex, lambda: memory.sync(tmp_path / "notes")]
    for job in (*jobs, lambda: memory.forget(text="parcel")):
        turns.clear()
        job()
        assert turns
    assert (memory.search(), memory.backups.check().faults) == ([], ())


def test_an_import_that_stops_after_each_step_ends_as_one_that_did_not(keyword_memory, between_steps, rows):
    def stored(memory):
        found = memory.search(statuses=["current", "superseded", "removed"], limit=100)
        text = {each.id: each.content for each in found}
        return {(each.content, text.get(each.superseded_by), text.get(each.blocked_by)) for each in found}

    def stop():
        if len(found := stored(keyword_memory)) not in sizes:
            sizes.append(len(found))
            raise StoreError("The disk failed.")

    (whole := keyword_memory.scoped("whole")).transfer.load(rows)
    sizes = []
    between_steps(stop)
    for _ in range(5):
        with pytest.raises(StoreError, match="import it again"):
            keyword_memory.transfer.load(rows)
        assert not keyword_memory.backups.check().faults

    assert keyword_memory.transfer.load(rows).unchanged == sizes[-1]
    assert stored(keyword_memory) == stored(whole)


@pytest.mark.parametrize("job", ["import", "sync"])
def test_what_is_forgotten_between_two_steps_stays_so(job, keyword_memory, between_steps, rows, tmp_path):
    memory, folder, once = keyword_memory, tmp_path / "notes", ["Parcel 58"]
    if job == "sync":
        memory.transfer.load(rows)
    between_steps(lambda: once and memory.forget(text=once.pop()))

    memory.sync(folder) if job == "sync" else memory.transfer.load(rows)

    assert (once, ids(memory.search("Parcel 58")), len(memory.search("Parcel 59"))) == ([], [], 1)
    written = "".join(file.read_text() for file in folder.glob("*.md"))
    assert ("Parcel 58" in written, "Parcel 59" in written) == (False, job == "sync")
