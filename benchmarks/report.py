"""A run's tables and targets: printed as they come, and saved as Markdown and JSON."""

import json
import operator
import os
import platform
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from benchmarks.places import CHECKOUT

Cell = str | float | None
Row = Mapping[str, Cell]
Relation = Literal["at least", "at most", "over"]

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "over": operator.gt}


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    note: str = ""
    is_detail: bool = False

    def markdown(self) -> str:
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [names, *([_cell(row.get(name)) for name in names] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        grid = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines) if names else ""
        return "\n\n".join(filter(None, (f"## {self.title}", grid, self.note))) + "\n"


@dataclass
class Report:
    command: str
    started: str = field(default_factory=lambda: datetime.now(UTC).strftime("%Y-%m-%dT%H%M%SZ"))
    machine: str = field(default_factory=lambda: _machine())
    commit: str = field(default_factory=lambda: _commit())
    tables: list[Table] = field(default_factory=list)
    targets: list[Row] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def add(self, table: Table) -> None:
        """A detail is saved and not printed."""
        self.tables.append(table)
        if not table.is_detail:
            print(table.markdown(), flush=True)

    def target(self, what: str, measured: float, relation: Relation, bound: float) -> None:
        met = "yes" if _RELATIONS[relation](measured, bound) else "NO"
        self.targets.append({"what": what, "measured": measured, "target": f"{relation} {bound:g}", "met": met})

    def skip(self, what: str, reason: Exception) -> None:
        self.skipped.append(f"{what} {reason}")
        print(self.skipped[-1], end="\n\n", flush=True)

    def summary(self) -> Table:
        return Table("Targets", self.targets, "\n".join(f"- {line}" for line in self.skipped))

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        heading = f"# Benchmarks\n\n`{self.command}` at {self.commit}, {self.started}, on {self.machine}.\n"
        tables = [self.summary(), *sorted(self.tables, key=lambda table: table.is_detail)]
        page = folder / f"{self.started}.md"
        page.write_text("\n".join([heading, *(table.markdown() for table in tables)]), encoding="utf-8")
        page.with_suffix(".json").write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")
        return page


def _cell(value: Cell) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) <= 1 else f"{value:.2f}" if abs(value) < 10 else f"{value:.1f}"


def _machine() -> str:
    processor = platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        names = (line.partition(":")[2].strip() for line in info.read_text().splitlines() if "model name" in line)
        processor = next(names, processor)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{processor}, {cores} usable cores, {platform.system()}, Python {platform.python_version()}"


def _commit() -> str:
    done = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=CHECKOUT, capture_output=True, text=True)
    return done.stdout.strip() or "an unknown commit"
