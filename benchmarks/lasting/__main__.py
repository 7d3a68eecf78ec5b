"""Score the classifier on each project with that project left out, then fit it on all and write its weights."""

import argparse
from statistics import fmean

import numpy as np
from sklearn.metrics import roc_auc_score

from awm.conversations.classifier import BAR, WEIGHTS_FILE, Statement
from awm.conversations.sentences import MAX_CHARS
from benchmarks.lasting.examples import Step, projects, quotes_of, replay_tool
from benchmarks.lasting.training import fit, models
from benchmarks.places import CHECKOUT, DATA, Skipped

Seen = dict[str, list[float]]
Scored = list[tuple[Step, list[Statement]]]

TOP, WIDE_TOP = 20, 60
STEERS_FROM, CORRECTS_FROM = 0.5, 0.6


def statement_figures(scored: Scored) -> Seen:
    """`kept` and `worth-keeping` are the replay's, but for what saying a thing again adds."""
    holds = replay_tool().holds
    seen: Seen = {name: [] for name in ("kept", "worth-keeping", "rules@20")}
    seen |= {f"{kind}@{top}": [] for kind in ("repeat", "decision") for top in (TOP, WIDE_TOP)}
    by_id, said = {step.id: step for step, _ in scored}, []
    for step, statements in scored:
        kept = [each for each in statements if each.score >= BAR]
        sure = [each["quote"] for each in step.quotes if each.get("sure", True)]
        seen["kept"] += [any(holds(each.text, quote) for each in kept) for quote in sure]
        seen["worth-keeping"] += [bool(quotes_of(each.text, step)) for each in kept]
        for moment in (each for each in step.moments if each["kind"] in ("repeat", "decision")):
            again = moment["kind"] == "repeat"
            wordings = [moment, *(quote for id in moment["evidence"] for quote in by_id[id].quotes if again)]
            earlier = [each for each, where in said if where.turn.session != step.turn.session]
            earlier.sort(key=lambda each: -(each.rule if again else each.score))
            found = [any(holds(each.text, row["quote"]) for row in wordings) for each in earlier[:WIDE_TOP]]
            for top in (TOP, WIDE_TOP):
                seen[f"{moment['kind']}@{top}"].append(any(found[:top]))
        said += [(each, step) for each in statements]
    for each, step in sorted(said, key=lambda pair: -pair[0].rule)[:TOP]:
        seen["rules@20"].append(any(quote["kind"] == "rule" for quote in quotes_of(each.text, step)))
    return seen


def intent_figures(project: str, with_vectors: bool) -> Seen:
    steps, classifier = projects()[project], fit(project)
    prompts = [step.turn.prompt[:MAX_CHARS] for step in steps]
    vectors = models()[0].embed_documents(prompts) if with_vectors else [None] * len(steps)
    seen: Seen = {name: [] for name in ("quiet-steers", "prior-work-steers", "corrects", "corrects-right")}
    for step, vector in zip(steps, vectors, strict=True):
        intent = classifier.intent(step.turn.prompt, vector, first=step.previous is None)
        for kind in {each["kind"] for each in step.moments} & {"quiet", "prior-work"}:
            seen[f"{kind}-steers"].append(intent.steers >= STEERS_FROM)
        seen["corrects"].append(intent.corrects >= CORRECTS_FROM)
        seen["corrects-right"] += [bool(step.quotes)] if intent.corrects >= CORRECTS_FROM else []
    return seen


def question_figures(with_vectors: bool) -> Seen:
    """The `notes` set is in no fit."""
    questions = replay_tool().read(DATA / "notes", "questions")
    vectors = models()[0].embed_documents([each["text"] for each in questions])
    seen: Seen = {}
    for question, vector in zip(questions, vectors, strict=True):
        for first in (True, False):
            steers = fit(None).intent(question["text"], vector if with_vectors else None, first=first).steers
            name = (
                f"{'first' if first else 'later'}-{'chatter' if question['kind'] == 'chatter' else 'question'}-steers"
            )
            seen.setdefault(name, []).append(steers >= STEERS_FROM)
    return seen


def show(name: str, *parts: Seen, extra: str = "") -> None:
    joined = {key: [value for part in parts for value in part[key]] for key in parts[0]}
    print(f"{name:22}", *(f"{key} {fmean(values):.2f} " for key, values in joined.items() if values), extra, flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    embedder, phrasing = models()
    for name, used in (("phrasing", (embedder, phrasing)), ("meaning", (embedder,)), ("words", (None,))):
        parts, pairs = [], []
        for project, steps in projects().items():
            scored = [(step, fit(project).statements(step.turn, step.previous, *used)) for step in steps]
            pairs += [(bool(quotes_of(each.text, step)), each.score) for step, found in scored for each in found]
            parts.append(statement_figures(scored))
            show(f"{name} {project}", parts[-1])
        show(f"{name} ALL", *parts, extra=f"auroc {roc_auc_score(*zip(*pairs, strict=True)):.2f}")
    for name in ("meaning", "words"):
        show(f"intent by {name}", *(intent_figures(project, name == "meaning") for project in projects()))
        show(f"notes by {name}", question_figures(name == "meaning"))
    np.savez_compressed(CHECKOUT / "src" / "awm" / "conversations" / WEIGHTS_FILE, **fit(None).weights)


if __name__ == "__main__":
    try:
        main()
    except Skipped as reason:
        print(reason)
