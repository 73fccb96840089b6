"""Which solver makes the final fit. Without a budget, work is counted, so all machines agree."""

import math

from svmtune.kernels.catalogue import kernel_of
from svmtune.svm.data import Data
from svmtune.svm.exact.backend import entries_of_a_fit
from svmtune.svm.low_rank.backend import landmarks_for
from svmtune.svm.params import Params
from svmtune.tuning.explorer import Explorer
from svmtune.tuning.trial import Trial

_MOST_SECONDS = 30
# On an ordinary laptop: for a kernel value, and for each filled cell of a row on top of that.
_SECONDS_PER_ENTRY, _SECONDS_PER_CELL = 2e-9, 4e-11
_TIMES_WITHOUT_BLAS = 2.5
_SWEEPS, _CELLS_FOR_A_VISIT, _SECONDS_PER_SWEPT_CELL = 1000, 50, 1e-9
# With fewer rows for each landmark, a low-rank fit saves little.
_FEWEST_ROWS_PER_LANDMARK = 4


def solver_for(explorer: Explorer, trial: Trial) -> str:
    search, objective = explorer.search, explorer.objective
    data, params = objective.data, objective.params.at(trial.params)
    if explorer.solver != "auto":
        return explorer.solver
    if params.solver == "low-rank" or not data.is_in_memory:
        return "low-rank"
    if not (params.careful and suits_low_rank(data, params)):
        return "exact"
    left = search.budget.left()
    is_late = left < math.inf and objective.cost(trial, search.resources) > left
    return "low-rank" if is_late or _is_too_much(data, params, trial.sv_rate) else "exact"


def suits_low_rank(data: Data, params: Params) -> bool:
    """A linear function of more features than there are landmarks would be cut short."""
    task, landmarks = data.task.posed(params), landmarks_for(data.n_all)
    rows_per_problem = data.n_all * (2 / task.n_groups if task.is_paired else 1)
    if kernel_of(params.kernel).is_linear and data.X.shape[1] > landmarks:
        return False
    return not data.is_precomputed and rows_per_problem > _FEWEST_ROWS_PER_LANDMARK * landmarks


def _is_too_much(data: Data, params: Params, sv_rate: float) -> bool:
    kernel, cells = kernel_of(params.kernel), data.X.size / len(data)
    if kernel.is_linear:
        seconds = _SWEEPS * data.n_all * (cells + _CELLS_FOR_A_VISIT) * _SECONDS_PER_SWEPT_CELL
    else:
        each = _SECONDS_PER_ENTRY + cells * _SECONDS_PER_CELL
        seconds = entries_of_a_fit(data.n_all, sv_rate) * each
        seconds *= _TIMES_WITHOUT_BLAS if kernel.distance_power == 1 else 1
    return bool(seconds * data.task.n_outputs > _MOST_SECONDS)
