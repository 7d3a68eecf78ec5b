"""The order of writing decides what is current, whatever the clock does."""

import random
from datetime import timedelta

import pytest

from awm import Reference
from tests.support import ids


@pytest.mark.parametrize("seed", range(8))
def test_each_date_has_the_last_written_version_that_had_begun(keyword_memory, clock, seed):
    memory, chance, versions = keyword_memory, random.Random(seed), []
    for number in range(7):
        clock.advance(hours=chance.choice([-30, -1, 0, 1, 30]))
        days = chance.choice([None, None, -40, -2, 2, 40])
        details = {} if days is None else {"created_at": clock.now + timedelta(days=days)}
        text, way = f"The quota is {number}.", chance.choice(["text", "concept", "write", "by"])
        if not versions:
            new = memory.write("Quota", text, **details)
        elif way == "text":
            new = memory.supersede(versions[-1].id, text, **details)
        elif way == "concept":
            new = memory.supersede_concept("Quota", text, **details)
        elif way == "write":
            new = memory.write("Quota", text, supersedes=versions[-1].id, **details)
        else:
            new = memory.supersede(versions[-1].id, by=memory.write("Quota", text, **details).id)
        versions.append(new)
        assert ids(memory.recall("quota")) == [new.id]

    for date in (each.created_at + timedelta(milliseconds=step) for each in versions for step in (-1, 0, 1)):
        begun = [each for each in versions if each.created_at <= date]
        assert ids(memory.recall("quota", as_of=date)) == ids(begun[-1:]), date
    assert ids(memory.history(new.id).versions) == ids(versions)


def test_after_the_clock_steps_back_the_later_write_is_the_newer(memory, clock):
    old = memory.write("Upload cap", "Uploads are capped at 20 MB.", tags=["service=files"])
    clock.advance(hours=-1)
    new = memory.write("Upload cap", "Uploads are capped at 75 MB.", tags=["service=files"])

    assert new.conflicts_with == (old.id,)
    assert [(hit.id, hit.outdated_by) for hit in memory.recall("upload cap")] == [(new.id, None), (old.id, new.id)]
    assert ids(memory.records.latest_by_tag("service=")) == [new.id]
    clock.advance(hours=-1)
    assert memory.write("Upload cap", new.content).id == new.id
    assert memory.supersede_concept("Upload cap", "Uploads are capped at 90 MB.").supersedes == new.id


def test_the_last_written_reference_resolves(keyword_memory, clock):
    plan = keyword_memory.write("Plan", "We will move the queue.")
    for outcome in ("resolves", "abandons"):
        keyword_memory.write(outcome, "So it went.", references=[Reference(type=outcome, id=plan.id)])
        clock.advance(hours=-1)

    assert keyword_memory.records.resolve(plan.id).state == "abandoned"


def test_a_note_dated_in_the_future_does_not_outrank_what_is_written_after_it(memory):
    old = memory.write("Upload cap", "Uploads are capped at 20 MB.", created_at="2031-01-01")

    assert memory.write("Upload cap", "Uploads are capped at 75 MB.").conflicts_with == (old.id,)


def test_an_old_note_that_is_imported_later_is_the_older(memory, clock, tmp_path):
    elsewhere = memory.scoped("laptop")
    old = elsewhere.write("Upload cap", "Uploads are capped at 20 MB.")
    elsewhere.transfer.export(tmp_path / "export")
    clock.advance(days=30)
    new = memory.write("Upload cap", "Uploads are capped at 75 MB.")

    memory.transfer.load(tmp_path / "export", remap_agent="billing")

    assert [(each.older.content, each.newer.id) for each in memory.conflicts.list()] == [(old.content, new.id)]
