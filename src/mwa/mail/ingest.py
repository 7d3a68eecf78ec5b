"""Puts recent mail into the memory, as outside text. No model reads it, so no message can instruct one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from awm import Memory, Note, redact
from mwa.mail.accounts import Mail
from mwa.mail.messages import Message, own_words

_KEPT_CHARS = 1500
_SUBJECT_CHARS = 120


@dataclass(frozen=True)
class MailIngested:
    stored: int
    known: int


class _Known:
    def __init__(self, service: str, memory: Memory) -> None:
        self.hits = 0
        self._service, self._memory = service, memory

    def tag(self, id: str) -> str:
        # Graph's ids are long, and may differ only in case.
        return f"mail={self._service}-{hashlib.sha256(id.encode()).hexdigest()[:20]}"

    def __contains__(self, id: object) -> bool:
        tags = [self.tag(str(id))]
        found = bool(self._memory.search(tags=tags, statuses=("current", "superseded", "retracted"), limit=1))
        self.hits += found
        return found


def ingest(
    mail: Mail, service: str, memory: Memory, *, days: int, limit: int, progress: Callable[[int], None] = lambda _: None
) -> MailIngested:
    """Each message is stored as it arrives, so a second call goes on where a failed one stopped."""
    known, stored = _Known(service, memory), 0
    for message in mail.mailbox(service).since(mail.clock() - timedelta(days=days), limit, known):
        note = _note(message, known.tag(message.id), mail)
        if not memory.was_forgotten(note.content):
            memory.write_many([note])
            progress(stored := stored + 1)
    return MailIngested(stored, known.hits)


def _note(message: Message, tag: str, mail: Mail) -> Note:
    # Before it is shortened, which could leave half a secret.
    words = redact(own_words(message))
    subject = " ".join(redact(message.subject).split())[:_SUBJECT_CHARS] or "(no subject)"
    date = message.at.astimezone(mail.zone).date()
    start = words[:_KEPT_CHARS] + "…" * (len(words) > _KEPT_CHARS)
    content = f"{message.sender} wrote to {message.to[:200]} on {date}:\n{start}"
    return Note(
        f"Mail: {subject}",
        content.replace("\0", "").encode(errors="replace").decode(),
        tags=["source=mail", tag],
        memory_type="episodic",
        origin="outside",
        created_at=min(message.at, mail.clock()),
    )
