"""How a model did on rows that it was not trained on."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtune.runtime.arrays import Features, Floats, Indices, Labels, deferred
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression
from svmtune.tuning.metrics import FOR_NUMBERS

_answered = deferred("svmtune.reports.answered")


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
        if scoring == "accuracy":
            return float(np.mean(self.truth == self.predicted))
        return float(_answered.score_classes(scoring, self))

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
        if scoring == "r2":
            task = Regression(self.truth, np.ones(len(self.truth)))
            return FOR_NUMBERS["r2"](Predictions.of(task, self.predicted[:, None]))
        return float(_answered.score_values(scoring, self))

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
    if not hasattr(model, "classes_"):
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
