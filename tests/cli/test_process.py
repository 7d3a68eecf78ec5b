"""What only a real process shows: imports, pipes, signals, locales, terminals and a disk that fills."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest

pty = pytest.importorskip("pty")
resource = pytest.importorskip("resource")

AWM = [sys.executable, "-m", "awm"]
REFERENCE_SCRIPT = Path(__file__).parents[2] / "scripts" / "reference.py"


@pytest.fixture(autouse=True)
def without_models(awm, monkeypatch):
    monkeypatch.setenv("AWM_EMBED_MODEL", "off")


def run(*arguments, **options):
    return subprocess.run([*AWM, *arguments], capture_output=True, check=False, **options)


def at_a_terminal(*arguments, typed=b"", **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "60", "NO_COLOR": "", **variables}
    shown = b""
    with subprocess.Popen([*AWM, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        os.write(ours, typed)
        # Linux ends a terminal's output with an error.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_the_reference_is_current():
    checked = subprocess.run([sys.executable, REFERENCE_SCRIPT, "--check"], capture_output=True, check=False)
    assert checked.returncode == 0, checked.stderr.decode()


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_imports_nothing_heavy(flag):
    imports = run(flag, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in imported
    assert not imported & {"awm.memory", "rich", "numpy", "apsw", "fastapi", "onnxruntime", "redact_secret"}


def test_a_closed_pipe_is_quiet(awm):
    id = awm.write("Log", "line\n" * 100_000)
    with subprocess.Popen([*AWM, "show", id], stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_is_quiet(awm):
    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*AWM, "write", "Log"], stdin=PIPE, stderr=PIPE, preexec_fn=allow_interrupts) as process:
        # More than a pipe holds, so the command is reading by the time this returns.
        process.stdin.write(b"x" * 500_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1].strip(), process.returncode) == (b"", 130)
    assert awm.contents() == []


def test_an_ascii_locale_does_not_crash(awm):
    id = awm.write("Menu", "Café 寿司")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "Café 寿司" in run("show", id, env={**os.environ, **ascii_only}).stdout.decode()
    assert "Caf? ??" in at_a_terminal("show", id, **ascii_only)


def test_a_disk_that_takes_no_more_changes_nothing(awm):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    awm.write("Pager", "Bo is on call.")
    result = run("write", "Log", input="word " * 200_000, text=True, preexec_fn=limit_files)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "disk" in result.stderr
    assert awm.contents() == ["Bo is on call."]


def test_a_terminal_gets_colour_and_wrapping_but_no_markup(awm):
    id = awm.write("Note", "[red]kept[/] :smile: " + "word " * 40)
    shown = at_a_terminal("show", id)
    assert f"\x1b[36m{id[:8]}" in shown
    assert "[red]kept[/] :smile:" in shown
    assert max(len(line) for line in shown.splitlines() if "word" in line) <= 60
    assert "\x1b[36m" not in at_a_terminal("show", id, NO_COLOR="1")


def test_forget_asks_at_a_terminal(awm):
    id = awm.write("Pager", "Bo is on call.")
    assert "for good?" in at_a_terminal("forget", id, typed=b"\n")
    assert awm.contents() == ["Bo is on call."]
    at_a_terminal("forget", id, typed=b"y\n")
    assert awm.contents() == []


def test_time_warp_asks_at_a_terminal(awm):
    id = awm.write("Pager", "Bo is on call.", "--created-at", "2020-01-31")
    assert "Nothing was backdated" in at_a_terminal("sleep", "time-warp", "30", typed=b"\n")
    assert awm.json("show", id)["created_at"].startswith("2020-01-31")


def test_a_conflict_is_side_by_side_where_there_is_room(awm, monkeypatch):
    monkeypatch.delenv("AWM_EMBED_MODEL")
    awm.write("Upload cap", "Uploads are capped at 20 MB.")
    awm.write("Upload cap", "Uploads are now capped at 75 MB.")
    for columns, beside in [("100", True), ("60", False)]:
        [row] = [row for row in at_a_terminal("review", COLUMNS=columns, NO_COLOR="1").splitlines() if "20 MB" in row]
        assert ("75 MB" in row) == beside
