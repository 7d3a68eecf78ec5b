"""What feedback on half of `locomo`'s questions does for the other half."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from awm import Memory
from benchmarks import datasets, scoring, stores
from benchmarks.arms import recalling
from benchmarks.datasets import Dataset, Question
from benchmarks.learning import opening
from benchmarks.report import Report, Table

TEACHERS = {"all relevant": False, "relevant and returned": True}
SHARING, REST = "share evidence", "the rest"

NOTE = """\
MRR of the unseen half, as the mean over {seeds} random halves. Before is the same store with no feedback. A question \
shares evidence if one of its relevant memories is relevant to a taught question, whether or not that was returned. \
The adversarial questions are left out."""


def measure(report: Report, *, seeds: int, use_reranker: bool) -> None:
    locomo = datasets.load("locomo")
    questions = [each for each in locomo.questions if each.relevant and each.kind not in scoring.SCORED_APART]
    before = _reciprocal_ranks(locomo, [], questions, use_reranker, only_returned=False)
    rows = []
    for teacher, only_returned in TEACHERS.items():
        runs = defaultdict(list)
        for seed in range(seeds):
            taught, unseen = _halves(questions, seed)
            after = _reciprocal_ranks(locomo, taught, unseen, use_reranker, only_returned=only_returned)
            for group, members in _by_evidence(taught, unseen).items():
                runs[group].append(
                    (len(members), *(fmean(ranks[each] for each in members) for ranks in (before, after)))
                )
        figures = {group: _figures(each) for group, each in runs.items()}
        rows += [{"feedback on": teacher, "unseen questions": group, **each} for group, each in figures.items()]
        report.target(f"gain with shared evidence ({teacher})", figures[SHARING]["change"], "at least", 0.03)
        report.target(f"change of the rest ({teacher})", figures[REST]["change"], "at least", -0.01)
    report.add(Table("Learning from feedback", rows, NOTE.format(seeds=seeds)))


def _halves(questions: Sequence[Question], seed: int) -> tuple[list[Question], list[Question]]:
    shuffled = random.Random(seed).sample(questions, len(questions))
    return shuffled[: len(shuffled) // 2], shuffled[len(shuffled) // 2 :]


def _by_evidence(taught: Sequence[Question], unseen: Sequence[Question]) -> dict[str, list[Question]]:
    evidence = {id for question in taught for id in question.relevant}
    return {
        SHARING: [question for question in unseen if question.relevant & evidence],
        REST: [question for question in unseen if not question.relevant & evidence],
    }


def _reciprocal_ranks(
    dataset: Dataset, taught: Sequence[Question], asked: Sequence[Question], use_reranker: bool, *, only_returned: bool
) -> dict[Question, float]:
    with opening.empty() as memory:
        ids = stores.write(memory, dataset)
        stored = {theirs: ours for ours, theirs in ids.items()}
        for question in taught:
            _teach(memory.scoped(question.agent), stored, question, use_reranker, only_returned)
        ask = recalling(memory, ids, use_reranker=use_reranker)
        return {question: scoring.measure(question, ask(question)[0])["mrr"] for question in asked}


def _teach(
    memory: Memory, stored: Mapping[str, str], question: Question, use_reranker: bool, only_returned: bool
) -> None:
    recall = memory.recall(question.text, limit=scoring.LIMIT, use_reranker=use_reranker)
    returned = {hit.id for hit in recall}
    for id in (stored[each] for each in sorted(question.relevant)):
        if id in returned or not only_returned:
            memory.feedback(id, useful=True, recall_id=recall.id)


def _figures(runs: Sequence[tuple[int, float, float]]) -> scoring.Figures:
    count, before, after = map(fmean, zip(*runs, strict=True))
    changes = [after - before for _, before, after in runs]
    means = {"n": round(count), "before": before, "after": after, "change": after - before}
    return means | {"least": min(changes), "most": max(changes)}
