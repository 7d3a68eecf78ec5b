"""Scores a real server with the data's own scorer, and fails if a figure is under its floor."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets
from benchmarks.places import SCORER, Skipped
from benchmarks.report import Table
from benchmarks.server import Server, serving

SETS = ("notes", "squad")
CONFIDENCES = (None, 0.5)


class Floor(NamedTuple):
    set: str
    confidence: float | None
    kind: str
    figure: str
    least: float


FLOORS = (
    Floor("notes", None, "ALL", "recall@10", 0.83),
    Floor("squad", None, "ALL", "recall@5", 0.90),
)


def score(server: Server, folder: Path, confidence: float | None) -> dict[str, dict[str, float]]:
    """The scorer prints a line for each kind of question: the kind, then names and figures by turns."""
    options = [] if confidence is None else ["--require-confidence", str(confidence)]
    environment = {name: value for name, value in os.environ.items() if name != "AWM_API_KEY"}
    printed = subprocess.check_output(
        [sys.executable, SCORER, server.url, folder, *options], env=environment, text=True
    )
    print(" ".join([folder.name, *options]), printed, sep="\n", flush=True)
    lines = map(str.split, printed.splitlines())
    return {kind: dict(zip(rest[::2], map(float, rest[1::2]), strict=True)) for kind, *rest in lines}


def main() -> int:
    try:
        folders = {name: datasets.folder(name) for name in SETS}
        if not SCORER.exists():
            raise Skipped(f"there is no scorer at {SCORER}.")
    except Skipped as reason:
        print(f"Quality floors {reason}")
        return 0
    with serving() as server:
        scored = {(name, bar): score(server, folders[name], bar) for name in SETS for bar in CONFIDENCES}
    rows = []
    for floor in FLOORS:
        measured = scored[floor.set, floor.confidence][floor.kind][floor.figure]
        rows.append(floor._asdict() | {"measured": measured, "met": "yes" if measured >= floor.least else "NO"})
    print(Table("Quality floors", rows).markdown())
    return int(any(row["met"] == "NO" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
