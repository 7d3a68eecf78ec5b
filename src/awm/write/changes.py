"""How two statements differ, from their words alone.

Whether a new memory updates, restates or merely resembles an older one. The caller brings the language models.

`python -m benchmarks.learning fit` writes the weights.

The judgement of two stored memories, each of which may hold several wordings.

The title of a memory's next version. A label ("Upload cap") is kept, and a statement of the old value is not.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cache
from importlib.resources import files
from itertools import pairwise, takewhile
from math import exp
from operator import eq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awm.records import Engram
from awm.text.passages import excerpt
from awm.text.printable import one_line
from awm.text.terms import SAID_BY, SAID_BY_ASSISTANT, STOP_WORDS, canonical, terms, words
from awm.write.statements import Statement, may_restate, read, titles_agree

# A longer stretch than this is a rewording, not one word put in another's place.
_MAX_SWAP_WORDS = 2
# How many stems open a statement, and so name its subject.
_SUBJECT_WORDS = 4

WEIGHTS_FILE = "changes.json"
UNTITLED = "untitled "

NEIGHBOURS = 5
MIN_COSINE = 0.42
# Longer texts hold several facts, and two of them overrun what the inference model reads.
MAX_CHARS = 400
# In a crowd of look-alikes, such as bug reports, the nearest is no more than that.
MIN_LEAD = 0.06
NEAR_COPY_COSINE = 0.9
# Below this, no model is asked.
MIN_CHANCE_BY_WORDS = 0.15

SUSPECT_AT = 0.15
FLAG_AT = 0.58
MIN_MERGE_COSINE = 0.55
# In both directions.
MIN_ENTAILMENT = 0.9
# Unit vectors of the default embedder, on which the weights were fitted.
Embed = Callable[[Sequence[str]], NDArray[np.float32]]

# Stands before each wording that a restatement added.
SEPARATOR = "\n\nAlso: "

TITLE_CHARS = 80
GAP = "…"
STATEMENT_AT = 0.5
# A shorter text, such as "Now 4.", does not say what it is about.
MIN_TERMS = 3


class Features(NamedTuple):
    """Each runs from 0 to 1. A statement's topic is the words that are in both its title and its body."""

    cosine: float
    old_body_kept: float
    old_topic_kept: float
    new_topic_known: float
    new_title_known: float
    announces_change: float
    numbers_differ: float
    negation_differs: float
    # The rest mark siblings, such as a read timeout and a connect timeout.
    titles_parallel: float
    title_qualifier_swapped: float
    title_openings_differ: float
    topics_diverge: float
    subject_swapped: float
    subject_qualifier_swapped: float
    several_swaps: float
    same_title: float
    same_opening: float
    announces_change_of_topic: float


def compare(old: Statement, new: Statement, cosine: float) -> Features:
    titles_meet = not set(old.title).isdisjoint(new.title)
    old_kept, new_known = _share(_topic(old), new), _share(_topic(new), old)
    frame = _align(old.wording, new.wording)
    return Features(
        cosine=cosine,
        old_body_kept=_share(old.body, new),
        old_topic_kept=old_kept,
        new_topic_known=new_known,
        new_title_known=_share(new.title, old),
        announces_change=new.announces_change,
        numbers_differ=bool(old.numbers - new.numbers and new.numbers - old.numbers),
        negation_differs=old.negated != new.negated,
        titles_parallel=0 if old.title == new.title else _align(old.title, new.title).ratio(),
        title_qualifier_swapped=titles_meet and bool(_swaps(old.title, new.title, old, new)),
        title_openings_differ=_openings_differ(old, new),
        topics_diverge=titles_meet and old_kept < 1 and new_known < 1,
        subject_swapped=any(position <= 1 for position in _swaps(old.body, new.body, old, new)),
        subject_qualifier_swapped=_qualifiers_differ(old, new),
        several_swaps=frame.ratio() >= 0.5 and sum(tag == "replace" for tag, *_ in frame.get_opcodes()) > 1,
        same_title=old.title == new.title,
        same_opening=shared_opening(old, new) / max(min(len(old.wording), len(new.wording)), 1),
        announces_change_of_topic=new.announces_change * old_kept,
    )


def shared_opening(old: Statement, new: Statement) -> int:
    """How many words the two begin with alike."""
    return len(list(takewhile(bool, map(eq, old.wording, new.wording))))


def shared_frame(old: Statement, new: Statement) -> str:
    """Their opening, and what follows the value: "We use" takes many values, and "We use for the charts" one."""
    written = words(new.content)
    blocks = _align(old.wording, new.wording).get_matching_blocks()[:2]
    return " ".join(word for _, start, size in blocks if size > 1 for word in written[start : start + size])


