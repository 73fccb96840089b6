"""Solves one problem on a stored or a streamed kernel matrix, and reports how the solve ended."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.messages import tell
from svmtune.solver.ascent import (
    SPARE,
    Ascent,
    Variables,
    ascend,
    bias_of,
    choose_on_each_side,
    choose_working_set,
    extremes,
    level_sides,
)
from svmtune.solver.block import LARGEST_BLOCK
from svmtune.solver.matrices import Matrix, StoredMatrix, StreamedMatrix
from svmtune.solver.problem import (
    Copies,
    Problem,
    Solution,
    Start,
    as_ordinary,
    first_point,
    thinned,
    thinnest_margin,
)
from svmtune.solver.sweeps import sweep

# Far more than a well-scaled problem needs, yet every solve ends.
DEFAULT_MAX_STEPS = 5_000_000

_ROUNDING = float(np.finfo(np.float64).eps)
_MOST_VIOLATING_PER_BLOCK = 192
_SAMPLED_PER_BLOCK = 384
WHOLE_BLOCK = 2 * _SAMPLED_PER_BLOCK
"""A problem of up to this many variables is one block."""
_FLOAT32_RANGE = 2.0**29
_ROUGH = 30

# The hard margin's multipliers sum to 1 / margin^2. Past this, in the kernel's own units, the
# margin is too thin for float64 to tell from none.
_HARD_MARGIN_CEILING = 1e12


@dataclass(frozen=True)
class _Limits:
    max_steps: int
    check: Callable[[], None]


def solve(
    problem: Problem,
    matrix: Matrix,
    *,
    tol: float,
    start: Start | None = None,
    max_steps: int | None = None,
    check: Callable[[], None] = lambda: None,
) -> Solution:
    """Solve until the KKT gap is within `tol`, or return the point reached at a limit.

    `check` is called often, and may raise to abandon the solve.
    A problem with two sums comes back as the ordinary problem that has the same solution.
    """
    if start is not None:
        _require_sums(start.beta, problem)
    if max_steps is None:
        max_steps = max(DEFAULT_MAX_STEPS, 200 * len(problem.rows))
    limits = _Limits(int(max_steps), check)
    if isinstance(matrix, StreamedMatrix) and _suits_sweeps(problem, matrix):
        return _solve_with_weights(problem, matrix, float(tol), start, limits)
    return _solve_with_kernel(problem, matrix, float(tol), start, limits)


def _suits_sweeps(problem: Problem, matrix: StreamedMatrix) -> bool:
    is_ordinary = problem.total is None and problem.upper.max(initial=0) < np.inf
    return is_ordinary and len(problem.rows) > WHOLE_BLOCK and matrix.keeps_weights


def _solve_with_weights(
    problem: Problem, matrix: StreamedMatrix, tol: float, start: Start | None, limits: _Limits
) -> Solution:
    """Sweep first. Where that is slow, as with a large C on few columns, blocks finish the job."""

    def is_due(steps: int) -> bool:
        limits.check()
        return steps >= limits.max_steps

    aim = (1 - SPARE) * tol
    start, steps = sweep(problem, matrix.points, start, aim, is_due)
    assert start.residual is not None
    top, bottom = extremes(start.beta, start.residual, problem.lower, problem.upper)
    if top - bottom <= aim and is_far_from_rounding(problem, matrix, tol):
        point = start.beta, start.residual
        return Solution(problem, *point, top - bottom, steps, Status.SOLVED, False)
    limits = replace(limits, max_steps=limits.max_steps - steps)
    solution = _solve_with_kernel(problem, matrix, tol, start, limits)
    return replace(solution, steps=solution.steps + steps)


def _solve_with_kernel(
    problem: Problem, matrix: Matrix, tol: float, start: Start | None, limits: _Limits
) -> Solution:
    if isinstance(matrix, StoredMatrix) or len(problem.rows) <= WHOLE_BLOCK:
        solution = _solve(problem, matrix, tol, start, limits)
    else:
        copies = Copies.of(problem, matrix.first_copies)
        start = start and copies.merged_start(start)
        solution = copies.unmerged(_solve(copies.merged(), matrix, tol, start, limits))
    return as_ordinary(solution, matrix.bound) if problem.has_two_sums else solution


def is_far_from_rounding(problem: Problem, matrix: Matrix, tol: float) -> bool:
    """Whether residuals stay far finer than `tol`, even if every variable crosses its box often."""
    widest = float((problem.upper - problem.lower).max(initial=0))
    return 100 * _ROUNDING * matrix.bound * widest * math.sqrt(len(matrix)) < SPARE * tol


def is_negative(curvature: float, matrix: Matrix) -> bool:
    """Whether a curvature is below zero by more than rounding."""
    return curvature < -1e-9 * matrix.bound


def _require_sums(beta: Floats, problem: Problem) -> None:
    """Every step keeps the start's sums, so wrong ones would give a wrong point as solved."""
    boxes = problem.upper - problem.lower
    slack = 1e-6 * (np.abs(beta).sum() + boxes[boxes < np.inf].max(initial=0))
    if abs(beta.sum() - problem.net) > slack:
        wanted = problem.net or "zero"
        raise ValueError(f"The solver needs a start that sums to {wanted}; got {beta.sum():g}.")
    if problem.total is not None and abs(beta[beta > 0].sum() - problem.total) > slack:
        raise ValueError(f"The solver needs a start whose positive side sums to {problem.total:g}.")


