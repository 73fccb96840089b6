"""Cross-validation as svm-train's `-v` does it: every row is predicted once, and all are pooled."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from svmtune.cli.libsvm.training_set import TrainingSet
from svmtune.model.model import Status
from svmtune.runtime.messages import warn
from svmtune.runtime.threads import start_resources
from svmtune.training.data import Data, Split
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.training.trainer import Trainer

Validate = Callable[[Mapping[str, float]], Predictions]


@contextmanager
def cross_validation(training: TrainingSet, n_folds: int) -> Iterator[Validate]:
    """Yields a function from parameters, which override the flags, to the held-out predictions."""
    svm, params = training.svm, training.svm._checked_params()
    with start_resources(None, svm.memory_limit) as resources:
        trainer = Trainer(in_folds(training, n_folds), resources)

        def validate(point: Mapping[str, float]) -> Predictions:
            held_out, folds = trainer.cross_predict(params.at(point))
            if any(fold.status is not Status.SOLVED for fold in folds):
                _warn("The solver stopped short of its tolerance. Scale the features, or lower C.")
            if held_out.log_probabilities is None:
                return held_out
            # LIBSVM's calibrated model gives the most probable class, whatever the weights were.
            return replace(held_out, predicted=held_out.log_probabilities.argmax(axis=1))

        yield validate


def in_folds(training: TrainingSet, n_folds: int) -> Data:
    data = training.svm._training_data(training.X, training.y, None)
    # A one-class SVM learns nothing from the file's labels, but it is scored against them.
    task = replace(data.task, y=training.y)
    return replace(data, task=task, splits=_splits(task, n_folds))


def _splits(task: Task, n_folds: int) -> list[Split]:
    """Shuffled rows, dealt out class by class. A class may have fewer rows than there are folds."""
    n_rows = len(task.y)
    if n_rows < 2:
        raise ValueError("Cannot cross-validate on one row.")
    if n_folds > n_rows:
        _warn(f"There are only {n_rows:,} rows, so each is a fold of its own.")
        n_folds = n_rows
    order = np.lexsort((np.random.default_rng(0).random(n_rows), task.groups))
    fold_of_row = np.argsort(order) % n_folds
    return [
        Split(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(n_folds)
    ]


def _warn(message: str) -> None:
    warn(message)
