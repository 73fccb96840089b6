"""Scores of held-out predictions, with their standard errors.

The metrics have the names and the values of scikit-learn's, and are far quicker.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from svmtune.runtime.arrays import Floats, Labels, Mask
from svmtune.training.data import Split
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.tuning.trial import Score

Metric = Callable[[Predictions], float]

SMALLEST_SCORED_FOLD = 10
_THRESHOLDS_PER_CLASS = 100
_MOST_RANKED_CLASSES = 10


@dataclass(frozen=True)
class Scorer:
    name: str
    """What it measures, for people."""
    metric: Metric | None
    """None for the user's own function, which may look at anything in a model."""

    def score(self, held_out: Predictions, splits: Sequence[Split]) -> Score:
        """Score each split, or pool them if one is too small for this score to mean the same."""
        assert self.metric is not None
        ends = [0, *accumulate(len(split.test) for split in splits)]
        if isinstance(self.metric, _MeanOverRows) and len(splits) > 1:
            return score_of_splits(self.metric.of_runs(held_out, ends[:-1]))
        each = [held_out.take(slice(*run)) for run in pairwise(ends)]
        if len(each) > 1 and all(self.is_sound_on(part.task) for part in each):
            return score_of_splits([self.metric(part) for part in each])
        pooled = self.metric(held_out)
        return Score(
            pooled,
            self._jackknife(held_out),
            np.full(len(each), pooled if len(each) == 1 else math.nan),
        )

    def is_sound_on(self, task: Task) -> bool:
        """Whether these rows are enough, in number and in classes, to be scored on their own."""
        if is_mean_over_rows(self.name) or self.metric is None:
            return True
        return len(task.y) >= SMALLEST_SCORED_FOLD and bool(
            np.bincount(task.groups, minlength=task.n_groups).all()
        )

    def _jackknife(self, held_out: Predictions) -> float:
        """The standard error of the pooled score."""
        assert self.metric is not None
        without = [held_out.take(~part) for part in held_out.parts()]
        if len(without) < 2 or not all(self.is_sound_on(rest.task) for rest in without):
            return math.nan
        return float(np.std([self.metric(rest) for rest in without]) * math.sqrt(len(without) - 1))


@dataclass(frozen=True)
class _MeanOverRows:
    """A metric that scores all splits in one pass."""

    of_each_row: Callable[[Labels, Labels], Labels]
    """From the true and the predicted values."""

    def __call__(self, held_out: Predictions) -> float:
        return _mean(held_out, self.of_each_row(held_out.task.y, held_out.predicted))

    def of_runs(self, held_out: Predictions, starts: list[int]) -> Floats:
        weights = held_out.task.weights
        terms = weights * self.of_each_row(held_out.task.y, held_out.predicted)
        return np.asarray(np.add.reduceat(terms, starts) / np.add.reduceat(weights, starts))


def score_of_splits(scores: Sequence[float] | Floats) -> Score:
    splits, count = np.array(scores, dtype=np.float64), len(scores)
    mean = sum(each := splits.tolist()) / count
    spread = math.hypot(*(score - mean for score in each))
    return Score(mean, spread / math.sqrt(count * (count - 1)) if count > 1 else math.nan, splits)


def positive_class(classes: Labels) -> int:
    """For F1, precision and recall: the label 1, as in scikit-learn, or else the later class."""
    return 0 if classes.tolist()[0] == 1 else 1


def _mean(held_out: Predictions, values: Labels) -> float:
    return float(held_out.task.weights @ values / held_out.task.weights.sum())


def _confusion(held_out: Predictions) -> Floats:
    """Weights by true class, then by predicted class."""
    task, size = held_out.task, held_out.task.n_groups
    cells = np.bincount(task.y * size + held_out.predicted, task.weights, size * size)
    return cells.astype(np.float64).reshape(size, size)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else 0.0


def _balanced_accuracy(held_out: Predictions) -> float:
    cells = _confusion(held_out)
    true = cells.sum(axis=1)
    return float((cells.diagonal()[true > 0] / true[true > 0]).mean())


def _f1_macro(held_out: Predictions) -> float:
    cells = _confusion(held_out)
    seen = cells.sum(axis=0) + cells.sum(axis=1)
    return float((2 * cells.diagonal()[seen > 0] / seen[seen > 0]).mean())


def _of_positives(weight_of_recall: float) -> Metric:
    """The harmonic mean of precision and recall: 0 gives the first, 1 the second, a half F1."""

    def metric(held_out: Predictions) -> float:
        cells, k = _confusion(held_out), positive_class(held_out.task.classes)
        return _share(
            cells[k, k],
            weight_of_recall * cells[k].sum() + (1 - weight_of_recall) * cells[:, k].sum(),
        )

    return metric


def _matthews(held_out: Predictions) -> float:
    cells = _confusion(held_out)
    cells /= cells.sum()
    true, predicted = cells.sum(axis=1), cells.sum(axis=0)
    variances = (1 - true @ true) * (1 - predicted @ predicted)
    return (
        float(cells.trace() - true @ predicted) / math.sqrt(variances) if variances > 1e-14 else 0.0
    )


def _roc_auc(held_out: Predictions) -> float:
    return _area_under_curve(held_out.scores, held_out.task.y == 1, held_out.task.weights)


