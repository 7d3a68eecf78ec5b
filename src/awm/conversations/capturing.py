"""Stores an episode: verbatim, with who said it, and never twice."""

from collections.abc import Sequence
from datetime import datetime

from awm.access.visitors import workplace_of
from awm.conversations.conversation import Conversation
from awm.conversations.rules import Episode
from awm.errors import InvalidInput
from awm.recall.request import clean_query
from awm.records import Engram, EventType, Fix, Note
from awm.store import conflicts, memories, pools, primings, sources
from awm.store.database import Transaction
from awm.store.rows import Row, digest
from awm.text.terms import SAID_BY, terms
from awm.upkeep import catch_up
from awm.writing import write

# An assistant's sentence that is this near to a memory only repeats it, often because it was just shown it.
ECHO_NOVELTY = 0.35
MAX_FILE_TAGS = 3

_EPISODE = "episode:"
_CONCEPTS = {"user": "The user said", "assistant": "The assistant said", "tool": "A command that worked"}
_EVENTS: dict[str, EventType] = {
    "decision": "decision",
    "correction": "user_feedback",
    "preference": "user_feedback",
    "cause": "causal",
}


def keep(
    conversation: Conversation,
    episode: Episode,
    files: Sequence[str] = (),
    at: datetime | None = None,
    tags: Sequence[str] = (),
    *,
    just_said: bool = False,
) -> Engram | None:
    """Returns the new memory, or nothing if the store had it already.

    What the user has `just_said` is no replay, so it may go back to a decision that had been given up.
    """
    engine, scope = conversation.engine, conversation.scope
    key = digest(_wording(episode))
    with engine.database.read() as tx:
        earlier = primings.captured_as(tx, [pool for pool, _, _ in pools.in_scope(tx, scope)], key)
        if earlier and not (just_said and episode.speaker == "user" and _given_up(tx, earlier)):
            return None
    if episode.speaker == "assistant" and _echoes(conversation, episode):
        return None
    written = write.write(engine, scope, _note(conversation, episode, files, at, tags))
    with engine.database.write() as tx:
        change, row = memories.claim(tx, scope, written.id)
        primings.mark_captured(change, key, row.seq)
        sources.record(change, {_EPISODE + _wording(episode): ""})
    catch_up.after_write(engine, [written])
    return None if written.disposition == "reinforced" else row.engram


def ever_kept(conversation: Conversation, episode: Episode) -> bool:
    """Even if it was forgotten since. To say it again brings it back, but to read an old transcript must not."""
    with conversation.engine.database.read() as tx:
        return bool(sources.progress(tx, conversation.scope, [_EPISODE + _wording(episode)]))


def checked_fixes(fixes: Sequence[Fix]) -> list[Fix]:
    if not all(isinstance(fix, Fix) for fix in fixes):
        raise InvalidInput("Each of fixes needs the command that failed and the one that worked.")
    return [Fix(*(clean_query("fixes", text) for text in (fix.failed, fix.worked, fix.error))) for fix in fixes]


def _given_up(tx: Transaction, rows: list[Row]) -> bool:
    return all(row.engram.retired_at or conflicts.outdating(tx, row.pool, row.seq) for row in rows)


def _wording(episode: Episode) -> str:
    return " ".join([episode.speaker, *episode.text.casefold().split()])


def _echoes(conversation: Conversation, episode: Episode) -> bool:
    """Whether most of its terms stand in one memory that the conversation has seen."""
    said = set(terms(episode.text))
    seen = [each.id for priming in conversation.primings for each in priming.shown]
    with conversation.engine.database.read() as tx:
        rows = memories.by_id(tx, conversation.scope, sorted({*seen, *conversation.in_context})).values()
    return any(
        len(said - set(terms(f"{row.engram.concept} {row.engram.content}"))) <= ECHO_NOVELTY * len(said) for row in rows
    )


def _note(
    conversation: Conversation, episode: Episode, files: Sequence[str], at: datetime | None, tags: Sequence[str]
) -> Note:
    changed = [f"changed={file}" for file in files[-MAX_FILE_TAGS:]] if episode.speaker == "assistant" else []
    scope, personal = conversation.scope, conversation.engine.settings.personal_workspace
    shared = episode.everywhere and (scope.folder or workplace_of(scope)) and scope.allows_workspace(personal)
    return Note(
        _CONCEPTS[episode.speaker],
        episode.text,
        tags=[SAID_BY + episode.speaker, f"kind={episode.kind}", *changed, *tags],
        origin="capture",
        memory_type="procedural" if episode.kind == "command" else "episodic",
        event_type=_EVENTS.get(episode.kind, "observation"),
        decision_made=episode.kind == "decision",
        session_id=conversation.session,
        created_at=at,
        workspace=personal if shared else None,
    )
