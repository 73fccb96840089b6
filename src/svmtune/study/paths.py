"""Many values of C at one Gaussian kernel, each trained and then tested.

Unlike a cross-validation, a path never starts from another, so it depends on nothing before it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.points import Frame
from svmtune.kernels.stored import StoredMatrix
from svmtune.solver.copies import Copies
from svmtune.solver.problem import Problem, Solution, Start
from svmtune.solver.solve import DEFAULT_MAX_STEPS, solve
from svmtune.solver.status import Status
from svmtune.solver.working_set import INSIDE
from svmtune.study.kernels import kernels_of
from svmtune.study.starts import after_small_blocks, from_smaller_C
from svmtune.svm.backend import Fold
from svmtune.svm.params import Params
from svmtune.svm.task import Task
from svmtune.workers import Resources

_TOLERANCE = Params().tol
# Bounds the coefficients and decisions of one test product, which many classes would swell.
_VALUES_PER_PRODUCT = 2**22


@dataclass(frozen=True)
class _Pair:
    """Two classes' problem at C = 1, with equal rows as one variable."""

    merged: Problem
    """Its rows are places among the distinct rows."""
    rows: Indices
    """The two classes' rows, among all the training rows."""
    variables: Indices
    """For each of those, its variable."""
    ranks: Indices
    """For each, how many of its copies come before it."""

    @classmethod
    def of(cls, problem: Problem, places: Indices) -> "_Pair":
        copies, order = Copies.of(problem, places), np.arange(len(problem.rows))
        merged = copies.merged()
        variables = np.searchsorted(copies.starts, order, side="right") - 1
        return cls(
            replace(merged, rows=places[merged.rows]),
            problem.rows[copies.order],
            variables,
            order - copies.starts[variables],
        )

    def support(self, solution: Solution, C: float) -> Indices:
        """Copies are filled one after another, which makes the fewest support vectors."""
        return self.rows[np.abs(solution.beta[self.variables]) * INSIDE > C * self.ranks]


class Paths:
    """Holds one kernel matrix at a time, so threads that work on different gammas need one each."""

    def __init__(self, X: Features, task: Task, X_test: Features, resources: Resources) -> None:
        by_class = np.argsort(task.groups, kind="stable")  # A pair's rows then lie in two runs.
        rows, places = _distinct(X[by_class])
        test_rows, self._test_places = _distinct(X_test)
        problems = task.take(by_class).problems(np.arange(len(places)), Params(C=1.0))
        self._pairs = [_Pair.of(problem, places) for problem in problems]
        self._n_rows, self._check = len(places), resources.workers.check
        self.kernels = kernels_of(rows, test_rows, resources)

    def predict(
        self, Cs: Sequence[float], gamma: float, max_steps: int | None = None
    ) -> Iterator[Fold]:
        """The Cs ascend. The first starts from nothing, and each other from the one before."""
        kernel = Gaussian(gamma)
        values_per_model = (self._n_rows + len(self._test_places)) * len(self._pairs)
        models = zip(Cs, self._solve_along(Cs, kernel, max_steps), strict=True)
        while batch := dict(islice(models, max(_VALUES_PER_PRODUCT // values_per_model, 1))):
            by_model = self._decide(kernel, list(batch.values()))
            for (C, model), decisions in zip(batch.items(), by_model, strict=True):
                status = Status.worst([solution.status for solution in model])
                yield Fold(decisions, self._sv_rate(model, C), status)

    def _solve_along(
        self, Cs: Sequence[float], kernel: Gaussian, max_steps: int | None
    ) -> Iterator[list[Solution]]:
        matrix, is_loose = self.kernels.matrix(kernel, Cs), self.kernels.is_loose(kernel)

        def solved(problem: Problem, earlier: Solution | None) -> Solution:
            start = (
                from_smaller_C(problem, earlier)
                if earlier
                else Start(np.zeros(len(problem.rows)), problem.target)
            )
            limit = max_steps
            if is_loose and isinstance(matrix, StoredMatrix):
                most = max_steps or DEFAULT_MAX_STEPS
                start, taken = after_small_blocks(
                    problem, matrix, start, _TOLERANCE, most, self._check
                )
                limit = most - taken
            return solve(
                problem, matrix, tol=_TOLERANCE, start=start, max_steps=limit, check=self._check
            )

        latest: dict[int, Solution] = {}
        for C in Cs:
            for place, pair in enumerate(self._pairs):
                latest[place] = solved(pair.merged.with_C(C), latest.get(place))
            yield list(latest.values())

    def _sv_rate(self, model: list[Solution], C: float) -> float:
        by_pair = [pair.support(own, C) for pair, own in zip(self._pairs, model, strict=True)]
        return len(np.unique(np.concatenate(by_pair))) / self._n_rows

    def _decide(self, kernel: Gaussian, models: list[list[Solution]]) -> list[Floats]:
        """Each model's decisions, (test rows, pairs), from one pass over the test rows' kernel."""
        solutions = [solution for model in models for solution in model]
        expansions = [solution.expansion for solution in solutions]
        support = np.unique(np.concatenate([rows for rows, _ in expansions]))
        coefficients = np.zeros((len(support), len(solutions)))
        for column, (rows, values) in enumerate(expansions):
            # A row that occurs in both classes is two variables.
            np.add.at(coefficients[:, column], np.searchsorted(support, rows), values)
        decisions = self.kernels.test_product(kernel, support, coefficients)
        decisions += [solution.bias for solution in solutions]
        return np.hsplit(decisions[self._test_places], len(models))


def _distinct(X: Features) -> tuple[Features, Indices]:
    """The distinct rows in their order, and each row's place among them."""
    first_copies = Frame.around(X, centred=False).place(X).first_copies()
    firsts, places = np.unique(first_copies, return_inverse=True)
    return X[firsts], places
