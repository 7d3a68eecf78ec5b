import pytest

from awm import Conflict, InvalidInput, NotFound
from awm.write import embedding
from tests.support import ids


@pytest.fixture
def memory(keyword_memory):
    return keyword_memory


def chain(memory, *names):
    """Each waits for the one before it."""
    added = []
    for name in names:
        added.append(memory.tasks.add(name, f"Do the {name}.", blocked_by=added[-1].id if added else None))
    return added


def state(memory, task):
    task = memory.get(task.id)
    return task.task_status, task.blocked_by


def test_the_next_task_follows_progress_priority_and_blockers(memory):
    low = memory.tasks.add("Tidy", "Tidy the docs.", priority="low")
    high = memory.tasks.add("Fix", "Fix the login.", priority="high")
    urgent = memory.tasks.add("Ship", "Ship the release.", priority="urgent", blocked_by=high.id)
    assert ids(memory.tasks.list()) == [urgent.id, high.id, low.id]
    assert memory.tasks.next().id == high.id

    memory.tasks.update(high.id, status="done")
    assert memory.tasks.next().id == urgent.id
    memory.tasks.update(low.id, status="in_progress")

    assert memory.tasks.next().id == low.id
    assert (ids(memory.tasks.list("done")), len(memory.tasks.list(include_done=True))) == ([high.id], 3)
    assert memory.recall("release")[0].id == urgent.id
    assert memory.scoped("stranger").tasks.next() is None


def test_cycles_and_foreign_blockers_are_refused(memory):
    first, _, third = chain(memory, "design", "build", "launch")
    for blocker in (first, third):
        with pytest.raises(Conflict, match="cycle"):
            memory.tasks.update(first.id, blocked_by=blocker.id)
    with pytest.raises(NotFound):
        memory.scoped("stranger").tasks.add("Wait", "Wait for it.", blocked_by=first.id)
    with pytest.raises(NotFound, match="not a task"):
        memory.tasks.update(first.id, blocked_by=memory.write("Geese", "Geese fly south.").id)
    with pytest.raises(InvalidInput, match="same agent or workspace"):
        memory.tasks.add("Shared", "Wait for it.", blocked_by=first.id, workspace="team")

    assert memory.tasks.update(third.id, unblock=True).task_status == "open"


def test_a_dependant_follows_its_blockers_next_version_and_is_freed_when_that_goes(memory):
    first, second, third = chain(memory, "design", "build", "launch")

    successor = memory.supersede(second.id, "Build it twice.")
    assert (state(memory, successor), state(memory, third)) == (("blocked", first.id), ("blocked", successor.id))

    memory.retract(first.id)
    assert state(memory, successor) == ("open", None)
    memory.forget(successor.id)
    assert state(memory, third) == ("open", None)


@pytest.mark.parametrize("length", [2, 3])
def test_superseding_a_blocker_by_its_dependant_closes_no_cycle(memory, length):
    first, *rest = chain(memory, *["design", "build", "launch"][:length])

    memory.supersede(first.id, by=rest[-1].id)

    assert state(memory, rest[0]) == ("open", None)
    assert memory.tasks.next().id == rest[0].id


def test_a_blocker_that_ends_while_a_task_is_reworded_does_not_block_it_for_ever(memory, monkeypatch):
    first, second = chain(memory, "design", "build")
    monkeypatch.setattr(embedding, "embed_now", lambda *_: memory.forget(first.id) and None)

    assert state(memory, memory.supersede(second.id, "Build it twice.")) == ("open", None)