@dataclass
class _Iterate:
    rows: Indices
    beta: Floats
    residual: Floats
    lower: Floats
    upper: Floats
    steps: int = 0
    least_curvature: float = 0.0
    newton_credit: float = 0.0
    needs_float64: bool = False
    shift: Floats | None = None
    """With two sums, of shape (1,): all that `level_sides` has added to `residual`."""
    thinnest_margin: float | None = None
    """If given, `shift` is the margin, and tolerances are shares of it down to this size."""

    def level(self) -> None:
        if self.shift is not None:
            self.shift += level_sides(self.beta, self.residual, self.lower, self.upper)

    def tolerance(self, tol: float) -> float:
        if self.shift is None or self.thinnest_margin is None:
            return tol
        margin = float(self.shift[0])
        return tol * margin if margin > self.thinnest_margin else self.thinnest_margin

    def gap(self) -> float:
        top, bottom = extremes(self.beta, self.residual, self.lower, self.upper)
        return top - bottom

    def gap_widening(self, gap: float, errors: Floats | float) -> float:
        """How much wider the gap may be, if each residual is off by up to its error."""
        if isinstance(errors, float):
            return 2 * errors
        top, _ = extremes(self.beta, self.residual + errors, self.lower, self.upper)
        _, bottom = extremes(self.beta, self.residual - errors, self.lower, self.upper)
        return top - bottom - gap if math.isfinite(gap) else 0.0


def _solve(
    problem: Problem, matrix: Matrix, tol: float, start: Start | None, limits: _Limits
) -> Solution:
    rows = problem.rows
    if isinstance(matrix, StreamedMatrix):
        matrix, rows = matrix.on_rows(rows)
    start = start or _cold_start(replace(problem, rows=rows), matrix, tol, limits)
    beta = start.beta.copy()
    if start.residual is not None:
        residual = start.residual.copy()
    else:
        support = (beta != 0).nonzero()[0]
        residual = problem.target - matrix.product(rows, rows[support], beta[support])

    point = _Iterate(rows, beta, residual, problem.lower, problem.upper)
    if problem.has_two_sums:
        point.shift, point.thinnest_margin = np.zeros(1), thinnest_margin(problem, matrix.bound)
    with np.errstate(over="ignore", invalid="ignore"):  # An unbounded problem may run off to NaN.
        status = _maximise(point, matrix, tol, limits)
    negative = is_negative(point.least_curvature, matrix)
    shift = 0.0 if point.shift is None else float(point.shift[0])
    rounding = 4 * _ROUNDING * matrix.bound * problem.net
    outcome = point.gap(), point.steps, status, negative, shift, rounding
    return Solution(problem, beta, residual, *outcome)


def _cold_start(problem: Problem, matrix: Matrix, tol: float, limits: _Limits) -> Start:
    """Zero or, with a total, a feasible point. A rough solve finds which variables to fill."""
    if problem.total is None:
        return Start(np.zeros(len(problem.rows)))
    residual = problem.target
    if isinstance(matrix, StreamedMatrix) and len(problem.rows) > 2 * WHOLE_BLOCK:
        rough = _solve(thinned(problem), matrix, _ROUGH * tol, None, limits)
        residual = residual - matrix.product(problem.rows, *rough.expansion)
    return Start(first_point(problem, residual))


