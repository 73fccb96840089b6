"""Solves many problems on one matrix, such as all folds' class pairs, in a few compiled calls.

Python costs about 0.1 ms a problem, and holds the GIL meanwhile. That is more than a small pair
takes to solve. Whatever one compiled pass leaves unsolved goes to `solve`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import borrowing, brief, fused
from svmtune.runtime.threads import Workers
from svmtune.solver.ascent import SPARE, Ascent, HeldOut, Variables, ascend
from svmtune.solver.block import LARGEST_BLOCK
from svmtune.solver.matrices import Matrix, StoredMatrix
from svmtune.solver.problem import Expansion, Problem, Solution, Start
from svmtune.solver.solve import DEFAULT_MAX_STEPS, is_far_from_rounding, is_negative, solve

# Where most support vectors are free, C hardly matters and the old values are the better start.
_BOUNDED_SHARE_THAT_SCALES = 0.25
# In variables, over all problems.
_FEWEST_FOR_THREADS, _LONG = 1000, 20_000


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
    """The worst status of any problem."""
    met_negative_curvature: bool = False
    decisions: Floats | None = None
    """Each problem's decision values on its `HeldOut` rows, laid end to end."""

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

    @cached_property
    def support(self) -> Indices:
        """The variables that are not zero."""
        return np.flatnonzero(self.beta != 0)

    def rescaled(self, problems: Problem, *, same_kernel: bool) -> Start:
        """A start for the same problems with other bounds or targets.

        Scaling a problem's values keeps their sum at zero, and takes those on a bound to the new
        bound. On the same kernel it also gives the residual without touching the matrix.
        """
        old, beta = self.batch.joined, self.beta.copy()
        residual = self.residual.copy() if same_kernel else beta[:0]
        given = (
            (old.lower, old.upper, old.target),
            (problems.lower, problems.upper, problems.target),
        )
        _rescale(self.batch.ends, *given, beta, residual)
        return Start(beta, residual if same_kernel else None)

    def expansion(self, k: int) -> Expansion:
        rows, beta = self.batch.joined.rows[self.batch.part(k)], self.beta[self.batch.part(k)]
        return rows[beta != 0], beta[beta != 0]


@brief
@borrowing
@fused
def _rescale(
    ends: Indices, old: tuple[Floats, ...], new: tuple[Floats, ...], beta: Floats, residual: Floats
) -> None:
    """In place, from the `old` lower bounds, upper bounds and targets. `residual` may be empty."""
    (old_lower, old_upper, old_target), (lower, upper, target) = old, new
    for k in range(len(ends) - 1):
        variables, factor, bounded = range(np.uint64(ends[k]), np.uint64(ends[k + 1])), np.inf, 0.0
        for i in variables:
            if beta[i] != 0:  # One of its two bounds is zero.
                bounded += (beta[i] == old_lower[i] + old_upper[i]) - _BOUNDED_SHARE_THAT_SCALES
                factor = min(factor, (lower[i] + upper[i]) / beta[i])
        factor = 1.0 if factor == np.inf or (factor > 1 and bounded <= 0) else factor
        for i in variables:
            value, bound = factor * beta[i], lower[i] + upper[i]
            beta[i] = bound if abs(value) > (1 - 1e-14) * abs(bound) else value
            if len(residual):
                residual[i] = target[i] - factor * (old_target[i] - residual[i])


def solve_batch(
    batch: Batch,
    matrix: Matrix,
    start: Start | None,
    *,
    tol: float,
    workers: Workers,
    tests: HeldOut | None = None,
) -> BatchSolution:
    """As `solve` for each problem. It takes over the start's arrays."""
    joined, aim = batch.joined, (1 - SPARE) * tol
    start = start or Start(np.zeros(len(joined.rows)), joined.target.copy())
    beta, is_fresh = start.beta, start.residual is None
    residual = joined.target.copy() if start.residual is None else start.residual
    variables = Variables(joined.rows, beta, residual, joined.lower, joined.upper)
    ascent, statuses = Ascent.of(variables, batch.ends, tests), [Status.SOLVED]
    is_quick = isinstance(matrix, StoredMatrix) and is_far_from_rounding(joined, matrix, tol)
    unsolved, curved_down = list(range(len(batch))), [False]

    def ascend_all(run: tuple[int, int]) -> None:
        assert isinstance(matrix, StoredMatrix)
        first, stop = run
        while first < stop:
            workers.check()
            limits = aim, DEFAULT_MAX_STEPS, LARGEST_BLOCK
            first = ascend(matrix.entries, ascent, first, stop, is_fresh, *limits, None)

    def finish(k: int) -> None:
        part = batch.part(k)
        start = Start(beta[part], residual[part] if is_quick or not is_fresh else None)
        solution = solve(batch.problem(k), matrix, tol=tol, start=start, check=workers.check)
        beta[part], residual[part] = solution.beta, solution.residual
        ascent.gaps[k], ascent.biases[k] = solution.gap, solution.bias
        ascent.steps[k] += solution.steps
        curved_down.append(solution.met_negative_curvature)
        statuses.append(solution.status)
        if tests is not None:
            product = matrix.product(
                tests.rows[tests.starts[k] : tests.stops[k]], *solution.expansion
            )
            ascent.test_residuals[ascent.test_ends[k] : ascent.test_ends[k + 1]] = -product

    runs = _runs_for_threads(batch, workers.count)
    if is_quick:
        workers.map(ascend_all, runs)
        unsolved = (~(ascent.gaps <= aim)).nonzero()[0].tolist()
    workers.map(finish, unsolved, serial=len(runs) == 1)

    decisions = tests and ascent.biases.repeat(tests.stops - tests.starts) - ascent.test_residuals
    is_curved_down = any(curved_down) or is_negative(ascent.least_curvatures.min(), matrix)
    figures = ascent.biases, ascent.gaps, ascent.steps, Status.worst(statuses), is_curved_down
    return BatchSolution(batch, beta, residual, *figures, decisions)


def _runs_for_threads(batch: Batch, n_threads: int) -> list[tuple[int, int]]:
    """The runs of problems that threads take. Only a long batch has several for each thread."""
    size = len(batch.joined.rows)
    count = 1 if size < _FEWEST_FOR_THREADS else n_threads * (1 if size < _LONG else 4)
    return list(pairwise(sorted({-(-len(batch) * k // count) for k in range(count + 1)})))
