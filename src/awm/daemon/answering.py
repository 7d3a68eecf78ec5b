"""The part of an event that a hook waits for. The rest is done from the spool, by `awm.daemon.learning`."""

import time
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime

from awm.client import faults, spool
from awm.daemon.events import Event
from awm.daemon.learning import Learning
from awm.errors import AwmError
from awm.mcp import NOTE_TOOL
from awm.memory import Memory
from awm.records import Primed
from awm.settings import Settings

# Until the server is this old, a conversation's start waits for the models, so that its first prompt has them.
WARM_UP_SECONDS = 2.0


class Answering:
    def __init__(self, memory: Memory, settings: Settings, environ: Mapping[str, str], learning: Learning) -> None:
        self._memory, self._home, self._environ, self._learning = memory, settings.home, environ, learning
        self._warm_by = time.monotonic() + WARM_UP_SECONDS
        self.counts: Counter[tuple[date, str | None, str]] = Counter()

    def answer(self, event: Event) -> list[Primed]:
        memory = event.view(self._memory, self._home)
        if event.captures:
            self.counts[datetime.now(UTC).date(), memory.agent, event.kind] += 1
        match event.kind:
            case "start":
                return [self._start(memory, event)]
            case "prompt":
                return self._prompt(memory, event)
            case "tool":
                return [memory.conversations.before_tool(event.session, command=event.text or None, paths=event.paths)]
            case "compaction":
                memory.conversations.compacted(event.session)
            case "answer" if not event.captures and (awaiting := memory.conversations.awaiting(event.session)):
                # It only credits the memories that were used, which takes no model.
                memory.learn(awaiting, event.text)
        return []

    def _start(self, memory: Memory, event: Event) -> Primed:
        self._learning.began(memory, event)
        opening = memory.conversations.start(event.session)
        while time.monotonic() < self._warm_by and not memory.health().ready:
            time.sleep(0.05)
        return opening

    def _prompt(self, memory: Memory, event: Event) -> list[Primed]:
        if event.captures and memory.conversations.awaiting(event.session):
            # Its answer may be in the spool still, so it has to queue behind that.
            overtaken = event.model_copy(update={"kind": "overtaken", "text": ""})
            try:
                spool.put(self._environ, "hook", overtaken.model_dump(mode="json"))
            except AwmError as error:
                faults.record(self._environ, str(error))
        missed = [memory.conversations.start(event.session)] if self._learning.missed_start(event.session) else []
        return [*missed, memory.prime(event.text, session=event.session, note_tool=NOTE_TOOL)]
