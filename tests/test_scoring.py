from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from awm import scoring
from awm.records import Engram

THEN = datetime(2026, 1, 1, tzinfo=UTC)
NOTE = Engram(id="a", agent="a", concept="Cap", content="20 MB.", created_at=THEN, recorded_at=THEN, last_accessed=THEN)

shares = st.floats(0, 1)
days = st.floats(0, 400)


def test_base_level_approximates_the_sum_over_evenly_spread_uses():
    uses, age = 400, 100
    exact = log(sum((age * (use + 0.5) / uses) ** -0.5 for use in range(uses)))
    assert scoring.base_level(uses - 1, age) == pytest.approx(exact, abs=0.02)


def test_credit_saturates_and_blame_lowers():
    blamed = scoring.standing(replace(NOTE, unhelpful_count=1))
    none, one, many = (scoring.standing(replace(NOTE, useful_count=count)) for count in (0, 1, 1000))
    assert blamed < none < one < many < 2 * one


@given(shares, st.floats(-1, 1))
def test_learning_never_carries_confidence_further_out_of_range(confidence, step):
    least, most = min(confidence, scoring.LEAST_CONFIDENCE), max(confidence, scoring.MOST_CONFIDENCE)
    assert least - 1e-6 <= scoring.moved(confidence, step) <= most + 1e-6


@given(shares)
def test_an_edge_grows_towards_one(weight):
    assert weight <= scoring.strengthened(weight) <= 1


@given(shares, days, days, st.integers(0, 50))
def test_sleeping_often_decays_an_edge_no_faster(weight, first, second, uses):
    in_two_steps = scoring.decayed(scoring.decayed(weight, first, uses), second, uses)
    assert in_two_steps == pytest.approx(scoring.decayed(weight, first + second, uses))


def test_doubt_weakens_with_distance():
    assert scoring.doubt(1, 1, 0.5) > scoring.doubt(1, 2, 0.5) > 0


def test_only_the_ephemeral_and_the_unproven_are_spent():
    later = THEN + timedelta(days=365)
    slight = replace(NOTE, salience=0.1)
    assert scoring.is_spent(replace(NOTE, memory_class="ephemeral"), later)
    assert scoring.is_spent(slight, later)
    assert not scoring.is_spent(slight, THEN + timedelta(days=1))
    assert not scoring.is_spent(replace(slight, useful_count=1), later)
    assert not scoring.is_spent(replace(NOTE, salience=0.5), later)