def _area_under_curve(scores: Floats, is_positive: Mask, weights: Floats) -> float:
    level = np.unique(scores, return_inverse=True)[1]
    negative, positive = (
        np.bincount(level, weights * side) for side in (~is_positive, is_positive)
    )
    pairs = negative.sum() * positive.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else math.nan


def ranking(held_out: Predictions) -> float:
    """The mean ROC AUC of each class against the rest. NaN unless there are a few classes."""
    task = held_out.task
    if task.classes is None or task.n_groups > _MOST_RANKED_CLASSES:
        return math.nan
    if task.n_groups == 2:
        return _roc_auc(held_out)
    scores, tested = held_out.scores, np.unique(task.y)
    return float(
        np.mean([_area_under_curve(scores[:, k], task.y == k, task.weights) for k in tested])
    )


def _squared_error(held_out: Predictions) -> float:
    return _mean(held_out, (held_out.predicted - held_out.task.y) ** 2)


def _r2(held_out: Predictions) -> float:
    y = held_out.task.y
    if y.min() == y.max():
        return float(_squared_error(held_out) == 0) if len(y) > 1 else math.nan
    return 1 - _squared_error(held_out) / _mean(held_out, (y - _mean(held_out, y)) ** 2)


FOR_CLASSES: dict[str, Metric] = {
    "accuracy": _MeanOverRows(np.equal),
    "balanced_accuracy": _balanced_accuracy,
    "f1_macro": _f1_macro,
    "matthews_corrcoef": _matthews,
}
OF_POSITIVES: dict[str, Metric] = {
    "precision": _of_positives(0),
    "recall": _of_positives(1),
    "f1": _of_positives(0.5),
}
FOR_TWO_CLASSES: dict[str, Metric] = {**OF_POSITIVES, "roc_auc": _roc_auc}
FOR_NUMBERS: dict[str, Metric] = {
    "r2": _r2,
    "neg_mean_squared_error": _MeanOverRows(lambda y, predicted: -((predicted - y) ** 2)),
    "neg_root_mean_squared_error": lambda held_out: -math.sqrt(_squared_error(held_out)),
    "neg_mean_absolute_error": _MeanOverRows(lambda y, predicted: -np.abs(predicted - y)),
}
NAMES = {*FOR_CLASSES, *FOR_TWO_CLASSES, *FOR_NUMBERS}


def is_mean_over_rows(name: str) -> bool:
    """Whether the score is a mean over rows, and so means the same on a fold of any size."""
    return name == "accuracy" or name.startswith("neg_mean_")


def _averaged(metric: Metric) -> Metric:
    """The metric's mean over the outputs where it is defined. A fold may lack a rare label."""

    def mean(held_out: Predictions) -> float:
        task = held_out.task
        columns = zip(
            task.outputs, task.y.T, held_out.predicted.T, held_out.decisions.T, strict=True
        )
        scores = [
            metric(Predictions(replace(output, y=y), predicted, decisions[:, None]))
            for output, y, predicted, decisions in columns
        ]
        defined = [score for score in scores if not math.isnan(score)]
        return sum(defined) / len(defined) if defined else math.nan

    return mean


def _f1_micro(held_out: Predictions) -> float:
    y, predicted, weights = held_out.task.y, held_out.predicted, held_out.task.weights
    total = float(weights @ (y + predicted).sum(axis=1))
    return 2 * float(weights @ (y * predicted).sum(axis=1)) / total if total else 0.0


def _subset_accuracy(held_out: Predictions) -> float:
    is_right = (held_out.predicted == held_out.task.y).all(axis=1)
    return float(np.average(is_right, weights=held_out.task.weights))


_FOR_LABELS: dict[str, Metric] = {
    "f1_micro": _f1_micro,
    "f1_macro": _averaged(OF_POSITIVES["f1"]),
    "roc_auc": _averaged(FOR_TWO_CLASSES["roc_auc"]),
    "accuracy": _subset_accuracy,
}
_FOR_TARGETS = {name: _averaged(metric) for name, metric in FOR_NUMBERS.items()}


def metrics_for(task: Task) -> dict[str, Metric]:
    """By name, those of our metrics that are defined for the task."""
    if task.n_outputs > 1:
        return _FOR_TARGETS if task.outputs[0].classes is None else _FOR_LABELS
    if task.classes is None:
        return FOR_NUMBERS
    return FOR_CLASSES | (FOR_TWO_CLASSES if task.n_groups == 2 else {})


def best_threshold(held_out: Predictions, metric: Metric) -> float:
    """The best-scoring midpoint between decision values. Of equals, the one nearest to zero."""
    decisions = held_out.scores
    levels = np.unique(decisions)
    # Quantiles class by class, since a rare class would fall between those of all rows.
    shares = np.linspace(0, 1, _THRESHOLDS_PER_CLASS)
    marks = np.concatenate(
        [
            np.quantile(decisions[held_out.task.y == side], shares)
            for side in np.unique(held_out.task.y)
        ]
    )
    above = np.searchsorted(levels, marks)
    above = np.unique(np.r_[above, above + 1].clip(1, max(len(levels) - 1, 1)))
    candidates = [0.0, *((levels[above - 1] + levels[above]) / 2 if len(levels) > 1 else [])]
    return float(
        max(
            candidates,
            key=lambda level: (
                np.nan_to_num(metric(held_out.above(level)), nan=-np.inf),
                -abs(level),
            ),
        )
    )
