"""Scoring and diagnosing a task with several outputs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from svmtune.runtime.arrays import Floats, Labels, Mask
from svmtune.runtime.messages import Diagnostic
from svmtune.training.data import Data
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task

Metric = Callable[[Predictions], float]

_THRESHOLDS_PER_CLASS = 100
_MOST_RANKED_CLASSES = 10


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
    true, said = cells.sum(axis=1), cells.sum(axis=0)
    variances = (1 - true @ true) * (1 - said @ said)
    return float(cells.trace() - true @ said) / math.sqrt(variances) if variances > 1e-14 else 0.0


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
    "accuracy": lambda held_out: _mean(held_out, held_out.predicted == held_out.task.y),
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
    "neg_mean_squared_error": lambda held_out: -_squared_error(held_out),
    "neg_root_mean_squared_error": lambda held_out: -math.sqrt(_squared_error(held_out)),
    "neg_mean_absolute_error": lambda held_out: (
        -_mean(held_out, np.abs(held_out.predicted - held_out.task.y))
    ),
}
NAMES = {*FOR_CLASSES, *FOR_TWO_CLASSES, *FOR_NUMBERS}


def is_mean_over_rows(name: str) -> bool:
    """Such a score means the same on a fold of any size."""
    return name == "accuracy" or name.startswith("neg_mean_")


def best_threshold(held_out: Predictions, metric: Metric) -> float:
    """Halfway between neighbouring decision values. Of equals, the one nearest to zero."""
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


def _averaged(metric: Metric) -> Metric:
    """Over the outputs that it is defined for. A fold may have no row with some rare label."""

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
    named = float(weights @ (y + predicted).sum(axis=1))
    return 2 * float(weights @ (y * predicted).sum(axis=1)) / named if named else 0.0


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
    return _FOR_TARGETS if task.outputs[0].classes is None else _FOR_LABELS


def diagnose_rare_labels(data: Data) -> Iterator[Diagnostic]:
    """The other labels can still steer the search, so these do not end it."""
    n_folds = max(len(data.splits), 2)
    rare = [
        f"label {place} is {side} in {count} row{'s' * (count != 1)}"
        for place, output in enumerate(data.task.outputs)
        if output.classes is not None
        for side, count in zip((0, 1), np.bincount(output.y, minlength=2).tolist(), strict=True)
        if count < n_folds
    ]
    if rare:
        more = f", and {len(rare) - 3} more are as rare" * (len(rare) > 3)
        yield Diagnostic(
            "rare_labels",
            f"Some labels have too few rows to be learned and tested. Counting from 0, "
            f"{', '.join(rare[:3])}{more}. Collect more rows, or leave those labels out.",
        )
