import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from svmtune.search import MADS, minimize
from svmtune.search.methods import (
    closing_direction,
    householder_basis,
    maximal_basis,
    minimal_basis,
    positively_spans,
)

generators = st.builds(np.random.default_rng, st.integers(0, 2**32))


def spans_by_linear_programming(directions):
    """Full rank, and some weights of at least 1 sum the directions to zero."""
    m, n = directions.shape
    balanced = linprog(np.zeros(m), A_eq=directions.T, b_eq=np.zeros(n), bounds=(1, None))
    return np.linalg.matrix_rank(directions) == n and balanced.status == 0


@settings(max_examples=200)
@given(st.integers(1, 5), st.integers(0, 8), generators)
def test_the_spanning_check_agrees_with_linear_programming(n, extra, rng):
    directions = rng.integers(-2, 3, size=(n + extra, n)).astype(float)
    assert positively_spans(directions) == spans_by_linear_programming(directions)


@pytest.mark.parametrize("n", [1, 2, 7])
def test_the_named_sets_span_and_none_of_their_directions_is_spare(n):
    for basis, size in ((maximal_basis(n), 2 * n), (minimal_basis(n), n + 1)):
        assert len(basis) == size
        assert spans_by_linear_programming(basis)
        assert not any(positively_spans(np.delete(basis, i, axis=0)) for i in range(size))


@given(st.integers(1, 12), st.sampled_from([1, 2, 3, 16, 1024]), generators)
def test_orthomads_directions_are_integer_reach_the_frame_and_span(n, cells, rng):
    basis = householder_basis(n, cells, rng)
    np.testing.assert_array_equal(basis, np.rint(basis))
    np.testing.assert_array_equal(np.abs(basis).max(axis=1), cells)
    assert spans_by_linear_programming(np.vstack([basis, -basis]))

    half = basis * rng.choice([-1, 1], size=(n, 1))
    closing = closing_direction(half)
    np.testing.assert_array_equal(closing, np.rint(closing))
    assert spans_by_linear_programming(np.vstack([half, closing]))


def test_a_draw_that_loses_rank_on_the_coarsest_mesh_is_drawn_again():
    rng = np.random.default_rng(0)
    assert all(np.linalg.matrix_rank(householder_basis(10, 1, rng)) == 10 for _ in range(300))


def test_directions_on_a_fine_mesh_are_orthogonal_and_leave_no_gap():
    rng = np.random.default_rng(0)
    bases = [householder_basis(2, 2**20, rng) / 2**20 for _ in range(500)]
    assert max(abs(first @ second) for first, second in bases) < 1e-5
    angles = np.sort(np.arctan2(*np.concatenate(bases).T) % np.pi)
    assert np.diff([0, *angles, np.pi]).max() < 0.05


@pytest.mark.parametrize(("directions", "size"), [("2n", 8), ("n+1", 5)])
def test_a_failed_mads_poll_has_tried_a_positive_spanning_set(directions, size):
    method = MADS(directions=directions, model_search=False)
    result = minimize(lambda x: x @ x, np.zeros(4), method, step=1, min_step=0.25)
    polls = result.history.x[1:].reshape(3, size, 4)
    for poll, poll_size in zip(polls, (1, 0.5, 0.25), strict=True):
        assert spans_by_linear_programming(poll)
        np.testing.assert_array_equal(np.abs(poll).max(axis=1), poll_size)
