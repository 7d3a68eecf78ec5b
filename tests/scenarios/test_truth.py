"""Ways in which other memory tools have given back what no longer holds, or destroyed what still does."""

from concurrent.futures import ThreadPoolExecutor

from awm import Note
from tests.support import ids


def test_26_the_new_value_comes_first_and_the_old_is_marked(memory, clock):
    old = memory.write("Uploads", "Uploads are capped at 20 MB")
    clock.advance(days=30)
    new = memory.write("Upload cap", "The upload cap is now 75 MB")

    first, second = memory.recall("what are uploads capped at?")

    assert new.conflicts_with == (old.id,)
    assert (first.id, first.conflicts_with, second.id, second.outdated_by) == (new.id, (old.id,), old.id, new.id)
    [then] = memory.recall("what are uploads capped at?", as_of=old.created_at)
    assert (then.id, then.outdated_by) == (old.id, None)


def test_27_different_facts_are_neither_merged_nor_retired(memory):
    texts = [
        *("Staging listens on 7101", "Preview listens on 7102"),
        *("Retry on 502", "Never retry on 502"),
        *("A calls B", "B calls A"),
    ]
    written = [memory.write(text, text) for text in texts]
    memory.consolidate()

    assert [(each.content, each.stage) for each in memory.search(order="asc")] == [(text, "active") for text in texts]
    assert [(each.older.id, each.newer.id) for each in memory.conflicts.list()] == [(written[2].id, written[3].id)]


def test_28_thirty_sleeps_beside_a_writer_lose_nothing(open_memory, clock):
    memory, writer = open_memory(), open_memory()
    pair = memory.write_many([Note("Rounding", "Invoices round half to even.")] * 2)
    old = memory.write("Restoring backups", "Restore a backup with pg_restore --clean.", created_at="2025-03-01")
    others = memory.write_many(
        Note(f"{team} {thing}", f"The {team} team keeps its {thing} in the shared drive.")
        for team in ("sales", "legal", "design", "support", "finance", "mobile", "data", "security", "web", "people")
        for thing in ("roadmap", "budget", "minutes", "contracts", "photos")
    )

    with ThreadPoolExecutor(1) as thread:
        written = [thread.submit(writer.write, f"Parcel {n}", f"It went to door {n}.", sequence=n) for n in range(15)]
        for _ in range(30):
            clock.advance(days=3)
            memory.consolidate()

    expected = [*pair, old, *others, *(each.result() for each in written)]
    assert {each.id: each.content for each in memory.search(limit=999)} == {each.id: each.content for each in expected}
    assert memory.recall("how are invoices rounded?")[0].id in ids(pair)
    assert memory.recall("how do I restore a backup?")[0].id == old.id
    syntheses = ids(memory.search(tags=["synth=true"]))
    assert syntheses
    assert set(syntheses).isdisjoint(ids(memory.recall("what is kept in the shared drive?", limit=99)))
