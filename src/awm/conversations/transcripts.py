"""The turns of a Claude Code or Codex transcript. Each row says by its shape whose it is."""

import codecs
import json
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from awm.conversations import claude_code, codex
from awm.conversations.events import Call, Event, Place, Prompt, Reply, Result, mapping
from awm.errors import InvalidInput
from awm.records import Command

# A longer row is an image or a tool's output. Skipping it bounds the memory.
MAX_LINE_BYTES = 16 << 20
_FIRST_WINDOW_BYTES = 256 << 10
_MAX_PENDING_CALLS = 256
_MAX_FILES = 500
_MAX_ANSWER_PARTS = 64
_PROMPT_ROW = re.compile(rb'"type": ?"(?:user|user_message|UserMessage)"')
_ONE_DOCUMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*\{|\{\r?\n +\")")
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s|$)")


@dataclass(frozen=True)
class Turn:
    session: str | None
    at: datetime | None
    cwd: str | None
    prompt: str
    answer: str
    """What the assistant said after its last tool call. Empty if it has not finished."""
    files: tuple[str, ...]
    commands: tuple[Command, ...]


def turns(path: Path, damaged: Callable[[int], None] | None = None) -> Iterator[Turn]:
    """Every turn, in constant memory. The file is opened when the first one is asked for.

    `damaged` is told the number of each line that is not JSON.
    """
    with _opened(path) as file:
        yield from _assembled(_events(file, damaged))


def last_turns(path: Path, count: int) -> list[Turn]:
    """The last turns, oldest first, from as short an end of the file as holds them."""
    with _opened(path) as file:
        if count <= 0:
            return []
        # Codex names the session in its first row only.
        opening = [event for line in islice(_lines(file), 1) for event in _read(line) or () if isinstance(event, Place)]
        size, window = file.seek(0, os.SEEK_END), _FIRST_WINDOW_BYTES
        while True:
            start = file.seek(max(0, size - window))
            if start:
                _skip_line(file)
            # The window's first turn may have lost the rows that lead up to it, so one more is read.
            found = deque(_assembled(chain(opening, _events(file))), count + 1)
            if len(found) > count or not start or any(place.delegated for place in opening):
                return list(found)[-count:]
            window *= 4


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise InvalidInput(f"{path} is not a regular file. Give the path of a .jsonl transcript.")
        with path.open("rb") as file:
            head = file.read(_FIRST_WINDOW_BYTES)
            if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b'{\0"\0', b'\0{\0"')):
                raise InvalidInput(f"{path} is UTF-16, and transcripts are UTF-8. Save it as UTF-8.")
            if _ONE_DOCUMENT.match(head) or b"}\r{" in head:
                raise InvalidInput(f"{path} is not one JSON object a line. Give the client's own .jsonl file.")
            file.seek(0)
            yield file
    except OSError as error:
        raise InvalidInput(f"Cannot read the transcript {path}: {error.strerror or error}.") from error


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            _skip_line(file)
        yield line


def _skip_line(file: BinaryIO) -> None:
    while (part := file.readline(1 << 20)) and not part.endswith(b"\n"):
        pass


def _events(file: BinaryIO, damaged: Callable[[int], None] | None = None) -> Iterator[Event]:
    for number, line in enumerate(_lines(file), start=1):
        if (events := _read(line)) is not None:
            yield from events
            continue
        # A line without its end is still being written, or was too long to read.
        if damaged and line.endswith(b"\n") and line.strip():
            damaged(number)
        # The answer to a prompt that was lost must not pass for the answer to the one before.
        if _PROMPT_ROW.search(head := line[:2000]) and b"tool_" not in head:
            yield Prompt("")


def _read(line: bytes) -> Iterable[Event] | None:
    try:
        row = mapping(json.loads(line.decode(errors="replace").strip("\ufeff\0\x1a \r\n"), strict=False))
    except (ValueError, RecursionError):
        return None
    return codex.events(row) if "payload" in row else claude_code.events(row)


def _assembled(events: Iterable[Event]) -> Iterator[Turn]:
    place = Place()
    draft: _Draft | None = None
    for event in events:
        if isinstance(event, Place):
            delegated = place.delegated if event.delegated is None else event.delegated
            place = Place(event.session or place.session, event.cwd or place.cwd, delegated)
        elif isinstance(event, Prompt):
            # Codex may record one prompt in two forms.
            if draft and (draft.begun or draft.prompt.text != event.text):
                yield from draft.finished()
            draft = _Draft(event, place) if event.text and not place.delegated else None
        elif draft:
            draft.add(event)
    if draft:
        yield from draft.finished()


class _Draft:
    def __init__(self, prompt: Prompt, place: Place) -> None:
        self.prompt = prompt
        self.begun = False
        self._place = place
        self._answer: deque[Reply] = deque(maxlen=_MAX_ANSWER_PARTS)
        self._pending: dict[str, Call] = {}
        self._files: dict[str, None] = {}
        self._commands: deque[Command] = deque(maxlen=200)

    def add(self, event: Reply | Call | Result) -> None:
        self.begun = True
        if isinstance(event, Call):
            self._answer.clear()
            self._pending[event.id] = event
            if len(self._pending) > _MAX_PENDING_CALLS:
                del self._pending[next(iter(self._pending))]
        elif isinstance(event, Result):
            self._ended(self._pending.pop(event.id, Call("")), event)
        elif event.text.strip():
            if self._answer and not (event.message and event.message == self._answer[-1].message):
                self._answer.clear()
            self._answer.append(event)

    def finished(self) -> Iterator[Turn]:
        # A command that the client carried out itself, such as /compact, is no conversation.
        if self.begun or not _SLASH_COMMAND.match(self.prompt.text):
            answer = "\n\n".join(reply.text.strip() for reply in self._answer)
            session, cwd, fixes = self._place.session, self._place.cwd, tuple(self._commands)
            yield Turn(session, self.prompt.at, cwd, self.prompt.text, answer, tuple(self._files), fixes)

    def _ended(self, call: Call, result: Result) -> None:
        if call.command:
            self._commands.append(Command(call.command, None if result.ok else result.output))
        elif call.files and result.ok:
            self._files.update(dict.fromkeys(call.files[: _MAX_FILES - len(self._files)]))
