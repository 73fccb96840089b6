"""The splits of an experiment, refused if its score would mean nothing on them."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target

from svmtune.estimators.experiment import Experiment
from svmtune.estimators.inputs import checked_groups
from svmtune.runtime.messages import Diagnostic
from svmtune.training.classes import Classification
from svmtune.training.data import Split
from svmtune.training.folds import is_fold_count, make_splits, splits_of
from svmtune.training.task import Regression
from svmtune.tuning.metrics import is_mean_over_rows
from svmtune.tuning.scoring import SMALLEST_SCORED_FOLD


def classification_of(estimator: Any, y: Any) -> Classification | None:
    """None unless each row has one label, of two classes or more."""
    if y is None or not is_classifier(estimator):
        return None
    if np.asarray(y).dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    if type_of_target(y, input_name="y") not in ("binary", "multiclass"):
        return None
    classes, codes = np.unique(np.ravel(np.asarray(y)), return_inverse=True)
    return Classification(codes, np.ones(len(codes)), classes) if len(classes) > 1 else None


def checked_splits(
    experiment: Experiment, cv: Any, metric: str, seed: int
) -> tuple[list[Split], list[Diagnostic]]:
    """`metric` is the name of the score that steers, or "score" for one of the user's own."""
    n_rows, metadata = len(experiment), experiment.metadata.split
    task = classification_of(experiment.estimator, experiment.y)
    if is_fold_count(cv):
        unstratified = Regression(np.zeros(n_rows), np.ones(n_rows))
        groups = checked_groups(metadata.get("groups"), n_rows)
        splits, notes = make_splits(cv, task or unstratified, groups, seed)
    else:
        splits, notes = splits_of(cv, experiment.X, experiment.y, n_rows, metadata), []
    if metric == "score" or is_mean_over_rows(metric):
        return splits, notes

    smallest = min(len(split.test) for split in splits)
    if smallest == 1 or (task and any(np.ptp(task.y[split.test]) == 0 for split in splits)):
        raise ValueError(
            f"The score {metric} is not defined on a test fold of one "
            f"{'sample' if smallest == 1 else 'class'}. Use fewer folds, or a mean over rows such "
            "as accuracy or neg_mean_squared_error."
        )
    if smallest < SMALLEST_SCORED_FOLD:
        message = (
            f"A test fold has only {smallest} rows, on which {metric} is biased. Use fewer folds, "
            "or a mean over rows such as accuracy or neg_mean_squared_error."
        )
        notes.append(Diagnostic("few_rows", message))
    return splits, notes
