"""Training and testing Gaussian SVMs on one problem, for many values of C at one gamma."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import comb

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.points import Frame
from svmtune.kernels.shared import SharedKernels
from svmtune.kernels.streamed import StreamedMatrix, kernel_product
from svmtune.memory import largest_block
from svmtune.solver.problem import Solution, Status
from svmtune.solver.solve import Matrix, solve
from svmtune.solver.warm_start import warm_start
from svmtune.study.problem import HeldOutProblem
from svmtune.svm.classification import Classification
from svmtune.svm.settings import Settings
from svmtune.workers import Workers

TOLERANCE = 1e-3
"""LIBSVM's, with which the paper's figures were made."""

# The top of the grid. A larger C would magnify a float32 kernel's rounding past the tolerance.
_LARGEST_STORED = 2.0**10
_STORED_BYTES_A_PAIR = 8  # A distance and a kernel value, in float32.

# Bounds the coefficients and decisions of one test product, which many classes would swell.
_VALUES_A_PRODUCT = 2**22

_Model = list[Solution]
"""A solution for each pair of classes."""


@dataclass(frozen=True)
class Evaluation:
    """One training and one test. It holds nothing of the merit, so it serves any."""

    log2_C: float
    log2_gamma: float
    accuracy: float
    sv_rate: float
    status: str

    @property
    def is_exact(self) -> bool:
        """An unfinished solve can have any number of support vectors, so it is never an answer."""
        return self.status == Status.SOLVED


class Trainer:
    """Holds one kernel matrix at a time, so threads that work on different gammas need one each."""

    def __init__(self, problem: HeldOutProblem, workers: Workers, memory: int) -> None:
        by_class = np.argsort(problem.y, kind="stable")  # A pair's rows then lie in two runs.
        X, y = problem.X[by_class], problem.y[by_class]
        frame = Frame.around(X, centred=True)
        self._points, self._test_points = frame.place(X), frame.place(problem.X_test)
        self._y_test = problem.y_test
        self._task = Classification(np.unique(y), y, np.ones(len(y)))
        self._X, self._workers, self._memory = X, workers, memory
        self._can_store = self.memory_to_store(problem) <= memory
        spare = memory - _STORED_BYTES_A_PAIR * len(y) ** 2 if self._can_store else memory
        self._largest_block = largest_block(spare)

    @staticmethod
    def memory_to_store(problem: HeldOutProblem) -> int:
        """With fewer bytes it streams. One more a pair is for the blocks that a huge C streams."""
        return (_STORED_BYTES_A_PAIR + 1) * len(problem.y) ** 2

    def evaluate(self, log2_Cs: Sequence[float], log2_gamma: float) -> Iterator[Evaluation]:
        """The first C starts from nothing, and each of the others from the one before."""
        kernel = Gaussian(2.0**log2_gamma)
        n_rows = len(self._points)
        values_a_model = (n_rows + len(self._y_test)) * comb(len(self._task.classes), 2)
        models = zip(log2_Cs, self._train_along(log2_Cs, kernel), strict=True)
        while batch := dict(islice(models, max(_VALUES_A_PRODUCT // values_a_model, 1))):
            decisions = self._decide(kernel, list(batch.values()))
            for (log2_C, model), own in zip(batch.items(), decisions, strict=True):
                yield Evaluation(
                    log2_C,
                    log2_gamma,
                    accuracy=float(np.mean(self._task.predict(own) == self._y_test)),
                    sv_rate=len(_support(model)) / n_rows,
                    status=Status.worst([solution.status for solution in model]).value,
                )

    def _train_along(self, log2_Cs: Sequence[float], kernel: Gaussian) -> Iterator[_Model]:
        matrix, rows = self._matrix(kernel, 2.0 ** max(log2_Cs)), np.arange(len(self._points))
        latest: dict[int, Solution] = {}
        for log2_C in log2_Cs:
            problems = self._task.problems(rows, Settings(kernel, 2.0**log2_C))
            for pair, problem in enumerate(problems):
                earlier = latest.get(pair)
                start = warm_start(problem, earlier, same_kernel=True) if earlier else None
                latest[pair] = solve(
                    problem, matrix, tol=TOLERANCE, start=start, check=self._workers.check
                )
            yield list(latest.values())

    def _matrix(self, kernel: Gaussian, C: float) -> Matrix:
        """Stored in float32 if that fits and is precise enough, and else streamed in float64."""
        if self._can_store and max(C, kernel.gamma) <= _LARGEST_STORED:
            return self._kernels.matrix(kernel)
        return StreamedMatrix(kernel, self._points, self._workers, self._largest_block)

    @cached_property
    def _kernels(self) -> SharedKernels:
        """The largest gamma so far sets the distances' precision, so the largest comes first."""
        kernels = SharedKernels(self._X, self._workers, self._memory)
        kernels.matrix(Gaussian(_LARGEST_STORED))
        return kernels

    def _decide(self, kernel: Gaussian, models: list[_Model]) -> list[Floats]:
        """Each model's decisions, (test rows, pairs), from one pass over the test rows' kernel."""
        solutions = [solution for model in models for solution in model]
        support = _support(solutions)
        coefficients = np.zeros((len(support), len(solutions)))
        for column, (rows, values) in enumerate(solution.expansion for solution in solutions):
            coefficients[np.searchsorted(support, rows), column] = values
        decisions = kernel_product(
            kernel, self._test_points, self._points.take(support), coefficients, self._workers
        )
        decisions += [solution.bias for solution in solutions]
        return np.hsplit(decisions, len(models))


def _support(solutions: list[Solution]) -> Indices:
    return np.unique(np.concatenate([solution.expansion[0] for solution in solutions]))
