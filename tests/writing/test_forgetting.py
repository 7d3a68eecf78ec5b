import random

import pytest

from awm import Note, NotFound, Reference
from tests.support import ids, sql, stored_bytes


def test_forget_leaves_no_trace(store, open_memory):
    memory, other_process = open_memory(), open_memory()
    secret = memory.write("Quokka diagnosis", "The quokka has gout. " * 300, tags=["pet=quokka"], session_id="quokka")
    kept = memory.write("Vet", "The vet opens at nine.", references=[Reference("extends", concept="Quokka diagnosis")])
    assert other_process.recall("quokka gout")[0].id == secret.id
    other_process.close()
    watcher = open_memory()
    watcher.recall("opening hours")

    memory.forget(secret.id)

    assert ids(watcher.recall("has it got gout?")) == [kept.id]
    with pytest.raises(NotFound):
        memory.history(secret.id)
    left = stored_bytes(store).lower()
    assert b"opens at nine" in left
    assert [trace for trace in (b"quokka", secret.id.encode()) if trace in left] == []
    assert sql(store, "select count(*) from vectors") == [(1,)]
    assert sql(store, "select count(*) from entries where length(terms) > 0") == [(1,)]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_no_copy_survives_in_pages_that_were_split_or_rewritten(store, keyword_memory):
    chance = random.Random(7)
    written = keyword_memory.write_many(
        Note(f"Note {n}", f"marker{n:04}x " * chance.randint(1, 60), tags=[f"tag{chance.random()}marker{n:04}x"])
        for n in range(600)
    )
    for engram in chance.sample(written, 200):
        keyword_memory.retract(engram.id, reason="because " * chance.randint(1, 80))
    forgotten = chance.sample(range(600), 120)
    for n in forgotten:
        keyword_memory.forget(written[n].id)

    left = stored_bytes(store)
    assert {n for n in range(600) if f"marker{n:04}x".encode() not in left} == set(forgotten)


def test_forgetting_a_version_closes_the_chain_and_revives_nothing(memory):
    first = memory.write("Port", "The port is 80.")
    second = memory.supersede(first.id, "The port is 81.")
    third = memory.supersede(second.id, "The port is 82.")

    memory.forget(second.id)
    assert ids(memory.history(first.id).versions) == [first.id, third.id]
    assert memory.recall("port")[0].replaces.id == first.id

    memory.forget(third.id)
    assert ids(memory.recall("port")) == []
    assert memory.get(first.id).status == "removed"
