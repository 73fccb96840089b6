"""The directions that a poll takes, and the mesh that they lie on.

A set *positively spans* the space if every vector is a sum of its directions with weights >= 0.
Then one of them descends wherever the gradient is not zero, which is why polling works.
"""

import numpy as np

from svmtune.search.space import Matrix, Vector

_MOST_CELLS = 2.0**50  # float64 cannot tell finer cells apart


def cells_per_poll(poll_size: float, divisions: int) -> float:
    """D / t, a whole number, for the poll size D and the mesh size t = min(D, D^2) / divisions.

    As D goes to 0 this grows without limit, and so does the choice of poll directions.
    """
    return min(divisions * max(1.0, 1.0 / poll_size), _MOST_CELLS)


def on_mesh(move: Vector, cells: float) -> Vector:
    """The nearest move that is a whole number of cells along every coordinate."""
    return np.rint(move * cells) / cells


def maximal_basis(n: int) -> Matrix:
    """e1 ... en, -e1 ... -en."""
    return np.concatenate([np.eye(n), -np.eye(n)])


def minimal_basis(n: int) -> Matrix:
    """e1 ... en and minus their sum."""
    return np.concatenate([np.eye(n), -np.ones((1, n))])


def householder_basis(n: int, cells: float, rng: np.random.Generator) -> Matrix:
    """OrthoMADS: n independent, nearly orthogonal integer directions of infinity-norm `cells`."""
    while True:
        v = rng.standard_normal(n)
        reflection = np.eye(n) - v[:, None] * (2 / (v @ v) * v)
        basis: Matrix = np.rint(cells / np.abs(reflection).max(axis=1, keepdims=True) * reflection)
        # Rounding adds a matrix of norm at most n/2 to one whose singular values are at least
        # `cells`, so only a coarse mesh can lose rank.
        if cells > n / 2 or np.linalg.matrix_rank(basis) == n:
            return basis


def closing_direction(basis: Matrix) -> Vector:
    """The integer direction that makes an integer basis a positive spanning set of n + 1.

    It is minus their sum, brought to their length unless rounding would then spoil the span.
    """
    opposite: Vector = -basis.sum(axis=0)
    resized: Vector = np.rint(opposite * (np.abs(basis).max() / np.abs(opposite).max()))
    weights = np.linalg.solve(basis.T, -resized)
    return resized if weights.min() > 1e-9 else opposite


def positively_spans(directions: Matrix) -> bool:
    """True if the directions span the space, and weights that are all positive sum them to zero."""
    from scipy.optimize import lsq_linear  # Slow to import, and seldom needed.

    lengths = np.linalg.norm(directions, axis=1)
    units = directions[lengths > 0] / lengths[lengths > 0, None]
    if len(units) == 0 or np.linalg.matrix_rank(units) < directions.shape[1]:
        return False
    fit = lsq_linear(units.T, -units.sum(axis=0), (0, np.inf), method="bvls", tol=1e-14)
    return bool(np.linalg.norm(fit.fun) < 1e-9)
