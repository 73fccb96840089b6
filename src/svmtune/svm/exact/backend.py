"""Solving every fold at one point after another, reusing the kernel and the earlier solutions."""

import math
import time
from collections import deque
from functools import cached_property

import numpy as np

from svmtune.arrays import Indices
from svmtune.clock import working_clock
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.points import Frame
from svmtune.kernels.shared import SharedKernels
from svmtune.kernels.streamed import kernel_product
from svmtune.solver.batch import Batch, BatchSolution, solve_batch
from svmtune.solver.problem import Expansion
from svmtune.solver.solve import Matrix, solve
from svmtune.solver.status import Status
from svmtune.solver.warm_start import start_near
from svmtune.svm.backend import Backend, Fold, WarmStart
from svmtune.svm.data import Data, Split
from svmtune.svm.exact.bands import suits_bands
from svmtune.svm.exact.fit import are_tiny, fit_exactly
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import SolveReport
from svmtune.svm.params import Params
from svmtune.workers import Resources, Workers

# From further off, in octaves, a solution is a worse start than none.
_TOO_FAR = 12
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
        self._solved: deque[tuple[Params, list[BatchSolution]]] = deque(
            maxlen=min(_REMEMBERED_POINTS, room // max(variables, 1) + 1)
        )
        self._C_in_units = float(data.task.weights.mean()) / data.task.unit
        self._unit_batches: tuple[Params, list[Batch]] | None = None

    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        return fit_exactly(self.data, params, self.resources, start)

    def cross_predict(self, params: Params) -> list[Fold]:
        can_share = self.data.task.folds_share_matrix
        return self.solve_together(params) if can_share else super().cross_predict(params)

    def solve_together(self, params: Params) -> list[Fold]:
        matrix, batches = self._matrix(params), self._batches_at_unit_C(params)
        workers, nearest = self.resources.workers, self._nearest(params)

        def solve_fold(fold: int) -> tuple[BatchSolution, Fold]:
            began = working_clock()
            solution = solve_batch(
                batches[fold].with_C(params.C),
                matrix,
                nearest[1][fold] if nearest else None,
                same_kernel=nearest is not None and nearest[0].formula == params.formula,
                tol=params.tol,
                check=workers.check,
            )
            return solution, _test(solution, matrix, self._ordered.splits[fold], began)

        solved = workers.map(solve_fold, range(len(batches)), serial=are_tiny(batches[0].joined))
        if all(fold.status is Status.SOLVED for _, fold in solved):
            self._solved.append((params, [solution for solution, _ in solved]))
        return [fold for _, fold in solved]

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
                start=start_near(problems[pair], nearest[1][0].expansion(pair)),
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
    def _kernels(self) -> SharedKernels:
        return SharedKernels(self._ordered.X, self.resources, len(self.data.splits))

    @cached_property
    def _seconds_per_entry(self) -> float:
        rows = self.data.X[:: max(len(self.data) // _TIMED_ROWS, 1)]
        points, seconds = Frame.around(rows, centred=False).place(rows), []
        for _ in range(2):  # The first call may have to load compiled code.
            began = time.perf_counter()
            with np.errstate(all="ignore"):
                kernel_product(Gaussian(gamma=0.0), points, points, np.ones(len(points)), Workers())
            seconds.append(time.perf_counter() - began)
        return min(seconds) / len(points) ** 2

    def _matrix(self, params: Params) -> Matrix:
        return self._kernels.matrix(params.formula, params.C * self._C_in_units)

    def _batches_at_unit_C(self, params: Params) -> list[Batch]:
        """Each fold's problems. A change of C or of the kernel leaves them as they are."""
        unit = Params(epsilon=params.epsilon, class_weight=params.class_weight)
        if self._unit_batches is None or self._unit_batches[0] != unit:
            task, splits = self._ordered.task, self._ordered.splits
            batches = [Batch.of(task.problems(split.train, unit)) for split in splits]
            self._unit_batches = unit, batches
        return self._unit_batches[1]

    def _nearest(self, params: Params) -> tuple[Params, list[BatchSolution]] | None:
        distances = [(_distance(solved[0], params), solved) for solved in reversed(self._solved)]
        distance, nearest = min(distances, key=lambda pair: pair[0], default=(math.inf, None))
        return nearest if distance < _TOO_FAR else None


def _test(solution: BatchSolution, matrix: Matrix, split: Split, began: float) -> Fold:
    ascending = np.argsort(split.test)
    decisions = np.empty((len(split.test), len(solution.batch)))
    decisions[ascending] = solution.decide(matrix, split.test[ascending])
    n_support = np.count_nonzero(np.bincount(solution.batch.joined.rows[solution.beta != 0]))
    sv_rate = int(n_support) / len(split.train)
    return Fold(decisions, sv_rate, solution.status, working_clock() - began)


def _distance(first: Params, second: Params) -> float:
    """How unlike two points' solutions should be, in octaves of C."""
    a, b = first.formula, second.formula
    if type(a) is not type(b) or _others(a) != _others(b):
        return math.inf
    in_gamma = _octaves(vars(a).get("gamma", 1), vars(b).get("gamma", 1))
    # A larger gamma bends the boundary as a larger C does, so one can make up for the other.
    distance = (
        abs(_octaves(first.C, second.C) + 2 * in_gamma)
        + abs(in_gamma)
        + abs(vars(a).get("coef0", 0) - vars(b).get("coef0", 0))
        + abs(_octaves(first.epsilon, second.epsilon))
        + (first.class_weight != second.class_weight)
        + (a != b) / 2
    )
    return math.inf if math.isnan(distance) else distance


def _others(kernel: Kernel) -> object:
    return vars(kernel) | {"gamma": 0, "coef0": 0}


def _octaves(first: float, second: float) -> float:
    if first == second:
        return 0.0
    return math.log2(first) - math.log2(second) if first and second else math.inf
