"""The part of an event that no hook waits for. Events come from the spool, in order, and may be long past."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from awm.client import faults
from awm.conversations.transcripts import Turn, last_turns
from awm.daemon.events import Event
from awm.errors import InvalidInput, ReadOnly
from awm.memory import Memory
from awm.records import Primed, Priming
from awm.remote.memory import link_of
from awm.settings import Settings
from awm.text.redaction import redact

# How far back to look for a turn that has just ended, and for those that were missed.
RECENT_TURNS = 3
MISSED_TURNS = 50
LOG_LINES = 1000
# This much of a prompt tells whether the log has it.
PROMPT_KEY_CHARS = 100

_NEVER = datetime.min.replace(tzinfo=UTC)


class Learning:
    def __init__(self, memory: Memory, settings: Settings, environ: Mapping[str, str]) -> None:
        self._memory, self._home, self._environ = memory, settings.home, environ
        self._up_since = datetime.now(UTC)
        self._unopened: set[str] = set()
        self._resumed: dict[str, datetime] = {}
        self._unprimed: dict[str, str] = {}

    def apply(self, payload: dict[str, Any]) -> None:
        event = Event.model_validate(payload)
        # A hook cannot know that its key only reads, and with such a key there is nothing to learn.
        with suppress(ReadOnly):
            self._learn(event.view(self._memory, self._home), event)

    def _learn(self, memory: Memory, event: Event) -> None:
        match event.kind:
            case "start":
                self.began(memory, event)
                self._unopened.add(event.session)
            case "overtaken":
                _learn_unanswered(memory, event)
            case "prompt":
                _learn_unanswered(memory, event)
                memory.learn(Primed(session=event.session, prompt=event.text), "")
                self._unprimed[event.session] = event.text
            case "answer":
                self._learn_answer(memory, event)
            case "compaction":
                self._save(memory, event)
                if event.at < self._up_since:
                    memory.conversations.compacted(event.session)
            case "end":
                self._save(memory, event)
                self._unopened.discard(event.session)
                self._resumed.pop(event.session, None)
            case "tool":
                return
        # A team's server sleeps on its own schedule, and not whenever one of many conversations ends.
        if event.kind in ("compaction", "end") and link_of(memory) is None:
            memory.consolidate()

    def began(self, memory: Memory, event: Event) -> None:
        if event.source in ("compact", "clear"):
            memory.conversations.compacted(event.session)
        elif event.source in ("resume", "fork"):
            self._resumed[event.session] = event.at

    def missed_start(self, session: str) -> bool:
        """Whether the conversation began while the server was down. It says so once."""
        missed = session in self._unopened
        self._unopened.discard(session)
        return missed

    def _learn_answer(self, memory: Memory, event: Event) -> None:
        turn = next(reversed(self._turns(event, RECENT_TURNS)), None)
        unprimed = Primed(session=event.session, prompt=self._unprimed.pop(event.session, ""))
        primed = next((_primed(each) for each in _prompts_before(memory, event) if each.used is None), unprimed)
        answer = event.text or (turn.answer if turn else "")
        memory.learn(primed, answer, files=_files(turn, event) if turn else (), commands=turn.commands if turn else ())

    def _save(self, memory: Memory, event: Event) -> None:
        turns = self._turns(event, MISSED_TURNS)
        for turn, primed in self._missed(memory, event, turns):
            memory.learn(primed, turn.answer, files=_files(turn, event), commands=turn.commands)
        _learn_unanswered(memory, event)
        self._unprimed.pop(event.session, None)
        memory.conversations.checkpoint(event.session, files=_files(turns[-1], event) if turns else ())

    def _missed(self, memory: Memory, event: Event, turns: Sequence[Turn]) -> list[tuple[Turn, Primed]]:
        logged = {_key(each.prompt): each for each in reversed(_prompts(memory, event))}
        # A turn is also absent from the log if it was private before a resume, or if what it gave was forgotten.
        forgotten = (line.at - _skew(memory) for line in memory.activity(LOG_LINES) if line.event == "forget")
        since = max([self._resumed.get(event.session, _NEVER), *forgotten])
        missed = []
        for turn in turns:
            priming = logged.get(_key(redact(turn.prompt)))
            if priming is None and (turn.at or _NEVER) >= since:
                missed.append((turn, Primed(session=event.session, prompt=turn.prompt)))
            elif priming and priming.used is None:
                missed.append((turn, _primed(priming)))
        return missed

    def _turns(self, event: Event, count: int) -> list[Turn]:
        """The transcript's end as it was at the event. A client may write none."""
        path = Path(event.transcript)
        try:
            turns = last_turns(path, count) if event.transcript and path.exists() else []
        except (InvalidInput, OSError) as error:
            faults.record(self._environ, str(error))
            return []
        return [turn for turn in turns if (turn.at or _NEVER) <= event.at]


def _learn_unanswered(memory: Memory, event: Event) -> None:
    """No Stop follows a prompt whose answer the user interrupted, which is often where they correct it."""
    for priming in reversed(_prompts_before(memory, event)):
        if priming.used is None:
            memory.learn(_primed(priming), "")


def _prompts(memory: Memory, event: Event) -> list[Priming]:
    """Newest first."""
    return [each for each in memory.conversations.log(event.session, limit=LOG_LINES) if each.occasion == "prompt"]


def _prompts_before(memory: Memory, event: Event) -> list[Priming]:
    # The log rounds its times to a millisecond.
    before = event.at.replace(microsecond=event.at.microsecond // 1000 * 1000)
    return [priming for priming in _prompts(memory, event) if priming.at - _skew(memory) < before]


def _skew(memory: Memory) -> timedelta:
    """The log has a server's times, and an event this machine's."""
    return timedelta(seconds=link.skew if (link := link_of(memory)) else 0)


def _primed(priming: Priming) -> Primed:
    return Primed(id=priming.id, session=priming.session, prompt=priming.prompt)


def _key(prompt: str) -> str:
    return "".join(prompt.split())[:PROMPT_KEY_CHARS]


def _files(turn: Turn, event: Event) -> list[str]:
    """From the project's folder, so that they mean the same in another checkout."""
    folder = event.caller["folder"]
    return [
        Path(file).relative_to(folder).as_posix() if Path(file).is_relative_to(folder) else file for file in turn.files
    ]
