from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from awm.text.queries import named_period

WEDNESDAY = datetime(2026, 3, 11, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("what broke yesterday?", "2026-03-10", "2026-03-11"),
        ("Last week", "2026-03-02", "2026-03-09"),
        ("last month", "2026-02-01", "2026-03-01"),
        ("in the past two weeks", "2026-02-25", "2026-03-12"),
        ("three days ago", "2026-03-08", "2026-03-09"),
        ("last Wednesday", "2026-03-04", "2026-03-05"),
        ("in March", "2026-03-01", "2026-04-01"),
        ("in December", "2025-12-01", "2026-01-01"),
        ("on 7th of May, 2023", "2023-05-07", "2023-05-08"),
        ("on Oct 13", "2025-10-13", "2025-10-14"),
        ("since 2025-02-03", "2025-02-03", "2025-02-04"),
        ("during 2024", "2024-01-01", "2025-01-01"),
    ],
)
def test_named_periods(text, start, end):
    assert [str(moment.date()) for moment in named_period(text, WEDNESDAY)] == [start, end]


@pytest.mark.parametrize("text", ["may I march on?", "port 2024", "the last day of the sprint", "2026-13-45"])
def test_look_alikes_name_no_period(text):
    assert named_period(text, WEDNESDAY) is None


WORDS = "on in last past the 31 0 999 february may 1999 2026 years days ago this week"


@given(st.lists(st.sampled_from(WORDS.split())))
def test_a_period_ends_after_it_starts(words):
    period = named_period(" ".join(words), WEDNESDAY)
    assert period is None or period[0] < period[1]
