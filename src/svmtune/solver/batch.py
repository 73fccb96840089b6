"""Many problems on one matrix, such as a fold's class pairs, in a few compiled calls.

Python costs about 0.1 ms a problem, and holds the GIL meanwhile. That is more than a small pair
takes to solve. Whatever one compiled pass leaves unsolved goes to `solve`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.compiled import brief, compiled
from svmtune.kernels.stored import Entries, StoredMatrix, stored_product
from svmtune.solver.ascent import ascend
from svmtune.solver.problem import Expansion, Problem, Solution, Start
from svmtune.solver.smo import LARGEST_BLOCK
from svmtune.solver.solve import (
    DEFAULT_MAX_STEPS,
    SPARE,
    Matrix,
    is_far_from_rounding,
    is_negative,
    solve,
)
from svmtune.solver.status import Status
from svmtune.solver.warm_start import rescale
from svmtune.solver.working_set import bias_of, extremes


@dataclass(frozen=True)
class Batch:
    """Problems laid end to end: number k has the variables from `ends[k]` to `ends[k + 1]`."""

    joined: Problem
    ends: Indices

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> "Batch":
        fields = zip(
            *((each.rows, each.target, each.lower, each.upper) for each in problems), strict=True
        )
        rows, target, lower, upper = map(np.concatenate, fields)
        return cls(
            Problem(rows, target, lower, upper),
            np.cumsum([0, *(len(each.rows) for each in problems)]),
        )

    def __len__(self) -> int:
        return len(self.ends) - 1

    @property
    def owners(self) -> Indices:
        """The problem that each variable belongs to."""
        return np.arange(len(self)).repeat(np.diff(self.ends))

    def part(self, k: int) -> slice:
        return slice(self.ends[k], self.ends[k + 1])

    def problem(self, k: int) -> Problem:
        joined, part = self.joined, self.part(k)
        return Problem(
            joined.rows[part], joined.target[part], joined.lower[part], joined.upper[part]
        )

    def with_C(self, C: float) -> "Batch":
        return Batch(self.joined.with_C(C), self.ends)


@dataclass(frozen=True)
class BatchSolution:
    batch: Batch
    beta: Floats
    residual: Floats
    biases: Floats
    gaps: Floats
    steps: Indices
    status: Status
    """The worst of the problems'."""
    met_negative_curvature: bool = False

    @classmethod
    def of(cls, solution: Solution) -> "BatchSolution":
        return cls(
            Batch.of([solution.problem]),
            solution.beta,
            solution.residual,
            np.array([solution.bias]),
            np.array([solution.gap]),
            np.array([solution.steps]),
            solution.status,
            solution.met_negative_curvature,
        )

    def objectives(self, offset: float = 0.0) -> tuple[Floats, Floats, Floats]:
        """Each problem's |w|^2, primal and dual, for kernel values that are `offset` larger."""
        joined, owners = self.batch.joined, self.batch.owners

        def sums(values: Floats) -> Floats:
            return np.asarray(np.bincount(owners, values, len(self.batch)), np.float64)

        nets, miss = sums(self.beta), self.residual - self.biases[owners]
        norms = sums(self.beta * (joined.target - self.residual)) + offset * nets**2
        prices = np.where(miss > 0, joined.upper, joined.lower)
        slacks = sums(miss * np.where(np.isfinite(prices), prices, 0.0))  # A hard margin has none.
        primal = norms / 2 + slacks + (self.biases - offset * nets) * nets
        return norms, primal, sums(joined.target * self.beta) - norms / 2

    def expansion(self, k: int) -> Expansion:
        rows, beta = self.batch.joined.rows[self.batch.part(k)], self.beta[self.batch.part(k)]
        return rows[beta != 0], beta[beta != 0]

    def decide(self, matrix: Matrix, rows: Indices) -> Floats:
        """Every problem's decision values at these rows, of shape (rows, problems)."""
        batch = self.batch
        if not isinstance(matrix, StoredMatrix):
            sums = [matrix.product(rows, *self.expansion(k)) for k in range(len(batch))]
            return np.column_stack(sums) + self.biases
        joined_sums = _products(
            matrix.entries, batch.ends, batch.joined.rows, self.beta, rows, False
        )
        return joined_sums.reshape(len(batch), len(rows)).T + self.biases


