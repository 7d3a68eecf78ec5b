"""How long the page takes in Chromium, with 28,000 memories and full logs: `python -m benchmarks.page`."""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Page

from awm.records import Activity, Priming, Shown
from awm.store import activity, open_database, primings
from benchmarks import datasets, large_stores, server
from benchmarks.datasets import DEFAULT_AGENT
from tests.browser import WIDE, launched

SIZE = 28_000
# The rest is filler, which needs no embedding.
REAL = 2000
ROUNDS = 15

# It resolves once what the selector names has been painted, and no placeholder is left.
_UNTIL = """(selector) => new Promise((resolve) => {
    const ready = () => document.querySelector(selector) && !document.querySelector(".loading, .answers[aria-busy]");
    const check = () => requestAnimationFrame(ready() ? resolve : check);
    check();
})"""
_LEAVE = "document.querySelector('main').replaceChildren()"


def main() -> None:
    tracker = datasets.load("tracker")
    built = large_stores.built(large_stores.real_part(tracker, [REAL]), [SIZE])[SIZE]
    with tempfile.TemporaryDirectory(prefix="awm-bench-") as folder:
        store = Path(shutil.copy(built, folder))
        _fill_logs(store)
        with server.serving(store) as running, launched() as browser:
            page = browser.new_page(viewport=WIDE)
            questions = [question.text for question in tracker.questions[: ROUNDS + 1]]
            print(f"{SIZE:,} memories; medians of {ROUNDS}, in ms\n\n| Step | Until painted | Slowest | Server CPU |")
            print("|---|---|---|---|")
            for name, step in _steps(page, f"{running.url}/ui/", questions).items():
                print(f"| {name} | {_timed(step, psutil.Process(running.pid))} |", flush=True)
    print(f"\nLoad average at the end: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


def _steps(page: Page, url: str, questions: list[str]) -> dict[str, Callable[[int], object]]:
    def load(_: int) -> None:
        page.goto("about:blank")
        page.goto(url)
        page.evaluate(_UNTIL, ".tally")

    def ask(number: int) -> None:
        page.evaluate("document.querySelector('.answers').replaceChildren()")
        page.fill("input[type=search]", questions[number])
        page.evaluate(_UNTIL.replace(".loading, ", ""), ".answers .confidence")

    def visit(route: Callable[[], str]) -> Callable[[int], None]:
        def go(number: int) -> None:
            page.evaluate(f"(route) => {{ {_LEAVE}; location.hash = route }}", f"{route()}?round={number}")
            page.evaluate(_UNTIL, "h1")

        return go

    def a_result() -> str:
        return page.evaluate("(document.querySelector('a.title[href*=memory]') ?? location).hash.split('?')[0]")

    screens = {name: visit(lambda name=name: f"#/{name.lower()}") for name in ("Review", "Activity", "Tasks")}
    return {"Open the page": load, "Last key to results": ask, "A memory": visit(a_result), **screens}


def _timed(step: Callable[[int], object], process: psutil.Process) -> str:
    step(ROUNDS)
    waits, costs = [], []
    for number in range(ROUNDS):
        start, spent = time.perf_counter(), sum(process.cpu_times()[:2])
        step(number)
        waits.append(1000 * (time.perf_counter() - start))
        costs.append(1000 * (sum(process.cpu_times()[:2]) - spent))
    return f"{median(waits):.0f} | {max(waits):.0f} | {median(costs):.0f}"


def _fill_logs(store: Path) -> None:
    now = datetime.now(UTC)
    with closing(open_database(str(store))) as database, database.write() as tx:
        shown = tuple(Shown(id=id, why="", confidence=0.5) for (id,) in tx.all("select id from memories limit 3"))
        for age in range(activity.MAX_LINES, 0, -1):
            at = now - timedelta(minutes=age)
            activity.add(tx, Activity(agent=DEFAULT_AGENT, at=at, event="recall", latency_ms=age % 50))
            if age % (activity.MAX_LINES // primings.MAX_KEPT) == 0:
                turn = {"id": str(uuid.uuid4()), "agent": DEFAULT_AGENT, "session": str(age // 40), "at": at}
                primings.add(
                    tx, "", Priming(**turn, occasion="prompt", prompt="A prompt", tokens=90, shown=shown, used=())
                )


if __name__ == "__main__":
    main()
