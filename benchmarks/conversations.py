"""Times the brief, a priming and the calls around a tool beside a default recall, in stores of many turns.

python -m benchmarks.conversations [TURNS ...]

The turns are the replay's, repeated with other conversations and dates. Each store also holds the `notes` set.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count, islice
from statistics import median

from awm import Command, Memory, Note, Reply, Turn
from awm.conversations import classifier
from benchmarks import datasets
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.lasting.examples import replay_tool
from benchmarks.places import CACHE, DATA, Skipped
from benchmarks.report import Table

SIZES = (2000, 20_000)
RUNS = 150
AGENT = "project"


def real_turns() -> list[Turn]:
    return [
        Turn(
            session=row["conversation"],
            prompt=row["prompt"],
            answer=row["answer"],
            at=datetime.fromisoformat(row["time"]),
            branch=row["branch"],
            files=tuple(row["edited"]),
            replies=tuple(Reply(each["kind"], each["text"]) for each in row["replies"]),
            commands=tuple(Command(each["run"], each.get("error")) for each in row["commands"]),
        )
        for folder in sorted(each for each in (DATA / "replay").iterdir() if each.is_dir())
        for row in replay_tool().read(folder, "turns")
    ]


def repeated(turns: list[Turn]) -> Iterator[Turn]:
    for copy in count():
        for turn in turns:
            yield replace(turn, session=f"{turn.session}-{copy}", at=turn.at - timedelta(days=60 * copy))


def built(size: int, turns: list[Turn]) -> Memory:
    path = CACHE / f"turns-{size}-{classifier.shipped().version}.db"
    if not path.with_suffix(".done").exists():
        with Memory(path, agent=AGENT, embedder=CachedEmbedder(real_embedder())) as memory:
            if not memory.search(limit=1):
                memory.write_many(Note(each.concept, each.content) for each in datasets.load("notes").memories)
            memory.conversations.record(list(islice(repeated(turns), size)))
            memory.catch_up()
        path.with_suffix(".done").touch()
    return Memory(path, agent=AGENT)


def timed(call: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def measure(memory: Memory, turns: list[Turn]) -> dict[str, float]:
    """Median milliseconds. The prompts are those that opened a conversation, where a priming does the most."""
    openings = list({turn.session: turn for turn in reversed(turns)}.values())[: RUNS + 1]
    failures = [each for turn in turns for each in turn.commands if each.error]
    log, run, rows = memory.conversations, time.time_ns(), []
    for number, (turn, failure) in enumerate(zip(openings, failures, strict=False)):
        session = f"{run}-{number}"
        rows.append(
            {
                "brief": timed(log.start, session, branch=turn.branch),
                "priming": timed(memory.prime, turn.prompt, session=session, branch=turn.branch),
                "before a tool": timed(log.before_tool, session, command=failure.run),
                "after a failure": timed(log.after_failure, session, command=failure.run, error=failure.error),
                "recall": timed(memory.recall, turn.prompt),
            }
        )
    return {name: round(median(row[name] for row in rows[1:]), 1) for name in rows[0]}


def main() -> None:
    try:
        turns, rows = real_turns(), []
        for size in [int(each) for each in sys.argv[1:]] or SIZES:
            with built(size, turns) as memory:
                times = measure(memory, turns)
            ratios = {f"{name} / recall": round(times[name] / times["recall"], 2) for name in ("brief", "priming")}
            rows.append({"turns": size, **times, **ratios})
        print(Table("Conversations: median milliseconds", rows).markdown())
    except Skipped as reason:
        print(f"Conversations {reason}")


if __name__ == "__main__":
    main()
