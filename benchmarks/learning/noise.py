"""What an agent writes that nobody will ask for."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from awm import Note
from benchmarks.datasets import Record

JOBS = ("Build", "Lint", "Nightly backup", "Test run", "Deploy", "Cache warm-up", "Dependency scan", "Migration check")
ENDINGS = ("completed", "finished successfully", "passed", "ran fine", "succeeded again")
STATES = ("Looking into", "Halfway through reading about", "Waiting for CI before going on with", "Parked for today:")
HEDGES = ("Maybe we should revisit", "Not sure anyone still cares about", "I wonder if we should write more on")
ASIDES = ("Noted again:", "For the record:", "Reminder:")
# A note is repeated soon after it was written, while it is still true.
REPEATED_WITHIN = timedelta(days=3)


@dataclass(frozen=True)
class Entry:
    """`says` is the id of the set's memory whose fact this holds."""

    at: datetime
    kind: str
    note: Note
    says: str | None = None


def entry_of(record: Record) -> Entry:
    note = Note(record.concept, record.content, tags=record.tags, session_id=record.session)
    return Entry(datetime.fromisoformat(record.time or ""), "note", note, record.id)


@dataclass(frozen=True)
class Noise:
    """Scratch and hedged lines name the subjects of real notes, so they compete with them."""

    notes: Sequence[Record]
    turns: Sequence[Record]
    articles: Sequence[Record]
    start: datetime
    span: timedelta
    draw: random.Random

    def entries(self, count: int) -> list[Entry]:
        kinds: list[Callable[[], Entry]] = [
            self._routine,
            self._flood,
            self._chatter,
            self._repeated,
            self._ephemeral,
            self._hedged,
            self._off_topic,
        ]
        return [kinds[number % len(kinds)]() for number in range(count)]

    def _routine(self) -> Entry:
        job = self.draw.choice(JOBS)
        return self._some_time("routine", Note(job, f"{job} {self.draw.choice(ENDINGS)}."))

    def _flood(self) -> Entry:
        job, run, seconds = self.draw.choice(JOBS[:3]), self.draw.randrange(10_000), self.draw.randrange(20, 900)
        line = f"{job} {run} on main took {seconds} seconds and reported no errors in the API or the workers."
        return self._some_time("near-copy", Note(f"{job} report", line))

    def _chatter(self) -> Entry:
        turn = self.draw.choice(self.turns)
        return self._some_time("chatter", Note(turn.concept, turn.content, origin="capture"))

    def _repeated(self) -> Entry:
        first = entry_of(self.draw.choice(self.notes))
        note = Note(first.note.concept, f"{self.draw.choice(ASIDES)} {first.note.content}", tags=first.note.tags)
        return Entry(first.at + REPEATED_WITHIN * self.draw.random(), "repeated", note, first.says)

    def _ephemeral(self) -> Entry:
        line = f"{self.draw.choice(STATES)} {self._subject()}."
        return self._some_time("ephemeral", Note("Scratch", line, memory_class="ephemeral"))

    def _hedged(self) -> Entry:
        return self._some_time("hedged", Note("Idea", f"{self.draw.choice(HEDGES)} {self._subject()}."))

    def _off_topic(self) -> Entry:
        article = self.draw.choice(self.articles)
        return self._some_time("off-topic", Note(article.concept, article.content))

    def _subject(self) -> str:
        return " ".join(self.draw.choice(self.notes).concept.lower().split()[:3])

    def _some_time(self, kind: str, note: Note) -> Entry:
        return Entry(self.start + self.span * self.draw.random(), kind, note)
