"""Scores a real server with the data's own scorer, and fails if a figure is under its floor.

python -m benchmarks.floors [SET ...]
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets
from benchmarks.places import SCORER, Skipped
from benchmarks.report import Table
from benchmarks.server import Server, serving

# The others take minutes to embed.
QUICK_SETS = ("notes", "squad")
SURE = "--require-confidence 0.5"
HOPS = '--options {"hops":3}'


class Floor(NamedTuple):
    set: str
    options: str
    kind: str
    figure: str
    least: float


# A little under what is measured: int8 arithmetic differs between processors.
FLOORS = (
    Floor("notes", "", "ALL", "recall@10", 0.88),
    Floor("notes", "", "ALL", "mrr", 0.70),
    Floor("notes", SURE, "chatter", "silent", 0.90),
    Floor("notes", SURE, "absent", "silent", 0.85),
    Floor("notes", SURE, "ALL", "recall@10", 0.38),
    Floor("squad", "", "ALL", "recall@5", 0.97),
    Floor("squad", SURE, "absent", "silent", 0.72),
    Floor("squad", SURE, "off-topic", "silent", 0.95),
    Floor("squad", SURE, "ALL", "recall@5", 0.82),
    Floor("locomo", "", "ALL", "recall@10", 0.79),
    Floor("locomo", "", "ALL", "mrr", 0.63),
    Floor("hops", HOPS, "ALL", "recall@5", 0.93),
    Floor("hops", HOPS, "ALL", "all@10", 0.91),
    Floor("tracker", "", "ALL", "recall@10", 0.52),
)


def score(server: Server, folder: Path, options: list[str]) -> dict[str, dict[str, float]]:
    """The scorer prints a line for each kind of question: the kind, then names and figures by turns."""
    environment = {name: value for name, value in os.environ.items() if name != "AWM_API_KEY"}
    printed = subprocess.check_output(
        [sys.executable, SCORER, server.url, folder, *options], env=environment, text=True
    )
    print(" ".join([folder.name, *options]), printed, sep="\n", flush=True)
    lines = map(str.split, printed.splitlines())
    return {kind: dict(zip(rest[::2], map(float, rest[1::2]), strict=True)) for kind, *rest in lines}


def main() -> int:
    try:
        folders = {name: datasets.folder(name) for name in sys.argv[1:] or QUICK_SETS}
        if not SCORER.exists():
            raise Skipped(f"there is no scorer at {SCORER}.")
    except Skipped as reason:
        print(f"Quality floors {reason}")
        return 0
    floors = [floor for floor in FLOORS if floor.set in folders]
    runs = dict.fromkeys((floor.set, floor.options) for floor in floors)
    with serving() as server:
        scored = {(name, options): score(server, folders[name], options.split()) for name, options in runs}
    rows = []
    for floor in floors:
        measured = scored[floor.set, floor.options][floor.kind][floor.figure]
        rows.append(floor._asdict() | {"measured": measured, "met": "yes" if measured >= floor.least else "NO"})
    print(Table("Quality floors", rows).markdown())
    return int(any(row["met"] == "NO" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
