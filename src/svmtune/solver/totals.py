"""Problems whose variables must reach a `total`: where they start, and what they amount to."""

from dataclasses import replace

import numpy as np

from svmtune.arrays import Floats
from svmtune.solver.copies import filled
from svmtune.solver.problem import Problem, Solution, Status

# As a share of a typical variable's whole pull. Float64 cannot resolve `tol` in a thinner one.
_THINNEST_MARGIN = 1e-9


def first_point(problem: Problem) -> Floats:
    """A feasible point with few variables off zero, since each costs a row of the kernel."""
    beta = np.zeros(len(problem.rows))
    if problem.total is None:
        return beta
    # Ties are shuffled, as the first rows of a sorted file would all pull the same way.
    shuffled, signs = np.random.default_rng(0).random(len(beta)), problem.signs
    order = np.lexsort((shuffled, -signs * problem.target))
    for sign, bound in (1, problem.upper), (-1, problem.lower):
        if len(side := order[signs[order] == sign]):
            beta[side] = filled(sign * problem.total, bound[side])
    return beta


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
