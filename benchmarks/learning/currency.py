"""Whether recall puts the current fact first when nobody has superseded the old one."""

from unittest.mock import patch

from awm.write import changes
from awm.write.changes import Relation, Verdict
from benchmarks import datasets, stores, timing
from benchmarks.arms import recalling
from benchmarks.datasets import Dataset
from benchmarks.learning import opening
from benchmarks.learning.fitting import Training, judging_by
from benchmarks.report import Report, Table
from benchmarks.scoring import Figures, summarize

NOTE = """\
`notes` as one batch. Its memories are among those that the shipped weights were fitted on. The last row leaves them \
out of the fit, though not out of the choice of features and thresholds."""


def measure(report: Report, *, use_reranker: bool) -> None:
    notes, training = datasets.load("notes"), Training()
    with patch.object(changes, "judge", return_value=Verdict(Relation.DISTINCT, 0.0)):
        unchecked = _figures(notes, use_reranker)
    shipped = _figures(notes, use_reranker)
    with judging_by(training.fit(training.without_notes)):
        unseen = _figures(notes, use_reranker)
    rows = {"no check": unchecked, "shipped": shipped, "fitted without `notes`": unseen}
    report.add(Table("The current fact first", [{"weights": name, **row} for name, row in rows.items()], NOTE))
    report.target("current-first on notes", shipped["current-first"], "at least", 0.8)
    report.target("current-first, fitted without notes", unseen["current-first"], "at least", 0.8)


def _figures(notes: Dataset, use_reranker: bool) -> Figures:
    with opening.empty() as memory:
        ids = stores.write(memory, notes)
        ask = recalling(memory, ids, use_reranker=use_reranker)
        answers = [timing.answer(ask, question) for question in notes.questions if question.relevant]
        flagged = {(ids[each.older.id], ids[each.newer.id]) for each in memory.conflicts.list(limit=len(ids))}
    updates = {(old, new) for question in notes.questions for old in question.stale for new in question.relevant}
    changed = summarize([answer for answer in answers if answer.question.stale])
    others = summarize([answer for answer in answers if not answer.question.stale])
    return {
        "updates": len(updates),
        "flagged": len(flagged & updates),
        "other flags": len(flagged - updates),
        "current-first": changed["current-first"],
        "their mrr": changed["mrr"],
        "other questions' mrr": others["mrr"],
    }
