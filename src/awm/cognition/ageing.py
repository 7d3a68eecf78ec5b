"""When a memory fades, is archived, or gives way under a cap. None of these touches its text."""

from datetime import datetime, timedelta

from awm.cognition.learning import base_level
from awm.cognition.salience import STAGING_FROM
from awm.records import Engram

DAY = timedelta(days=1)
STAGING_TTL = 7 * DAY
EPHEMERAL_TTL = 2 * DAY
EPHEMERAL_HALF_LIFE = DAY
LOW_SALIENCE_TTL = 7 * DAY
COPY_TTL = 7 * DAY
FADE_AFTER = 45 * DAY
MIN_FADING_CHARS = 250
FADED_CHARS = 150


def is_kept_fresh(engram: Engram) -> bool:
    """Whatever its age: what someone marked as lasting, an unfinished task, and what a file still says."""
    unfinished = engram.task_status not in (None, "done")
    return engram.memory_class in ("canonical", "structural") or unfinished or engram.source is not None


def is_spent(engram: Engram, now: datetime) -> bool:
    if engram.memory_class == "ephemeral":
        return now - engram.last_accessed > EPHEMERAL_TTL
    unproven = engram.salience < STAGING_FROM and engram.useful_count <= engram.unhelpful_count
    return unproven and now - engram.last_accessed > LOW_SALIENCE_TTL


def fades(engram: Engram, now: datetime) -> bool:
    return len(engram.content) >= MIN_FADING_CHARS and now - engram.last_accessed > FADE_AFTER


def worth(salience: float, confidence: float, uses: int, age_days: float) -> float:
    """Under a cap, the least goes to the archive first."""
    return salience + confidence + 0.1 * base_level(uses, age_days)
