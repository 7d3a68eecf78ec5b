import gzip
from pathlib import Path

import pytest

from awm import Memory, Settings
from awm.store import migrations, open_database, snapshots
from awm.store.rewrite import rewrite_text
from awm.transfer.backups import change_backups
from tests.formats.sample import FOLDER
from tests.support import sql


def rewrite(memory, old, new):
    def job(database):
        return rewrite_text(database, lambda text: text.replace(old, new))

    job(store := memory._engine.shared)
    store.erase_deleted()
    return change_backups(memory._settings, store, job)


def test_a_text_changes_in_every_table_and_backup(store, open_memory, tmp_path):
    memory = open_memory(settings=Settings(embed_model=None, coordination=True, home=tmp_path / "home"))
    note = memory.write("Quokka care", "Feed the Quokka twice.", tags=["pet=Quokka"])
    memory.guards.add(note.id, commands=["feed Quokka", "feed Wombat"])
    memory.checkpoints.save('Feeding "Quokka"', next_steps=["Wash\nQuokka"])
    memory.prime("when is the Quokka fed?", session="s")
    memory.hive.assign("Walk the Quokka", context={"id": "Quokka"})
    memory.catch_up()
    backups = [memory.backups.create(), memory.backups.create(tmp_path / "elsewhere.bak")]

    done = rewrite(memory, "Quokka", "Wombat")

    assert (done.backups, done.failed) == ([backup.path for backup in backups], {})
    assert [hit.content for hit in memory.recall("wombat")] == ["Feed the Wombat twice."]
    assert [guard.pattern for guard in memory.guards.list()] == ["feed Wombat"]
    assert memory.backups.list()[0].made_at == backups[0].made_at
    assert b"quokka" not in b"".join(Path(backup.path).read_bytes() for backup in backups).lower()
    memory.backups.restore(backups[1].path)
    assert memory.checkpoints.get().next_steps == ("Wash\nWombat",)
    assert not memory.backups.check().faults
    assert not rewrite(memory, "Quokka", "Wombat").backups


@pytest.mark.parametrize("format", [1, 2])
def test_a_backup_of_an_older_format_is_changed_and_keeps_its_format(format, tmp_path):
    store, backup = tmp_path / "memory.db", tmp_path / "memory.db.backups" / "manual-20260302-090000-000000.db"
    backup.parent.mkdir()
    for file in (store, backup):
        file.write_bytes(gzip.decompress((FOLDER / f"{format}.db.gz").read_bytes()))
    with Memory(store, agent="billing", settings=Settings(embed_model=None)) as memory:
        assert not rewrite(memory, "Kafka", "cron").failed
        assert snapshots.format_of(backup) == format
        assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"Kafka" in file.read_bytes()]
        memory.backups.restore(backup)
        assert memory.search("cron", statuses=["retracted"])[0].content == "Jobs run on cron."


def test_the_copy_that_postgresql_keeps_before_an_upgrade_is_changed(postgres_url, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("awm.store.migrations.STEPS", migrations.STEPS[:1])
        open_database(postgres_url).close()
    sql(postgres_url, """insert into checkpoints values ('a', '', 1, '{"current_task":"Feed the Quokka"}')""")
    with Memory(postgres_url, agent="a", settings=Settings(embed_model=None, home=tmp_path)) as memory:
        assert rewrite(memory, "Quokka", "Wombat").backups == ["the schema awm_format_1"]
        assert memory.forget(text="feed the").backups == ("the schema awm_format_1",)
    for schema in ("awm", "awm_format_1"):
        assert sql(postgres_url, f"select state from {schema}.checkpoints") == [('{"current_task":"[…] Wombat"}',)]
