from concurrent.futures import ThreadPoolExecutor

import pytest

from awm import Note, NotFound, Reference, Settings
from tests.support import ids


def test_latest_by_tag_and_top_by_number(keyword_memory):
    old, web, new, odd = keyword_memory.write_many(
        [
            Note("Deploy", "First.", tags=["service=api", "weight=10"], sequence=9, created_at="2026-01-01"),
            Note("Deploy", "Second.", tags=["service=web", "weight=9", "draft"], created_at="2026-01-02"),
            Note("Deploy", "Third.", tags=["Service=API", "weight=-1.5"], sequence=2, created_at="2026-01-03"),
            Note("Deploy", "Fourth.", tags=["services=all", "weight=heavy"]),
        ]
    )
    records = keyword_memory.records

    assert ids(records.latest_by_tag("service")) == [new.id, web.id]
    assert ids(records.latest_by_tag("service=", sort_by="sequence")) == [old.id]
    assert ids(records.top_by("weight=")) == [old.id, web.id, new.id, odd.id]
    assert ids(records.top_by("weight=", order="asc", no_tags=["draft"], limit=2)) == [new.id, old.id]
    assert ids(records.top_by("weight=", any_tags=["draft", "services=all"])) == [web.id, odd.id]
    assert keyword_memory.scoped("stranger").records.top_by("weight=") == []


def test_the_newest_reference_that_still_stands_decides_what_became_of_a_memory(keyword_memory):
    memory, resolve = keyword_memory, keyword_memory.records.resolve
    promise = memory.write("The locked door", "Nobody has the key.")
    memory.write("Hint", "A key is mentioned.", references=[Reference("advances", promise.id)])
    assert resolve(promise.id).state == "active"

    opened = memory.write("Opened", "The door opens.", references=[Reference("resolves", concept="the locked door")])
    twist = memory.write("Twist", "It was a painting.", references=[Reference("subverts", promise.id)])
    found = resolve(concept="The locked door")
    assert (found.state, ids(found.events)) == ("subverted", [twist.id, opened.id])

    memory.retract(twist.id)
    assert resolve(promise.id).state == "resolved"
    memory.supersede(promise.id, "The cook has the key.")
    assert resolve(promise.id).state == "superseded"
    with pytest.raises(NotFound):
        memory.scoped("stranger").records.resolve(promise.id)


def test_racing_callers_never_get_the_same_sequence_number(open_memory):
    doors = [open_memory(settings=Settings(embed_model=None)) for _ in range(4)]

    with ThreadPoolExecutor(4) as threads:
        numbers = list(threads.map(lambda n: doors[n % 4].records.next_sequence(), range(40)))

    assert sorted(numbers) == list(range(1, 41))
    doors[0].write("Chapter", "The end.", sequence=99)
    assert (doors[1].records.next_sequence(), doors[1].records.next_sequence(workspace="team")) == (100, 1)
