"""A date in a file, however a person spelled it."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from awm import checks
from awm.errors import InvalidInput

_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_TIME = re.compile(r"(?:,? | at |T)\d{1,2}:\d\d.*")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_SPELLINGS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def read_date(value: str) -> datetime:
    with suppress(InvalidInput):
        return checks.moment("date", value)
    day = _ORDINAL.sub("", _TIME.sub("", _WEEKDAY.sub("", value)))
    words = " ".join(re.findall(r"[^\s,./-]+", day))
    readings = set()
    # Where dates have dots, the day comes first.
    for spelling in (each for each in _SPELLINGS if not ("." in day and each.startswith("%m"))):
        with suppress(ValueError):
            readings.add(datetime.strptime(words, spelling).replace(tzinfo=UTC))
    if len(readings) != 1:
        trouble = "could have the day or the month first" if readings else "cannot be read"
        raise InvalidInput(f"The date {value[:40]} {trouble}. Write it as year-month-day, such as 2026-03-14.")
    return readings.pop()