def is_denial(old: Statement, new: Statement) -> bool:
    """Such as "Retry on 502" and "Never retry on 502"."""
    return old.negated != new.negated and old.body == new.body and not _titles_name_siblings(old, new)


def abandons(old: Statement, new: Statement) -> bool:
    """The new one leaves behind the very thing that the old one names."""
    left = bool(new.abandoned) and new.abandoned <= set(old.body) and not old.abandoned & new.abandoned
    return left and not _titles_name_siblings(old, new)


def only_a_number_changed(old: Statement, new: Statement) -> bool:
    """Such as "The deadline is 3 May" and "4 May". A number at the start names the subject: "Replica 2 is down"."""
    titles_add_nothing = old.stems == set(old.body) and new.stems == set(new.body)
    if len(old.wording) != len(new.wording) or (_titles_name_siblings(old, new) and not titles_add_nothing):
        return False
    changed = [at for at, word in enumerate(old.wording) if word != new.wording[at]]
    return len(changed) == 1 and all(at > 1 and (old.wording[at][0] + new.wording[at][0]).isdigit() for at in changed)


def roles_swapped(old: Statement, new: Statement) -> bool:
    """Such as "A calls B" and "B calls A": the same words, two of which have changed places."""
    first, second = old.wording, new.wording
    if sorted(first) != sorted(second):
        return False
    moved = [(one, other) for one, other in zip(first, second, strict=True) if one != other]
    return 0 < len(moved) < len(first)


def names_differ(old: Statement, new: Statement) -> bool:
    """Entries on two people contradict each other in every detail, and both are true."""
    return old.about_a_name and new.about_a_name and set(old.title) != set(new.title) and not new.announces_change


def _titles_name_siblings(old: Statement, new: Statement) -> bool:
    """Whether only the titles tell two facts apart: "Staging port" and "Preview port", or "Staging" and "Preview"."""
    if set(old.title) <= new.stems or set(new.title) <= old.stems:
        return False
    parallel = len(old.title) == len(new.title) and bool(_swaps(old.title, new.title, old, new))
    return parallel or not (_topic(old) or _topic(new))


def _topic(statement: Statement) -> list[str]:
    return [stem for stem in statement.title if stem in statement.body]


def _share(stems: Sequence[str], other: Statement) -> float:
    """How many of the stems the other has too. Numbers are values, which an update is expected to change."""
    named = [stem for stem in stems if not stem[0].isdigit()]
    return sum(stem in other.stems for stem in named) / len(named) if named else 1.0


def _openings_differ(old: Statement, new: Statement) -> bool:
    rests_meet = not set(old.title[1:]).isdisjoint(new.title[1:])
    return rests_meet and old.title[0] not in new.stems and new.title[0] not in old.stems


def _qualifiers_differ(old: Statement, new: Statement) -> bool:
    """Such as "the email queue" and "the video queue"."""
    return any(
        noun == other_noun and word not in new.stems and other not in old.stems and not word[0].isdigit()
        for word, noun in pairwise(old.body[:_SUBJECT_WORDS])
        for other, other_noun in pairwise(new.body[:_SUBJECT_WORDS])
    )


def _swaps(first: Sequence[str], second: Sequence[str], old: Statement, new: Statement) -> list[int]:
    """Where each has a word that the other lacks, in the same place. A swap at the very end is a new value."""
    return [
        max(i, j)
        for tag, i, i_end, j, j_end in _align(first, second).get_opcodes()
        if tag == "replace"
        and max(i_end - i, j_end - j) <= _MAX_SWAP_WORDS
        and (i_end, j_end) != (len(first), len(second))
        and set(first[i:i_end]) - new.stems
        and set(second[j:j_end]) - old.stems
    ]


def _align(first: Sequence[str], second: Sequence[str]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, first, second, autojunk=False)


class Relation(StrEnum):
    UPDATE = "update"
    RESTATEMENT = "restatement"
    DISTINCT = "distinct"


class Verdict(NamedTuple):
    relation: Relation
    update_chance: float


class Inference(NamedTuple):
    """Probabilities that a premise contradicts, entails or says nothing of a hypothesis."""

    contradiction: float
    entailment: float
    neutral: float


Infer = Callable[[str, str], Inference]


