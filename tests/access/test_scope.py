import pytest

from awm import InvalidInput, NotFound, Reference
from tests.support import ids


def test_a_foreign_id_is_unknown_to_every_verb(memory):
    theirs = memory.scoped("other").write("Launch", "The launch is on Friday.")
    ours = memory.write("Lunch", "Lunch is at noon.")

    for call in (
        memory.get,
        memory.history,
        memory.retract,
        memory.forget,
        memory.embedding,
        lambda id: memory.supersede(id, "Monday"),
        lambda id: memory.supersede(id, by=ours.id),
        lambda id: memory.write("Launch", "Monday", supersedes=id),
        lambda id: memory.write("Launch", "Monday", references=[Reference("resolves", id)]),
    ):
        with pytest.raises(NotFound):
            call(theirs.id)

    assert ids(memory.recall("when is the launch?")) == ids(memory.search()) == [ours.id]
    assert memory.agents() == {"billing": 1}
    assert memory.unscoped().agents() == {"billing": 1, "other": 1}
    assert memory.unscoped().get(theirs.id).status == "current"


def test_a_workspace_is_searched_together_with_the_agents_own_pool(memory):
    ana, ben = memory.scoped("ana", workspace="shop"), memory.scoped("ben", workspace="shop")
    ana.write("Draft", "The release may slip.")
    shared = ana.write("Release day", "Releases go out on Tuesdays.", workspace="shop")
    own = ben.write("Release chore", "I write the release notes.")

    assert set(ids(ben.recall("release"))) == {shared.id, own.id}
    assert "by ana" in ben.recall("release").text
    assert ids(memory.scoped("ben").recall("release")) == [own.id]
    assert ids(memory.scoped("shop").recall("release")) == []

    moved = ben.supersede(shared.id, "Releases go out on Thursdays.")
    assert ana.recall("on which day do we release?")[0].id == moved.id


def test_the_unscoped_view_has_no_pool_to_write_to_or_recall_from(keyword_memory):
    with pytest.raises(InvalidInput, match="Name the agent"):
        keyword_memory.unscoped().write("Title", "Text")
    with pytest.raises(InvalidInput, match="Name the agent"):
        keyword_memory.unscoped().recall("text")


def test_a_concept_is_superseded_in_whichever_readable_pool_holds_it(memory):
    member = memory.scoped("ana", workspace="shop")
    old = member.write("Editor", "We use vim.", workspace="shop")

    new = member.supersede_concept("Editor", "We use emacs.")

    assert (new.supersedes, new.workspace) == (old.id, "shop")
