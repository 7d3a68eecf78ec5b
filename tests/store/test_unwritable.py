import gzip
import shutil
import subprocess
import sys

import pytest

from awm import Memory, StoreError
from tests.conftest import ROOT
from tests.formats.sample import FOLDER
from tests.store import unwritable

CAP = "Upload cap", "Uploads are capped at 20 MB."


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_reading_works_on_a_disk_that_takes_no_writes(trouble, tmp_path):
    sandbox = ["bwrap", "--unshare-user", "--die-with-parent", "--dev-bind", "/", "/"]
    if not shutil.which("bwrap") or subprocess.run([*sandbox, "true"], check=False).returncode:
        pytest.skip("a full or read-only disk needs bubblewrap")
    sources, disk = tmp_path / "sources", tmp_path / "disk"
    disk.mkdir()
    with Memory(sources / "closed.db", agent="billing", settings=unwritable.KEYWORDS) as memory:
        memory.write(*CAP)
        # As a killed process leaves it: the only copy of the write is in the log.
        for suffix in ("", "-wal"):
            shutil.copy(sources / f"closed.db{suffix}", sources / f"killed.db{suffix}")
    (sources / "old.db").write_bytes(gzip.decompress((FOLDER / "2.db.gz").read_bytes()))
    mount = ["--size", "16000000", "--tmpfs", disk] if trouble == "full" else ["--ro-bind", sources, disk]

    done = subprocess.run(
        [*sandbox, *mount, sys.executable, "-m", unwritable.__name__, disk, sources, trouble],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["closed.db", "killed.db", "old.db"]


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_reading_works_where_postgresql_takes_no_writes(store, keyword_memory):
    keyword_memory.write(*CAP)
    url = f"{store}{'&' if '?' in store else '?'}options=-c%20default_transaction_read_only%3Don"

    unwritable.read_everything(url, keyword_memory._settings)

    with Memory(url, agent="billing", settings=unwritable.KEYWORDS) as memory, pytest.raises(StoreError):
        memory.write("Van", "The van is red.")
