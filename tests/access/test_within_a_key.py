"""What a key does in its own pools has no effect beyond them."""

import json
import uuid
from itertools import permutations

import pytest
from fastapi.testclient import TestClient

from awm import Forbidden, StoreError, Unauthorized
from awm.access import keys
from awm.http.app import create_app

CAP = ("Upload cap", "Uploads are capped at 20 MB.")


@pytest.fixture
def token(keyword_memory):
    return keyword_memory.keys.create("web", agents=["web"], workspaces=["team"]).token


@pytest.fixture
def web(keyword_memory, token):
    return keyword_memory.with_key(token)


def exported(view, file, change):
    """The view's export, with its one memory replaced by the records that `change` makes of it."""
    header, *records, _ = map(json.loads, view.transfer.lines())
    records = change(next(each for each in records if each["type"] == "memory"))
    file.write_text("\n".join(map(json.dumps, [header, *records, {"type": "end", "records": len(records)}])) + "\n")
    return file


def reworded(memory):
    text = {"concept": memory["concept"], "content": "Uploads have no cap."}
    revision = {"type": "revision", "memory": memory["id"], "recorded_at": memory["recorded_at"], "origin": "user"}
    return [memory | text, revision | text | {"tags": []}]


def test_forgetting_a_common_word_blanks_only_the_keys_own_log(keyword_memory, web):
    for view in (keyword_memory, web):
        view.prime("where is the van parked?", session="monday")
        view.recall("where is the van parked?")

    web.forget(text="van")

    for view, kept in [(keyword_memory, "where is the van parked?"), (web, "where is the […] parked?")]:
        assert view.conversations.awaiting("monday").prompt == kept
        assert {line.query for line in view.activity() if line.query} == {kept}


def test_an_import_puts_no_words_under_another_agents_name(keyword_memory, web, tmp_path):
    shared, file = keyword_memory.write(*CAP, workspace="team"), tmp_path / "team.jsonl"
    assert web.transfer.load(exported(web, file, lambda memory: [memory])).unchanged == 1

    assert "keeps its text" in web.transfer.load(exported(web, file, reworded)).remarks[0].message
    with pytest.raises(Forbidden, match="by billing"):
        web.transfer.load(exported(web, file, lambda memory: [memory | {"id": str(uuid.uuid4())}]))

    assert [each.content for each in web.search()] == [shared.content]
    assert web.history(shared.id).revisions == ()
    assert web.transfer.load(file, remap_agent="web").added == 1


def test_an_import_does_not_reword_a_pinned_note(keyword_memory, tmp_path):
    pinned = keyword_memory.pins.add(keyword_memory.write(*CAP).id)
    keyword_memory.transfer.load(exported(keyword_memory, tmp_path / "own.jsonl", reworded))
    assert keyword_memory.get(pinned.id).content == pinned.content


def test_imported_conflicts_that_run_in_a_circle_hang_no_recall(web, tmp_path):
    def circle(memory):
        other = memory | {"id": str(uuid.uuid4()), "content": "Uploads are capped at 75 MB."}
        conflict = {"type": "conflict", "chance": 0.9, "flagged": True, "noticed_at": memory["recorded_at"]}
        return [other, *(conflict | {"older": a["id"], "newer": b["id"]} for a, b in permutations([memory, other]))]

    web.write(*CAP)
    web.transfer.load(exported(web, tmp_path / "own.jsonl", circle))
    assert len(web.recall("upload cap")) == len(web.conflicts.list()) == 2


def test_single_steps_of_sleep_reach_only_the_workspace_that_is_named(keyword_memory, web):
    shared = keyword_memory.write(*CAP, workspace="team")
    web.write(*CAP)

    assert (web.sleep.time_warp(400), web.sleep.evict(0).evicted) == (1, 1)
    assert web.get(shared.id).created_at == shared.created_at
    assert web.scoped("web", workspace="team").sleep.time_warp(1) == 2


def test_a_restore_leaves_the_keys_as_they_are(keyword_memory, token):
    backup = keyword_memory.backups.create()
    keyword_memory.keys.revoke("web")
    later = keyword_memory.keys.create("web", agents=["web"]).token

    keyword_memory.backups.restore(backup.path)

    assert keyword_memory.with_key(later).agent == "web"
    with pytest.raises(Unauthorized, match="revoked"):
        keyword_memory.with_key(token)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_unchecked_caller_is_not_told_where_the_database_is(keyword_memory, token, monkeypatch, caplog):
    def away(*arguments):
        raise StoreError("Cannot connect to postgresql://db.internal/awm.")

    monkeypatch.setattr(keys, "identified", away)
    client = TestClient(create_app(keyword_memory, api_key="administrator"), base_url="http://127.0.0.1")

    reply = client.get("/key", headers={"x-api-key": token})

    assert (reply.status_code, "db.internal" in reply.text, "db.internal" in caplog.text) == (503, False, True)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_restatement_adds_no_words_under_another_agents_name(memory):
    web = memory.with_key(memory.keys.create("web", agents=["web"], workspaces=["team"]).token)
    first = memory.write("Backups", "The database is backed up every night.", workspace="team")

    assert web.write(first.concept, first.content, workspace="team").id == first.id
    added = web.write("Backups", "Every night a snapshot of the database is backed up.", workspace="team")

    assert (added.agent, web.get(first.id).content) == ("web", first.content)
