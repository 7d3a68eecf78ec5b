"""The labelled texts that the classifier is fitted on: real ones from ../shared, and the model-written ones here."""

import importlib.util
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import cycle, product
from pathlib import Path
from types import ModuleType
from typing import Any

from awm.conversations.classifier import KINDS, Classifier, messages, prompt_context, text_context, with_option
from awm.conversations.sentences import MAX_CHARS, Sentence, own_sentences
from awm.records.conversations import Reply, Turn
from benchmarks.places import DATA, Skipped

Row = dict[str, Any]

WRITTEN = Path(__file__).parent / "written"
UNSURE_WEIGHT = 0.6
WRITTEN_WEIGHT = 0.5
# The written sentences are dealt into messages of these sizes.
MESSAGE_SIZES = (1, 1, 1, 2, 1, 1, 3, 1, 1, 2, 6)
# A quiet prompt may also be one that the past had nothing for, which is not steering.
QUIET_WEIGHT = 0.5
ANSWER_SENTENCES = 1500
# A longer message may hold pasted prose, so it is no example of typing.
TYPED_CHARS = 250


@dataclass(frozen=True)
class Example:
    """`context` is `None` where the message around the text is unknown. `project` is one of the replay's."""

    text: str
    context: list[float] | None
    labels: dict[str, bool]
    weight: float = 1
    project: str | None = None


@dataclass(frozen=True)
class Step:
    """A turn of the replay, with its labels."""

    id: str
    turn: Turn
    previous: Turn | None
    quotes: list[Row]
    moments: list[Row]


