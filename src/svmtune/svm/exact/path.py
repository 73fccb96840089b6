"""Many values of C at one Gaussian kernel, tested on rows too many to store the kernel of.

Unlike a cross-validation, a path never starts from another, so it depends on nothing before it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from math import comb

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.points import Frame
from svmtune.kernels.shared import SharedKernels
from svmtune.kernels.streamed import StreamedMatrix, kernel_product
from svmtune.memory import largest_block
from svmtune.solver.problem import Solution
from svmtune.solver.solve import Matrix, solve
from svmtune.solver.status import Status
from svmtune.solver.warm_start import warm_start
from svmtune.svm.backend import Fold
from svmtune.svm.params import Params
from svmtune.svm.task import Task
from svmtune.workers import Resources

# A larger C would magnify a float32 kernel's rounding past the tolerance.
_LARGEST_STORED = 2.0**10
_STORED_BYTES_PER_PAIR = 8  # A distance and a kernel value, in float32.

# Bounds the coefficients and decisions of one test product, which many classes would swell.
_VALUES_PER_PRODUCT = 2**22


def memory_to_store(n_rows: int) -> int:
    """With fewer bytes a path streams. The extra byte is for the blocks that a huge C streams."""
    return (_STORED_BYTES_PER_PAIR + 1) * n_rows**2


class Paths:
    """Holds one kernel matrix at a time, so threads that work on different gammas need one each."""

    def __init__(self, X: Features, task: Task, X_test: Features, resources: Resources) -> None:
        by_class = np.argsort(task.groups, kind="stable")  # A pair's rows then lie in two runs.
        self._X, self._task, self._resources = X[by_class], task.take(by_class), resources
        frame = Frame.around(self._X, centred=True)
        self._points, self._test_points = frame.place(self._X), frame.place(X_test)

    def predict(self, Cs: Sequence[float], gamma: float) -> Iterator[Fold]:
        """The first C starts from nothing, and each of the others from the one before."""
        kernel, n_rows = Gaussian(gamma), len(self._points)
        values_per_model = (n_rows + len(self._test_points)) * comb(self._task.n_groups, 2)
        models = self._solve_along(Cs, self._matrix(kernel, max(Cs)))
        while batch := list(islice(models, max(_VALUES_PER_PRODUCT // values_per_model, 1))):
            for model, decisions in zip(batch, self._decide(kernel, batch), strict=True):
                status = Status.worst([solution.status for solution in model])
                yield Fold(decisions, len(_support(model)) / n_rows, status)

    def _solve_along(self, Cs: Sequence[float], matrix: Matrix) -> Iterator[list[Solution]]:
        latest: dict[int, Solution] = {}
        for params in (Params(C=C) for C in Cs):
            for pair, problem in enumerate(self._task.problems(np.arange(len(matrix)), params)):
                earlier = latest.get(pair)
                start = warm_start(problem, earlier, same_kernel=True) if earlier else None
                check = self._resources.workers.check
                latest[pair] = solve(problem, matrix, tol=params.tol, start=start, check=check)
            yield list(latest.values())

    def _matrix(self, kernel: Gaussian, C: float) -> Matrix:
        """Stored in float32 if that fits and is precise enough, and else streamed in float64."""
        n_rows, memory = len(self._points), self._resources.memory
        if memory_to_store(n_rows) <= memory:
            if max(C, kernel.gamma) <= _LARGEST_STORED:
                return self._kernels.matrix(kernel)
            memory -= _STORED_BYTES_PER_PAIR * n_rows**2
        return StreamedMatrix(kernel, self._points, self._resources.workers, largest_block(memory))

    @cached_property
    def _kernels(self) -> SharedKernels:
        """The largest gamma so far sets the distances' precision, so the largest comes first."""
        kernels = SharedKernels(self._X, self._resources)
        kernels.matrix(Gaussian(_LARGEST_STORED))
        return kernels

    def _decide(self, kernel: Gaussian, models: list[list[Solution]]) -> list[Floats]:
        """Each model's decisions, (test rows, pairs), from one pass over the test rows' kernel."""
        solutions = [solution for model in models for solution in model]
        support = _support(solutions)
        coefficients = np.zeros((len(support), len(solutions)))
        for column, (rows, values) in enumerate(solution.expansion for solution in solutions):
            coefficients[np.searchsorted(support, rows), column] = values
        decisions = kernel_product(
            kernel,
            self._test_points,
            self._points.take(support),
            coefficients,
            self._resources.workers,
        )
        decisions += [solution.bias for solution in solutions]
        return np.hsplit(decisions, len(models))


def _support(solutions: list[Solution]) -> Indices:
    return np.unique(np.concatenate([solution.expansion[0] for solution in solutions]))
