"""The experiment's objective: one training, and the accuracy on the test rows.

Equal rows can share a multiplier in many ways, so the count of support vectors depends a little on
where the solver starts. A grid point therefore always starts from the C below it, a search's point
always from nothing, and the two are stored apart. No value depends on what was run before.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svmtune.solver.status import Status
from svmtune.study.problem import HeldOutProblem
from svmtune.svm.exact.path import Paths, memory_to_store
from svmtune.svm.params import Point
from svmtune.tuning.checkpoint import Checkpoint
from svmtune.tuning.objective import Objective
from svmtune.tuning.scoring import score_of_splits
from svmtune.tuning.trial import Trial
from svmtune.workers import Resources


@dataclass
class HeldOutAccuracy(Objective):
    """A point gives `log2_C` and `log2_gamma`. `before_work` is called ahead of each training."""

    problem: HeldOutProblem
    before_work: Callable[[], object] = lambda: None
    _paths: Paths | None = None

    def key(self, point: Point, n_rows: int) -> str:
        return _key("point", point)

    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        self._paths = self._paths or self._new_paths(resources)
        (trial,) = self._along(self._paths, [point])
        return trial

    def grid(self, axis: Sequence[float], store: Checkpoint, resources: Resources) -> list[Trial]:
        """Every pair of exponents, with C varying fastest."""
        columns = [[{"log2_C": c, "log2_gamma": g} for c in axis] for g in axis]

        def found(point: Point) -> Trial | None:
            return store.restore(_key("grid", point), partial(self.restored, point))

        # Every point is read, so that all of a column's damaged entries are withdrawn.
        missing = [each for each in columns if None in list(map(found, each))]
        queue = iter(missing)

        def work_through(paths: Paths) -> None:
            for column in queue:
                trials = self._along(paths, column)
                store.add({_key("grid", trial.params): self.stored(trial) for trial in trials})

        if missing:
            # Run one path per thread if memory allows; otherwise compute kernel tiles in parallel.
            affordable = max(resources.memory // memory_to_store(len(self.problem.y)), 1)
            count = min(resources.workers.count, affordable, len(missing))
            resources.workers.map(work_through, [self._new_paths(resources) for _ in range(count)])
        return [self.restored(p, store.get(_key("grid", p))) for each in columns for p in each]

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

    def _along(self, paths: Paths, column: list[Point]) -> Iterator[Trial]:
        self.before_work()
        task, Cs = self.problem.task, [2.0 ** point["log2_C"] for point in column]
        folds = paths.predict(Cs, 2.0 ** column[0]["log2_gamma"])
        for point, fold in zip(column, folds, strict=True):
            accuracy = float(np.mean(task.predict(fold.decisions) == self.problem.y_test))
            found = {"accuracy": accuracy, "sv_rate": fold.sv_rate, "status": fold.status.value}
            yield self.restored(point, found)


def _key(kind: str, point: Point) -> str:
    return f"{kind} {point['log2_C']!r} {point['log2_gamma']!r}"