class Classifier:
    """A logistic regression, after any hidden layers of rectified units. A layer is its weights and its biases."""

    def __init__(self, layers: Sequence[tuple[Sequence[Sequence[float]], Sequence[float]]]) -> None:
        self.layers = [(np.array(weights), np.array(biases)) for weights, biases in layers]

    def __call__(self, inputs: Sequence[float]) -> float:
        values = np.array(inputs, float)
        for weights, biases in self.layers[:-1]:
            values = np.maximum(values @ weights + biases, 0)
        weights, biases = self.layers[-1]
        return 1 / (1 + exp(-(values @ weights + biases).item()))


# "attribute" tells from a vector whether an attribute takes many values, as "is allergic to" does and "lives in" does
# not. "title" is for `titles`. The others give the chance of an update, and are named after their inputs.
Models = Mapping[str, Classifier]


class Meaning(NamedTuple):
    # The chance that the frame that both share takes many values. It is 0 if they open differently.
    many_values: float
    # The same from -0.5 to 0.5, as far as only the value differs.
    another_value: float
    # The same for the whole texts, however they are worded.
    many_values_in_texts: float
    titles_alike: float
    # How much better each title fits its own text than the other's.
    old_title_apart: float
    new_title_apart: float


@cache
def fitted() -> Models:
    stored = json.loads(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return {name: Classifier(layers) for name, layers in stored.items()}


def candidates(cosines: Sequence[float]) -> list[int]:
    """Which of the NEIGHBOURS nearest older memories, given best first, are worth reading and judging."""
    crowd = cosines[NEIGHBOURS - 1] if len(cosines) >= NEIGHBOURS else 0.0
    return [
        rank
        for rank, cosine in enumerate(cosines[:2])
        if cosine >= NEAR_COPY_COSINE or (cosine >= MIN_COSINE and cosine - crowd >= MIN_LEAD * (rank + 1))
    ]


def judge(
    old: Statement,
    new: Statement,
    cosine: float,
    embed: Embed | None,
    infer: Infer | None,
    *,
    may_merge: bool,
    models: Models | None = None,
) -> Verdict:
    """Without `infer`, only a copy is a restatement. It is called at most twice."""
    models = models or fitted()
    if canonical(old.content) == canonical(new.content):
        return Verdict(Relation.RESTATEMENT if titles_agree(old, new) else Relation.DISTINCT, 0.0)
    if not (_is_a_fact(old) and _is_a_fact(new)) or roles_swapped(old, new) or names_differ(old, new):
        return Verdict(Relation.DISTINCT, 0.0)
    if is_denial(old, new) or abandons(old, new):
        return Verdict(Relation.UPDATE, 1.0)
    infer = infer and cache(infer)
    if infer and may_merge and cosine >= MIN_MERGE_COSINE and may_restate(old, new) and _entail(old, new, infer):
        return Verdict(Relation.RESTATEMENT, 0.0)
    # Where there are titles, much of the evidence is in them, so the texts alone have weights of their own.
    if kind := UNTITLED * (old.is_untitled or new.is_untitled):
        old, new = read(old.content, old.content), read(new.content, new.content)
    inputs: dict[str, Sequence[float]] = {"words": compare(old, new, cosine)}
    is_new_number = only_a_number_changed(old, new)
    if (chance := models[kind + "words"](inputs["words"])) < MIN_CHANCE_BY_WORDS and not is_new_number:
        return Verdict(Relation.DISTINCT, chance)
    if embed:
        inputs["meaning"] = found = meaning(old, new, embed, models["attribute"])
        is_new_number &= found.many_values < 0.5
    if is_new_number:
        return Verdict(Relation.UPDATE, 1.0)
    if infer:
        inputs["inference"] = inferences(old, new, infer)
    chance = models[kind + "+".join(inputs)]([value for values in inputs.values() for value in values])
    return Verdict(Relation.UPDATE if chance >= FLAG_AT else Relation.DISTINCT, chance)


def meaning(old: Statement, new: Statement, embed: Embed, attribute: Classifier) -> Meaning:
    shared = shared_opening(old, new)
    opening = [shared_frame(old, new)] * (shared > 1)
    old_title, new_title, old_text, new_text, *opened = embed(
        [old.concept, new.concept, old.content, new.content, *opening]
    )
    many = attribute(opened[0].tolist()) if opened else 0.0
    return Meaning(
        many_values=many,
        another_value=(many - 0.5) * shared / min(len(old.wording), len(new.wording)) if opened else 0.0,
        many_values_in_texts=(attribute(old_text.tolist()) + attribute(new_text.tolist())) / 2,
        titles_alike=float(old_title @ new_title),
        old_title_apart=float(old_title @ (old_text - new_text)),
        new_title_apart=float(new_title @ (new_text - old_text)),
    )


def inferences(old: Statement, new: Statement, infer: Infer) -> tuple[float, ...]:
    # Without titles, which are seldom sentences and so blur the result.
    return *infer(old.content, new.content)[:2], *infer(new.content, old.content)[:2]


def _entail(old: Statement, new: Statement, infer: Infer) -> bool:
    both_ways = (old.content, new.content), (new.content, old.content)
    return all(infer(*pair).entailment >= MIN_ENTAILMENT for pair in both_ways)


def _is_a_fact(statement: Statement) -> bool:
    return len(statement.content) <= MAX_CHARS and not statement.chatter


def verdict(
    older: Engram, newer: Engram, cosine: float, embed: Embed | None, infer: Infer | None, mergeable: bool
) -> Verdict:
    """A detail that a restatement added is a fact too, and may be the one that changed."""
    first, *added = (_read(older, wording) for wording in older.content.split(SEPARATOR))
    new = _read(newer, newer.content.partition(SEPARATOR)[0])
    for statement in added:
        found = judge(statement, new, cosine, embed, infer, may_merge=mergeable)
        if found.relation is Relation.UPDATE:
            return found
    return judge(first, new, cosine, embed, infer, may_merge=mergeable)


def may_outdate(older: Engram, newer: Engram) -> bool:
    """Neither a page from outside nor an assistant's passing remark may put itself ahead of what was written down."""
    return _trust(newer) >= _trust(older) and not (is_history(older) or is_history(newer))


def is_history(engram: Engram) -> bool:
    """A commit, a turn or an event was so at its time, and stays so. The user's captured words are statements."""
    return engram.memory_type == "episodic" and SAID_BY + "user" not in engram.tags


def _read(engram: Engram, wording: str) -> Statement:
    """The title of a captured sentence only says who spoke."""
    return read(wording if engram.origin == "capture" else engram.concept, wording)


def _trust(engram: Engram) -> int:
    return 0 if engram.origin == "outside" else 1 if SAID_BY_ASSISTANT in engram.tags else 2


def next_title(title: str, old: str, new: str, embed: Embed | None) -> str:
    """`old` and `new` are the two versions' contents. Without `embed`, only their words decide."""
    old, new = old[:MAX_CHARS], new.strip()[:MAX_CHARS]
    own, before, after = _words(title.removesuffix(GAP)), _words(old), _words(new)
    if after[: len(own)] == own:
        return title
    replaced = set(_replaced(own, before, after))
    repeats_old = own == before or (title.endswith(GAP) and before[: len(own) - 1] == own[:-1])
    if not (replaced or repeats_old or (embed and _states_a_value(title, embed))):
        return title
    stale = replaced or set(own[-1:])
    rest = " ".join(GAP if plain in stale else word for word, plain in zip(title.split(), own, strict=False))
    if len(terms(new)) < MIN_TERMS and terms(rest) and set(terms(rest)).isdisjoint(terms(new)):
        return rest
    return canonical(excerpt(one_line(new.partition("\n")[0]), set(), TITLE_CHARS)) or GAP


def title_inputs(title: str, embed: Embed) -> list[float]:
    """Its vector, its function words, and how it ends."""
    written = title.split()
    last = written[-1]
    shape = (len(written) == 1, len(written) == 2, _is_number(last), len(written) > 1 and last[0].isupper())
    inflected = (word.endswith(("s", "ed")) and not word.endswith("'s") for word in written[:-1])
    plain = set(_words(title))
    return [*embed([title])[0].tolist(), *(word in plain for word in sorted(STOP_WORDS)), *shape, any(inflected)]


def _states_a_value(title: str, embed: Embed) -> bool:
    return fitted()["title"](title_inputs(title, embed)) >= STATEMENT_AT


def _replaced(title: list[str], old: list[str], new: list[str]) -> Iterator[str]:
    """The title's words in whose place the new text has others."""
    lost = [word for word in old if _is_number(word) and word not in new]
    if set(lost) <= set(title) and any(_is_number(word) and word not in old for word in new):
        yield from lost
    for gone, come in _swaps_titles(old, new):
        if set(gone) <= set(title) - set(new) and terms(" ".join(gone)) and len(come) == len(gone):
            yield from gone
    for gone, come in _swaps_titles(title, new):
        if all(map(_is_number, gone + come)):
            yield from gone


def _swaps_titles(first: list[str], second: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for tag, i, i_end, j, j_end in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        if tag == "replace" and i_end - i < len(first):
            yield first[i:i_end], second[j:j_end]


def _words(text: str) -> list[str]:
    return [canonical(word.rstrip(",;:")).strip("`").casefold() for word in text.split()]


def _is_number(word: str) -> bool:
    return any(map(str.isdigit, word))
