"""Asks questions one at a time, and times each."""

import time
from collections.abc import Callable, Iterable, Sequence

from benchmarks.datasets import Dataset, Question
from benchmarks.scoring import Answer, latency

WARM_UPS = 3

# The set's ids of the hits, and the first one's confidence if the arm has any.
Reply = tuple[Sequence[str], float | None]
Ask = Callable[[Question], Reply]


def warm_ups(dataset: Dataset) -> list[Question]:
    """Queries that load each agent's models and indexes. None is a question, so no cache of queries gains by them."""
    return [
        Question("warm-up", agent, record.content[:100], "warm-up", frozenset())
        for agent, records in dataset.by_agent().items()
        for record in records[:WARM_UPS]
    ]


def answers(ask: Ask, dataset: Dataset) -> list[Answer]:
    for question in warm_ups(dataset):
        ask(question)
    return [answer(ask, question) for question in dataset.questions]


def answer(ask: Ask, question: Question) -> Answer:
    start = time.perf_counter()
    found, confidence = ask(question)
    return Answer(question, found, confidence, (time.perf_counter() - start) * 1000)


def median_ms(given: Iterable[Answer]) -> float:
    return latency(each.ms for each in given if each.ms is not None)["p50ms"]
