"""What a transcript's row can mean, whichever client wrote it, and how to read a field of any type."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from awm.records import Reply

Row = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """Where the next turns happen. What is empty stays as it was."""

    session: str = ""
    cwd: str = ""
    branch: str = ""
    repository: str = ""
    """The URL of the checkout's remote, or the folder that a worktree was made from."""


@dataclass(frozen=True)
class Prompt:
    """Ends the turn before it. With no text, it starts none. `id` and `raw` are as the hooks were told them."""

    text: str
    raw: str = ""
    id: str = ""
    automated: bool = False


@dataclass(frozen=True)
class Said:
    """What was added within a turn: by the user, unless it is `automated`."""

    reply: Reply
    raw: str = ""
    automated: bool = False


@dataclass(frozen=True)
class Settled:
    """The answer so far stands. If the turn goes on, as when background work reports back, that adds to it."""


@dataclass(frozen=True)
class Rewind:
    """So many of the latest prompts are abandoned, counting those with no text."""

    prompts: int


@dataclass(frozen=True)
class Answer:
    text: str
    message: str = ""
    """Answers with the same id are parts of one message."""


@dataclass(frozen=True)
class Call:
    id: str
    command: str = ""
    files: tuple[str, ...] = ()
    read: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    id: str
    ok: bool
    output: str = ""


Event = Place | Prompt | Said | Settled | Rewind | Answer | Call | Result


def choice(question: str, answer: str) -> Said:
    return Said(Reply("choice", f'"{question}"="{answer}"'))


def string(value: object) -> str:
    # JSON can spell half a surrogate pair, which nothing downstream could encode.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def mapping(value: object) -> Row:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def blocks(content: object) -> list[Row]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in (content if isinstance(content, list) else [content]) if isinstance(block, dict)]


def text_of(content: object) -> str:
    texts = (block for block in blocks(content) if string(block.get("type")).lower().endswith("text"))
    return "\n".join(string(block.get("text")) for block in texts)


def moment(value: object) -> datetime | None:
    try:
        at = datetime.fromisoformat(string(value))
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
