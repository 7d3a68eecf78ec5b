"""What a transcript's row can mean, whichever client wrote it, and how to read a field of any type."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """Where the next turns happen. What is None stays as it was."""

    session: str | None = None
    cwd: str | None = None
    delegated: bool | None = None
    """Another agent writes the prompts."""


@dataclass(frozen=True)
class Prompt:
    """Ends the turn before it. With no text, it starts none."""

    text: str
    at: datetime | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    message: str = ""
    """Replies with the same id are parts of one message."""


@dataclass(frozen=True)
class Call:
    id: str
    command: str = ""
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    id: str
    ok: bool
    output: str = ""


Event = Place | Prompt | Reply | Call | Result


def string(value: object) -> str:
    # JSON can spell half a surrogate pair, which nothing downstream could encode.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def mapping(value: object) -> Row:
    return value if isinstance(value, dict) else {}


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
