"""What a regression may do about its target: take its logarithm, detrend it, or bound it.

An SVR estimates a median and goes flat beyond its rows. These make it give a mean, follow a
straight trend, and stay within limits that the target is known to have.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from svmtune.model.model import Model
from svmtune.model.output import Values
from svmtune.model.transforms import dense_columns
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.threads import Workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.task import Regression, Task

# An error of more than this, in the logarithm, is a stray and would swamp the mean.
_LARGEST_ERROR = 3.0
_ENOUGH_ROWS = 4000
_PILE_SHARE, _PILE_ROWS = 0.05, 5
_SHIFT_STEPS = 30
# A lower floor would cost a deviance dearly on the few rows at it whose target is not 0.
_FLOOR = 0.1


def with_log_target(data: Data) -> Data:
    return data.mapped(_in_logarithms)


def _in_logarithms(data: Data) -> Data:
    y = data.task.y
    if y.min() <= 0:
        raise ValueError(
            f"log_target=True needs a positive target; row {data.rows[y.argmin()]} has {y.min():g}."
        )
    return replace(data, task=Regression(np.log(y), data.task.weights))


def bounds_of(task: Task) -> tuple[float, float]:
    """The lowest and the highest target, each only if many rows have it, and else infinite."""
    y, fewest = task.y, max(_PILE_ROWS, _PILE_SHARE * len(task.y))
    low, high = float(y.min()), float(y.max())
    return (
        low if np.count_nonzero(y == low) >= fewest else -np.inf,
        high if np.count_nonzero(y == high) >= fewest else np.inf,
    )


def output_for(params: Params, task: Task) -> Values | None:
    """A regression's output, unless that is the decision value itself."""
    if not (params.log_target or params.bounded or params.positive):
        return None
    low, high = bounds_of(task) if params.bounded else (-np.inf, np.inf)
    if params.positive:
        if (y := task.y).min() < 0 or not y.any():
            raise ValueError("positive=True needs a target that is never negative, and not all 0.")
        low = max(low, _FLOOR * min(y[y > 0].min(), y.mean()))
    return Values(params.log_target, low, high)


def shift_to_mean(output: Values, task: Task, decisions: Floats) -> float:
    """What to add to these rows' decisions so that the output has the mean of their targets."""
    if output.is_logarithm:  # Duan's smearing estimate.
        errors = (np.log(task.y) - decisions[:, 0]).clip(max=_LARGEST_ERROR)
        return float(np.log(np.average(np.exp(errors), weights=task.weights)))
    shift, weights = 0.0, task.weights * ~task.wild
    for _ in range(_SHIFT_STEPS):  # The rows at a bound do not move, so one step falls short.
        shift += float(np.average(task.y - output.predict(decisions + shift), weights=weights))
    return shift


def with_output(model: Model, output: Values, data: Data, workers: Workers) -> Model:
    """The model of these rows, shifted so that `output` gives their mean."""
    rows, function = slice(None, None, len(data) // _ENOUGH_ROWS + 1), model.function
    X = data.narrowing.widened_rows(data.X[rows]) if data.narrowing else data.X[rows]
    # A precomputed X has lost the columns of the rows of weight zero.
    decisions = replace(model, support=np.searchsorted(data.rows, model.support)).decide(
        X, CompiledEvaluator(workers)
    )
    intercepts = function.intercepts + shift_to_mean(output, data.task.take(rows), decisions)
    return replace(model, function=replace(function, intercepts=intercepts), output=output)


def date_features(data: Data) -> Indices:
    """The features that count a date column's days."""
    layout = None if data.narrowing else data.layout
    return np.array(list(layout.day_features.values()) if layout else [], np.intp)


def trend_of(data: Data, rows: Indices) -> Floats:
    """A slope for each feature: by least squares on these rows for the dates, and else zero."""
    if not len(dates := date_features(data)):
        raise ValueError("trend=True needs a table with a column of dates.")
    rows, slopes = rows[~data.task.wild[rows]], np.zeros(data.X.shape[1])
    days, task = dense_columns(data.X[rows], dates), data.task.take(rows)
    roots = np.sqrt(task.weights)
    centred = days - np.average(days, axis=0, weights=task.weights)
    slopes[dates] = np.linalg.lstsq(centred * roots[:, None], task.y * roots, rcond=1e-6)[0]
    return slopes


def detrended(data: Data, train: Indices) -> Data:
    """With the trend of the rows in `train` taken out of every target."""
    slopes = trend_of(data, train)
    return replace(data.mapped(partial(_less_trend, slopes)), trend=slopes)


def _less_trend(slopes: Floats, data: Data) -> Data:
    return replace(data, task=Regression(data.task.y - data.X @ slopes, data.task.weights))
