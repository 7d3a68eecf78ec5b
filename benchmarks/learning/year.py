"""A year of notes among ten times as much noise, with and without sleep."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from awm import Memory
from benchmarks import datasets, scoring
from benchmarks.arms import recalling
from benchmarks.datasets import Question
from benchmarks.learning import opening
from benchmarks.learning.noise import Entry, Noise, entry_of
from benchmarks.report import Report, Table
from benchmarks.scoring import Answer, Figures

YEAR = timedelta(days=365)
SLEEPS = 100
NOISE_A_NOTE = 10
COMPARED = ("recall@10", "mrr", "current-first")

NOTE = """\
{count:,} texts, each through `Memory.write`. Nothing is recalled until the year's end, so no note is kept fresh by \
use. A repetition of a note counts as that note. A text is whole if it is a memory's content or a revision."""

# What was written into each stored memory.
Holdings = Mapping[str, Sequence[Entry]]


def measure(report: Report, *, use_reranker: bool, seed: int = 0) -> None:
    notes = datasets.load("notes")
    entries = [entry_of(record) for record in notes.memories]
    sources = notes.memories, datasets.load("locomo").memories, datasets.load("squad").memories
    noise = Noise(*sources, min(entry.at for entry in entries), YEAR, random.Random(seed))
    entries = sorted(entries + noise.entries(NOISE_A_NOTE * len(entries)), key=lambda entry: entry.at)
    questions = [question for question in notes.questions if question.relevant]
    awake, slept = (_lived(entries, sleeps, questions, use_reranker) for sleeps in (0, SLEEPS))
    report.add(Table("A simulated year", [awake, slept], NOTE.format(count=len(entries))))
    report.target("texts lost in a year", awake["texts lost"] + slept["texts lost"], "at most", 0)
    for name in COMPARED:
        report.target(f"{name} with sleep, less without", slept[name] - awake[name], "at least", 0)


def _lived(entries: Sequence[Entry], sleeps: int, questions: Sequence[Question], use_reranker: bool) -> Figures:
    start, clock, holdings = entries[0].at, opening.Clock(entries[0].at), defaultdict(list)
    nights = [(start + YEAR * night / sleeps, None) for night in range(1, sleeps + 1)]
    with opening.empty(clock) as memory:
        for clock.now, entry in sorted([*((each.at, each) for each in entries), *nights], key=lambda event: event[0]):
            if entry is None:
                memory.consolidate()
            else:
                holdings[_write(memory, entry)].append(entry)
        clock.now = start + YEAR
        stats, ask = memory.stats(), recalling(memory, use_reranker=use_reranker)
        figures = scoring.summarize([_answer(question, ask(question)[0], holdings) for question in questions])
        return {
            "sleeps": sleeps,
            "memories": len(holdings),
            "archived": stats.archived,
            "notes archived": sum(
                memory.get(id).stage == "archived" for id, held in holdings.items() if held[0].kind == "note"
            ),
            "texts lost": sum(_lost(memory, id, held) for id, held in holdings.items()),
        } | {name: figures[name] for name in COMPARED}


def _write(memory: Memory, entry: Entry) -> str:
    note = entry.note
    return memory.write(
        note.concept,
        note.content,
        tags=note.tags,
        session_id=note.session_id,
        memory_class=note.memory_class,
        origin=note.origin,
    ).id


def _lost(memory: Memory, id: str, held: Sequence[Entry]) -> int:
    history = memory.history(id)
    kept = {each.content.strip() for each in (*history.versions, *history.revisions)}
    return sum(entry.note.content.strip() not in kept for entry in held)


def _answer(question: Question, found: Sequence[str], holdings: Holdings) -> Answer:
    return Answer(question, [next((entry.says for entry in holdings[id] if entry.says), id) for id in found])
