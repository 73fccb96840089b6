"""Problems whose variables must reach a `total`: where they start, and what they amount to."""

from dataclasses import replace

import numpy as np

from svmtune.arrays import Floats
from svmtune.solver.copies import filled
from svmtune.solver.problem import Problem, Solution
from svmtune.solver.status import Status

# As a share of a typical variable's whole pull. Float64 cannot resolve `tol` in a thinner one.
_THINNEST_MARGIN = 1e-9
_THINNING = 6


def first_point(problem: Problem, residual: Floats) -> Floats:
    """A feasible point with few variables off zero, since each costs a row of the kernel.

    They are those that `residual`, a guess at the solution's, pulls hardest.
    """
    beta = np.zeros(len(problem.rows))
    assert problem.total is not None
    signs = problem.signs
    order = np.lexsort((_shuffling_keys(problem), -signs * residual))
    for sign, bound in (1, problem.upper), (-1, problem.lower):
        if len(side := order[signs[order] == sign]):
            beta[side] = filled(sign * problem.total, bound[side])
    return beta


def thinned(problem: Problem) -> Problem:
    """A rough likeness, in which each variable that is kept has the room of a few that are not."""
    signs, parts = problem.signs, []
    for sign in np.unique(signs):
        side = np.flatnonzero(signs == sign)
        order = side[_shuffling_keys(problem)[side].argsort()]
        starts = np.arange(0, len(order), _THINNING)
        bounds = (np.add.reduceat(bound[order], starts) for bound in (problem.lower, problem.upper))
        parts.append((order[starts], *bounds))
    kept, lower, upper = map(np.concatenate, zip(*parts, strict=True))
    return replace(
        problem, rows=problem.rows[kept], target=problem.target[kept], lower=lower, upper=upper
    )


def _shuffling_keys(problem: Problem) -> Floats:
    """The first rows of a sorted file would all pull one way. A row's variables share a key."""
    return np.random.default_rng(0).random(int(problem.rows.max()) + 1)[problem.rows]


def thinnest_margin(problem: Problem, kernel_bound: float) -> float | None:
    """Under this, the classes count as having no margin. None unless the problem is scale-free."""
    if not problem.is_scale_free:
        return None
    return (
        _THINNEST_MARGIN * (kernel_bound or 1.0) * float(np.median(problem.upper - problem.lower))
    )


def as_ordinary(solution: Solution, kernel_bound: float) -> Solution:
    """From a problem with two sums to the one that has only `sum(beta) = 0` and the same solution.

    The shift joins the target. It is a regression's negated epsilon, and a classifier's margin.
    """
    problem, status = solution.problem, solution.status
    target, unit = problem.target + solution.shift * problem.signs, 1.0
    if (thinnest := thinnest_margin(problem, kernel_bound)) is not None:
        unit = max(solution.shift, thinnest)
        if unit == thinnest:
            status = Status.worst([status, Status.PRECISION_LIMIT])
    # Where a tube has no width, a row's two variables may pull against each other to fill the sums.
    beta = np.bincount(problem.rows, solution.beta)[problem.rows].clip(problem.lower, problem.upper)
    return replace(
        solution,
        problem=Problem(problem.rows, target / unit, problem.lower / unit, problem.upper / unit),
        beta=beta / unit,
        residual=solution.residual / unit,
        gap=solution.gap / unit,
        status=status,
        shift=0.0,
    )