def solve_batch(
    batch: Batch,
    matrix: Matrix,
    earlier: BatchSolution | None,
    *,
    same_kernel: bool,
    tol: float,
    check: Callable[[], None],
) -> BatchSolution:
    """As `solve` for each problem, warm-started from `earlier` as by `warm_start`."""
    joined, ends, aim = batch.joined, batch.ends, (1 - SPARE) * tol
    beta, residual, knows_residual = (
        np.zeros(len(joined.rows)),
        joined.target.copy(),
        earlier is None or same_kernel,
    )
    if earlier is not None:
        old = earlier.batch.joined
        pull = old.target - earlier.residual
        _warm_starts(
            ends,
            earlier.beta,
            pull,
            old.lower,
            old.upper,
            joined.lower,
            joined.upper,
            beta,
            residual,
        )

    gaps, biases = np.full(len(batch), np.inf), np.empty(len(batch))
    steps, is_curved_down = np.zeros(len(batch), np.int64), False
    check()
    if isinstance(matrix, StoredMatrix) and is_far_from_rounding(joined, matrix, tol):
        if not knows_residual:
            residual = joined.target - _products(
                matrix.entries, ends, joined.rows, beta, joined.rows, True
            )
        knows_residual = True
        curvature, _ = ascend(
            matrix.entries,
            matrix.typical,
            ends,
            joined.rows,
            beta,
            residual,
            joined.lower,
            joined.upper,
            aim,
            DEFAULT_MAX_STEPS,
            LARGEST_BLOCK,
            0.0,
            None,
            steps,
        )
        is_curved_down = is_negative(curvature, matrix)
        _review(ends, beta, residual, joined.lower, joined.upper, gaps, biases)

    statuses = [Status.SOLVED]
    for k in np.flatnonzero(~(gaps <= aim)).tolist():
        part = batch.part(k)
        start = Start(beta[part], residual[part] if knows_residual else None)
        solution = solve(batch.problem(k), matrix, tol=tol, start=start, check=check)
        beta[part], residual[part], biases[k] = solution.beta, solution.residual, solution.bias
        gaps[k], steps[k] = solution.gap, steps[k] + solution.steps
        is_curved_down |= solution.met_negative_curvature
        statuses.append(solution.status)
    status = Status.worst(statuses)
    return BatchSolution(batch, beta, residual, biases, gaps, steps, status, is_curved_down)


@brief
@compiled
def _warm_starts(
    ends: Indices,
    old: Floats,
    pull: Floats,
    old_lower: Floats,
    old_upper: Floats,
    lower: Floats,
    upper: Floats,
    beta: Floats,
    residual: Floats,
) -> None:
    for k in range(len(ends) - 1):
        a, b = ends[k], ends[k + 1]
        factor = rescale(
            old[a:b], old_lower[a:b], old_upper[a:b], lower[a:b], upper[a:b], beta[a:b]
        )
        for i in range(a, b):
            residual[i] -= factor * pull[i]


@compiled
def _products(
    matrix: Entries,
    ends: Indices,
    rows: Indices,
    beta: Floats,
    targets: Indices,
    each_its_own: bool,
) -> Floats:
    """K @ beta for each problem in turn: at its own part of `targets`, or at all of them."""
    out = np.empty(len(targets) * (1 if each_its_own else len(ends) - 1))
    sources, weights, filled = np.empty(len(rows), np.int64), np.empty(len(rows)), 0
    for k in range(len(ends) - 1):
        count = 0
        for i in range(ends[k], ends[k + 1]):
            sources[count], weights[count] = rows[i], beta[i]
            count += beta[i] != 0
        at = targets[ends[k] : ends[k + 1]] if each_its_own else targets
        for value in stored_product(matrix, at, sources[:count], weights[:count]):
            out[filled] = value
            filled += 1
    return out


@brief
@compiled
def _review(
    ends: Indices,
    beta: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    gaps: Floats,
    biases: Floats,
) -> None:
    for k in range(len(ends) - 1):
        a, b = ends[k], ends[k + 1]
        top, bottom = extremes(beta[a:b], residual[a:b], lower[a:b], upper[a:b])
        gaps[k], biases[k] = top - bottom, bias_of(beta[a:b], residual[a:b], lower[a:b], upper[a:b])
