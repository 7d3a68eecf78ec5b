"""A memory to be written, as every route that writes one receives it."""

from typing import Any

from pydantic import AliasChoices, Field

from awm import checks
from awm.http.bodies import Body, Items
from awm.records import EventType, MemoryClass, MemoryType, Origin, Reference, ReferenceType

_TAG_PREFIXES = {
    "project": "proj=",
    "topic": "topic=",
    "source": "src=",
    "confidence_level": "conf=",
    "intent": "intent=",
}


class NewReference(Body):
    """Points to another memory, by id or by concept and tags."""

    type: ReferenceType
    match_engram_id: str | None = None
    match_concept: str | None = None
    match_tags: Items[str] | None = None

    def record(self) -> Reference:
        return Reference(self.type, self.match_engram_id, self.match_concept, self.match_tags or ())


class NewEngram(Body):
    ignored = ("embed",)

    concept: str = Field(description="A short title.")
    content: str
    tags: Items[str] | None = None
    memory_class: MemoryClass | None = Field(None, validation_alias=AliasChoices("memory_class", "memoryClass"))
    memory_type: MemoryType | None = None
    origin: Origin | None = None
    confidence: float | None = None
    created_at: str | None = Field(None, description="When the fact began to hold, in ISO 8601. Now, if unset.")
    session_id: str | None = Field(None, description="Also becomes the tag sid=.")
    workspace: str | None = Field(None, description="Shares the memory in this workspace.")
    private: bool | None = Field(None, description="Keeps it out of every workspace, whatever would share it.")
    sequence: int | None = None
    references: Items[NewReference] | None = None
    event_type: EventType | None = None
    decision_made: bool | None = None
    surprise: float | None = None
    causal_depth: float | None = None
    resolution_effort: float | None = None
    project: str | None = Field(None, description="Becomes the tag proj=.")
    topic: str | None = Field(None, description="Becomes the tag topic=.")
    source: str | None = Field(None, description="Becomes the tag src=.")
    confidence_level: str | None = Field(None, description="Becomes the tag conf=.")
    intent: str | None = Field(None, description="Becomes the tag intent=.")

    def note(self) -> dict[str, Any]:
        """The fields of the library's `Note` that the caller set."""
        note = self.given(*_NOTE_FIELDS)
        if shorthands := self._shorthand_tags():
            note["tags"] = [*(self.tags or ()), *shorthands]
        if self.references:
            note["references"] = [reference.record() for reference in self.references]
        return note

    def _shorthand_tags(self) -> list[str]:
        # Checked here, because the library would blame a position in `tags` that the caller never sent.
        return [
            prefix + checks.text(name, value, checks.MAX_TAG_CHARS - len(prefix))
            for name, prefix in _TAG_PREFIXES.items()
            if (value := getattr(self, name))
        ]


_NOTE_FIELDS = [name for name in NewEngram.model_fields if name not in _TAG_PREFIXES]
