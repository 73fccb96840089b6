"""Scoring and diagnosing a task with several outputs."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmtune.diagnostics import Diagnostic
from svmtune.svm.data import Data
from svmtune.svm.predictions import Predictions
from svmtune.svm.task import Task
from svmtune.tuning import metrics
from svmtune.tuning.metrics import Metric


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
    "f1_macro": _averaged(metrics.OF_POSITIVES["f1"]),
    "roc_auc": _averaged(metrics.FOR_TWO_CLASSES["roc_auc"]),
    "accuracy": _subset_accuracy,
}
_FOR_TARGETS = {name: _averaged(metric) for name, metric in metrics.FOR_NUMBERS.items()}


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
