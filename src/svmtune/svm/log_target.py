"""Training on the logarithm of a target, and coming back to its mean."""

from dataclasses import replace

import numpy as np

from svmtune.arrays import Floats
from svmtune.svm.data import Data
from svmtune.svm.model import Model
from svmtune.svm.output import Values
from svmtune.svm.task import Regression, Task
from svmtune.workers import Workers

# An error of more than this, in the logarithm, is a stray and would swamp the mean.
_LARGEST_ERROR = 3.0
_ENOUGH_ROWS = 4000


def with_log_target(data: Data) -> Data:
    return data.mapped(_in_logarithms)


def _in_logarithms(data: Data) -> Data:
    y = data.task.y
    if y.min() <= 0:
        raise ValueError(
            f"log_target=True needs a positive target; row {data.rows[y.argmin()]} has {y.min():g}."
        )
    return replace(data, task=Regression(np.log(y), data.task.weights))


def smearing(logarithms: Task, decisions: Floats) -> float:
    """What to add to the decisions so that their exponential is a mean, and not a median (Duan)."""
    errors = (logarithms.y - decisions[:, 0]).clip(max=_LARGEST_ERROR)
    return float(np.log(np.average(np.exp(errors), weights=logarithms.weights)))


def exponentiated(model: Model, data: Data, workers: Workers) -> Model:
    """From a model of these rows' logarithms to one of their targets."""
    rows, function = slice(None, None, len(data) // _ENOUGH_ROWS + 1), model.function
    X = data.narrowing.widened_rows(data.X[rows]) if data.narrowing else data.X[rows]
    # A precomputed X has lost the columns of the rows of weight zero.
    decisions = replace(model, support=np.searchsorted(data.rows, model.support)).decide(X, workers)
    intercepts = function.intercepts + smearing(data.task.take(rows), decisions)
    function = replace(function, intercepts=intercepts)
    return replace(model, function=function, output=Values(is_logarithm=True))
