"""The systems that are compared, and how much of each a default run has time for."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from awm import Memory, ModelError
from benchmarks import datasets, stores, timing
from benchmarks.baselines import Baselines, Places
from benchmarks.datasets import Dataset, Question
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.rivals.runner import MCP_MEMORY_SERVICE, MEM0, Rival
from benchmarks.scoring import LIMIT, Answer
from benchmarks.stock import Stock
from benchmarks.timing import Ask, Reply


class Workbench(ExitStack):
    """What the arms share for one set, each part built when it is first needed."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset = dataset

    @cached_property
    def store(self) -> tuple[Memory, dict[str, str]]:
        return self.enter_context(stores.loaded(self._dataset))

    @cached_property
    def baselines(self) -> dict[str, Baselines]:
        embedder = CachedEmbedder(real_embedder())
        return {agent: Baselines(records, embedder) for agent, records in self._dataset.by_agent().items()}


@dataclass(frozen=True)
class Arm:
    name: str
    run: Callable[[Workbench, Dataset], list[Answer]]
    sets: tuple[str, ...] = datasets.NAMES
    most_questions: int | None = None
    ranks: bool = True


def recalling(memory: Memory, ids: Mapping[str, str] | None = None, **options: Any) -> Ask:
    """Our own recall. Without `ids`, the hits keep the store's."""

    def ask(question: Question) -> Reply:
        recall = memory.scoped(question.agent).recall(question.text, limit=LIMIT, **options)
        if recall.degraded:
            raise ModelError(f"A degraded recall is not worth measuring: {recall.degraded}")
        return [ids[hit.id] if ids else hit.id for hit in recall], recall[0].confidence if recall else None

    return ask


def _ours(bench: Workbench, dataset: Dataset, **options: Any) -> list[Answer]:
    return timing.answers(recalling(*bench.store, **options), dataset)


def _baseline(rank: Callable[[Baselines, str, int], Places], bench: Workbench, dataset: Dataset) -> list[Answer]:
    def ask(question: Question) -> Reply:
        baselines = bench.baselines[question.agent]
        return [baselines.records[place].id for place in rank(baselines, question.text, LIMIT)], None

    return timing.answers(ask, dataset)


def _floor(bench: Workbench, dataset: Dataset) -> list[Answer]:
    def ask(question: Question) -> Reply:
        bench.baselines[question.agent].scan(question.text)
        return (), None

    return timing.answers(ask, dataset)


def _stock(bench: Workbench, dataset: Dataset) -> list[Answer]:
    return _baseline(Stock().rank, bench, dataset)


def _rival(rival: Rival, bench: Workbench, dataset: Dataset) -> list[Answer]:
    return rival.answers(dataset)


# The sets on which speed has targets.
TIMED_SETS = ("notes", "locomo")

OURS = Arm("ours", _ours)
NO_RERANKER = Arm("no-reranker", partial(_ours, use_reranker=False))
FLOOR = Arm("floor", _floor, ranks=False)
STOCK = Arm("stock", _stock, TIMED_SETS, most_questions=25)
RIVALS = tuple(Arm(rival.name, partial(_rival, rival), TIMED_SETS, 340) for rival in (MEM0, MCP_MEMORY_SERVICE))

ARMS = {
    arm.name: arm
    for arm in (
        OURS,
        Arm("three-hops", partial(_ours, hops=3), ("notes", "hops")),
        Arm("confidence-0.5", partial(_ours, require_confidence=0.5), ("notes", "squad")),
        NO_RERANKER,
        FLOOR,
        Arm("bm25", partial(_baseline, Baselines.bm25)),
        Arm("cosine", partial(_baseline, Baselines.cosine)),
        STOCK,
        *RIVALS,
    )
}
