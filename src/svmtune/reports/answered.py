"""Any of scikit-learn's scores, of an assessment whose answers are known."""

import math
import warnings
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from svmtune.reports.assessment import ClassAssessment, ValueAssessment
from svmtune.runtime.arrays import Floats, Indices, Labels
from svmtune.tuning.metrics import positive_class


def score_classes(scoring: str, assessment: ClassAssessment) -> float:
    # scikit-learn's positive class is the label 1, so the classes are numbered to suit it.
    first = 1 - positive_class(assessment.labels)
    return _score(scoring, _AnsweredClassifier(assessment, first), assessment.truth + first)


def score_values(scoring: str, assessment: ValueAssessment) -> float:
    return _score(scoring, _AnsweredRegressor(assessment), assessment.truth)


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