@cache
def replay_tool() -> ModuleType:
    """Its `holds` decides what counts as the same words."""
    path = DATA.parent / "tools" / "replay.py"
    if not path.exists() or not (DATA / "lasting").is_dir():
        raise Skipped(f"the labelled conversations are not in {DATA}. Set AWM_BENCH_DATA.")
    spec = importlib.util.spec_from_file_location("replay_tool", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@cache
def projects() -> dict[str, list[Step]]:
    read, found = replay_tool().read, {}
    for folder in sorted(each for each in (DATA / "replay").iterdir() if each.is_dir()):
        quotes, moments, latest, steps = defaultdict(list), defaultdict(list), {}, []
        for rows, name in ((quotes, "lasting"), (moments, "moments")):
            for row in read(folder, name):
                rows[row["turn"]].append(row)
        for row in read(folder, "turns"):
            replies = tuple(Reply(each["kind"], each["text"]) for each in row["replies"])
            turn = Turn(session=row["conversation"], prompt=row["prompt"], answer=row["answer"], replies=replies)
            steps.append(Step(row["id"], turn, latest.get(turn.session), quotes[row["id"]], moments[row["id"]]))
            latest[turn.session] = turn
        found[folder.name] = steps
    return found


def quotes_of(text: str, step: Step) -> list[Row]:
    holds = replay_tool().holds
    return [each for each in step.quotes if holds(text, each["quote"]) or holds(each["quote"], text)]


@cache
def written() -> dict[str, list[str]]:
    text = "\n".join(path.read_text(encoding="utf-8") for path in sorted(WRITTEN.iterdir()))
    return {label: lines.splitlines() for label, lines in re.findall(r"^## (\w+)\n((?:.+\n)+)", text, re.MULTILINE)}


def of_texts(fitted: dict[str, list[Step]]) -> Iterator[Example]:
    """An assistant's answers show what generated prose is like, such as a pasted review."""

    def example(text: str, weight: float = 1, **labels: bool) -> Example:
        return Example(text, text_context(text), labels, weight=weight)

    for steps in fitted.values():
        answers = (re.sub(r"\*\*|`", "", step.turn.answer) for step in steps)
        prose = [each.text for answer in answers for each in own_sentences(answer) if len(each.text) > 40]
        for text in random.Random(0).sample(prose, min(len(prose), ANSWER_SENTENCES)):
            yield example(text, generated=True)
        for step in steps:
            for sentence in own_sentences(step.turn.prompt):
                if len(step.turn.prompt) < TYPED_CHARS:
                    yield example(sentence.text, generated=False)
                if sentence.leads and quotes_of(sentence.text, step):
                    yield example(sentence.leads[-1], quotes=False)
    for row in replay_tool().read(DATA / "lasting", "sentences"):
        yield example(row["text"], generated=False)
    for label in KINDS:
        yield from (example(text, generated=False) for text in _both_styles(label))
    for head, other in (("quotes", "own"), ("picks", "counts")):
        for label in (head, other):
            yield from (example(text, **{head: label == head}) for text in _both_styles(label))


def of_prompts(fitted: dict[str, list[Step]]) -> Iterator[Example]:
    for step in (step for steps in fitted.values() for step in steps):
        if kinds := {each["kind"] for each in step.moments} & {"quiet", "prior-work", "decision"}:
            prompt = step.turn.prompt[:MAX_CHARS]
            yield Example(
                prompt,
                prompt_context(prompt, step.previous is None),
                {"steers": "quiet" in kinds},
                QUIET_WEIGHT if "quiet" in kinds else 1,
            )
    for label in ("steers", "asks"):
        for text in written()[label]:
            yield from (Example(text, prompt_context(text, at), {"steers": label == "steers"}) for at in (True, False))


def of_statements(fitted: dict[str, list[Step]], reader: Classifier) -> Iterator[Example]:
    """`reader` needs only its model of texts."""
    for project, step in ((project, step) for project, steps in fitted.items() for step in steps):
        for message in messages(step.turn):
            for whole, parts in reader.candidates(message, step.previous.answer if step.previous else ""):
                for each in (whole, *parts):
                    quotes = quotes_of(each.text, step)
                    sure = not quotes or any(quote.get("sure", True) for quote in quotes)
                    weight = (1 if sure else UNSURE_WEIGHT) * (0.5 if parts else 1) * each.own
                    labels = _labels(quotes[0]["kind"] if quotes else "none")
                    yield Example(each.text, each.context, labels, weight, project)
    for row in replay_tool().read(DATA / "lasting", "sentences"):
        yield Example(row["text"], None, _labels(row["kind"]), 1 if row.get("sure", True) else UNSURE_WEIGHT)
    statements = [*((text, label, False) for text, label in _written_statements()), *_filled_frames()]
    random.Random(0).shuffle(statements)
    sizes = cycle(MESSAGE_SIZES)
    while statements:
        message = [statements.pop() for _ in range(min(next(sizes), len(statements)))]
        candidates = reader.candidates([Sentence(text) for text, _, _ in message], "")
        for (text, label, framed), (whole, _) in zip(message, candidates, strict=True):
            # Plain words last wherever they stand. The other questions learn from real messages what a place means.
            labels = _labels(label) | {"explicit": label != "none"}
            graded = {head: labels.pop(head) for head in ("lasts", "standing")}
            ((alone, _),) = reader.candidates([Sentence(text)], "")
            yield Example(text, alone.context, {} if framed else graded, WRITTEN_WEIGHT)
            yield Example(text, whole.context, labels, WRITTEN_WEIGHT)


def _written_statements() -> Iterator[tuple[str, str]]:
    for label in (*KINDS, "everywhere", "revokes", "none", "steers", "asks"):
        for at, text in enumerate(written()[label]):
            # Else capitals and full stops would tell the labels apart.
            yield _formal(text) if at % 3 == 0 else text, "none" if label in ("steers", "asks") else label
    picks = cycle(written()["picks"])
    for options, label, times in (("designs", "decision", 2), ("steps", "none", 4)):
        yield from ((with_option(next(picks), option), label) for option in written()[options] * times)


def _filled_frames() -> Iterator[tuple[str, str, bool]]:
    for kind in ("decision", "rule"):
        for at, (frame, filler) in enumerate(product(written()[f"{kind}_frames"], written()[f"{kind}_fillers"])):
            yield _formal(frame.format(filler)) if at % 3 else frame.format(filler), kind, True


def _both_styles(label: str) -> list[str]:
    return [styled for text in written()[label] for styled in (text, _formal(text))]


def _formal(text: str) -> str:
    return text[0].upper() + text[1:] + ("." if text[-1].isalnum() else "")


def _labels(label: str) -> dict[str, bool]:
    kind = "rule" if label == "everywhere" else label
    labels = {"lasts": kind != "none", "standing": kind == "rule"}
    labels |= {each: each == label for each in ("revokes", "everywhere")}
    return labels | ({each: each == kind for each in KINDS} if kind in KINDS else {"explicit": kind != "none"})
