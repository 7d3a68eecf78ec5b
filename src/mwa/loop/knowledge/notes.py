"""The kinds of note that the agent keeps, and how each is written and found."""

from dataclasses import dataclass
from typing import Literal

from awm import Engram, Memory, Note, NoteDetails
from mwa.loop.wording import short

Kind = Literal["fact", "policy", "skill", "lesson", "question"]

TITLE_CHARS = 100

_DETAILS: dict[Kind, NoteDetails] = {
    "fact": {"memory_class": "canonical", "memory_type": "semantic"},
    "policy": {"memory_class": "canonical", "memory_type": "procedural"},
    "skill": {"memory_class": "canonical", "memory_type": "procedural"},
    "lesson": {"memory_type": "episodic", "event_type": "friction"},
    "question": {},
}


@dataclass(frozen=True, kw_only=True)
class Learnings:
    """The newest first. A note's `origin` is `outside` if its run had read text that was not the owner's."""

    rules: list[Engram]
    skills: list[Engram]
    lessons: list[Engram]
    questions: list[Engram]


def learnings(memory: Memory, limit: int = 50) -> Learnings:
    skills, lessons, questions = (
        memory.search(tags=[tag(kind)], limit=limit) for kind in ("skill", "lesson", "question")
    )
    return Learnings(rules=standing_rules(memory, limit), skills=skills, lessons=lessons, questions=questions)


def standing_rules(memory: Memory, limit: int) -> list[Engram]:
    """A tag can be copied, so the origin decides. Another agent's user is not this one's owner."""
    tagged = memory.search(tags=[tag("policy")], limit=limit + 100)
    return [note for note in tagged if note.origin == "user" and note.agent == memory.agent][:limit]


def tag(kind: str) -> str:
    return f"topic={kind}"


def details(kind: Kind, *, outside: bool) -> NoteDetails:
    """Outside text is never canonical, whoever words it."""
    standing: NoteDetails = {"origin": "user" if kind == "policy" else "agent"}
    if outside:
        standing = {"origin": "outside", "memory_class": "working"}
    return {**_DETAILS[kind], **standing, "tags": [tag(kind)]}


def keep(
    memory: Memory,
    kind: Kind,
    title: str,
    content: str,
    *,
    outside: bool,
    renew: bool = False,
    share_in: str | None = None,
) -> Engram:
    """Stores it unless it is there. With `renew`, it replaces the last note with that title and the same standing."""
    concept, fields = (
        ("" if kind == "fact" else f"{kind}: ") + short(title, TITLE_CHARS),
        details(kind, outside=outside),
    )
    titled = memory.search(concept=concept, tags=[tag(kind)], limit=20)
    earlier = [note for note in titled if note.origin == fields["origin"] and note.agent == memory.agent]
    if same := [note for note in earlier if note.content == content]:
        return same[0]
    if renew and earlier:
        return memory.supersede(earlier[0].id, content, reason="a later run", **fields)
    if fields.get("memory_class") == "canonical":
        fields["workspace"] = share_in
    if kind == "fact" and not outside:
        return memory.write(concept, content, **fields)
    # A batch is never merged into a memory of another kind or origin.
    return memory.write_many([Note(concept, content, **fields)])[0]