def _maximise(point: _Iterate, matrix: Matrix, tol: float, limits: _Limits) -> Status:
    sizes = math.sqrt(matrix.bound) if matrix.sizes is None else matrix.sizes[point.rows]
    travelled, stalled = _length(point.beta * sizes), False
    is_hard_margin = point.upper.max(initial=0) == np.inf
    diagonal = sizes**2 if matrix.bound else 1.0
    while True:
        if is_hard_margin and not _length(point.beta * diagonal) < _HARD_MARGIN_CEILING:
            return Status.UNBOUNDED
        point.level()
        gap, allowed = point.gap(), point.tolerance(tol)
        # The residual is a running sum, so its error grows with the distance that beta has moved.
        rounding = point.gap_widening(gap, _ROUNDING * travelled * sizes)
        reachable = max(allowed - rounding, rounding)
        if gap <= reachable or stalled:
            return Status.SOLVED if gap + rounding <= allowed else Status.PRECISION_LIMIT
        if point.steps >= limits.max_steps:
            return Status.WORK_LIMIT

        limits.check()
        before = point.beta.copy()
        if point.thinnest_margin is not None:  # The margin, and so the aim, is not known yet.
            reachable = max(reachable, gap / 100)
        if isinstance(matrix, StoredMatrix):
            _advance_in_memory(point, matrix, reachable, limits.max_steps)
        else:
            tell(f"KKT gap {gap:.2g}, to reach {tol:g}")
            # A block costs far more to compute than to solve, so it is solved closely.
            _advance_by_block(point, matrix, max(reachable / 4, gap / 20), limits)
        move = point.beta - before
        distance = _length(move * sizes)
        travelled += distance
        stalled = not math.isfinite(distance) or not (distance or move.any())


def _length(vector: Floats) -> float:
    return math.sqrt(vector @ vector)


def _advance_in_memory(point: _Iterate, matrix: StoredMatrix, tol: float, max_steps: int) -> None:
    ascent = Ascent.of(Variables(point.rows, point.beta, point.residual, point.lower, point.upper))
    ascent.steps[0], ascent.credits[0] = point.steps, point.newton_credit
    ascend(matrix.entries, ascent, 0, 1, False, tol, max_steps, LARGEST_BLOCK, point.shift)
    point.steps, point.newton_credit = int(ascent.steps[0]), ascent.credits[0]
    point.least_curvature = min(point.least_curvature, ascent.least_curvatures[0])


def _advance_by_block(point: _Iterate, matrix: StreamedMatrix, tol: float, limits: _Limits) -> None:
    """Store the kernel of the variables that matter now, solve for them, and update the rest."""
    beta, residual, lower, upper = point.beta, point.residual, point.lower, point.upper
    members = _block_members(point, matrix.largest_block)
    part = _Iterate(
        np.arange(len(members)), beta[members], residual[members], lower[members], upper[members]
    )
    part.steps, part.shift = point.steps, None if point.shift is None else np.zeros(1)
    block = matrix.block(point.rows[members], _block_precision(point, matrix, tol))
    _maximise(part, block, tol, limits)
    point.steps = part.steps
    point.least_curvature = min(point.least_curvature, part.least_curvature)

    changes = part.beta - beta[members]
    moved = np.flatnonzero(changes)
    beta[members] = part.beta
    residual -= matrix.product(point.rows, point.rows[members[moved]], changes[moved])
    if part.shift is not None:
        part.residual -= np.where(part.upper > 0, part.shift, -part.shift)
    point.needs_float64 |= not np.abs(residual[members] - part.residual).max() < 4 * tol


def _block_members(point: _Iterate, most: int) -> Indices:
    """The free variables, the most violating others, and an even sample of all that can improve.

    The most violating tend to lie on one side of the data. Alone they tilt the solution their way,
    the next block tilts it back, and few of them end as support vectors.
    """
    beta, residual, lower, upper = point.beta, point.residual, point.lower, point.upper
    if len(beta) <= min(WHOLE_BLOCK, most):
        return np.arange(len(beta))
    choose = choose_working_set if point.shift is None else choose_on_each_side
    first = choose(beta, residual, lower, upper, _MOST_VIOLATING_PER_BLOCK, most)
    is_member, room = np.zeros(len(beta), bool), min(_SAMPLED_PER_BLOCK, (most - len(first)) // 2)
    is_member[first] = True
    can_rise, can_fall = beta < upper, beta > lower
    bias = bias_of(beta, residual, lower, upper)
    for wants_to_move in (~can_fall & (residual > bias), ~can_rise & (residual < bias)):
        candidates = np.flatnonzero(wants_to_move)
        is_member[candidates[:: len(candidates) // max(room, 1) + 1][: max(room, 0)]] = True
    return np.flatnonzero(is_member)


def _block_precision(point: _Iterate, matrix: StreamedMatrix, tol: float) -> type[np.floating]:
    """Use float32 until its gradient differs from float64's by 4 x tol. Later blocks mend it."""
    largest_term = matrix.bound * max(point.upper.max(), -point.lower.min())
    safe = matrix.kernel.distance_power > 0 and largest_term < _FLOAT32_RANGE * tol
    return np.float32 if safe and not point.needs_float64 else np.float64
