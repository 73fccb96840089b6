"""Where the solver begins at each C of a path. It checks and finishes whatever it is given."""

from collections.abc import Callable

import numpy as np

from svmtune.kernels.stored import StoredMatrix
from svmtune.solver.ascent import ascend
from svmtune.solver.problem import Problem, Solution, Start
from svmtune.solver.solve import SPARE

SMALL_BLOCK = 512


def from_smaller_C(problem: Problem, earlier: Solution) -> Start:
    """The earlier multipliers as they are or grown with C, whichever has the higher objective.

    `warm_start` decides by the share that are on a bound. Where a rare class is on its bounds and
    the other is free, that would have every multiplier move at every C.
    """
    old, beta = earlier.problem, earlier.beta
    growth = problem.upper.max() / old.upper.max()
    # A row that is in both classes adds to the objective at any C, and says nothing of the others.
    gain = np.abs(np.bincount(old.rows, beta)).sum()
    squared_norm = beta @ (old.target - earlier.residual)
    if (1 + growth) * squared_norm >= 2 * gain:
        return Start(beta, earlier.residual)
    # One of a variable's two bounds is zero.
    grown = np.where(beta == old.lower + old.upper, problem.lower + problem.upper, growth * beta)
    residual = old.target - growth * (old.target - earlier.residual)
    return Start(grown.clip(problem.lower, problem.upper), residual)


def after_small_blocks(
    problem: Problem,
    matrix: StoredMatrix,
    start: Start,
    tol: float,
    max_steps: int,
    check: Callable[[], None],
) -> tuple[Start, int]:
    """A better start for variables that hardly interact, and the steps that it took.

    Each variable moves about once, so the solver's large blocks cost more to gather than they save.
    """
    assert start.residual is not None
    beta, residual, steps = start.beta.copy(), start.residual.copy(), np.zeros(1, np.int64)
    while (before := steps[0]) < max_steps:
        check()
        ascend(
            matrix.entries,
            matrix.typical,
            np.array([0, len(beta)]),
            problem.rows,
            beta,
            residual,
            problem.lower,
            problem.upper,
            (1 - SPARE) * tol,
            max_steps,
            SMALL_BLOCK,
            0.0,
            None,
            steps,
        )
        if steps[0] == before:
            break
    return Start(beta, residual), int(steps[0])
