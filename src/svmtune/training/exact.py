"""Solving every fold at one point after another, reusing the kernel and the earlier solutions."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from svmtune.model.function import DecisionFunction
from svmtune.model.kernels import Gaussian
from svmtune.model.model import SolveReport, Status
from svmtune.runtime.arrays import Indices
from svmtune.runtime.clock import working_clock
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.batch import Batch, BatchSolution, HeldOut, solve_batch
from svmtune.solver.points import PointLayout
from svmtune.solver.problem import Expansion, start_near
from svmtune.solver.solve import Matrix, solve
from svmtune.solver.streamed import SharedKernels, kernel_product
from svmtune.training.backend import Backend, Fold, WarmStart
from svmtune.training.data import Data, Split
from svmtune.training.exact_fit import are_tiny, fit_exactly, suits_bands
from svmtune.training.params import Params

# From further off, in octaves, a solution is a worse start than none.
_TOO_FAR = 12
_SMOOTH = {"gamma": 0, "coef0": 0}  # A solution moves a little when these do.
_REMEMBERED_POINTS = 24
_REMEMBERED_VARIABLES = 4_000_000
_BYTES_PER_REMEMBERED = 128  # A variable takes 32, and so they get a quarter of the limit.

_TIMED_ROWS = 256
# A final fit computes each support vector's kernel row about this many times.
_PASSES = 4


def entries_of_a_fit(n_rows: int, sv_rate: float) -> float:
    """The kernel values that a fit computes."""
    return _PASSES * sv_rate * n_rows**2


class ExactBackend(Backend):
    """All folds and class pairs share one kernel matrix, and start from the nearest solution."""

    def __init__(self, data: Data, resources: Resources) -> None:
        super().__init__(data, resources)
        per_row = data.task.n_groups * data.task.n_outputs
        variables = sum(len(split.train) for split in data.splits) * per_row
        room = min(_REMEMBERED_VARIABLES, resources.memory // _BYTES_PER_REMEMBERED)
        self._solved: deque[tuple[Params, BatchSolution]] = deque(
            maxlen=min(_REMEMBERED_POINTS, room // max(variables, 1) + 1)
        )
        self._C_in_units = float(data.task.weights.mean()) / data.task.unit
        self._unit_batch: tuple[Params, Batch] | None = None

    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        return fit_exactly(self.data, params, self.resources, start)

    def cross_predict(self, params: Params) -> list[Fold]:
        can_share = self.data.task.folds_share_matrix
        return self.solve_together(params) if can_share else super().cross_predict(params)

    def solve_together(self, params: Params) -> list[Fold]:
        matrix, nearest, began = self._matrix(params), self._nearest(params), working_clock()
        workers, splits = self.resources.workers, self._ordered.splits
        solution = solve_batch(
            self._batch_at_unit_C(params).with_C(params.C),
            matrix,
            nearest and nearest[1],
            same_kernel=nearest is not None and nearest[0].formula == params.formula,
            tol=params.tol,
            workers=workers,
            tests=self._tests,
        )
        if solution.status is Status.SOLVED:
            self._solved.append((params, replace(solution, decisions=None)))
        threads = min(workers.count, len(solution.batch))
        return _folds(solution, splits, self._unsorting, threads * (working_clock() - began))

    def warm_start(self, params: Params) -> WarmStart | None:
        """Solve on all of these rows while their matrix is at hand."""
        if (nearest := self._nearest(params)) is None or suits_bands(self.data.task, params):
            return None
        matrix, data, workers = self._matrix(params), self._ordered, self.resources.workers
        problems = data.task.problems(np.arange(len(data)), params)

        def solve_pair(pair: int) -> Expansion:
            rows, values = solve(
                problems[pair],
                matrix,
                tol=params.tol / 2,  # Leaves room for float64 values to differ from the stored.
                start=start_near(problems[pair], nearest[1].expansion(pair)),
                check=workers.check,
            ).expansion
            return data.rows[rows], values

        return workers.map(solve_pair, range(len(problems)), serial=are_tiny(problems[0]))

    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        n_all = self.data.n_all
        entries = entries_of_a_fit(n_all, sv_rate) * self.data.task.n_outputs
        solving = 2 * seconds * (n_all / n_rows) ** 2
        return float(entries * self._seconds_per_entry / self.resources.workers.count + solving)

    @cached_property
    def _ordered(self) -> Data:
        """In this order, the rows of a fold or a class pair lie in a few long runs."""
        return self.data.take(np.lexsort((self.data.fold_of_row(), self.data.task.groups)))

    @cached_property
    def _tests(self) -> HeldOut:
        tests = [np.sort(split.test) for split in self._ordered.splits]
        ends, each = np.cumsum([0, *map(len, tests)]), self.data.task.n_problems
        return HeldOut(np.concatenate(tests), ends[:-1].repeat(each), ends[1:].repeat(each))

    @cached_property
    def _unsorting(self) -> list[Indices]:
        return [split.test.argsort().argsort() for split in self._ordered.splits]

    @cached_property
    def _kernels(self) -> SharedKernels:
        return SharedKernels(self._ordered.X, self.resources, len(self.data.splits))

    @cached_property
    def _seconds_per_entry(self) -> float:
        rows = self.data.X[:: max(len(self.data) // _TIMED_ROWS, 1)]
        points, seconds = PointLayout.around(rows, centred=False).place(rows), []
        for _ in range(2):  # The first call may have to load compiled code.
            began = time.perf_counter()
            with np.errstate(all="ignore"):
                kernel_product(Gaussian(gamma=0.0), points, points, np.ones(len(points)), Workers())
            seconds.append(time.perf_counter() - began)
        return min(seconds) / len(points) ** 2

    def _matrix(self, params: Params) -> Matrix:
        return self._kernels.matrix(params.formula, params.C * self._C_in_units)

    def _batch_at_unit_C(self, params: Params) -> Batch:
        """Each fold's problems in turn. A change of C or of the kernel leaves them as they are."""
        unit = Params(epsilon=params.epsilon, class_weight=params.class_weight)
        if self._unit_batch is None or self._unit_batch[0] != unit:
            task, splits = self._ordered.task, self._ordered.splits
            problems = [each for split in splits for each in task.problems(split.train, unit)]
            self._unit_batch = unit, Batch.of(problems)
        return self._unit_batch[1]

    def _nearest(self, params: Params) -> tuple[Params, BatchSolution] | None:
        distances = [(_distance(solved[0], params), solved) for solved in reversed(self._solved)]
        distance, nearest = min(distances, key=lambda pair: pair[0], default=(math.inf, None))
        return nearest if distance < _TOO_FAR else None


