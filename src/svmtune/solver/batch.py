"""Solves many problems on one matrix, such as all folds' class pairs, in a few compiled calls.

Python costs about 0.1 ms a problem, and holds the GIL meanwhile. That is more than a small pair
takes to solve. Whatever one compiled pass leaves unsolved goes to `solve`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import borrowing, brief, compiled
from svmtune.runtime.threads import Workers
from svmtune.solver.ascent import ascend
from svmtune.solver.matrices import Entries, Matrix, StoredMatrix, stored_product
from svmtune.solver.problem import Expansion, Problem, Solution, Start, rescale
from svmtune.solver.smo import LARGEST_BLOCK, bias_of, extremes
from svmtune.solver.solve import DEFAULT_MAX_STEPS, SPARE, is_far_from_rounding, is_negative, solve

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
class HeldOut:
    """Problem k is tested on `rows[starts[k] : stops[k]]`, which are best in ascending order."""

    rows: Indices
    starts: Indices
    stops: Indices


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

    def expansion(self, k: int) -> Expansion:
        rows, beta = self.batch.joined.rows[self.batch.part(k)], self.beta[self.batch.part(k)]
        return rows[beta != 0], beta[beta != 0]


def solve_batch(
    batch: Batch,
    matrix: Matrix,
    earlier: BatchSolution | None,
    *,
    same_kernel: bool,
    tol: float,
    workers: Workers,
    tests: HeldOut | None = None,
) -> BatchSolution:
    """As `solve` for each problem. It starts from `earlier`, rescaled to the new bounds."""
    joined, ends, aim = batch.joined, batch.ends, (1 - SPARE) * tol
    rows, bounds = joined.rows, (joined.lower, joined.upper)
    beta, residual = np.zeros(len(rows)), joined.target.copy()
    gaps, biases = np.full(len(batch), np.inf), np.empty(len(batch))
    steps, statuses, curved_down = np.zeros(len(batch), np.int64), [Status.SOLVED], [False]
    knows_residual = earlier is None or same_kernel
    is_quick = isinstance(matrix, StoredMatrix) and is_far_from_rounding(joined, matrix, tol)

    def ascend_all(stored: StoredMatrix, first: int, stop: int) -> None:
        while first < stop:
            workers.check()
            variables = ends[first : stop + 1], rows, beta, residual, *bounds
            limits = aim, DEFAULT_MAX_STEPS, LARGEST_BLOCK, 0.0, None
            count, curvature, _ = ascend(
                stored.entries, stored.typical, *variables, *limits, steps[first:stop]
            )
            curved_down.append(is_negative(curvature, stored))
            first += count

    def finish(k: int) -> None:
        part = batch.part(k)
        start = Start(beta[part], residual[part] if knows_residual or is_quick else None)
        solution = solve(batch.problem(k), matrix, tol=tol, start=start, check=workers.check)
        beta[part], residual[part], biases[k] = solution.beta, solution.residual, solution.bias
        gaps[k], steps[k] = solution.gap, steps[k] + solution.steps
        curved_down.append(solution.met_negative_curvature)
        statuses.append(solution.status)

    def solve_and_test(some: slice) -> Floats:
        own = ends[some.start : some.stop + 1]
        if earlier is not None:
            old = earlier.batch.joined
            before = earlier.beta, old.target, earlier.residual, old.lower, old.upper
            _warm_starts(own, *before, *bounds, beta, residual)
        if is_quick and isinstance(matrix, StoredMatrix):
            if not knows_residual:
                pulls = _products(matrix.entries, own, rows, beta, rows, own[:-1], own[1:])
                residual[own[0] : own[-1]] = joined.target[own[0] : own[-1]] - pulls
            ascend_all(matrix, some.start, some.stop)
            _gaps_and_biases(own, beta, residual, *bounds, gaps[some], biases[some])
        for k, gap in enumerate(gaps[some].tolist(), some.start):
            if not gap <= aim:
                finish(k)
        return (
            np.empty(0) if tests is None else _held_out_sums(matrix, own, rows, beta, tests, some)
        )

    sums = workers.map(solve_and_test, _runs_for_threads(batch, workers.count))
    decisions = None
    if tests is not None:
        decisions = np.concatenate(sums) + biases.repeat(tests.stops - tests.starts)
    outcome = Status.worst(statuses), any(curved_down), decisions
    return BatchSolution(batch, beta, residual, biases, gaps, steps, *outcome)


def _runs_for_threads(batch: Batch, n_threads: int) -> list[slice]:
    """The runs of problems that threads take. Only a long batch has several for each thread."""
    size = len(batch.joined.rows)
    count = 1 if size < _FEWEST_FOR_THREADS else n_threads * (1 if size < _LONG else 4)
    cuts = sorted({-(-len(batch) * k // count) for k in range(count + 1)})
    return [slice(*run) for run in pairwise(cuts)]


def _held_out_sums(
    matrix: Matrix, ends: Indices, rows: Indices, beta: Floats, tests: HeldOut, some: slice
) -> Floats:
    starts, stops = tests.starts[some], tests.stops[some]
    if isinstance(matrix, StoredMatrix):
        return _products(matrix.entries, ends, rows, beta, tests.rows, starts, stops)
    supports = (first + np.flatnonzero(beta[first:stop]) for first, stop in pairwise(ends))
    return np.concatenate(
        [
            matrix.product(tests.rows[start:stop], rows[support], beta[support])
            for start, stop, support in zip(starts, stops, supports, strict=True)
        ]
    )


@brief
@borrowing
@compiled
def _warm_starts(
    ends: Indices,
    old: Floats,
    old_target: Floats,
    old_residual: Floats,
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
        for i in range(np.uint64(a), np.uint64(b)):
            residual[i] -= factor * (old_target[i] - old_residual[i])


@compiled
def _products(
    matrix: Entries,
    ends: Indices,
    rows: Indices,
    beta: Floats,
    targets: Indices,
    starts: Indices,
    stops: Indices,
) -> Floats:
    """K @ beta for each problem in turn, at its own run of `targets`."""
    size = filled = 0
    for k in range(len(starts)):
        size += stops[k] - starts[k]
    out, longest = np.empty(size), ends[-1] - ends[0]
    sources, weights = np.empty(longest, np.int64), np.empty(longest)
    for k in range(len(starts)):
        count = 0
        for i in range(ends[k], ends[k + 1]):
            sources[count], weights[count] = rows[i], beta[i]
            count += beta[i] != 0
        at = targets[starts[k] : stops[k]]
        for value in stored_product(matrix, at, sources[:count], weights[:count]):
            out[filled] = value
            filled += 1
    return out


@brief
@borrowing
@compiled
def _gaps_and_biases(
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
