"""The linear kernel without a matrix: coordinate ascent that keeps w, as LIBLINEAR does.

The bias is not regularised, so `sum(beta) = 0` must hold. An augmented Lagrangian keeps it: the sum
is penalised like one more entry of w, and its multiplier, the bias, moves after every sweep.
"""

from collections.abc import Callable

import numpy as np

from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import inner, vectorised
from svmtune.solver.ascent import extremes
from svmtune.solver.points import Compressed, Points
from svmtune.solver.problem import Problem, Start

# The sum weighs as much as a feature with this share of a typical row's squared length.
_WEIGHT_OF_SUM = 0.01
# A small C keeps the sum small too, so it needs this much more weight to move the bias.
_WEIGHT_IN_BOXES = 0.1
# In passes over all rows. Ascent goes on while a round of so much work halves the gap.
_WORK_PER_ROUND = 12
_MOST_SWEEPS_PER_ROUND = 400
_PATIENCE = 2


def sweep(
    problem: Problem, points: Points, start: Start | None, tol: float, is_due: Callable[[int], bool]
) -> tuple[Start, int]:
    """A feasible point with its residual, which is within `tol` unless progress was slow.

    Also gives the passes over the rows. It returns early once `is_due` says so of that number.
    """
    rows, bounds = problem.rows, (problem.lower, problem.upper)
    beta = np.zeros(len(rows)) if start is None else start.beta.copy()
    dense, rest = points.dense, points.compressed
    width = points.dense.shape[1] + (0 if points.sparse is None else points.sparse.shape[1])
    box = float(np.median(problem.upper - problem.lower))
    penalty = max(_WEIGHT_OF_SUM * float(np.median(points.norms[rows])), _WEIGHT_IN_BOXES / box)
    weights, residual = np.zeros(width), np.empty(len(rows))
    curvatures = points.norms + penalty
    rng, steps, least_gap, setbacks = np.random.default_rng(0), 0, np.inf, 0
    bias = None
    while True:
        _refresh(dense, rest, rows, problem.target, beta, weights, residual)
        top, bottom = extremes(beta, residual, *bounds)
        setbacks = 0 if top - bottom < least_gap / 2 else setbacks + 1
        least_gap = min(least_gap, top - bottom) if not setbacks else least_gap
        if not top - bottom > tol or setbacks > _PATIENCE or is_due(steps):
            return Start(beta, residual), steps
        bias = (top + bottom) / 2 if bias is None else bias
        order = rng.permutation(len(rows))
        by_row = dense, rest, curvatures
        taken, bias = _ascend(
            *by_row, rows, problem.target, *bounds, beta, weights, order, bias, penalty, tol
        )
        steps += taken
        _balance(beta, *bounds)


def _balance(beta: Floats, lower: Floats, upper: Floats) -> None:
    """Take what is left of the sum off the free variables, or else off all on its side."""
    excess = beta.sum()
    free = np.minimum(beta - lower, upper - beta)
    shares = free if free.sum() > abs(excess) else np.abs(beta) * (beta * excess > 0)
    if excess:
        beta -= shares * (excess / shares.sum())
        beta.clip(lower, upper, out=beta)


@vectorised
def _refresh(
    dense: Floats,
    rest: Compressed,
    rows: Indices,
    target: Floats,
    beta: Floats,
    weights: Floats,
    residual: Floats,
) -> None:
    """Compute `weights` and `residual` anew, free of the rounding that the steps have gathered."""
    weights[:] = 0.0
    for k in range(len(rows)):
        if beta[k] != 0:
            _add_row(dense, rest, rows[k], beta[k], weights)
    for k in range(len(rows)):
        residual[k] = target[k] - _product(dense, rest, rows[k], weights)


@vectorised
def _ascend(
    dense: Floats,
    rest: Compressed,
    curvatures: Floats,
    rows: Indices,
    target: Floats,
    lower: Floats,
    upper: Floats,
    beta: Floats,
    weights: Floats,
    order: Indices,
    bias: float,
    penalty: float,
    tol: float,
) -> tuple[int, float]:
    """One round of sweeps. A variable that is pressed hard against its bound is then skipped."""
    active, total, pressure = len(order), 0.0, np.inf
    visits, sweeps, state = 0, 0, np.uint64(order[0] + 1)
    for _ in range(_MOST_SWEEPS_PER_ROUND):
        kept, worst = 0, 0.0
        for place in range(active):
            k = order[place]
            slope = target[k] - _product(dense, rest, rows[k], weights) - bias - penalty * total
            is_blocked = beta[k] >= upper[k] if slope > 0 else beta[k] <= lower[k]
            if is_blocked and abs(slope) > pressure:
                continue
            # Each goes to a random place among those kept, which shuffles the next sweep.
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64(state >> np.uint64(33)) % (kept + 1)
            order[kept] = order[other]
            order[other] = k
            kept += 1
            if not is_blocked:
                moved = min(max(beta[k] + slope / curvatures[rows[k]], lower[k]), upper[k])
                _add_row(dense, rest, rows[k], moved - beta[k], weights)
                total, beta[k], worst = total + moved - beta[k], moved, max(worst, abs(slope))
        visits, active, pressure = visits + active, kept, worst
        bias, sweeps = bias + penalty * total, sweeps + 1
        if max(worst, abs(penalty * total)) < tol / 2 or visits > _WORK_PER_ROUND * len(order):
            break
    return sweeps, bias


@inner
@vectorised
def _product(dense: Floats, rest: Compressed, row: int, weights: Floats) -> float:
    total, first = 0.0, np.uint64(dense.shape[1])
    for column in range(first):
        total += dense[row, column] * weights[column]
    for entry in range(rest.starts[row], rest.starts[row + 1]):
        total += rest.values[entry] * weights[first + rest.indices[entry]]
    return total


@inner
@vectorised
def _add_row(dense: Floats, rest: Compressed, row: int, factor: float, weights: Floats) -> None:
    first = np.uint64(dense.shape[1])
    for column in range(first):
        weights[column] += factor * dense[row, column]
    for entry in range(rest.starts[row], rest.starts[row + 1]):
        weights[first + rest.indices[entry]] += factor * rest.values[entry]