def _folds(
    solution: BatchSolution, splits: Sequence[Split], orders: list[Indices], seconds: float
) -> list[Fold]:
    """They were solved together, so each gets an equal share of the threads' `seconds`."""
    assert solution.decisions is not None
    rows, each = solution.batch.joined.rows, len(solution.batch) // len(splits)
    ends, decisions, is_support = (
        solution.batch.ends[::each],
        solution.decisions,
        solution.beta != 0,
    )
    folds = []
    for split, order, run in zip(splits, orders, pairwise(ends.tolist()), strict=True):
        own, decisions = decisions[: each * len(order)], decisions[each * len(order) :]
        support = rows[slice(*run)][is_support[slice(*run)]]
        sv_rate = int(np.count_nonzero(np.bincount(support))) / len(split.train)
        by_row = own.reshape(each, len(order)).T[order]
        folds.append(Fold(by_row, sv_rate, solution.status, seconds / len(splits)))
    return folds


def _distance(first: Params, second: Params) -> float:
    """How unlike two points' solutions should be, in octaves of C."""
    a, b = first.formula, second.formula
    ours, theirs = vars(a), vars(b)
    if type(a) is not type(b) or ours | _SMOOTH != theirs | _SMOOTH:
        return math.inf
    in_gamma = _octaves(ours.get("gamma", 1), theirs.get("gamma", 1))
    # A larger gamma bends the boundary as a larger C does, so one can make up for the other.
    distance = (
        abs(_octaves(first.C, second.C) + 2 * in_gamma)
        + abs(in_gamma)
        + abs(ours.get("coef0", 0) - theirs.get("coef0", 0))
        + abs(_octaves(first.epsilon, second.epsilon))
        + (first.class_weight != second.class_weight)
        + (ours != theirs) / 2
    )
    return math.inf if math.isnan(distance) else distance


def _octaves(first: float, second: float) -> float:
    if first == second:
        return 0.0
    return math.log2(first) - math.log2(second) if first and second else math.inf
