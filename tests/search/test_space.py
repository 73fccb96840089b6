import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmtune.search import Range
from svmtune.search.space import Kind, Space

SPACE = Space(
    {
        "C": Range(0.25, 64, log=True),
        "kernel": "poly",
        "degree": Range(1, 9, integer=True),
        "weights": [None, {0: 1, 1: 5}],
        "coef0": np.array([0.0, 0.5]),
    }
)
PARAMS = {"C": 8.0, "kernel": "poly", "degree": 3, "weights": {0: 1, 1: 5}, "coef0": 0.5}


def test_parameters_become_coordinates_and_come_back_as_plain_values():
    x = SPACE.encode(PARAMS)
    assert SPACE.names == ("C", "degree", "weights", "coef0")
    assert x.tolist() == [3, 3, 1, 1]
    assert SPACE.decode(x) == PARAMS
    assert [type(value) for value in SPACE.decode(x).values()] == [float, str, int, dict, float]


def test_the_domain_takes_given_steps_and_otherwise_a_quarter_of_the_range():
    domain = SPACE.domain({"degree": 1})
    assert domain.lower.tolist() == [-2, 1, 0, 0]
    assert domain.upper.tolist() == [6, 9, 1, 1]
    assert domain.step[:2].tolist() == [2, 1]
    assert domain.kinds == (Kind.REAL, Kind.INTEGER, Kind.CATEGORICAL, Kind.CATEGORICAL)


@given(st.floats(1e-100, 1e100), st.floats(1.001, 1e100), st.floats(0, 1))
def test_a_log_range_returns_its_own_ends_and_nothing_beyond(low, factor, share):
    high = low * factor
    space = Space({"v": Range(low, high, log=True)})
    lower, upper = space.domain().lower, space.domain().upper
    assert (space.decode(lower)["v"], space.decode(upper)["v"]) == (low, high)
    for x in (
        np.nextafter(lower, upper),
        np.nextafter(upper, lower),
        lower + share * (upper - lower),
    ):
        assert low <= space.decode(x)["v"] <= high


@pytest.mark.parametrize("ends", [(None, None), (-math.inf, math.inf)])
@pytest.mark.parametrize("exponent", [-1e6, 1e6])
def test_an_open_log_range_stays_positive_and_finite(ends, exponent):
    space = Space({"v": Range(*ends, log=True)})
    assert 0 < space.decode(np.array([exponent]))["v"] < math.inf


def test_choices_that_are_equal_or_are_arrays_are_told_apart():
    space = Space({"v": [np.arange(2), np.arange(3), 1, 1.0]})
    assert [space.encode({"v": v})[0] for v in (np.arange(3), 1, 1.0)] == [1, 2, 3]


def test_a_range_is_a_value_that_prints_as_it_is_written():
    span = Range(1, None, log=True)
    assert repr(span) == "Range(1, None, log=True)"
    assert pickle.loads(pickle.dumps(span)) == span


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((2, 1), ValueError, "low must not be above high"),
        ((math.nan, 1), ValueError, "holds no number"),
        ((math.inf, None), ValueError, "holds no number"),
        ((0, 1, True), ValueError, "must be positive"),
        ((0.5, 3, False, True), ValueError, "whole numbers"),
        (("0", 1), TypeError, "numbers or None"),
        ((0, 10, 2), TypeError, "has no step"),
    ],
)
def test_a_bad_range_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        Range(*arguments)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (PARAMS | {"C": 100}, r"C = 100 is not in Range\(0.25, 64, log=True\)"),
        (PARAMS | {"degree": 2.5}, "degree = 2.5 is not in"),
        (PARAMS | {"weights": "balanced"}, "weights = 'balanced' is not one of"),
        ({"C": 1, "degree": 1}, "No value was given for weights, coef0"),
    ],
)
def test_a_point_outside_the_space_is_refused_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        SPACE.encode(params)
