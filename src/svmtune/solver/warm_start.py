"""Starting a problem from the solution of a related one."""

import numpy as np

from svmtune.arrays import Floats
from svmtune.compiled import borrowing, brief, compiled
from svmtune.solver.problem import Expansion, Problem, Solution, Start

# Where most support vectors are free, C hardly matters and the old values are the better start.
_BOUNDED_SHARE_THAT_SCALES = 0.25


def warm_start(problem: Problem, earlier: Solution, *, same_kernel: bool) -> Start:
    """A feasible start from a solution on the same rows, with other bounds, targets or kernel.

    Scaling keeps the sum at zero and takes the variables on a bound to the new bound. On the same
    kernel it also gives the residual without touching the matrix.
    """
    old, beta = earlier.problem, np.empty(len(problem.rows))
    factor = rescale(earlier.beta, old.lower, old.upper, problem.lower, problem.upper, beta)
    if not same_kernel:
        return Start(beta)
    return Start(beta, problem.target - factor * (old.target - earlier.residual))


def start_near(problem: Problem, earlier: Expansion) -> Start:
    """A feasible start from any coefficients, such as those of a fit to some of the rows."""
    coefficients = np.bincount(*earlier, minlength=problem.rows.max(initial=0) + 1)
    beta = coefficients[problem.rows].astype(np.float64).clip(problem.lower, problem.upper)
    excess = beta.sum()
    heavier = beta * excess > 0
    if abs(excess) > 1e-13 * np.abs(beta).sum():
        beta[heavier] *= 1 - excess / beta[heavier].sum()
    return Start(beta)


@brief
@borrowing
@compiled
def rescale(
    old: Floats, old_lower: Floats, old_upper: Floats, lower: Floats, upper: Floats, out: Floats
) -> float:
    """Write the old values, scaled to the new bounds, to `out`. Returns the factor."""
    factor, support, bounded = np.inf, 0, 0
    for k in range(len(old)):
        if old[k] != 0:
            factor = min(factor, (upper[k] if old[k] > 0 else lower[k]) / old[k])
            support += 1
            bounded += old[k] == old_upper[k] or old[k] == old_lower[k]
    if bounded <= _BOUNDED_SHARE_THAT_SCALES * support or factor == np.inf:
        factor = min(factor, 1.0)
    for k in range(len(old)):
        bound = upper[k] if old[k] > 0 else lower[k]
        out[k] = bound if old[k] != 0 and old[k] * factor / bound > 1 - 1e-14 else old[k] * factor
    return factor
