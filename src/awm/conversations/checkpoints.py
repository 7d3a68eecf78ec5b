"""Checkpoints that the host saves, with no help from the model."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from awm import validation
from awm.conversations import classifier, log
from awm.conversations.conversation import Conversation, clean
from awm.conversations.learn import LOGGED_PROMPT_CHARS
from awm.conversations.prime import STEERS_FROM
from awm.engine import Engine
from awm.records import Checkpoint
from awm.store import primings, tasks, turns
from awm.store.pools import Scope

MAX_FILES = 20
MAX_RELATED = 20
AUTOMATIC_KEEP = timedelta(days=30)


def checkpoint(conversation: Conversation, task: str | None, files: Sequence[str]) -> Checkpoint | None:
    """From the log, and what the caller adds. A checkpoint that was saved on purpose only gains files."""
    prompts = [priming for priming in conversation.primings if priming.occasion == "prompt"]
    asked = (priming.prompt for priming in prompts if priming.prompt)
    telling = (each for each in asked if classifier.shipped().intent(each, None, first=True).steers < STEERS_FROM)
    task = (clean("task", task or "") or next(telling, ""))[:LOGGED_PROMPT_CHARS] or None
    given = log.paths("files", files)
    touched = [*reversed(given), *(file for priming in prompts for file in reversed(priming.files))]
    related = tuple(id for priming in prompts for id in priming.captured)[:MAX_RELATED]
    now = conversation.engine.now()
    with conversation.engine.database.write() as tx:
        old = next(iter(tasks.latest(tx, conversation.agent, conversation.session, 1, conversation.owner)), None)
        if not conversation.captures:
            return old
        if old is None or old.automatic:
            if (task := task or (old.current_task if old else None)) is None:
                return None
            kept = old.active_files if old else ()
            old = Checkpoint(current_task=task, saved_at=now, session_id=conversation.session, automatic=True)
            old, touched = replace(old, related_memory_ids=related), [*touched, *kept]
        most = max(MAX_FILES, len(old.active_files))
        new = replace(old, active_files=tuple(dict.fromkeys([*old.active_files, *filter(None, touched)]))[:most])
        tasks.save(tx, conversation.agent, new, conversation.owner if new.automatic else "")
        tasks.drop_automatic(tx, conversation.agent, now - AUTOMATIC_KEEP, conversation.owner)
    return new


def checkpoint_active(engine: Engine, scope: Scope, minutes: float) -> int:
    since = engine.now() - timedelta(minutes=validation.number("minutes", minutes, 0, 10**7))
    engine.primings.try_flush()
    with engine.database.read() as tx:
        active = [
            (agent, session)
            for agent, session in primings.active_since(tx, turns.owner_of(scope), since)
            if scope.agent in (None, agent) and scope.allows_agent(agent)
        ]
    views = (Conversation(engine, replace(Scope.of(agent), key=scope.key), session) for agent, session in active)
    return sum(checkpoint(each, None, ()) is not None for each in views)
