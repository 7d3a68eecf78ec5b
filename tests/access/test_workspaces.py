import pytest

from awm import Conflict, InvalidInput, NotFound, ReadOnly, Reference
from tests.support import ids

CAP = ("Upload cap", "Uploads are capped at 20 MB.")


@pytest.fixture
def billing(keyword_memory):
    return keyword_memory.scoped("billing", workspace="team")


@pytest.fixture
def web(keyword_memory):
    return keyword_memory.scoped("web", workspace="team")


def test_only_what_names_the_workspace_is_shared(billing, web):
    shared = billing.write(*CAP, workspace="team")
    billing.write("Upload draft", "Uploads may move to a queue.")
    billing.write("Upload login", "Uploads are tried as Dana.", memory_class="canonical")
    billing.supersede_concept("Upload host", "Uploads go to Dana's disk.", memory_class="canonical")
    [batched] = billing.write_many([{"concept": "Upload types", "content": "PDF only.", "workspace": "team"}])

    found = web.recall("upload")

    assert set(ids(found)) == {shared.id, batched.id}
    assert "by billing" in found.text
    assert not web.scoped("web").recall("upload")
    with pytest.raises(InvalidInput, match="private"):
        billing.write(*CAP, workspace="team", private=True)


@pytest.mark.parametrize("way", ["supersede", "write", "concept"])
def test_a_supersession_reaches_every_member(billing, web, way):
    old, text = billing.write(*CAP, workspace="team"), "Uploads are capped at 75 MB."
    new = {
        "supersede": lambda: web.supersede(old.id, text),
        "write": lambda: web.write("Upload cap", text, supersedes=old.id),
        "concept": lambda: web.supersede_concept("Upload cap", text),
    }[way]()
    assert [(hit.id, hit.engram.agent) for hit in billing.recall("upload cap")] == [(new.id, "web")]


def test_the_successor_of_a_private_note_stays_private(billing, web):
    old = billing.write(*CAP, memory_class="canonical", private=True)
    new = billing.supersede(old.id, "Uploads are capped at 50 MB.")
    billing.write("Upload cap", "Uploads are capped at 75 MB.", supersedes=new.id, memory_class="canonical")
    assert not web.search(statuses=("current", "superseded"))


def test_the_personal_workspace_gets_nothing_by_default(keyword_memory):
    view = keyword_memory.scoped("billing", workspace=keyword_memory.personal)
    assert view.write(*CAP, memory_class="canonical").workspace is None


def test_promoting_shares_the_fact_and_not_its_past(memory, clock):
    billing, web = (memory.scoped(agent, workspace="team") for agent in ("billing", "web"))
    private = billing.supersede(billing.write(*CAP).id, "Uploads are capped at 75 MB.", reason="a private reason")
    then = clock()

    shared = billing.promote(private.id)

    for found in (web.recall("how large may a file be?"), billing.recall("upload cap", as_of=then)):
        assert [(hit.id, hit.engram.agent, hit.replaces) for hit in found] == [(shared.id, "billing", None)]
    assert ids(web.history(shared.id).versions) == [shared.id]
    assert shared.id[:8] in billing.get(private.id).retired_reason
    assert not memory.backups.check().faults


def test_what_cannot_be_promoted_says_why(billing, web):
    pinned = billing.pins.add(billing.write("Main", "Never push to main.").id)
    task, plain = billing.tasks.add("Rotate", "Rotate the keys."), billing.write(*CAP)
    with pytest.raises(NotFound):
        web.promote(plain.id)
    with pytest.raises(InvalidInput, match="workspace is required"):
        billing.scoped("billing").promote(plain.id)
    shared = billing.promote(plain.id)
    for engram, why in [(pinned, "pinned"), (task, "task"), (plain, "already"), (shared, "already shared")]:
        with pytest.raises(Conflict, match=why):
            billing.promote(engram.id)
    assert ids(web.search()) == [shared.id]


def test_a_private_note_may_refer_to_a_shared_one(billing, web):
    shared = billing.write(*CAP, workspace="team")
    billing.write("Cap lifted", "The cap is gone on staging.", references=[Reference("resolves", shared.id)])
    assert [view.records.resolve(shared.id).state for view in (billing, web)] == ["resolved", "active"]


