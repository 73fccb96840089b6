"""Scores of our solver's predictions, and the best that another solver's could be.

Two solvers that both stop within a tolerance agree on a decision value only to about that much.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn import metrics as sklearn_metrics
from sklearn.base import is_classifier
from sklearn.metrics._scorer import _PassthroughScorer

from svmtune.runtime.arrays import Floats
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.tuning import metrics
from svmtune.tuning.replay import replayed
from svmtune.tuning.scoring import needs_only_predictions

# Each of these gains, or at least does not lose, when a prediction moves towards the truth.
_OF_LABELS = ("accuracy", "balanced_accuracy", "f1", "precision", "recall", "matthews_corrcoef")
_OF_RANKS = ("roc_auc", "average_precision")
_OF_VALUES = (
    *metrics.FOR_NUMBERS,
    "neg_median_absolute_error",
    "neg_mean_absolute_percentage_error",
)
# Ours are far quicker. Accuracy has the same last digit, and the rest decide no tie unconfirmed.
_QUICK = metrics.FOR_NUMBERS | {
    "accuracy": metrics.FOR_CLASSES["accuracy"],
    "roc_auc": metrics.FOR_TWO_CLASSES["roc_auc"],
}
# Past this doubt an estimate says too little, even of a point that cannot win.
_WIDE_OPEN = 0.1
_scorer_named = cache(sklearn_metrics.get_scorer)


@dataclass(frozen=True)
class Estimate:
    """A solve's predictions for some rows, and the best that are within its error."""

    found: Predictions
    best_case: Predictions
    doubt: float
    """The share of the labels that might change, or the error in units of a target's deviation."""

    @classmethod
    def of(cls, task: Task, decisions: Floats, error: float) -> "Estimate":
        """`decisions`, of shape (rows, pairs), are each right to within `error`."""
        found = Predictions.of(task, decisions)
        if task.classes is None:
            nearer = found.predicted + (task.y - found.predicted).clip(-error, error)
            return cls(found, replace(found, predicted=nearer), error / task.unit)
        first, second = np.triu_indices(task.n_groups, 1)
        chosen = found.predicted[:, None]
        sides = (chosen == second).astype(np.float64) - (chosen == first)
        wins_clearly = ((sides == 0) | (sides * decisions > error)).all(axis=1)
        is_sure = wins_clearly | (np.abs(decisions) > error).all(axis=1)
        labels = np.where(is_sure, found.predicted, task.y)
        if task.n_groups > 2:  # No score needs the many pairs' values.
            found = replace(found, decisions=np.empty((len(labels), 0)))
        nearer = found.decisions + error * np.sign(task.y - 0.5)[:, None]
        best_case = replace(found, predicted=labels, decisions=nearer)
        return cls(found, best_case, float(np.mean(~is_sure)))


@dataclass(frozen=True)
class Measure:
    """One of scikit-learn's scorers, of a kind whose best case can be told."""

    metric: metrics.Metric
    family: tuple[str, ...]

    def ceiling(self, estimate: Estimate, score: float) -> float | None:
        """None if the error cannot change the score, and infinity if it leaves it wide open."""
        if self.family == _OF_LABELS and not estimate.doubt:
            return None
        ceiling = max(self.metric(estimate.best_case), score)
        doubt = 2 * (ceiling - score) if self.family == _OF_RANKS else estimate.doubt
        return math.inf if doubt > _WIDE_OPEN else ceiling

    def suits(self, task: Task) -> bool:
        return self.family != _OF_RANKS or task.n_groups == 2


def measures_of(scorers: Mapping[str, Any], estimator: Any) -> dict[str, Measure] | None:
    """None unless all of the scorers are understood."""
    families = (_OF_LABELS, _OF_RANKS) if is_classifier(estimator) else (_OF_VALUES,)
    default = _scorer_named("accuracy" if is_classifier(estimator) else "r2")
    measures = {}
    for title, given in scorers.items():
        scorer = default if type(given) is _PassthroughScorer else given
        matches = [(name, family) for family in families for name in family if _is(scorer, name)]
        if not matches:
            return None
        name, family = matches[0]
        is_plain = name in _QUICK and not scorer._kwargs
        measures[title] = Measure(
            _QUICK[name] if is_plain else replayed(scorer, weighted=False), family
        )
    return measures


def _is(scorer: Any, name: str) -> bool:
    """Whether it is the scorer of this name, apart from options such as `average`."""
    known = _scorer_named(name)
    parts = "_score_func", "_sign", "_response_method"
    return needs_only_predictions(scorer) and all(
        getattr(scorer, part) == getattr(known, part) for part in parts
    )
