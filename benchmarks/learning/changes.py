"""How often an update is flagged, a restatement merged, and a look-alike left alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from awm.cognition.changes import judgement
from awm.cognition.changes.judgement import Infer, Models, Relation
from benchmarks.learning import opening
from benchmarks.learning.fitting import FOLDS, REPEATS, Training
from benchmarks.learning.pairs import Pair
from benchmarks.report import Report, Table

# A pair's label, and what it was taken for.
Outcome = tuple[Relation, Relation]

NOTE = f"""\
Cross-validation ({REPEATS} x {FOLDS} folds) covers the weights only: features, vetoes and thresholds were chosen on \
the same pairs. `Memory.write` uses the shipped weights, which were fitted on pairs.jsonl and not on the held-out \
pairs. Each pair is alone in its pool. All labels are a model's."""


def measure(report: Report) -> None:
    training = Training()
    folds = list(training.cross_validated())
    validated = _figures(_judged(pair, models, training.infer) for pair, models in folds)
    rows = {
        "pairs.jsonl, cross-validated": validated,
        "the same, no inference model": _figures(_judged(pair, models, None) for pair, models in folds),
        "pairs.jsonl, Memory.write": _figures(_written(training.labelled)),
        "held out, Memory.write": _figures(_written(training.held_out)),
    }
    report.add(Table("Changed facts", [{"pairs": name, **figures} for name, figures in rows.items()], NOTE))
    report.target("updates flagged", validated["updates flagged"], "at least", 0.75)
    report.target("distinct pairs flagged", validated["distinct flagged"], "at most", 0.12)
    report.target("restatements reinforced", validated["restatements merged"], "at least", 0.55)
    report.target("wrong merges", sum(figures["wrong merges"] for figures in rows.values()), "at most", 0)


def print_weights() -> None:
    training = Training()
    print(f"FITTED = {training.fit(training.all)}\n")


def _judged(pair: Pair, models: Models, infer: Infer | None) -> Outcome:
    if not judgement.candidates([pair.cosine]):
        return pair.label, Relation.DISTINCT
    return pair.label, judgement.judge(pair.old, pair.new, pair.cosine, infer, may_merge=True, models=models).relation


def _written(given: Sequence[Pair]) -> Iterator[Outcome]:
    with opening.empty() as store:
        for number, pair in enumerate(given):
            memory = store.scoped(f"pair-{number}")
            memory.write(pair.old.concept, pair.old.content)
            new = memory.write(pair.new.concept, pair.new.content)
            if new.disposition == "reinforced":
                yield pair.label, Relation.RESTATEMENT
            else:
                yield pair.label, Relation.UPDATE if new.conflicts_with else Relation.DISTINCT


def _figures(outcomes: Iterable[Outcome]) -> dict[str, float]:
    counts = Counter(outcomes)

    def share(label: Relation, taken_for: Relation) -> float:
        return counts[label, taken_for] / sum(counts[label, each] for each in Relation)

    update, restatement, distinct = Relation.UPDATE, Relation.RESTATEMENT, Relation.DISTINCT
    return {
        "n": counts.total(),
        "updates flagged": share(update, update),
        "distinct flagged": share(distinct, update),
        "restatements merged": share(restatement, restatement),
        "restatements flagged": share(restatement, update),
        "wrong merges": counts[update, restatement] + counts[distinct, restatement],
    }
