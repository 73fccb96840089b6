"""An assessment for when there is no test file: each row predicted by a model that lacked it."""

import functools
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from svmtune.data.dataset import Dataset
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import training_data
from svmtune.reports.assessment import Assessment, assess_predictions
from svmtune.runtime.arrays import Floats
from svmtune.runtime.messages import SvmtuneWarning

# Each fold costs a fit, and more rows than this would not change a picture.
_ENOUGH_ROWS = 10_000


def assess_held_out(model: Any, dataset: Dataset) -> Assessment:
    """At a fitted model's parameters and, for a tuner, on the folds that chose them."""
    svm, (X, y), weights = getattr(model, "best_estimator_", model), dataset, dataset.weights
    cv, seed = getattr(model, "cv", None), getattr(model, "random_state", None) or 0
    data, _ = with_splits(
        training_data(clone(svm), X, y, weights).in_float64(), cv, seed, X, y, dataset.groups
    )
    folds, truth = [], []
    for split in data.given_splits():
        own_weights = None if weights is None else weights[split.train]
        # The model on all rows has given any warning that these would.
        with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
            fitted = clone(svm).fit(X[split.train], y[split.train], own_weights)
        folds.append((fitted, X[split.test]))
        truth.append(y[split.test])
        if sum(map(len, truth)) >= _ENOUGH_ROWS:
            break
    return assess_predictions(
        svm,
        np.concatenate(truth),
        np.concatenate([fitted.predict(rows) for fitted, rows in folds]),
        functools.cache(lambda: np.concatenate([_decisions(*fold, svm) for fold in folds])),
    )


def _decisions(fitted: Any, X: Any, whole: Any) -> Floats:
    """With a column for each class of the `whole` model. One that a fold lacked ranks last."""
    own: Floats = fitted.decision_function(X)
    if len(fitted.classes_) == len(whole.classes_):
        return own
    own = np.outer(own, [-1, 1]) if own.ndim == 1 else own
    decisions = np.full((len(own), len(whole.classes_)), own.min() - 1)
    decisions[:, np.isin(whole.classes_, fitted.classes_)] = own
    return decisions
