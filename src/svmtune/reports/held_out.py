"""An assessment for when there is no test file: each row predicted by a model that lacked it."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from svmtune.estimators.inputs import training_data
from svmtune.files.content import Dataset
from svmtune.reports.assessment import Assessment, assess_predictions
from svmtune.svm.folds import with_splits
from svmtune.svm.trainer import Trainer
from svmtune.workers import start_resources

# Each fold costs a fit, and more rows than this would not change a picture.
_ENOUGH_ROWS = 10_000


def assess_held_out(model: Any, dataset: Dataset) -> Assessment:
    """At a fitted model's parameters and, for a tuner, on the folds that chose them."""
    svm = getattr(model, "best_estimator_", model)
    cv, seed = getattr(model, "cv", None), getattr(model, "random_state", None) or 0
    data = training_data(clone(svm), dataset.X, dataset.y, dataset.weights)
    data, _ = with_splits(data, cv, seed, dataset.X, dataset.y, dataset.groups)
    tested = np.cumsum([len(split.test) for split in data.splits])
    data = replace(data, splits=data.splits[: int(np.searchsorted(tested, _ENOUGH_ROWS)) + 1])
    params = svm._checked_params()
    with start_resources(svm.n_jobs, svm.memory_limit) as resources:
        held_out, _ = Trainer(data, resources).cross_predict(params)
    if params.threshold:
        held_out = held_out.above(params.threshold)
    labels = held_out.task.y, held_out.predicted
    if (classes := data.task.classes) is not None:
        labels = classes[labels[0]], classes[labels[1]]
    return assess_predictions(svm, *labels, lambda: held_out.scores - params.threshold)
