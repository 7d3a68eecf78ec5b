from concurrent.futures import ThreadPoolExecutor

import pytest

from awm import Conflict, InvalidInput, NotFound
from tests.support import ids


def test_recall_gives_the_new_fact_and_says_what_it_replaced(memory):
    old = memory.write("Upload cap", "Uploads are capped at 20 MB.", tags=["topic=uploads"], memory_class="canonical")
    new = memory.supersede(old.id, "Uploads are capped at 75 MB.", reason="video receipts")

    found = memory.recall("how large may a file be?")

    assert ids(found) == [new.id]
    assert (new.concept, new.tags, new.memory_class) == (old.concept, old.tags, "canonical")
    assert (found[0].replaces.text, found[0].replaces.reason) == (old.content, "video receipts")
    assert "video receipts" in found.text
    assert "20 MB" not in found.text


def test_as_of_gives_what_held_then(memory):
    first = memory.write("Upload cap", "Uploads are capped at 20 MB.", created_at="2025-01-10")
    second = memory.supersede(first.id, "Uploads are capped at 75 MB.", created_at="2025-06-01")
    wrong = memory.write("Upload formats", "Uploads may be TIFF.", created_at="2025-01-10")
    memory.retract(wrong.id)

    assert ids(memory.recall("uploads", as_of="2025-01-09")) == []
    assert ids(memory.recall("uploads", as_of="2025-05-31T23:59:59Z")) == [first.id]
    assert ids(memory.recall("uploads", as_of="2025-06-01")) == [second.id]
    assert "held until 2025-06-01" in memory.recall("uploads", as_of="2025-03-01").text


def test_history_is_the_same_from_every_version(memory):
    first = memory.write("Port", "The port is 80.")
    second = memory.supersede(first.id, "The port is 8080.", reason="no root")
    third = memory.retract(second.id, reason="a typo", correction="The port is 8008.").correction

    for version in (first, second, third):
        versions = memory.history(version.id).versions
        assert [(each.id, each.status, each.retired_reason) for each in versions] == [
            (first.id, "superseded", "no root"),
            (second.id, "retracted", "a typo"),
            (third.id, "current", None),
        ]
    assert ids(memory.recall("port")) == [third.id]


def test_two_memories_may_give_way_to_one(memory):
    first, second, both = memory.write_many({"concept": name, "content": f"About {name}."} for name in "abc")
    memory.supersede(first.id, by=both.id)
    memory.supersede(second.id, by=both.id)

    assert ids(memory.history(first.id).versions) == [first.id, second.id, both.id]


def test_cycles_and_second_successors_are_refused(memory):
    old = memory.write("Port", "The port is 80.")
    new = memory.supersede(old.id, "The port is 8080.")
    before = memory.history(old.id)

    with pytest.raises(Conflict, match="cycle"):
        memory.supersede(new.id, by=old.id)
    with pytest.raises(Conflict, match="cycle"):
        memory.supersede(new.id, by=new.id)
    with pytest.raises(Conflict, match=f"Supersede {new.id} instead"):
        memory.supersede(old.id, "The port is 9090.")
    with pytest.raises(Conflict, match="already superseded"):
        memory.retract(old.id, correction="The port is 9090.")
    with pytest.raises(InvalidInput, match="either"):
        memory.supersede(new.id)

    assert memory.history(old.id) == before
    assert ids(memory.search()) == [new.id]


def test_supersede_by_concept_takes_the_newest_match_with_the_tags(memory):
    api, _, web = memory.write_many(
        {"concept": "Version", "content": text, "tags": [tag]}
        for text, tag in [("api 1", "service=api"), ("web 6", "service=web"), ("web 7", "service=web")]
    )

    assert memory.supersede_concept(" VERSION", "web 8", match_tags=["service=WEB"]).supersedes == web.id
    assert memory.supersede_concept("Version", "api 2", match_tags=["service=api"]).supersedes == api.id
    assert memory.supersede_concept("Version", "db 1", match_tags=["service=db"]).supersedes is None
    assert {engram.content for engram in memory.search()} == {"web 6", "web 8", "api 2", "db 1"}


def test_racing_supersessions_make_one_chain(open_memory):
    memories = [open_memory() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: memories[n % 4].supersede_concept("Counter", f"It is {n}."), range(24)))

    [current] = memories[0].search()
    assert len(memories[0].history(current.id).versions) == 24


def test_a_successor_must_share_its_pool(memory):
    ours, theirs = memory.write("Port", "Ours is 80."), memory.scoped("other").write("Port", "Theirs is 81.")

    with pytest.raises(NotFound):
        memory.supersede(ours.id, by=theirs.id)
    with pytest.raises(InvalidInput, match="same agent or workspace"):
        memory.unscoped().supersede(ours.id, by=theirs.id)
    assert memory.unscoped().supersede(theirs.id, "Theirs is 82.").agent == "other"


@pytest.mark.parametrize("how", ["id", "concept", "correction"])
@pytest.mark.parametrize(
    ("title", "old", "new", "expected"),
    [
        ("Builds take 9 minutes", "Builds take 9 minutes.", "Builds take 4 minutes.", "Builds take 4 minutes"),
        ("Builds take 9 minutes", "A full build takes 9 minutes on CI.", "Now 4.", "Builds take … minutes"),
        ("Use npm", "Use npm for installs.", "Use pnpm for installs.", "Use pnpm for installs"),
        ("Build time", "Builds take 9 minutes.", "Builds take 4 minutes.", "Build time"),
        ("Q3 budget", "The Q3 budget is 40k.", "Now 50k.", "Q3 budget"),
    ],
)
def test_a_title_is_kept_unless_it_states_the_old_value(keyword_memory, how, title, old, new, expected):
    memory = keyword_memory
    id = memory.write(title, old).id
    {
        "id": lambda: memory.supersede(id, new),
        "concept": lambda: memory.supersede_concept(title, new),
        "correction": lambda: memory.retract(id, correction=new),
    }[how]()

    assert [each.concept.removeprefix("correction:") for each in memory.search()] == [expected]


def test_a_title_that_states_the_old_value_in_other_words_is_not_kept(memory):
    old = memory.write("Catalogue is stored in MySQL", "It was chosen for its replication.")

    assert "MySQL" not in memory.supersede(old.id, "We moved the catalogue to Postgres.").concept
