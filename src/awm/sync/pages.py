"""A page: all of a note that travels."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from awm.records import Engram, MemoryClass, MemoryType
from awm.store import entries
from awm.store.rows import digest, to_json
from awm.store.syncing import ABSENT
from awm.writing import notes

# A `corrected` page is current, and says that the version before it was never true.
PageStatus = Literal["current", "corrected", "retracted"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    """`rival` names the file that holds another change to the same note."""

    title: str
    text: str
    tags: tuple[str, ...] = ()
    memory_class: MemoryClass = "working"
    memory_type: MemoryType = "unclassified"
    status: PageStatus = "current"
    date: datetime | None = None
    reason: str | None = None
    rival: str | None = None

    @property
    def retracted(self) -> bool:
        return self.status == "retracted"


def wording(page: Page | None) -> int:
    """A digest of what the page says. Only a change to this is a change to the note."""
    if page is None:
        return ABSENT
    return digest(
        to_json([page.title, page.text, sorted(page.tags), page.memory_class, page.memory_type, page.retracted])
    )


def remark(page: Page | None) -> int:
    """A digest of what it says about its last change. An edit by hand leaves that as it was, and so out of date."""
    return ABSENT if page is None else digest(to_json([page.status, page.reason, str(page.date)]))


def is_private(engram: Engram) -> bool:
    episode_or_outside = engram.origin in ("capture", "outside")
    return episode_or_outside or bool(engram.source or engram.task_status) or entries.is_synthesis(engram)


def is_commit(engram: Engram) -> bool:
    """Ingested from git's history, which every clone has already."""
    return engram.origin == "import" and any(tag.startswith("commit=") for tag in engram.tags)


def of_note(engram: Engram) -> Page:
    retracted = engram.status == "retracted"
    return Page(
        title=" ".join(engram.concept.split()),
        text=trimmed(engram.content),
        tags=tuple(notes.inherited(engram)["tags"]),
        memory_class=engram.memory_class,
        memory_type=engram.memory_type,
        status="retracted" if retracted else "current",
        date=engram.created_at,
        reason=engram.retired_reason if retracted else None,
    )


def shared(engram: Engram) -> Page | None:
    """What the file of a note's newest version should say, if it should have one."""
    return None if engram.status == "removed" or is_private(engram) else of_note(engram)


def trimmed(text: str) -> str:
    """Editors add and strip space at the ends of lines, and that is no change."""
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")
