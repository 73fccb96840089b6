"""The final fit at the chosen point: its solver, and as many rows as the time budget allows.

Without a budget the solver is chosen by counted work, so all machines agree.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from svmtune.model.kernels import kernel_of
from svmtune.model.model import Model
from svmtune.runtime.messages import Diagnostic, tell
from svmtune.training.backend import WarmStart
from svmtune.training.data import Data
from svmtune.training.exact import entries_of_a_fit
from svmtune.training.landmarks import landmarks_for
from svmtune.training.params import Params
from svmtune.training.predictions import Predictions
from svmtune.training.trainer import Trainer
from svmtune.tuning.race import Race
from svmtune.tuning.search import Search
from svmtune.tuning.trial import Trial
from svmtune.tuning.validation import FIRST_SUBSAMPLE

_MOST_SECONDS = 30
# On an ordinary laptop: for a kernel value, and for each filled cell of a row on top of that.
_SECONDS_PER_ENTRY, _SECONDS_PER_CELL = 2e-9, 4e-11
_TIMES_WITHOUT_BLAS = 2.5
_SWEEPS, _CELLS_FOR_A_VISIT, _SECONDS_PER_SWEPT_CELL = 1000, 50, 1e-9
# With fewer rows for each landmark, a low-rank fit saves little.
_FEWEST_ROWS_PER_LANDMARK = 4
# How each solver's time grows with the rows, on the safe side.
_POWERS = {"exact": 2.0, "low-rank": 1.2}
_MOST_GROWTH, _LEAST_GROWTH = 8.0, 1.3
_GROWTH_ON_SWITCHING = 4
_SHARE_TO_PLAN = 0.7
_FEWEST_OF_A_CLASS = 3


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class FinalFit:
    model: Model
    solver: str
    n_rows: int

    def diagnostics(self, n_all: int) -> Iterator[Diagnostic]:
        if self.n_rows < n_all:
            yield Diagnostic(
                "fitted_on_a_sample",
                f"In the time budget, the model could be fitted on only about {self.n_rows:,} of "
                f"the {n_all:,} rows. Allow more time to use them all.",
            )


def solver_for(race: Race, trial: Trial) -> str:
    """The solver that would fit this trial's point on all rows."""
    search, objective = race.search, race.objective
    data, params = objective.data, objective.params.at(trial.params)
    if race.settings.solver != "auto":
        return race.settings.solver
    if params.solver == "low-rank" or not data.is_in_memory:
        return "low-rank"
    if params.least_squares:
        assert trial.candidate
        is_small = data.n_to_fit <= max(len(race.first_stage), FIRST_SUBSAMPLE)
        if not race.fits_squares_exactly or (
            not is_small and race.landmarks_suffice(trial.candidate)
        ):
            return "low-rank"
    elif not _suits_low_rank(data, params):
        return "exact"
    left = search.budget.left()
    is_late = left < math.inf and objective.cost(trial, search.resources) > left
    is_slow = not params.least_squares and _is_too_slow_exactly(data, params, trial.sv_rate)
    return "low-rank" if is_late or is_slow else "exact"


def _suits_low_rank(data: Data, params: Params) -> bool:
    """A linear function of more features than there are landmarks would be cut short."""
    task, landmarks = data.task.with_class_scheme(params), landmarks_for(data.n_all)
    rows_per_problem = data.n_all * (2 / task.n_groups if task.is_paired else 1)
    if kernel_of(params.kernel).is_linear and data.X.shape[1] > landmarks:
        return False
    return not data.is_precomputed and rows_per_problem > _FEWEST_ROWS_PER_LANDMARK * landmarks


def _is_too_slow_exactly(data: Data, params: Params, sv_rate: float) -> bool:
    kernel, cells = kernel_of(params.kernel), data.X.size / len(data)
    if kernel.is_linear:
        seconds = _SWEEPS * data.n_all * (cells + _CELLS_FOR_A_VISIT) * _SECONDS_PER_SWEPT_CELL
    else:
        each = _SECONDS_PER_ENTRY + cells * _SECONDS_PER_CELL
        seconds = entries_of_a_fit(data.n_all, sv_rate) * each
        seconds *= _TIMES_WITHOUT_BLAS if kernel.distance_power == 1 else 1
    return bool(seconds * data.task.n_outputs > _MOST_SECONDS)


def fit_finally(race: Race, best: Trial, params: Params, held_out: Predictions) -> FinalFit:
    """Fit all rows if they are well within the time. Otherwise fit ever larger samples."""
    search, objective, data = race.search, race.objective, race.objective.data
    fits, solver = _Fitter(data, params, held_out, search), solver_for(race, best)

    def on_all_rows() -> FinalFit:
        start = trainer = None
        if solver == "exact":
            start = race.trainer(best.n_rows).warm_start(params)
            if race.trainer(best.n_rows).data is data and not data.all_rows:
                trainer = race.trainer(best.n_rows).for_final_fit()
        objective.release()  # The fit may need its matrices' memory.
        return fits.on(data.n_all, solver, start, trainer)

    if search.budget.seconds == math.inf or data.n_all <= FIRST_SUBSAMPLE:
        return on_all_rows()
    is_measured = solver == params.solver
    if is_measured and 2 * objective.cost(best, search.resources) < search.budget.left():
        with fits.in_time():
            return on_all_rows()
    objective.release()
    may_go_low_rank = (
        race.settings.solver == "auto" and data.is_in_memory and _suits_low_rank(data, params)
    )
    # The search's own parameters suit a few rows, and an exact fit shows the machine's pace.
    return fits.growing(
        params.solver if may_go_low_rank else solver, may_go_low_rank=may_go_low_rank
    )


@dataclass(frozen=True)
class _Fitter:
    data: Data
    params: Params
    held_out: Predictions
    search: Search

    def growing(self, solver: str, *, may_go_low_rank: bool) -> FinalFit:
        """The last of ever larger fits. It may go low-rank if exact ones cannot reach all rows."""
        budget, n_all = self.search.budget, self.data.n_all
        began, best = budget.elapsed(), self.on(FIRST_SUBSAMPLE, solver)
        with self.in_time():
            while best.n_rows < n_all:
                seconds, began = max(budget.elapsed() - began, 1e-9), budget.elapsed()
                growth = (max(_SHARE_TO_PLAN * budget.left(), 0) / seconds) ** (1 / _POWERS[solver])
                wanted = n_all / best.n_rows
                if may_go_low_rank and solver == "exact" and growth < wanted:
                    solver, growth = "low-rank", _GROWTH_ON_SWITCHING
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

    def on(
        self,
        n_rows: int,
        solver: str,
        start: WarmStart | None = None,
        trainer: Trainer | None = None,
    ) -> FinalFit:
        tell(f"fitting the best point on {n_rows:,} rows")
        trainer = trainer or Trainer(self._rows(n_rows, solver), self.search.resources)
        model = trainer.fit(replace(self.params, solver=solver), start, self.held_out)
        return FinalFit(model, solver, n_rows)

    def _rows(self, count: int, solver: str) -> Data:
        """The exact solver needs its rows in memory. The low-rank one streams a share of all."""
        data, all_rows = replace(self.data, splits=()), self.data.all_rows
        if all_rows and solver == "exact":
            data = all_rows.gathered() if count > len(data) else data
            all_rows = None
        streamed = all_rows and replace(all_rows, share=count / all_rows.n_rows)
        data = replace(data, all_rows=all_rows)
        sample = data.subsample(count, self.search.seed, _FEWEST_OF_A_CLASS)
        return replace(sample, all_rows=streamed)
