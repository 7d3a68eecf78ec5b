"""What the drivers share. They run in a rival's environment, where neither `awm` nor `benchmarks` can be imported."""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol


class Driver(Protocol):
    async def add(self, id: str, agent: str, text: str, tags: list[str]) -> None: ...

    async def search(self, agent: str, query: str, limit: int) -> list[str]: ...

    async def close(self) -> None: ...


def main(open_driver: Callable[[Path, Path], Driver]) -> None:
    request, reply = map(Path, sys.argv[1:])
    job = json.loads(request.read_text())
    reply.write_text(json.dumps(asyncio.run(_work(open_driver(Path(job["store"]), Path(job["model"])), job))))


async def _work(driver: Driver, job: dict[str, Any]) -> list[tuple[list[str], float]]:
    for memory in job.get("memories", ()):
        await driver.add(**memory)
    for agent, query in job.get("warm_ups", ()):
        # Both rivals turn a failure into an empty result, which would score as a quick wrong answer.
        if not await driver.search(agent, query, job["limit"]):
            raise RuntimeError("A memory's own words found nothing.")
    replies = []
    for agent, query in job.get("questions", ()):
        start = time.perf_counter()
        found = await driver.search(agent, query, job["limit"])
        replies.append((found, (time.perf_counter() - start) * 1000))
    await driver.close()
    return replies
