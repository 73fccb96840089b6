"""The experiment's objective: one training, and the accuracy on the test rows.

Within the solver's tolerance, a solution depends on where the solver starts. A grid point therefore
always starts from the C below it, any other point always from nothing, and the two are stored
apart. No value depends on what was run before.

Unlike a cross-validation, a path never starts from another, so it depends on nothing before it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from svmtune.model.kernels import Gaussian
from svmtune.model.model import Status
from svmtune.reports.study.kernels import after_small_blocks, from_smaller_C, kernels_of
from svmtune.reports.study.problem import HeldOutProblem
from svmtune.runtime.arrays import Features, Floats, Indices
from svmtune.runtime.threads import Resources
from svmtune.solver.points import PointLayout
from svmtune.solver.problem import Problem, Solution, Start
from svmtune.solver.reductions import Copies
from svmtune.solver.solve import DEFAULT_MAX_STEPS, solve
from svmtune.solver.stored import StoredMatrix
from svmtune.solver.working_set import INSIDE
from svmtune.training.backend import Fold
from svmtune.training.params import Params, Point
from svmtune.training.task import Task
from svmtune.tuning.checkpoint import Checkpoint
from svmtune.tuning.metrics import score_of_splits
from svmtune.tuning.search import Objective
from svmtune.tuning.trial import Trial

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
    first_copies = PointLayout.around(X, centred=False).place(X).first_copies()
    firsts, places = np.unique(first_copies, return_inverse=True)
    return X[firsts], places


@dataclass
class HeldOutAccuracy(Objective):
    """A point gives `log2_C` and `log2_gamma`. `before_work` is called ahead of each training."""

    problem: HeldOutProblem
    before_work: Callable[[], object] = lambda: None
    max_steps: int | None = None
    shared_axis: Sequence[float] = ()
    """A search reads the stored grid wherever both of its exponents are among these."""
    _paths: Paths | None = None
    _found: dict[tuple[float, ...], list[dict[str, Any]]] = field(default_factory=dict)

    def key(self, point: Point, n_rows: int) -> str:
        is_shared = all(exponent in self.shared_axis for exponent in point.values())
        return self._key("grid" if is_shared else "point", point)

    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        self._paths = self._paths or self._new_paths(resources)
        (trial,) = self._along(self._paths, [point])
        return trial

    def grid(self, axis: Sequence[float], store: Checkpoint, resources: Resources) -> list[Trial]:
        """Every pair of exponents, with C varying fastest."""
        columns = [[{"log2_C": c, "log2_gamma": g} for c in axis] for g in axis]

        def found(point: Point) -> Trial | None:
            return store.restore(self._key("grid", point), partial(self.restored, point))

        # Every point is read, so that all of a column's damaged entries are withdrawn.
        missing = [each for each in columns if None in list(map(found, each))]
        queue = iter(missing)

        def work_through(paths: Paths) -> None:
            for column in queue:
                trials = self._along(paths, column)
                store.add({self._key("grid", trial.params): self.stored(trial) for trial in trials})

        if missing:
            # Run one path per thread if memory allows; otherwise compute kernel tiles in parallel.
            first = self._new_paths(resources)
            affordable = resources.memory // first.kernels.memory_to_store
            count = min(resources.workers.count, affordable, len(missing))
            others = [self._new_paths(resources) for _ in range(count - 1)]
            resources.workers.map(work_through, [first, *others])
        return [self.restored(p, store.get(self._key("grid", p))) for each in columns for p in each]

    def stored(self, trial: Trial) -> dict[str, Any]:
        """It holds nothing of the merit, so it serves any."""
        accuracy = trial.scores["accuracy"].mean
        return trial.params | {
            "accuracy": accuracy,
            "sv_rate": trial.sv_rate,
            "status": trial.status,
        }

    def restored(self, point: Point, stored: dict[str, Any]) -> Trial:
        # An unfinished solve can have any number of support vectors, so it gets no score.
        accuracy, status = float(stored["accuracy"]), Status(stored["status"])
        scores = {"score": accuracy if status is Status.SOLVED else math.nan, "accuracy": accuracy}
        return Trial(
            point,
            status.value,
            {name: score_of_splits([value]) for name, value in scores.items()},
            len(self.problem.y),
            fit_seconds=np.zeros(1),
            score_seconds=np.zeros(1),
            sv_rate=float(stored["sv_rate"]),
            loss=0.0,
        )

    def _new_paths(self, resources: Resources) -> Paths:
        return Paths(self.problem.X, self.problem.task, self.problem.X_test, resources)

    def _along(self, paths: Paths, column: list[Point]) -> list[Trial]:
        self.before_work()
        Cs = [2.0 ** point["log2_C"] for point in column]
        gamma = paths.kernels.least_equivalent(2.0 ** column[0]["log2_gamma"])
        if (work := (gamma, *Cs)) not in self._found:
            folds = paths.predict(Cs, gamma, self.max_steps)
            self._found[work] = list(map(self._findings, folds))
        return list(map(self.restored, column, self._found[work]))

    def _findings(self, fold: Fold) -> dict[str, Any]:
        accuracy = float(np.mean(self.problem.task.predict(fold.decisions) == self.problem.y_test))
        return {"accuracy": accuracy, "sv_rate": fold.sv_rate, "status": fold.status.value}

    def _key(self, kind: str, point: Point) -> str:
        limit = "" if self.max_steps is None else f" within {self.max_steps}"
        return f"{kind} {point['log2_C']!r} {point['log2_gamma']!r}{limit}"
