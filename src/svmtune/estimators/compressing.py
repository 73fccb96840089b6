"""`compress`: a fitted estimator with far fewer vectors, and nearly the same answers."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector, is_regressor

from svmtune.data.cells import counted
from svmtune.estimators.fitted import fitted_svm
from svmtune.estimators.inputs import canonical, prediction_rows
from svmtune.model.kernels import GivenKernel
from svmtune.runtime.arrays import Floats
from svmtune.runtime.messages import warn
from svmtune.runtime.threads import start_workers
from svmtune.training.compression import shrink
from svmtune.training.task import Regression

_FEWEST_ROWS = 15


def compress(model: Any, X: Any, y: Any = None, max_vectors: int | None = None) -> Any:
    """A copy of a fitted estimator, or of a tuner's best one, with fewer `support_vectors_`.

    Parameters
    ----------
    X : rows like those that the model will get, such as its training rows
    y : their targets, optional
        They give both models' scores, and let a noisy regression shrink further.
    max_vectors : int, optional
        By default, it has the fewest vectors whose measured loss is negligible.

    The result's `compression_` has its size, and its agreement with the original.
    """
    svm = fitted_svm(model, "compress")
    if not (max_vectors is None or (isinstance(max_vectors, Integral) and int(max_vectors) >= 1)):
        raise ValueError(
            f"max_vectors must be a whole number that is at least 1, or None; got {max_vectors!r}."
        )
    if isinstance(svm._model.function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be compressed.")
    small = svm._plain_copy()
    rows = canonical(prediction_rows(small, small._model, X))
    if rows.shape[0] < _FEWEST_ROWS and not svm._model.function.kernel.is_linear:
        raise ValueError(f"Compressing needs at least {_FEWEST_ROWS} rows; got {rows.shape[0]}.")
    is_scored = y is not None and not is_outlier_detector(svm)
    before = float(svm.score(X, y)) if is_scored else None
    variance = _variances(np.asarray(y, float)) if is_scored and is_regressor(svm) else None
    with start_workers(svm.n_jobs) as workers:
        small._model = shrink(
            small._model, rows, max_vectors and int(max_vectors), variance, workers
        )

    found = small.compression_
    if is_scored:
        found = replace(found, score=float(small.score(X, y)), original_score=before)
        small._model = replace(small._model, compression=found)
    if found.vectors == found.original_vectors:
        reason = (
            "no smaller one answers like it; max_vectors can force a size"
            if found.sizes
            else "it is that small already"
        )
        warn(f"The model keeps its {counted(found.vectors, 'vector')}, since {reason}.")
    return small


def _variances(y: Floats) -> Floats:
    """Of each target, without its wild values."""
    columns = y.reshape(len(y), -1).T
    return np.array([Regression(column, np.ones(len(y))).unit ** 2 for column in columns])
