"""Time and memory of ingesting a large generated transcript: `python -m benchmarks.transcript [MB ...]`."""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from multiprocessing import get_context
from pathlib import Path

from awm import Memory

TOOL_CALLS = 8
OUTPUT_LINES = 200
TURNS_PER_DECISION = 10

_START = datetime(2025, 1, 1, tzinfo=UTC)
_PARTS = ("billing", "search", "export", "login", "upload", "invoice", "refund", "audit", "report", "mail", "cache")
_TOOLS = ("Redis", "Kafka", "Postgres", "SQLite", "RabbitMQ", "Celery", "gRPC", "Parquet", "Varnish", "DuckDB")


def generate(path: Path, megabytes: int) -> int:
    """Mostly tool output, as real transcripts are. Returns the number of turns."""
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for turn in count():
            if file.tell() >= megabytes * 10**6:
                break
            file.writelines(json.dumps(row) + "\n" for row in _turn(turn, chance))
    return turn


def _turn(number: int, chance: random.Random) -> Iterator[dict[str, object]]:
    def row(role: str, block: dict[str, object]) -> dict[str, object]:
        at = (_START + timedelta(minutes=10 * number)).isoformat()
        message = {"role": role, "content": [block]}
        return {"parentUuid": None, "type": role, "sessionId": "large", "timestamp": at, "message": message}

    service = f"{chance.choice(_PARTS)}-{chance.choice(_PARTS)}-{number}"
    decision = f"We decided to use {chance.choice(_TOOLS)} for the {service} service, because it is simpler to run."
    prompt = f"Can you look at the tests of {service}?" if number % TURNS_PER_DECISION else decision
    yield row("user", {"type": "text", "text": prompt})
    output = "".join(f"tests/{service}/test_{line}.py::test_case PASSED\n" for line in range(OUTPUT_LINES))
    for call in range(TOOL_CALLS):
        id = f"{number}-{call}"
        yield row("assistant", {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "pytest -v"}})
        yield row("user", {"type": "tool_result", "tool_use_id": id, "content": output})
    yield row("assistant", {"type": "text", "text": "I ran the tests, and all of them pass."})


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 10**6


def measure(megabytes: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "memory.db"), agent="benchmark") as memory:
        # A fact that changes loads every model that a write can need.
        for day in ("Tuesdays", "Fridays"):
            memory.scoped("warm-up").write("Deploys", f"We deploy the shop on {day}.")
        path = Path(folder, "large.jsonl")
        turns = generate(path, megabytes)
        models, start = _peak_megabytes(), time.perf_counter()
        episodes = memory.ingest(path).episodes
        seconds = time.perf_counter() - start
        return {
            "megabytes": megabytes,
            "turns": turns,
            "episodes": episodes,
            "seconds": round(seconds, 1),
            "peak_mb_with_models": round(models),
            "peak_mb_beyond": round(_peak_megabytes() - models),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="*", default=[50, 500])
    for megabytes in parser.parse_args().megabytes:
        # A process's peak never falls, so each size gets its own.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(json.dumps(process.submit(measure, megabytes).result()), flush=True)


if __name__ == "__main__":
    main()
