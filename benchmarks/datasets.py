"""The labelled retrieval sets. They are not part of the project: `AWM_BENCH_DATA` names their folder."""

import gzip
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from awm import Note
from benchmarks.places import DATA, Skipped

NAMES = ("notes", "squad", "locomo", "hops", "tracker")
DEFAULT_AGENT = "bench"


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    agent: str
    concept: str
    content: str
    tags: tuple[str, ...] = ()
    session: str | None = None
    time: str | None = None

    def note(self) -> Note:
        return Note(self.concept, self.content, tags=self.tags, session_id=self.session, created_at=self.time)


@dataclass(frozen=True, slots=True)
class Question:
    """No `relevant` memory asks for silence. The `stale` ones are outdated versions of the answer."""

    id: str
    agent: str
    text: str
    kind: str
    relevant: frozenset[str]
    stale: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Dataset:
    name: str
    memories: tuple[Record, ...]
    questions: tuple[Question, ...]

    def by_agent(self) -> dict[str, list[Record]]:
        grouped = defaultdict(list)
        for record in self.memories:
            grouped[record.agent].append(record)
        return dict(grouped)

    def every(self, nth: int) -> "Dataset":
        """All of the memories, and every nth question."""
        return replace(self, questions=self.questions[::nth])


def folder(name: str) -> Path:
    if not (DATA / name / "questions.jsonl").exists():
        raise Skipped(f"there is no set named {name} in {DATA}. Set AWM_BENCH_DATA to the folder that holds it.")
    return DATA / name


def load(name: str) -> Dataset:
    return Dataset(name, tuple(map(_record, rows(name, "memories"))), tuple(map(_question, rows(name, "questions"))))


def rows(name: str, table: str) -> list[dict[str, Any]]:
    """One of a set's files, as it is."""
    plain = folder(name) / f"{table}.jsonl"
    packed = plain.with_suffix(".jsonl.gz")
    raw = gzip.decompress(packed.read_bytes()) if packed.exists() else plain.read_bytes()
    return [json.loads(line) for line in raw.splitlines()]


def _record(row: dict[str, Any]) -> Record:
    agent, tags = row.get("agent", DEFAULT_AGENT), tuple(row.get("tags", ()))
    return Record(row["id"], agent, row["concept"], row["content"], tags, row.get("session"), row.get("time"))


def _question(row: dict[str, Any]) -> Question:
    relevant, stale = frozenset(row["relevant"]), frozenset(row.get("stale", ()))
    return Question(row["id"], row.get("agent", DEFAULT_AGENT), row["text"], row["kind"], relevant, stale)
