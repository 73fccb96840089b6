"""The fit at the chosen point: on all rows, or on as many as the time budget allows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from svmtune.diagnostics import Diagnostic
from svmtune.progress import tell
from svmtune.svm.backend import WarmStart
from svmtune.svm.data import Data
from svmtune.svm.model import Model
from svmtune.svm.params import Params
from svmtune.svm.predictions import Predictions
from svmtune.svm.trainer import Trainer
from svmtune.tuning.explorer import Explorer
from svmtune.tuning.search import Search
from svmtune.tuning.solvers import solver_for, suits_low_rank
from svmtune.tuning.stages import FIRST_SUBSAMPLE
from svmtune.tuning.trial import Trial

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
                f"one of {len(self.model.support):,} vectors. For rows in memory, "
                'solver="exact" insists on the other.'
            )
            found.append(Diagnostic("low_rank", message))
        if self.n_rows < n_all:
            message = (
                f"In the time budget, the model could be fitted on only about {self.n_rows:,} of "
                f"the {n_all:,} rows. Allow more time to use them all."
            )
            found.append(Diagnostic("fitted_on_a_sample", message))
        return found


def fit_finally(explorer: Explorer, best: Trial, params: Params, held_out: Predictions) -> Final:
    """Unless all rows are well within the time, it fits ever more and keeps the last model."""
    search, objective, data = explorer.search, explorer.objective, explorer.objective.data
    fits, solver = _Fits(data, params, held_out, search), solver_for(explorer, best)

    def warm_start() -> WarmStart | None:
        start = explorer.trainer(best.n_rows).warm_start(params) if solver == "exact" else None
        objective.release()  # The fit may need its matrices' memory.
        return start

    if search.budget.seconds == math.inf or data.n_all <= FIRST_SUBSAMPLE:
        return fits.on(data.n_all, solver, warm_start())
    is_measured = solver == params.solver
    if is_measured and 2 * objective.cost(best, search.resources) < search.budget.left():
        with fits.in_time():
            return fits.on(data.n_all, solver, warm_start())
    objective.release()
    may_turn = explorer.solver == "auto" and data.is_in_memory and suits_low_rank(data, params)
    # The search's own parameters suit a few rows, and an exact fit shows the machine's pace.
    return fits.growing(params.solver if may_turn else solver, may_turn=may_turn)


@dataclass(frozen=True)
class _Fits:
    data: Data
    params: Params
    held_out: Predictions
    search: Search

    def growing(self, solver: str, *, may_turn: bool) -> Final:
        """If it `may_turn`, it goes low-rank once the exact solver cannot reach all rows."""
        budget, n_all = self.search.budget, self.data.n_all
        began, best = budget.elapsed(), self.on(FIRST_SUBSAMPLE, solver)
        with self.in_time():
            while best.n_rows < n_all:
                seconds, began = max(budget.elapsed() - began, 1e-9), budget.elapsed()
                growth = (max(_SHARE_TO_PLAN * budget.left(), 0) / seconds) ** (1 / _POWERS[solver])
                wanted = n_all / best.n_rows
                if may_turn and solver == "exact" and growth < wanted:
                    solver, growth = "low-rank", _GROWTH_ON_TURNING
                if growth < min(wanted, _LEAST_GROWTH):
                    break
                # A far step's time is uncertain, so it is taken only to reach all rows.
                growth = (
                    growth if wanted <= min(growth, _MOST_GROWTH**2) else min(growth, _MOST_GROWTH)
                )
                best = self.on(round(min(growth, wanted) * best.n_rows), solver)
        return best

    @contextmanager
    def in_time(self) -> Iterator[None]:
        """The block ends quietly when the budget does."""

        def guard() -> None:
            if self.search.budget.left() <= 0:
                raise _OutOfTime

        with suppress(_OutOfTime), self.search.resources.workers.guarded_by(guard):
            yield

    def on(self, n_rows: int, solver: str, start: WarmStart | None = None) -> Final:
        tell(f"fitting the best point on {n_rows:,} rows")
        trainer = Trainer(self._rows(n_rows, solver), self.search.resources)
        model = trainer.fit(replace(self.params, solver=solver), start, self.held_out)
        return Final(model, solver, n_rows)

    def _rows(self, count: int, solver: str) -> Data:
        data, whole = replace(self.data, splits=()), self.data.whole
        if whole and solver == "exact":
            data, whole = whole.gathered() if count > len(data) else replace(data, whole=None), None
        some = data.subsample(count, self.search.seed, _FEWEST_OF_A_CLASS)
        return replace(some, whole=whole and replace(whole, share=count / whole.n_rows))
