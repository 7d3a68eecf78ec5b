"""How long a second writer waits while a big job runs in the same pool: python -m benchmarks.big_jobs

The other writer is a process of its own. The store has stub vectors, so that no model takes the processor.
"""

import argparse
import json
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from awm import Memory, Note, Settings
from benchmarks.places import Skipped
from benchmarks.soak.stores import scratch_store
from tests.support import WordEmbedder

AGENT = "billing"
MOST_SECONDS = 1.0
WRITE_EVERY = 0.02

_WORDS = [f"{start}{end}" for start in "bra cle dro fli gru pla sto tri".split() for end in range(250)]  # noqa: SIM905


def _text(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS, k=40)).capitalize() + "."


def _write_meanwhile(store: str, settings: Settings, pipe: Connection) -> None:
    """Whenever it is asked, it reports how many writes it has made and the longest of them."""
    with Memory(store, agent=AGENT, settings=settings) as memory:
        memory.write_many([Note("Job", "The first write warms it up.")])
        times: list[float] = []
        while True:
            if pipe.poll(WRITE_EVERY):
                pipe.recv()
                pipe.send((len(times), max(times, default=0)))
                times.clear()
            start = time.monotonic()
            memory.write_many([Note("Job", f"A job ended at {start}.")])
            times.append(time.monotonic() - start)


def _jobs(memory: Memory, plain: Memory, folder: Path, size: int) -> Iterator[tuple[str, Callable[[], object]]]:
    chance, file = random.Random(0), folder / "notes.jsonl"
    notes = [{"id": str(n), "content": _text(chance), "tags": [f"part={n % 3}"]} for n in range(size)]
    for note in notes[1::10]:
        note["supersedes"] = str(int(note["id"]) - 1)
    file.write_text("\n".join(map(json.dumps, notes)))
    yield "nothing, for comparison", partial(time.sleep, 3)
    yield "import, as a dry run", partial(plain.transfer.load, file, dry_run=True)
    yield "import", partial(plain.transfer.load, file)
    yield "reindex, with vectors", memory.reindex
    yield "sync a third, at first", partial(plain.sync, folder / "notes", tags=["part=0"])
    yield "sync, with no change", partial(plain.sync, folder / "notes")
    memory.backups.create()
    yield "forget one, with a backup", partial(plain.forget, memory.search(tags=["part=1"], limit=1)[0].id)
    yield "forget a word", partial(plain.forget, text=_WORDS[0])
    yield "forget a third, by tag", partial(plain.forget, tag="part=2")
    yield "erase the pool", partial(plain.forget, pool=AGENT)


def measure(database: str, size: int) -> Iterator[tuple[str, float, int, float]]:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, scratch_store(database, folder := Path(scratch)) as store:
        settings = Settings(home=folder, embed_model=None, reranker_model=None, inference_model=None)
        with (
            Memory(store, agent=AGENT, settings=settings) as plain,
            Memory(store, agent=AGENT, settings=settings, embedder=WordEmbedder(dimensions=384)) as memory,
        ):
            ours, theirs = context.Pipe()
            writer = context.Process(target=_write_meanwhile, args=(store, settings, theirs))
            writer.start()
            theirs.close()
            try:
                for name, job in _jobs(memory, plain, folder, size):
                    ours.send(None)
                    ours.recv()
                    start = time.monotonic()
                    job()
                    seconds = time.monotonic() - start
                    ours.send(None)
                    yield name, seconds, *ours.recv()
            finally:
                writer.kill()
                writer.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres"], help="only this one")
    parser.add_argument("--memories", type=int, default=30_000)
    options, worst = parser.parse_args(), 0.0
    print("| Database | Job | Took, s | Other writes | The longest, s |\n|---|---|---|---|---|")
    for database in [options.database] if options.database else ["sqlite", "postgres"]:
        try:
            for name, seconds, writes, longest in measure(database, options.memories):
                print(f"| {database} | {name} | {seconds:.1f} | {writes:,} | {longest:.2f} |", flush=True)
                worst = max(worst, longest)
        except Skipped as skipped:
            print(f"{database}: {skipped}")
    return worst >= MOST_SECONDS


if __name__ == "__main__":
    raise SystemExit(main())
