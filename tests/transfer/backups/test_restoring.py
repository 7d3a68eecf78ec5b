import json
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from awm import InvalidInput, Memory, ReadOnly, Settings, StoreError
from awm.cli import main
from awm.store import migrations, snapshots
from tests.support import WordEmbedder, ids, sql

NO_MODELS = Settings(embed_model=None)
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def everything(memory):
    return memory.search(statuses=["current", "superseded", "retracted"], limit=999)


def test_a_backup_restores_into_either_database_and_the_restore_can_be_undone(store, lived_in, tmp_path):
    sql(store, "insert into conflicts select min(pool), 0, 1, 0.5, true, 0, null from memories")
    before = everything(lived_in)
    backup = Path(lived_in.backups.create(tmp_path / "copy.db").path)
    made = backup.read_bytes()
    later = lived_in.write("Parking", "The van is on level three.")

    restored = lived_in.backups.restore(backup)

    assert (everything(lived_in), restored.memories) == (before, len(before))
    assert lived_in.backups.check().faults == ()
    assert (backup.read_bytes(), stat.S_IMODE(backup.stat().st_mode)) == (made, 0o600)
    assert list(tmp_path.glob("copy.db*")) == [backup]
    with Memory(tmp_path / "other.db", agent="billing", settings=NO_MODELS) as other:
        other.backups.restore(backup)
        assert (everything(other), other.backups.check().faults) == (before, ())
    assert [(each.kind, each.path) for each in lived_in.backups.list()] == [("replaced", restored.kept)]
    lived_in.backups.restore(restored.kept)
    assert later.id in ids(everything(lived_in))


def test_open_indexes_notice_when_keys_and_versions_mean_something_else(open_stub, tmp_path):
    with Memory(tmp_path / "other.db", agent="billing", embedder=WordEmbedder("other", 251)) as other:
        written = [other.write(f"Fruit {n}", f"Crate{n} holds pears{n}.") for n in range(5)]
        other.scoped("sales").write("Leads", "Call on Monday.")
        backup = other.backups.create()
    server = open_stub()
    server.write("Parking", "The van is on level three.")
    assert server.recall("van")

    open_stub().backups.restore(backup.path)

    assert server.recall("crate0 pears0")[0].id == written[0].id
    assert server.recall("crate0 pears0")[0].signals["keywords"] > 0.3
    assert server.scoped("new").write("Keys", "New pools get unused keys.")
    assert server.backups.check().faults == ()


def test_no_acknowledged_write_falls_between_a_restore_and_what_it_keeps(open_memory):
    writer, admin = open_memory(settings=NO_MODELS), open_memory(settings=NO_MODELS)
    with ThreadPoolExecutor(1) as thread:
        writes = [thread.submit(writer.write, f"Note {n}", f"Counted {n}.") for n in range(100)]
        writes[5].result()
        kept = admin.backups.restore(admin.backups.create().path).kept

    with Memory(kept, agent="billing", settings=NO_MODELS) as replaced:
        assert {*ids(everything(replaced)), *ids(everything(admin))} == {each.result().id for each in writes}
    assert admin.backups.check().faults == ()


def test_a_restore_that_fails_half_way_changes_nothing(lived_in, monkeypatch):
    backup = lived_in.backups.create()
    lived_in.write("Parking", "The van is on level three.")
    before, replace_all = everything(lived_in), snapshots.replace_all

    def failing(source, target):
        replace_all(source, target)
        if len(source.all("select 1 from memories")) < len(before):
            target.run("this fails")

    monkeypatch.setattr(snapshots, "replace_all", failing)
    with pytest.raises(StoreError):
        lived_in.backups.restore(backup.path)
    with pytest.raises(ReadOnly):
        lived_in.read_only().backups.restore(backup.path)

    assert everything(lived_in) == before


@on_sqlite
def test_unfit_files_are_refused(store, lived_in, tmp_path):
    good = Path(lived_in.backups.create(tmp_path / "good.db").path).read_bytes()
    before, file = everything(lived_in), tmp_path / "bad.db"
    for content, statement, message in [
        (good[: len(good) // 2], None, "damaged"),
        (good.replace(b"75 MB", b"76 MB"), None, "changed since it was made"),
        (good, "insert into migrations values (99, 'later')", "newer awm"),
        (b"", "create table other (x)", "not an awm backup"),
        (b'{"memories": []}' * 20, None, "not an awm backup"),
    ]:
        file.write_bytes(content)
        if statement:
            sql(str(file), statement)
        with pytest.raises(StoreError, match=message):
            lived_in.backups.restore(file)
    for precious in (store, file):
        with pytest.raises(InvalidInput, match="only an earlier backup"):
            lived_in.backups.create(precious)

    assert (everything(lived_in), lived_in.backups.list()) == (before, [])
    assert lived_in.backups.create(tmp_path / "good.db")


@on_sqlite
def test_an_older_backup_is_upgraded_on_its_way_in(store, open_memory, monkeypatch):
    written = open_memory(settings=NO_MODELS).write("Rounding", "Invoices round half to even.")
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, "create table future (id text)"])
    memory = open_memory(settings=NO_MODELS)
    memory.retract(written.id)
    [backup] = memory.backups.list()

    memory.backups.restore(backup.path)

    assert (backup.kind, ids(memory.recall("invoices"))) == ("upgrade", [written.id])


@on_sqlite
@pytest.mark.parametrize("spared", [0, 8192], ids=["header", "pages"])
def test_the_commands_rescue_a_destroyed_store_under_a_running_server(store, open_stub, capsys, spared):
    def awm(*arguments):
        return main([*arguments, "--db", store, "--json"]), json.loads(capsys.readouterr().out)

    server = open_stub()
    written = server.write("Rounding", "Invoices round half to even.")
    assert awm("backup")[0] == 0
    server.retract(written.id)
    sql(store, "pragma wal_checkpoint(truncate)")
    with Path(store).open("r+b") as file:
        file.seek(spared)
        file.write(b"rubbish!" * 8192)

    code, checked = awm("check")
    assert (code, "awm restore" in checked["faults"][0]["fix"]) == (1, True)
    code, restored = awm("restore", awm("backup", "--list")[1][0]["path"])

    assert (code, b"rubbish!" in Path(restored["kept"]).read_bytes()) == (0, True)
    assert ids(server.recall("invoices")) == [written.id]
    server.write("Parking", "The van is on level three.")
    assert awm("check") == (0, {"store": store, "memories": 2, "faults": []})
