"""The experiment's objective: one training, and the accuracy on the test rows.

Within the solver's tolerance, a solution depends on where the solver starts. A grid point therefore
always starts from the C below it, any other point always from nothing, and the two are stored
apart. No value depends on what was run before.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from svmtune.solver.status import Status
from svmtune.study.paths import Paths
from svmtune.study.problem import HeldOutProblem
from svmtune.svm.backend import Fold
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
