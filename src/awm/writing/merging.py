"""What a memory becomes when a restatement is merged into it."""

from dataclasses import replace

from awm import checks
from awm.cognition import learning, salience
from awm.records import Engram
from awm.text.terms import terms
from awm.writing.notes import SESSION_TAG

SEPARATOR = "\n\nAlso: "
MAX_CHARS = 1500

_CLASS_RANK = ("ephemeral", "working", "canonical")
_OWN_WORDS = {"user", "agent"}
# Keys that say how a note came about, or sort it. Any other key with another value names another thing.
_LOOSE_KEYS = {SESSION_TAG, "conf=", "src=", "intent=", "topic=", "type=", "kind="}


def first_wording(content: str) -> str:
    return content.partition(SEPARATOR)[0]


def may_merge(old: Engram, new: Engram) -> bool:
    """Whether nothing but the wording sets the two apart, so that one memory can stand for both."""
    has_structure = new.supersedes or new.references or new.sequence is not None
    same_trust = old.origin == new.origin or {old.origin, new.origin} == _OWN_WORDS
    fits = len(_content(old, new)) <= max(MAX_CHARS, len(old.content)) and len(_tags(old, new)) <= checks.MAX_TAGS
    return not has_structure and same_trust and fits and new.created_at >= old.created_at and not _tags_clash(old, new)


def merged(old: Engram, new: Engram) -> Engram:
    memory_class = max(old.memory_class, new.memory_class, key=_CLASS_RANK.index)
    return replace(
        old,
        content=_content(old, new),
        tags=_tags(old, new),
        memory_class=memory_class,
        memory_type=new.memory_type if old.memory_type == "unclassified" else old.memory_type,
        salience=max(old.salience, salience.CLASS_FLOOR * (memory_class == "canonical")),
        confidence=learning.moved(old.confidence, learning.RESTATED_STEP),
        access_count=old.access_count + 1,
        last_accessed=new.recorded_at,
    )


def _content(old: Engram, new: Engram) -> str:
    """New words are added, so that they can be found. With none, the revision alone keeps the wording."""
    adds_words = not set(terms(new.content)) <= set(terms(f"{old.concept} {old.content}"))
    return old.content + SEPARATOR + new.content.strip() if adds_words else old.content


def _tags(old: Engram, new: Engram) -> tuple[str, ...]:
    known = {tag.casefold() for tag in old.tags}
    return (*old.tags, *(tag for tag in new.tags if tag.casefold() not in known))


def _tags_clash(old: Engram, new: Engram) -> bool:
    """Such as `service=api` and `service=web`, or two speakers who say the same of themselves."""
    first, second = _keyed(old), _keyed(new)
    return any(first[key].isdisjoint(second[key]) for key in first.keys() & second.keys() - _LOOSE_KEYS)


def _keyed(engram: Engram) -> dict[str, set[str]]:
    keyed: dict[str, set[str]] = {}
    for key, equals, value in (tag.casefold().partition("=") for tag in engram.tags):
        if equals:
            keyed.setdefault(key + equals, set()).add(value)
    return keyed
