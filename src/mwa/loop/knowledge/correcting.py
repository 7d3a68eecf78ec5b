"""A correction retires every wording of the old fact, so that none of them comes back."""

import re
from collections.abc import Collection
from contextlib import suppress

from awm import Conflict, Engram, Memory
from mwa.loop.claims import is_question
from mwa.loop.words import words

_CORRECTS = re.compile(r"\b(?:actually|correction|no longer|instead|wrong|not|now|changed|moved)\b", re.IGNORECASE)
_DENIES = re.compile(r"\W*no(?:pe)?\b", re.IGNORECASE)
_OLD_VALUE = re.compile(
    r"(?:, not|\binstead of|\bno longer|\brather than) ([^,;]{1,40}?)(?:[,;]|\.?$|\. )", re.IGNORECASE
)


def is_dictated(said: str, old: Engram, fact: str) -> bool:
    """Whether the owner's words are a correction, and supply all that `fact` changes."""
    changed = words(fact) - words(old.content)
    corrects = bool(_CORRECTS.search(said) or _DENIES.match(said)) and not is_question(said)
    return corrects and bool(changed) and changed <= words(said)


def retire_outdated(
    memory: Memory, newer: Engram, replaced: Engram | None = None, *, by_owner: bool, spare: Collection[str] = ()
) -> list[Engram]:
    """Returns those that it retired. `replaced` is one that `newer` has superseded already."""
    # A flag is a guess, so it counts only for a correction, and only for a note that has just one word more: its value.
    corrects = replaced or _CORRECTS.search(newer.content)
    flagged = [each.older for each in memory.conflicts.list() if corrects and each.newer.id == newer.id]
    flagged = [note for note in flagged if len(words(note.content) - words(newer.content)) <= 1]
    old_wordings = [note.content for note in (*flagged, *([replaced] if replaced else []))]
    outdated = {note.id: note for note in (*flagged, *_restatements(memory, newer, old_wordings))}
    retired = []
    for note in outdated.values():
        if note.id not in spare and note.agent == memory.agent and (by_owner or note.origin != "user"):
            with suppress(Conflict):  # It is pinned or guarded.
                memory.supersede(note.id, by=newer.id, reason="corrected")
                retired.append(note)
    return retired


def _restatements(memory: Memory, newer: Engram, old_wordings: list[str]) -> list[Engram]:
    """The memories that hold the old value, not the new, and say nothing else."""
    denied = words(" ".join(_OLD_VALUE.findall(newer.content)))
    new, old = words(newer.content) - denied, words(" ".join(old_wordings))
    stale = denied or old - new
    if not stale:
        return []
    found = []
    for hit in memory.read_only().recall(" ".join([*old_wordings, newer.content])[:1000], limit=10):
        said = words(hit.content)
        is_same_fact = stale <= said <= old | new | stale and len(said & new) >= 2 and not new <= said
        if is_same_fact and hit.id != newer.id and hit.engram.workspace == newer.workspace:
            found.append(hit.engram)
    return found
