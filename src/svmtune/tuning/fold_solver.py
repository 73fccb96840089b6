"""Solving every fold at one point after another, reusing the kernel and the earlier solutions."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from svmtune.arrays import Floats
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.shared import SharedKernels
from svmtune.solver.batch import Batch, BatchSolution, solve_batch
from svmtune.solver.problem import Expansion, Status
from svmtune.solver.solve import Matrix, solve
from svmtune.solver.warm_start import start_near
from svmtune.svm.settings import Settings
from svmtune.svm.training import Resources, are_tiny
from svmtune.tuning.sample import Sample

# From further off, in octaves, a solution is a worse start than none.
_TOO_FAR = 12
_REMEMBERED_POINTS = 24
_REMEMBERED_VARIABLES = 4_000_000


@dataclass(frozen=True)
class FoldResult:
    decisions: Floats
    """Of shape (the split's test rows, pairs)."""
    sv_rate: float
    status: Status
    seconds: float


@dataclass(frozen=True)
class _Visit:
    settings: Settings
    solutions: list[BatchSolution]
    """By fold."""


class FoldSolver:
    """The folds that see the same scaled features, and so can share one kernel matrix."""

    def __init__(self, scaled: Sample, resources: Resources, tol: float) -> None:
        # In this order, the rows of a fold or a class pair lie in a few long runs.
        self.sample = scaled.take(np.lexsort((scaled.fold_of_row(), scaled.task.groups)))
        self._price_of_C = float(scaled.task.weights.mean()) / scaled.task.unit
        self._test_orders = [np.argsort(split.test) for split in self.sample.splits]
        self._unit_batches: tuple[Settings, list[Batch]] | None = None
        self._workers, self._tol = resources.workers, tol
        self._kernels = SharedKernels(
            self.sample.X, resources.workers, resources.memory, len(scaled.splits)
        )
        variables = sum(len(split.train) for split in scaled.splits) * scaled.task.n_groups
        self._visits: deque[_Visit] = deque(
            maxlen=min(_REMEMBERED_POINTS, _REMEMBERED_VARIABLES // variables + 1)
        )

    def solve_folds(self, settings: Settings) -> list[FoldResult]:
        matrix, nearest = self._matrix(settings), self._nearest(settings)
        batches = self._batches_at_unit_price(settings)

        def solve_fold(fold: int) -> tuple[BatchSolution, FoldResult]:
            began = time.perf_counter()
            solution = solve_batch(
                batches[fold].at_price(settings.C),
                matrix,
                nearest.solutions[fold] if nearest else None,
                same_kernel=nearest is not None and nearest.settings.kernel == settings.kernel,
                tol=self._tol,
                check=self._workers.check,
            )
            return solution, self._test(fold, solution, matrix, began)

        serial = are_tiny([batches[0].joined])
        outcomes = self._workers.map(solve_fold, range(len(batches)), serial=serial)
        results = [result for _, result in outcomes]
        if all(result.status is Status.SOLVED for result in results):
            self._visits.append(_Visit(settings, [solution for solution, _ in outcomes]))
        return results

    def guesses(self, settings: Settings, tol: float, deadline: float) -> list[Expansion] | None:
        """Near-solutions on all of the sample's rows, for the final fit to refine."""
        if (nearest := self._nearest(settings)) is None:
            return None
        matrix = self._matrix(settings)
        problems = self.sample.task.problems(np.arange(len(self.sample)), settings)

        def guess(pair: int) -> Expansion:
            start = start_near(problems[pair], nearest.solutions[0].expansion(pair))
            # Half the tolerance leaves room for float64 values to differ from the stored ones.
            solution = solve(
                problems[pair],
                matrix,
                tol=tol / 2,
                start=start,
                deadline=deadline,
                check=self._workers.check,
            )
            rows, values = solution.expansion
            return self.sample.rows[rows], values

        return self._workers.map(guess, range(len(problems)), serial=are_tiny(problems))

    def _matrix(self, settings: Settings) -> Matrix:
        return self._kernels.matrix(settings.kernel, settings.C * self._price_of_C)

    def _batches_at_unit_price(self, settings: Settings) -> list[Batch]:
        """Each fold's problems. A change of C or of the kernel leaves them as they are."""
        unit = replace(settings, kernel=Gaussian(), C=1.0)
        if self._unit_batches is None or self._unit_batches[0] != unit:
            task, splits = self.sample.task, self.sample.splits
            self._unit_batches = (
                unit,
                [Batch.of(task.problems(split.train, unit)) for split in splits],
            )
        return self._unit_batches[1]

    def _test(self, fold: int, solution: BatchSolution, matrix: Matrix, began: float) -> FoldResult:
        split, ascending = self.sample.splits[fold], self._test_orders[fold]
        decisions = np.empty((len(split.test), len(solution.batch)))
        decisions[ascending] = solution.decide(matrix, split.test[ascending])
        is_support = np.zeros(len(self.sample), dtype=bool)
        is_support[solution.batch.joined.rows[solution.beta != 0]] = True
        sv_rate = int(np.count_nonzero(is_support)) / len(split.train)
        return FoldResult(decisions, sv_rate, solution.status, time.perf_counter() - began)

    def _nearest(self, settings: Settings) -> _Visit | None:
        distances = [
            (_distance(visit.settings, settings), visit) for visit in reversed(self._visits)
        ]
        distance, visit = min(distances, key=lambda pair: pair[0], default=(math.inf, None))
        return visit if distance < _TOO_FAR else None


def _distance(first: Settings, second: Settings) -> float:
    """How unlike two points' solutions should be, in octaves of C."""
    a, b = first.kernel, second.kernel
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
