"""After an answer: credits the memories that it used, and captures what is new."""

from collections.abc import Sequence
from dataclasses import replace

from awm import checks
from awm.conversations import capturing
from awm.conversations.conversation import Conversation
from awm.conversations.priming import bounded
from awm.conversations.rules import episodes
from awm.engine import Engine
from awm.errors import NotFound
from awm.recall.request import clean_query
from awm.records import SHORT_ID_CHARS, Engram, Fix, Learned, Primed, Priming
from awm.store import activity, memories, primings
from awm.store.pools import Scope
from awm.text.terms import terms
from awm.writing import feedback
from awm.writing.write import author

# An answer has used a memory if it repeats this many of the terms that only the memory gave it, or this share.
ENOUGH_TERMS = 4
ENOUGH_SHARE = 0.4
MAX_FILES = 20
MAX_FIXES = 50
LOGGED_PROMPT_CHARS = 300


def learn(
    conversation: Conversation, primed: Primed, answer: str, files: Sequence[str], fixes: Sequence[Fix]
) -> Learned:
    engine, scope = conversation.engine, conversation.scope
    if not engine.writable:
        return Learned()
    prompt, answer = clean_query("prompt", bounded(primed.prompt)), clean_query("answer", bounded(answer))
    files = [
        clean_query("files", file)[: checks.MAX_TAG_CHARS] for file in checks.items("files", files, 10_000)[-MAX_FILES:]
    ]
    fixes = capturing.checked_fixes(checks.items("fixes", fixes, 10_000)[-MAX_FIXES:])
    logged = primed.id and engine.primings.find(conversation.agent, checks.name("id", primed.id))
    priming = logged or conversation.new_priming("prompt", prompt)
    with engine.database.read() as tx:
        shown = [row.engram for row in memories.by_id(tx, scope, [each.id for each in priming.shown]).values()]
    used = [engram.id for engram in shown if _was_used(engram, prompt, answer)]
    if used and priming.used is None:
        feedback.credit(engine, scope, used, priming.id)
    just_said = priming.id == primed.id and priming.used is None
    found = episodes(prompt, answer, fixes) if conversation.captures else []
    captured = [
        kept for episode in found if (kept := capturing.keep(conversation, episode, files, just_said=just_said))
    ]
    _close(conversation, priming, used, captured, files)
    return Learned(used=tuple(used), captured=tuple(captured))


def awaiting(conversation: Conversation) -> Primed | None:
    """The conversation's last prompt, if it has not been learned from."""
    last = next((priming for priming in conversation.primings if priming.occasion == "prompt"), None)
    return _as_primed(last) if last and last.used is None else None


def by_id(engine: Engine, scope: Scope, id: str) -> Primed:
    if (priming := engine.primings.find(author(scope), checks.name("priming_id", id))) is None:
        raise NotFound("No priming has that id.")
    return _as_primed(priming)


def _as_primed(priming: Priming) -> Primed:
    return Primed(id=priming.id, session=priming.session, prompt=priming.prompt, tokens=priming.tokens)


def _was_used(engram: Engram, prompt: str, answer: str) -> bool:
    own = set(terms(engram.content[:5000])) - set(terms(prompt[:20_000]))
    repeated = len(own.intersection(terms(answer[:50_000])))
    return engram.id[:SHORT_ID_CHARS] in answer or repeated >= max(min(ENOUGH_TERMS, ENOUGH_SHARE * len(own)), 1)


def _close(
    conversation: Conversation, priming: Priming, used: list[str], captured: list[Engram], files: list[str]
) -> None:
    closed = replace(
        priming,
        used=tuple(dict.fromkeys([*(priming.used or ()), *used])),
        captured=(*priming.captured, *(engram.id for engram in captured)),
        files=tuple(dict.fromkeys([*priming.files, *files])) if conversation.captures else (),
        prompt=priming.prompt[:LOGGED_PROMPT_CHARS],
    )
    with conversation.engine.database.write() as tx:
        activity.exclude_forgetting(tx)
        ids = {*closed.captured, *(each.id for each in closed.shown)}
        # A memory that was forgotten meanwhile must not come back in the log.
        if memories.existing(tx, sorted(ids)) == ids:
            primings.close(tx, closed)
        primings.rotate(tx, conversation.agent)
