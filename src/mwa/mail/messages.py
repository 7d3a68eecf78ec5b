"""Mail and events in the one form that both services are read into."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from datetime import datetime
from email.headerregistry import Address
from typing import Literal, Protocol
from urllib.parse import quote

from mwa.errors import InvalidInput

_ATTRIBUTION = re.compile(r"^(?:On|Le|Am|El|Il|Op|Em) [^\n]{5,200}(?:\n[^\n>]{1,200})?:\s*\Z", re.M)
_OUTLOOK_QUOTE = re.compile(r"^(?:-+ ?Original Message ?-+|(?:_{10,}\n)?From: [^\n]+\n(?:Sent|Date): )", re.M)
_FORWARD = re.compile(r"\s*(?:fwd?|wg|tr|rv):", re.I)


Kind = Literal["draft", "event"]


@dataclass(frozen=True)
class Attachment:
    name: str
    size: int
    fetch: Callable[[], bytes]


@dataclass(frozen=True, kw_only=True)
class Message:
    """In a search's results, `text` is only the start."""

    id: str
    sender: str
    to: str
    subject: str
    at: datetime
    text: str
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Draft:
    to: tuple[Address, ...]
    subject: str
    body: str
    reply_to: str | None


@dataclass(frozen=True, kw_only=True)
class Proposal:
    title: str
    start: datetime
    end: datetime
    description: str


class Mailbox(Protocol):
    def account(self) -> str: ...

    def search(self, query: str, *, skip: int, limit: int) -> tuple[list[Message], bool]:
        """Newest first, and whether there are more."""

    def since(self, moment: datetime, limit: int, known: Container[str]) -> Iterator[Message]:
        """Of the newest `limit` messages, those whose id is not `known`."""

    def thread(self, id: str) -> list[Message]:
        """The conversation that a message is in, oldest first."""

    def draft(self, draft: Draft) -> str: ...

    def propose(self, proposal: Proposal) -> str: ...

    def version(self, kind: Kind, id: str) -> str:
        """Changes whenever the draft or the event does."""

    def delete(self, kind: Kind, id: str) -> None: ...


def segment(id: str) -> str:
    """An id as one step of a path."""
    if not id.strip(". "):
        raise InvalidInput(f"{id!r} is not an id. Use one from a search.")
    return quote(id.strip(), safe="")


def own_words(message: Message) -> str:
    """Without the earlier mail that is quoted at its end. Quotes between answers stay, and so does a forward."""
    if _FORWARD.match(message.subject):
        return message.text
    lines = message.text.rstrip().split("\n")
    whole = len(lines)
    while lines and (lines[-1].startswith(">") or not lines[-1].strip()):
        lines.pop()
    text = "\n".join(lines)
    if len(lines) < whole:
        text = _ATTRIBUTION.sub("", text)
    return _OUTLOOK_QUOTE.split(text)[0].strip() or message.text
