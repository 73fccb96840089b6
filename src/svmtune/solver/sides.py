"""A second equality: the variables above zero and those below it each keep their own sum.

Each side then has a bias of its own. Adding a `shift` to the residuals of one side, and taking it
from the other's, makes the two agree. That shift is the second equality's multiplier, so with it
the conditions for an optimum are the ordinary ones, and only the steps must keep to one side.
"""

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.compiled import borrowing, compiled, index, inner
from svmtune.solver.block import Block
from svmtune.solver.smo import smo
from svmtune.solver.working_set import choose_working_set, extremes

# Each side's steps undo some of the other's, so neither is solved closely on its own.
_STEPS_PER_TURN = 8


@compiled
def level_sides(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> float:
    """Shift `residual` in place, so that the whole gap is the wider side's. Returns the shift."""
    above = _middle(beta, residual, _held(beta, lower, upper, True))
    below = _middle(beta, residual, _held(beta, lower, upper, False))
    shift = (below - above) / 2
    for k in range(len(beta)):
        residual[k] += shift if upper[k] > 0 else -shift
    return shift


@compiled
def choose_on_each_side(
    beta: Floats, residual: Floats, lower: Floats, upper: Floats, extra: int, most: int
) -> Indices:
    """As `choose_working_set`, which alone might find no two violators on the same side."""
    low, high = _held(beta, lower, upper, True)
    above = choose_working_set(beta, residual, low, high, extra // 2, max(most // 2, 2))
    low, high = _held(beta, lower, upper, False)
    below = choose_working_set(beta, residual, low, high, extra // 2, max(most // 2, 2))
    members = np.empty(len(above) + len(below), np.int64)
    for k in range(len(members)):
        members[k] = above[k] if k < len(above) else below[k - len(above)]
    return members


@inner
@borrowing
@compiled
def smo_by_turns(block: Block, tol: float, max_steps: int) -> tuple[int, float]:
    """As `smo`, with both variables of each pair on one side."""
    steps, least_curvature, side, idle_turns = 0, 0.0, index(1), 0
    while steps < max_steps and idle_turns < 2:
        taken, curvature = smo(block, tol, min(_STEPS_PER_TURN, max_steps - steps), side)
        steps += taken
        least_curvature = min(least_curvature, curvature)
        side, idle_turns = -side, 0 if taken else idle_turns + 1
    return steps, least_curvature


@inner
@compiled
def _held(beta: Floats, lower: Floats, upper: Floats, above: bool) -> tuple[Floats, Floats]:
    """Bounds that let only the variables above zero move, or only those below."""
    low, high = np.empty(len(beta)), np.empty(len(beta))
    for k in range(len(beta)):
        moves = (upper[k] > 0) == above
        low[k], high[k] = (lower[k], upper[k]) if moves else (beta[k], beta[k])
    return low, high


@inner
@compiled
def _middle(beta: Floats, residual: Floats, bounds: tuple[Floats, Floats]) -> float:
    """Of the gap. It has only one end if the sum holds every variable on a bound."""
    top, bottom = extremes(beta, residual, bounds[0], bounds[1])
    return bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
