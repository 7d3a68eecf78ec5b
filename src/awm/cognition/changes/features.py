"""How two statements differ, from their words alone."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

from awm.cognition.changes.statements import Statement
from awm.text.terms import words

# A longer stretch than this is a rewording, not one word put in another's place.
_MAX_SWAP_WORDS = 2
# How many stems open a statement, and so name its subject.
_SUBJECT_WORDS = 4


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