def test_a_private_note_gives_way_to_a_shared_one(billing, web, clock):
    private, then = billing.write(*CAP), clock()
    shared = web.write("Upload cap", "Uploads are capped at 75 MB.", workspace="team")
    with pytest.raises(InvalidInput, match="Promote the successor first"):
        billing.supersede(shared.id, by=private.id)

    assert billing.supersede(private.id, by=shared.id, reason="it was raised").id == shared.id

    assert [ids(billing.recall("upload cap", as_of=at)) for at in (None, then)] == [[shared.id], [private.id]]
    assert (
        billing.get(private.id).retired_reason == f"Superseded by {shared.id[:8]} in the workspace team: it was raised"
    )
    assert ids(web.history(shared.id).versions) == [shared.id]
    assert not billing.backups.check().faults
    with pytest.raises(Conflict, match="already"):
        billing.supersede(private.id, by=shared.id)
    with pytest.raises(Conflict, match="pinned"):
        billing.supersede(billing.pins.add(billing.write("Main", "Never push to main.").id).id, by=shared.id)


@pytest.mark.parametrize(("first", "second"), [(None, "team"), ("team", None)])
def test_a_private_and_a_shared_note_that_disagree_are_marked(memory, first, second):
    billing = memory.scoped("billing", workspace="team")
    old = billing.write(*CAP, workspace=first)
    other = billing.write("Upload types", "Uploads may be PDF or PNG files.", workspace=second)
    new = billing.write("Upload cap", "Uploads are capped at 75 MB.", workspace=second)

    found = billing.recall("are uploads capped at 20 MB?")

    assert found[0].id == new.id
    assert {hit.id: hit.outdated_by for hit in found} == {new.id: None, old.id: new.id, other.id: None}


def test_another_members_file_is_not_taken_for_one_that_moved(billing, web, tmp_path):
    for view in (billing, web):
        (file := tmp_path / view.agent / "README.md").parent.mkdir()
        file.write_text(f"# Deploys\n\nThe {view.agent} service has its own day.\n\n# License\n\nMIT.\n")
        view.ingest(file.parent, workspace="team")
        # On the next member's machine, this path leads nowhere.
        file.unlink()
    assert sorted(each.agent for each in web.search("its own day")) == ["billing", "web"]


@pytest.mark.parametrize("by", ["key", "view"])
def test_a_reader_changes_nothing_in_a_read_only_workspace(keyword_memory, billing, tmp_path, by):
    note = billing.write(*CAP, workspace="team")
    other = billing.write("Upload types", "Only PDF files are taken.", workspace="team")
    task = billing.tasks.add("Raise the cap", "Ask for more disk.", workspace="team")
    if by == "key":
        made = keyword_memory.unscoped().keys.create("app", agents=["user-*"], read_only_workspaces=["te*"])
        assert made.key.read_only_workspaces == ("te*",)
        limited = keyword_memory.with_key(made.token)
    else:
        limited = keyword_memory.read_only(workspaces=["team"])
    reader = limited.scoped("user-1", workspace="team")
    (file := tmp_path / "notes.md").write_text("# Cap\n\nIt is 1 MB.\n")
    billing.transfer.export(tmp_path / "all.jsonl")
    before = billing.search()

    own = reader.write(*CAP, tags=["user=1"], memory_class="canonical")
    assert own.workspace is None and note.id in ids(reader.recall("upload cap"))
    reader.learn(reader.prime("Which upload types are taken?", session="s"), other.content)
    reader.forget(text="Only PDF files")
    reader.consolidate()
    reader.sleep.time_warp(400)
    for change in (
        lambda: reader.write(*CAP, workspace="team"),
        lambda: reader.write("Cap", "It is 1 MB.", supersedes=note.id),
        lambda: reader.write_many([{"concept": "Cap", "content": "It is 1 MB.", "workspace": "team"}]),
        lambda: reader.supersede(note.id, "It is 1 MB."),
        lambda: reader.supersede(note.id, by=other.id),
        lambda: reader.supersede_concept("Upload types", "Anything goes."),
        lambda: reader.retract(note.id),
        lambda: reader.feedback(note.id, useful=False),
        lambda: reader.forget(note.id),
        lambda: reader.forget(pool="workspace:team"),
        lambda: reader.promote(own.id),
        lambda: reader.pins.add(note.id),
        lambda: reader.guards.add(note.id, commands=["rm"]),
        lambda: reader.tasks.add("Mine", "For all.", workspace="team"),
        lambda: reader.tasks.update(task.id, status="done"),
        lambda: reader.ingest(file, workspace="team"),
        lambda: reader.transfer.load(tmp_path / "all.jsonl"),
    ):
        with pytest.raises(ReadOnly, match="team is read-only"):
            change()
    billing.catch_up()
    assert billing.search() == before
