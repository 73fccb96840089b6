"""The fit at the chosen point: on all rows, or on as many as the time budget allows."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from svmtune.diagnostics import Diagnostic
from svmtune.progress import tell
from svmtune.svm.backend import WarmStart
from svmtune.svm.data import Data
from svmtune.svm.model import Model
from svmtune.svm.params import Params
from svmtune.svm.predictions import Predictions
from svmtune.svm.trainer import Trainer
from svmtune.tuning.search import Budget
from svmtune.tuning.stages import FIRST_SUBSAMPLE
from svmtune.workers import Resources

# How each solver's time grows with the rows, on the safe side.
_POWERS = {"exact": 2.0, "low-rank": 1.2}
_MOST_GROWTH, _LEAST_GROWTH = 8.0, 1.3
_GROWTH_ON_TURNING = 4
_SHARE_TO_PLAN = 0.7
_FEWEST_OF_A_CLASS = 3


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Final:
    model: Model
    solver: str
    n_rows: int

    def diagnostics(self, n_all: int, *, was_chosen: bool) -> list[Diagnostic]:
        """`was_chosen` tells whether the user named the solver."""
        found = []
        if self.solver == "low-rank" and not was_chosen:
            message = (
                f"An exact fit on {n_all:,} rows would take too long, so the model is a low-rank "
                f'one of {len(self.model.support):,} vectors. solver="exact" insists on the other.'
            )
            found.append(Diagnostic("low_rank", message))
        if self.n_rows < n_all:
            message = (
                f"In the time budget, the model could be fitted on only about {self.n_rows:,} of "
                f"the {n_all:,} rows. Allow more time to use them all."
            )
            found.append(Diagnostic("fitted_on_a_sample", message))
        return found


@dataclass(frozen=True)
class FinalFit:
    data: Data
    params: Params
    held_out: Predictions | None
    budget: Budget
    resources: Resources
    seed: int

    def run(
        self, warm_start: Callable[[], WarmStart | None], seconds: float, *, may_turn: bool
    ) -> Final:
        """It is expected to take `seconds`. If it `may_turn`, it goes low-rank to use more rows.

        Unless that is well within the time, it fits ever more rows and keeps the last whole model.
        """
        n_all, solver = self.data.n_all, self.params.solver
        if n_all <= FIRST_SUBSAMPLE or self.budget.seconds == math.inf:
            return self._fit(n_all, solver, warm_start)
        if 2 * seconds < self.budget.left() and (found := self._in_time(n_all, solver, warm_start)):
            return found
        began, best = self.budget.elapsed(), self._fit(FIRST_SUBSAMPLE, solver)
        while best.n_rows < n_all:
            now, left = self.budget.elapsed(), self.budget.left()
            affordable = max(_SHARE_TO_PLAN * left, 0) / max(now - began, 1e-9)
            growth, wanted = affordable ** (1 / _POWERS[solver]), n_all / best.n_rows
            if may_turn and solver == "exact" and growth < wanted:
                solver, growth = "low-rank", _GROWTH_ON_TURNING
            if growth < min(wanted, _LEAST_GROWTH):
                break
            # A step that leaves a small rest would only be fitted again.
            growth = wanted if wanted <= min(growth, _MOST_GROWTH**2) else min(growth, _MOST_GROWTH)
            if not (found := self._in_time(min(round(growth * best.n_rows), n_all), solver)):
                break
            began, best = now, found
        return best

    def _in_time(
        self, n_rows: int, solver: str, warm_start: Callable[[], WarmStart | None] = lambda: None
    ) -> Final | None:
        def guard() -> None:
            if self.budget.left() <= 0:
                raise _OutOfTime

        with suppress(_OutOfTime), self.resources.workers.guarded_by(guard):
            guard()
            return self._fit(n_rows, solver, warm_start)
        return None

    def _fit(
        self, n_rows: int, solver: str, warm_start: Callable[[], WarmStart | None] = lambda: None
    ) -> Final:
        tell(f"the final fit, on {n_rows:,} rows")
        trainer = Trainer(self._rows(n_rows, solver), self.resources)
        model = trainer.fit(replace(self.params, solver=solver), warm_start(), self.held_out)
        return Final(model, solver, n_rows)

    def _rows(self, count: int, solver: str) -> Data:
        data, whole = self.data, self.data.whole
        if whole and solver == "exact":
            data, whole = whole.gathered() if count > len(data) else replace(data, whole=None), None
        if count == self.data.n_all:
            return data
        some = replace(data, splits=()).subsample(count, self.seed, _FEWEST_OF_A_CLASS)
        some = replace(some, splits=data.take(data.rows.searchsorted(some.rows)).splits)
        return replace(some, whole=whole and replace(whole, share=count / whole.n_rows))
