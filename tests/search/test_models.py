"""Fitting quadratics and minimising them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmtune.search.surrogate import (
    Quadratics,
    fit_quadratics,
    minimise_in_ball,
    minimise_in_box,
    minimise_under_constraints,
)

generators = st.builds(np.random.default_rng, st.integers(0, 2**32))
OPEN = np.full(2, -np.inf), np.full(2, np.inf)


def quadratic(constant, gradient, hessian):
    return Quadratics(*(np.array([part], dtype=float) for part in (constant, gradient, hessian)))


def random_quadratic(n, rng):
    half = rng.normal(size=(n, n))
    return quadratic(0, rng.normal(size=n), half + half.T)


@settings(max_examples=30)
@given(st.integers(1, 5), generators)
def test_a_quadratic_is_recovered_whatever_failed_points_lie_among_the_rest(n, rng):
    truth, moves = random_quadratic(n, rng), rng.normal(size=(80, n))
    values = truth.values(moves).T
    values[::5], values[1::5] = np.nan, np.inf
    fourth_nearest = np.sort(np.linalg.norm(moves, axis=1))[3]
    elsewhere = rng.uniform(-fourth_nearest, fourth_nearest, size=(50, n))
    fitted = fit_quadratics(moves, values).values(elsewhere)
    assert np.corrcoef(fitted, truth.values(elsewhere))[0, 1] > 0.98


def test_n_plus_one_points_give_a_plane_and_fewer_give_nothing():
    moves, values = np.array([[0.0, 0], [1, 0], [0, 1]]), np.array([[0], [1], [-0.5]])
    plane = fit_quadratics(moves, values)
    np.testing.assert_allclose(plane.gradient, [[1, -0.5]], atol=1e-6)
    np.testing.assert_allclose(plane.hessian, 0, atol=1e-6)
    assert fit_quadratics(moves[:2], values[:2]) is None


def test_points_on_a_line_give_no_slope_across_it():
    moves = np.array([[0.0, 0], [1, 0], [2, 0], [-2, 0]])
    np.testing.assert_allclose(fit_quadratics(moves, moves[:, :1]).gradient, [[0.5, 0]], atol=1e-6)


@given(st.integers(1, 4), st.sampled_from([0.1, 2.0]), generators)
def test_no_point_of_the_ball_is_lower_than_its_minimiser(n, radius, rng):
    model = random_quadratic(n, rng)
    move = minimise_in_ball(model.gradient[0], model.hessian[0], radius)
    others = rng.normal(size=(300, n))
    others *= radius * rng.random((300, 1)) / np.linalg.norm(others, axis=1, keepdims=True)
    assert np.linalg.norm(move) <= 1.05 * radius
    assert model.values(move[None]) <= model.values(others).min() + 1e-12


def test_a_flat_model_suggests_no_move():
    assert not minimise_in_ball(np.zeros(3), np.zeros((3, 3)), 1.0).any()


def test_a_coordinate_held_by_its_bound_shifts_the_best_value_of_the_other():
    hessian, upper = np.array([[2.0, 1], [1, 2]]), np.array([0.5, np.inf])
    move = minimise_in_box(np.array([-3.0, -3]), hessian, 10, OPEN[0], upper)
    assert move == pytest.approx([0.5, 1.25])


def test_a_slope_is_followed_to_the_edge_of_a_curved_constraint():
    slope, disc = quadratic(0, [3, 4], np.zeros((2, 2))), quadratic(1, [0, 0], -2 * np.eye(2))
    move = minimise_under_constraints(slope, disc, 2, *OPEN)
    assert move == pytest.approx([-0.6, -0.8], abs=1e-4)


@settings(max_examples=30)
@given(generators)
def test_constraints_that_allow_no_move_still_give_a_finite_one(rng):
    impossible = quadratic(-1, [0, 0], -np.eye(2))
    move = minimise_under_constraints(random_quadratic(2, rng), impossible, 2, *OPEN)
    assert np.isfinite(move).all()
