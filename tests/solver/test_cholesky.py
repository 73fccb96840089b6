"""The least-squares SVM's linear system, against LAPACK's solution."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from svmtune.runtime.threads import Workers
from svmtune.solver import cholesky


def laplacian(size, ridge):
    rows = np.random.default_rng(size).normal(size=(size, 4))
    return np.exp(-0.3 * cdist(rows, rows, "cityblock")) + ridge * np.eye(size)


def system_of(matrix, dtype, n_threads=1):
    def make(run):
        return matrix[run, run.start :]

    return cholesky.Cholesky(len(matrix), make, np.dtype(dtype), Workers(n_threads))


def sides_for(matrix, count):
    return np.random.default_rng(0).normal(size=(len(matrix), count))


@pytest.mark.parametrize("size", [1, 31, 32, 129, 700])
def test_without_a_tolerance_the_solution_is_exact(size):
    sides = sides_for(matrix := laplacian(size, 0.01), 3)
    found = system_of(matrix, np.float64).solve(sides)
    np.testing.assert_allclose(found, np.linalg.solve(matrix, sides), atol=1e-9)


@pytest.mark.parametrize("size", [701, 1024])
def test_iterations_meet_the_tolerance_on_any_threads_and_stop_there(size):
    sides = sides_for(matrix := laplacian(size, 0.1), 3) * [1, 0, 1e-3]
    found, again = (system_of(matrix, np.float32, count).solve(sides, 1e-3) for count in (1, 2))
    assert 1e-4 < np.abs(matrix @ found - sides).max() < 1.1e-3
    assert (found == again).all()


def test_where_iterations_stall_the_factorisation_is_finished():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(640, 640)))[0]
    sides = sides_for(matrix := turn * np.geomspace(1e-8, 1, 640) @ turn.T, 1)
    found = system_of(matrix, np.float64).solve(sides, 1e-4)
    assert np.abs(matrix @ found - sides).max() < 1e-6


def test_iterations_that_would_cost_more_than_the_factorisation_end_early(monkeypatch):
    counts, iterate = [], cholesky._iterate
    monkeypatch.setattr(
        cholesky, "_iterate", lambda *given: counts.append(given[-1]) or iterate(*given)
    )
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(800, 800)))[0]
    sides = sides_for(matrix := turn * np.geomspace(1e-3, 1, 800) @ turn.T, 4)
    found = system_of(matrix, np.float64).solve(sides, 1e-3)
    assert np.abs(matrix @ found - sides).max() < 1e-9
    assert 0 < sum(counts) <= 12  # The whole factorisation costs as much as 25.


def test_where_iterations_overflow_the_factorisation_is_finished(monkeypatch):
    monkeypatch.setattr(cholesky, "_iterate", lambda *_: np.inf)
    sides = sides_for(matrix := laplacian(701, 0.1), 1)
    found = system_of(matrix, np.float64).solve(sides, 1e-3)
    assert np.abs(matrix @ found - sides).max() < 1e-9


def test_a_large_system_with_many_sides_is_factorised_outright(monkeypatch):
    monkeypatch.setattr(cholesky, "_LARGE", 700)
    sides = sides_for(matrix := laplacian(1024, 0.1), 4)
    found = system_of(matrix, np.float64).solve(sides, 1e-3)
    assert np.abs(matrix @ found - sides).max() < 1e-9


@pytest.mark.parametrize("tol", [0.0, 1e-3])
def test_an_indefinite_matrix_is_refused(tol):
    matrix = laplacian(700, 0.1)
    matrix[-2, -1] = matrix[-1, -2] = 5
    with pytest.raises(np.linalg.LinAlgError):
        system_of(matrix, np.float32).solve(sides_for(matrix, 1), tol)
