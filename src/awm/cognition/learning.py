"""How use and feedback change a memory's place. The numbers are small: they settle near-ties, and no more."""

from math import log, tanh

from awm.records import Engram

USEFUL_STEP = 0.05
UNHELPFUL_STEP = -0.1
RESTATED_STEP = 0.05
SUPPORTED_STEP = 0.01
LEAST_CONFIDENCE, MOST_CONFIDENCE = 0.1, 0.95

# Credit lifts a memory for every query, so more of it costs other questions as much as it gains.
CREDIT_WEIGHT = 0.03
CONFIDENCE_WEIGHT = 0.03
ACTIVATION_WEIGHT = 0.005
MIN_AGE_DAYS = 1 / 24


def moved(confidence: float, step: float) -> float:
    """Learning never carries confidence out of its range, nor takes back what a writer set beyond it."""
    return round(min(max(confidence + step, min(LEAST_CONFIDENCE, confidence)), max(MOST_CONFIDENCE, confidence)), 6)


def standing(engram: Engram) -> float:
    """What a memory has earned. It saturates, so that a favourite cannot crowd out a better answer."""
    credit = tanh(engram.useful_count - engram.unhelpful_count)
    return CREDIT_WEIGHT * credit + CONFIDENCE_WEIGHT * (engram.confidence - 0.5)


def base_level(uses: int, age_days: float, decay: float = 0.5) -> float:
    """ACT-R's base-level activation, in its optimized form (Anderson & Lebiere, 1998). Writing is the first use."""
    return log((uses + 1) / (1 - decay)) - decay * log(max(age_days, MIN_AGE_DAYS))


def activation_bonus(uses: int, age_days: float) -> float:
    return ACTIVATION_WEIGHT * tanh(base_level(uses, age_days) / 3)
