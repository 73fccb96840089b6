"""How a model did on rows that it was not trained on."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from svmtune.arrays import Features, Floats, Indices, Labels
from svmtune.tuning.metrics import positive_class


@dataclass(frozen=True)
class ClassAssessment:
    labels: Labels
    """The model's classes, and then any others that these rows have."""
    truth: Indices
    predicted: Indices
    """Both are positions in `labels`."""
    decisions: Callable[[], Floats]
    """As from `decision_function`. They cost a second pass, which most scores do not need."""
    n_classes: int
    is_calibrated: bool

    def score(self, scoring: str) -> float:
        # scikit-learn's positive class is the label 1, so the classes are numbered to suit it.
        first = 1 - positive_class(self.labels)
        return _score(scoring, _AnsweredClassifier(self, first), self.truth + first)

    def baseline(self, y: Labels, weights: Floats | None) -> "ClassAssessment":
        """Of always giving the most common class among the training labels `y`."""
        classes = self.labels[: self.n_classes]
        totals = np.array([np.average(y == label, weights=weights) for label in classes])
        logs = np.log(totals / totals.sum())
        decision = logs[1] - logs[0] if self.n_classes == 2 else logs
        return replace(
            self,
            predicted=np.full(len(self.truth), totals.argmax()),
            decisions=lambda: np.array([decision]).repeat(len(self.truth), axis=0),
            is_calibrated=True,
        )

    def confusion(self) -> Indices:
        """Counts by true label, and then by predicted class."""
        shape = len(self.labels), self.n_classes
        cells = self.truth * self.n_classes + self.predicted
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def recall(self) -> Floats:
        """NaN for a class that these rows lack."""
        rows = np.bincount(self.truth, minlength=len(self.labels))
        found = np.bincount(self.truth[self.truth == self.predicted], minlength=len(rows))
        return np.where(rows > 0, found / rows.clip(1), math.nan)


@dataclass(frozen=True)
class ValueAssessment:
    truth: Floats
    predicted: Floats

    def score(self, scoring: str) -> float:
        return _score(scoring, _AnsweredRegressor(self), self.truth)

    def baseline(self, y: Labels, weights: Floats | None) -> "ValueAssessment":
        """Of always giving the mean of the training targets `y`."""
        return replace(self, predicted=np.full(len(self.truth), np.average(y, weights=weights)))

    def errors(self) -> dict[str, float]:
        """In the target's units."""
        misses = np.abs(self.truth - self.predicted)
        return {
            "root_mean_squared": math.sqrt(np.mean(misses**2)),
            "mean_absolute": float(misses.mean()),
            "largest": float(misses.max()),
        }


Assessment = ClassAssessment | ValueAssessment


def assess(model: Any, X: Features, y: Labels) -> Assessment:
    decisions = functools.cache(lambda: model.decision_function(X))
    return assess_predictions(model, y, model.predict(X), decisions)


def assess_predictions(
    model: Any, y: Labels, predicted: Labels, decisions: Callable[[], Floats]
) -> Assessment:
    if not is_classifier(model):
        return ValueAssessment(y.astype(np.float64), predicted)
    labels = dict.fromkeys([*model.classes_.tolist(), *np.unique(y).tolist()])
    position = {label: number for number, label in enumerate(labels)}
    return ClassAssessment(
        np.array(list(labels)),
        np.array([position[label] for label in y.tolist()]),
        np.array([position[label] for label in predicted.tolist()]),
        decisions,
        len(model.classes_),
        hasattr(model, "predict_proba"),
    )


def _score(scoring: str, answered: Any, truth: Labels) -> float:
    """NaN where these rows leave it undefined, as one class does the area under a ROC curve."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return float(get_scorer(scoring)(answered, np.empty((len(truth), 0)), truth))
    except ValueError:
        return math.nan


class _AnsweredClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for the model, so that all scores share one pass over the rows."""

    def __init__(self, assessment: ClassAssessment, first: int) -> None:
        self.assessment, self.first = assessment, first
        self.classes_ = first + np.arange(assessment.n_classes)

    def predict(self, X: Any) -> Indices:
        return self.first + self.assessment.predicted

    def decision_function(self, X: Any) -> Floats:
        if len(self.assessment.labels) > self.assessment.n_classes:
            raise ValueError("a label that the model has never seen has no decision value")
        return self.assessment.decisions()

    @available_if(lambda self: self.assessment.is_calibrated)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        logs = self.decision_function(X)
        return np.asarray(expit(np.outer(logs, [-1, 1])) if logs.ndim == 1 else np.exp(logs))


class _AnsweredRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, assessment: ValueAssessment) -> None:
        self.assessment = assessment

    def predict(self, X: Any) -> Floats:
        return self.assessment.predicted
