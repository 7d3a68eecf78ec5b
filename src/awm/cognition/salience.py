"""How much a new memory matters. The verdict sets its stage, and never whether it is stored."""

import re
from dataclasses import dataclass

from awm.records import Disposition, Engram, EventType

ACTIVE_FROM = 0.4
STAGING_FROM = 0.2
CLASS_FLOOR = 0.7
ROUTINE_CAP = 0.1

# A plain observation is active unless its nearest neighbour has a cosine over 0.8.
_BASE = 0.26
_NOVELTY_WEIGHT = 0.4
_FEATURE_WEIGHT = 0.15
_EFFORT_WEIGHT = 0.1
_HEDGED_CAP = 0.3
_HIGH = 0.5
_MAX_ROUTINE_CHARS = 80

# What each kind of event adds to salience, and the confidence that it starts with.
_EVENTS: dict[EventType, tuple[float, float]] = {
    "observation": (0.0, 0.5),
    "decision": (0.15, 0.65),
    "friction": (0.2, 0.6),
    "causal": (0.2, 0.6),
    "surprise": (0.25, 0.55),
    "user_feedback": (0.3, 0.7),
}
_GATED_CONFIDENCE = {"staging": 0.4, "low-salience": 0.25}

_HEDGE = re.compile(r"\b(?:maybe|perhaps|might be worth|not sure|i guess|i wonder|just a (?:thought|hunch))\b", re.I)
# The whole text is a report that something ran, with no cause and no detail.
_ROUTINE = re.compile(
    r"(?:[\w-]+ ){1,4}(?:completed|finished|succeeded|passed|ran|started|done)(?: successfully| fine| ok| again)?[.!]?"
    r"|(?:ok(?:ay)?|done|thanks|noted|no changes?|nothing to (?:do|report)|all (?:good|green))[.!]?",
    re.I,
)


@dataclass(frozen=True)
class Verdict:
    salience: float
    disposition: Disposition
    confidence: float
    reasons: tuple[str, ...]


def novelty(nearest_cosine: float) -> float:
    return 1 - min(max(nearest_cosine, 0), 1) ** 2


def weigh(engram: Engram, novel: float, *, changes_a_fact: bool) -> Verdict:
    features, text = engram.features, engram.content.strip()
    bonus, confidence = _EVENTS[features.event_type]
    told = _FEATURE_WEIGHT * (features.surprise + features.causal_depth + features.decision_made)
    told += _EFFORT_WEIGHT * features.resolution_effort
    salience = min(_BASE + _NOVELTY_WEIGHT * novel + told + bonus, 1)
    reasons = _reasons(engram, novel)
    if engram.memory_class in ("canonical", "structural"):
        salience, reasons = max(salience, CLASS_FLOOR), [*reasons, f"class:{engram.memory_class}"]
    elif changes_a_fact:
        salience, reasons = max(salience, ACTIVE_FROM), [*reasons, "changed_fact"]
    elif not told + bonus and len(text) <= _MAX_ROUTINE_CHARS and _ROUTINE.fullmatch(text):
        salience, reasons = ROUTINE_CAP, [*reasons, "routine"]
    elif not features.decision_made and _HEDGE.search(f"{engram.concept} {text[:200]}"):
        salience, reasons = min(salience, _HEDGED_CAP), [*reasons, "hedged"]
    disposition: Disposition = (
        "active" if salience >= ACTIVE_FROM else "staging" if salience >= STAGING_FROM else "low-salience"
    )
    confidence = _GATED_CONFIDENCE.get(disposition, confidence)
    return Verdict(round(salience, 4), disposition, confidence, (*reasons, f"disposition:{disposition}"))


def _reasons(engram: Engram, novel: float) -> list[str]:
    features = engram.features
    holds = {
        "novel_information": novel >= _HIGH,
        "redundant_information": novel < _HIGH,
        "decision_point": features.decision_made,
        "high_surprise": features.surprise >= _HIGH,
        "causal_insight": features.causal_depth >= _HIGH,
        "high_effort": features.resolution_effort >= _HIGH,
        f"event:{features.event_type}": features.event_type != "observation",
    }
    return [reason for reason, applies in holds.items() if applies]
