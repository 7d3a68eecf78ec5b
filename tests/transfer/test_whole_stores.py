"""What goes out of one store arrives in another, column for column."""

import json

import pytest
from fastapi.testclient import TestClient

from awm.http.app import create_app
from tests.support import sql
from tests.transfer.stores import contents, live, without_models
from tests.write.test_merge import FACT, RESTATED


@pytest.fixture
def origin(tmp_path, clock):
    with without_models(tmp_path / "origin.db", clock) as memory:
        yield memory


@pytest.fixture
def copy(store, clock):
    with without_models(store, clock) as memory:
        yield memory.unscoped()


@pytest.mark.parametrize("seed", range(6))
def test_every_table_survives_the_way_there_and_back(origin, copy, store, clock, tmp_path, seed):
    live(origin, clock, seed)
    (tmp_path / "guide.md").write_text("# Deploys\n\nRun the pipeline.\n\n# Rollback\n\nRevert the release tag.\n")
    origin.ingest([tmp_path / "guide.md"])
    origin.unscoped().transfer.export(tmp_path / "there.jsonl")
    wanted = contents(tmp_path / "origin.db")

    done = copy.transfer.load(tmp_path / "there.jsonl")

    assert (done.added, done.remarks) == (len(wanted["memories"]), ())
    assert contents(store) == wanted
    assert copy.backups.check().faults == ()
    copy.transfer.export(tmp_path / "back.jsonl")
    with without_models(tmp_path / "back.db", clock) as back:
        back.unscoped().transfer.load(tmp_path / "back.jsonl")
    assert contents(tmp_path / "back.db") == wanted


@pytest.mark.parametrize("seed", range(3))
def test_a_newer_export_brings_retirements_and_an_older_one_undoes_none(origin, copy, clock, tmp_path, seed):
    for number, name in enumerate(["older", "newer"]):
        live(origin, clock, seed * 2 + number, steps=40)
        origin.unscoped().transfer.export(tmp_path / name)

    for name in ["older", "newer", "older"]:
        copy.transfer.load(tmp_path / name)

    arrived = {each.id: each for each in copy.transfer.snapshot()[0]}
    for each in origin.unscoped().transfer.snapshot()[0]:
        # Not the status: forgetting does not travel, so the copy may still know a successor that was forgotten.
        assert (arrived[each.id].retired_at, arrived[each.id].content) == (each.retired_at, each.content)
    assert copy.backups.check().faults == ()


def test_scenario_14_three_more_imports_add_no_row(origin, memory, store, clock, tmp_path):
    live(origin, clock, 1, steps=20)
    origin.unscoped().transfer.export(tmp_path / "export")
    sizes = []
    for _ in range(4):
        memory.unscoped().transfer.load(tmp_path / "export")
        derived = [sql(store, f"select count(*) from {table}")[0][0] for table in ("vectors", "entries", "backlog")]
        sizes.append((derived, contents(store)))

    assert sizes[0][0][0] > 0
    assert sizes == sizes[:1] * 4


def test_what_the_models_and_sleep_found_survives(memory, store, clock, tmp_path):
    memory.write(*FACT)
    memory.write(*RESTATED, tags=["ledger"])
    memory.write("Gateway port", "The gateway listens on port 8001.")
    memory.write("Gateway port", "The gateway listens on port 9002.")
    memory.consolidate()
    memory.transfer.export(tmp_path / "export")
    wanted = contents(store)

    with without_models(tmp_path / "copy.db", clock) as copy:
        copy.transfer.load(tmp_path / "export")

    assert wanted["revisions"]
    assert wanted["conflicts"]
    assert contents(tmp_path / "copy.db") == wanted


def test_pins_and_guards_are_shown_and_set_only_when_taken(origin, copy, tmp_path):
    note = origin.write("Currency", "Amounts are whole cents.")
    origin.pins.add(note.id)
    origin.guards.add(note.id, commands=["just reprice"], paths=["prices/"])
    origin.transfer.export(tmp_path / "export")
    view = copy.scoped("billing")

    shown = copy.transfer.load(tmp_path / "export").pins
    copy.transfer.load(tmp_path / "export", take_pins=True, dry_run=True)

    assert sorted((each.kind, each.pattern, each.content, each.taken) for each in shown) == [
        (kind, pattern, note.content, False)
        for kind, pattern in (("command", "just reprice"), ("path", "prices/"), ("pin", ""))
    ]
    assert (view.pins.list(), view.guards.list()) == ([], [])

    assert [each.taken for each in copy.transfer.load(tmp_path / "export", take_pins=True).pins] == [True] * 3
    assert [each.id for each in view.pins.list()] == [note.id]
    assert sorted(each.pattern for each in view.guards.list()) == ["just reprice", "prices/"]
    assert copy.transfer.load(tmp_path / "export").pins == ()


def test_the_route_streams_an_export_that_imports(origin, copy, store, clock, tmp_path):
    live(origin, clock, 2)
    client = TestClient(create_app(origin), base_url="http://127.0.0.1:8400")
    (tmp_path / "export").write_bytes(client.get("/memory/export", params={"format": "awm"}).content)

    copy.transfer.load(tmp_path / "export")

    assert contents(store) == contents(tmp_path / "origin.db")
    first, *records, last = map(json.loads, (tmp_path / "export").read_text().splitlines())
    assert (first["format"], first["version"], last) == ("awm", 1, {"type": "end", "records": len(records)})


def test_markdown_quotes_a_note_and_marks_what_is_retired(origin):
    old = origin.write("Build", "# Steps\n```\nmake").id
    origin.supersede(old, "Run just.")

    document = "".join(origin.transfer.lines(markdown=True))

    assert "### Build (superseded)" in document
    assert "> # Steps\n> ```\n> make\n" in document
