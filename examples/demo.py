"""A tour of the `awm` command on a temporary store. It fails if an answer is wrong."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
AWM = [sys.executable, "-m", "awm"]


def heading(text: str) -> None:
    print(f"\n# {text}", flush=True)


def show(*arguments: str) -> None:
    """Runs a command as a user would, straight to the terminal."""
    print(f"\n$ {shlex.join(['awm', *arguments])}", flush=True)
    expect(subprocess.run([*AWM, *arguments], cwd=PROJECT, check=False).returncode == 0, "the command should succeed")


def data(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([*AWM, *arguments, "--json"], cwd=PROJECT))


def ask(question: str, *options: str) -> list[dict[str, Any]]:
    show("recall", question, *options)
    return [hit["engram"] for hit in data("recall", question, *options)["hits"]]


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"\nThe demo failed: {what}.")


def tour() -> None:
    heading("Read the project's own documents. The first run also fetches the model.")
    show("ingest", "README.md", "docs")

    heading("Ask in other words than theirs.")
    found = ask("can several programs use the same database at once?", "--limit", "3", "--granularity", "compact")
    expect(any("WAL" in memory["content"] for memory in found), "the answer should mention SQLite's WAL mode")

    heading("Learn a fact, and then learn that it has changed.")
    show("write", "Upload cap", "Receipt uploads are capped at 20 MB.")
    show("supersede", "--match", "Upload cap", "Receipt uploads are capped at 75 MB.", "--reason", "video receipts")

    heading("Recall gives the fact that holds now.")
    found = ask("how big can a receipt be?", "--limit", "1")
    expect(bool(found) and "75 MB" in found[0]["content"], "the answer should be the new cap")

    heading("The old one is not lost.")
    show("history", found[0]["id"][:8])
    versions = data("history", found[0]["id"])["versions"]
    expect([version["status"] for version in versions] == ["superseded", "current"], "both caps should be on record")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        for name in ("AWM_STORE_URL", "AWM_DB_PATH", "AWM_WORKSPACE"):
            os.environ.pop(name, None)
        os.environ.update(AWM_HOME=home, AWM_AGENT_ID="demo")
        tour()
