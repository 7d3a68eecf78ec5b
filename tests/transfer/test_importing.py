"""An import or a merge is whole or absent, says what is wrong, and leaves its source alone."""

import json
from pathlib import Path

import pytest

from awm import Memory
from awm.errors import InvalidInput, StoreError
from tests.support import WordEmbedder, sql, stored_bytes
from tests.transfer.stores import contents, live, without_models


@pytest.fixture
def export(tmp_path, clock):
    """Line 1 is the header, 2 the pool, and 3 to 5 the memories."""
    with without_models(tmp_path / "origin.db", clock) as memory:
        memory.write("Currency", "Amounts are whole cents.")
        old = memory.write("Port", "The gateway listens on 8001.").id
        memory.supersede(old, "The gateway listens on 8002.")
        memory.transfer.export(tmp_path / "export.jsonl")
    return tmp_path / "export.jsonl"


@pytest.fixture
def copy(store, clock):
    with without_models(store, clock) as memory:
        yield memory


def edit(file, change):
    file.write_text("".join(line + "\n" for line in change(file.read_text().splitlines())))


def setting(number, **fields):
    return lambda lines: [*lines[: number - 1], json.dumps(json.loads(lines[number - 1]) | fields), *lines[number:]]


DAMAGE = {
    "cut after a line": (lambda lines: lines[:4], "line 4: .*cut off"),
    "cut within a line": (lambda lines: [*lines[:4], lines[4][:60]], "line 4: .*cut off"),
    "a lost line": (lambda lines: lines[:3] + lines[4:], r"line \d+: .*are left"),
    "no header": (lambda lines: lines[1:], "line 1: .*start of this export is missing"),
    "not JSON": (lambda lines: [*lines[:3], "{oops}", *lines[4:]], "line 4: .*not valid JSON"),
    "a conflict": (lambda lines: [*lines[:3], "<<<<<<< HEAD", *lines[3:]], "line 4: .*conflict markers"),
    "a later version": (setting(1, version=2), "line 1: .*Upgrade"),
    "a bad date": (setting(5, created_at="soon"), "line 5: created_at"),
    "a bad class": (setting(5, memory_class="best"), "line 5: memory_class"),
    "a huge count": (setting(5, access_count=10**30), "line 5: access_count"),
    "no number": (setting(5, confidence=float("nan")), "line 5: confidence"),
}


@pytest.mark.parametrize(("change", "message"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named_and_nothing_is_stored(copy, store, export, change, message):
    copy.write("Mine", "This was here first.")
    before = contents(store)
    edit(export, change)

    with pytest.raises(InvalidInput, match=rf"export\.jsonl, {message}"):
        copy.transfer.load(export)

    assert contents(store) == before


def test_a_failure_after_the_memories_are_written_takes_them_back(copy, store, export, monkeypatch):
    def fail(*arguments):
        raise StoreError("The disk is full.")

    monkeypatch.setattr("awm.store.transfer.add", fail)
    with pytest.raises(StoreError):
        copy.transfer.load(export)

    assert not any(contents(store).values())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_saved_on_windows_is_the_same(copy, store, export, encoding):
    export.write_bytes(export.read_text().replace("\n", "\r\n\r\n").encode(encoding))
    copy.transfer.load(export)
    assert contents(store) == contents(export.with_name("origin.db"))


def test_a_dry_run_counts_and_stores_nothing(copy, store, export):
    assert copy.transfer.load(export, dry_run=True).added == 3
    assert not any(contents(store).values())


def test_a_memory_whose_successor_is_missing_stays_retired(copy, export):
    edit(export, setting(4, superseded_by="00000000-0000-4000-8000-000000000000"))

    assert "line 4" in [remark.place for remark in copy.transfer.load(export).remarks]

    assert copy.search("8001") == []
    assert copy.backups.check().faults == ()


def test_keywords_work_while_vectors_wait(store, export):
    embedder = WordEmbedder()
    embedder.fails_after = 0
    with Memory(store, agent="billing", embedder=embedder) as memory:
        memory.transfer.load(export)
        assert sql(store, "select count(*) from vectors") == [(0,)]
        with without_models(store, None) as reader:
            assert "Amounts are whole cents." in repr(reader.recall("whole cents"))
        embedder.fails_after = None
        memory.catch_up()
        assert memory.embedding(memory.search("cents")[0].id)


def test_a_merge_reads_a_store_in_use_and_leaves_it_as_it_was(copy, store, clock, tmp_path):
    other = str(tmp_path / "other.db")
    with without_models(other, clock) as memory:
        live(memory, clock, 3)
        before = stored_bytes(other)
        first, second = copy.unscoped().transfer.merge([other, other])
        assert stored_bytes(other) == before

    assert (second.added, second.unchanged) == (0, first.added)
    assert contents(store) == contents(other)


def test_one_bad_source_stops_the_whole_merge(copy, store, export):
    with pytest.raises(InvalidInput, match=r"absent\.db"):
        copy.transfer.merge([export.with_name("origin.db"), export.with_name("absent.db")])
    assert not any(contents(store).values())


def test_the_command_names_the_pool_and_ties_it_to_the_project(awm, export, monkeypatch):
    monkeypatch.delenv("AWM_AGENT_ID")
    before = export.read_bytes()

    result = awm("import", export)
    assert "Pools: billing" in result.out
    assert "--tie billing" in result.out + result.err
    assert awm.contents() == []

    assert awm("import", export, "--tie", "billing").code == 0
    assert awm.contents() == ["Amounts are whole cents.", "The gateway listens on 8002."]
    assert export.read_bytes() == before


def test_the_commands_take_the_flags_of_the_original(awm, export):
    flags = ["--dedupe", "--dry-run"]
    assert awm.json("import", export, "--remap-agent", "ops", "--include-retracted", *flags)["agents"] == ["ops"]
    assert awm("merge", "--target", "all.db", "--source", "origin.db", "--remap", "billing=ops", "--dedupe").code == 0
    assert awm("export", "--db", "all.db", "--agent", "ops", "--output", "ops.jsonl").code == 0

    assert Path("ops.jsonl").read_text().count('"type":"memory"') == 3
    assert sql("all.db", "select count(*) from backlog") == [(0,)]
