"""The judgement of two stored memories, each of which may hold several wordings."""

from awm.cognition.changes import judgement
from awm.cognition.changes.judgement import Embed, Infer, Relation, Verdict
from awm.cognition.changes.statements import Statement, read
from awm.records import Engram
from awm.text.terms import SAID_BY, SAID_BY_ASSISTANT

# Stands before each wording that a restatement added.
SEPARATOR = "\n\nAlso: "


def verdict(
    older: Engram, newer: Engram, cosine: float, embed: Embed | None, infer: Infer | None, mergeable: bool
) -> Verdict:
    """A detail that a restatement added is a fact too, and may be the one that changed."""
    first, *added = (_read(older, wording) for wording in older.content.split(SEPARATOR))
    new = _read(newer, newer.content.partition(SEPARATOR)[0])
    for statement in added:
        found = judgement.judge(statement, new, cosine, embed, infer, may_merge=mergeable)
        if found.relation is Relation.UPDATE:
            return found
    return judgement.judge(first, new, cosine, embed, infer, may_merge=mergeable)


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
