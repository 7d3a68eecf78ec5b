"""Reads a store whose disk is full or read-only. As a program, it runs inside the mount that a test has made."""

import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from awm import Memory, Settings, StoreError

QUESTION = "What are uploads capped at?"
KEYWORDS = Settings(embed_model=None)


def read_everything(store, settings):
    with tempfile.TemporaryDirectory() as elsewhere, Memory(store, agent="billing", settings=settings) as memory:
        assert "capped" in memory.recall(QUESTION)[0].content
        assert "capped" in memory.prime(QUESTION, session=Path(elsewhere).name).text
        memory.transfer.export(export := Path(elsewhere, "export.jsonl"))
        assert "capped" in export.read_text()
        assert not memory.backups.check().faults
        with Memory(
            memory.backups.create(Path(elsewhere, "backup.db")).path, agent="billing", settings=KEYWORDS
        ) as copy:
            assert copy.stats().total == memory.stats().total
        assert memory.in_folder(elsewhere).recall(QUESTION).text == ""


def main(disk, sources, is_full):
    settings = replace(KEYWORDS, home=disk)
    if is_full:
        shutil.copytree(sources, disk, dirs_exist_ok=True)
        with suppress(OSError):
            (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).total))
    for store in sorted(disk.glob("*.db")):
        read_everything(store, settings)
        with Memory(store, agent="billing", settings=settings) as memory:
            try:
                memory.write("Van", "The van is red.")
            except StoreError as error:
                print(store.name, error)
    if is_full:
        with Memory(disk / "old.db", folder=sources, settings=settings) as memory:
            assert memory.recall("van").text == ""
            (disk / "ballast").unlink()
            memory.write("Van", "The van is red.")
        with Memory(disk / "old.db", folder=sources, settings=settings) as memory:
            assert memory.recall("van")[0].content == "The van is red."


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "full")
