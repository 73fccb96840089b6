"""Any of scikit-learn's scorers, run on predictions that are already known."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.metaestimators import available_if

from svmtune.runtime.arrays import Floats, Labels
from svmtune.training.predictions import Predictions
from svmtune.tuning.metrics import Metric


def replayed(scorer: Any, *, weighted: bool) -> Metric:
    def metric(held_out: Predictions) -> float:
        task = held_out.task
        model, y = _Regressor(held_out), task.y
        if task.classes is not None:
            model, y = _Classifier(held_out, task.classes), task.classes[task.y]
        elif task.outputs[0].classes is not None:
            model = _Classifier(held_out, np.arange(task.n_outputs))
        weights = {"sample_weight": task.weights} if weighted and (task.weights != 1).any() else {}
        with warnings.catch_warnings(), _explaining_probabilities():
            # A poor candidate may never predict some class, which its score then shows.
            warnings.simplefilter("ignore", UndefinedMetricWarning)
            return float(scorer(model, np.empty((len(y), 0)), y, **weights))

    def metric_or_nan(held_out: Predictions) -> float:
        """A logarithm or a deviance refuses a negative prediction, which fails only this point."""
        try:
            return metric(held_out)
        except ValueError:
            if held_out.task.outputs[0].classes is not None:
                raise
            metric(replace(held_out, predicted=held_out.task.y))  # Raises unless they are to blame.
            return math.nan

    return metric_or_nan


@contextmanager
def _explaining_probabilities() -> Iterator[None]:
    try:
        yield
    except AttributeError as error:
        if "predict_proba" not in str(error):
            raise
        raise ValueError(
            "This score needs probabilities, so it needs a classifier with probability=True."
        ) from None


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, held_out: Predictions) -> None:
        self.held_out = held_out

    def predict(self, X: Any) -> Labels:
        return self.held_out.predicted


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, held_out: Predictions, classes_: Labels) -> None:
        self.held_out, self.classes_ = held_out, classes_

    def predict(self, X: Any) -> Labels:
        return np.asarray(self.classes_[self.held_out.predicted])

    def decision_function(self, X: Any) -> Floats:
        return self.held_out.scores

    @available_if(lambda self: self.held_out.log_probabilities is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(np.exp(np.asarray(self.held_out.log_probabilities)))
