"""What a search shows to be odd in the data itself: wild values, and a skewed target."""

from collections.abc import Iterator, Sequence

import numpy as np

from svmtune.arrays import Floats
from svmtune.diagnostics import Diagnostic
from svmtune.features.columns import dense_columns
from svmtune.features.fences import Fences
from svmtune.features.transform import Transform
from svmtune.svm.data import Data
from svmtune.svm.predictions import Predictions
from svmtune.svm.task import Task

# A natural tail sometimes passes a fence too, but seldom by this many times the fences' distance.
_FAR_PAST = 10
_SKEWED = 1.5
_LARGE_RELATIVE_ERROR = 0.25


def diagnose_wild_values(data: Data, transforms: Sequence[Transform]) -> Iterator[Diagnostic]:
    if (wild := np.flatnonzero(data.task.wild)).size:
        yield Diagnostic(
            "wild_targets",
            f"The target has outliers in {len(wild)} of its rows, such as "
            f"{data.task.wild_value(wild[0]):g} in row {data.rows[wild[0]]} (counting from 0). "
            "They were trained on, but left out of the score. Correct or remove them if they are "
            "errors or codes.",
        )
    for fences in (step for step in transforms if isinstance(step, Fences)):
        values = dense_columns(data.X, fences.columns)
        past = np.abs(values - values.clip(fences.low, fences.high)) / (fences.high - fences.low)
        if found := [
            f"{values[past[:, k].argmax(), k]:g} in {data.name_of(fences.columns[k])}"
            for k in np.flatnonzero(past.max(axis=0) > _FAR_PAST)
        ]:
            more = f", and those in {len(found) - 3} more columns" * (len(found) > 3)
            yield Diagnostic(
                "wild_values",
                f"Outliers that would flatten their columns were clipped: {', '.join(found[:3])}"
                f"{more}. If they are errors or codes for a missing value, make them gaps.",
            )


def is_skewed(task: Task) -> bool:
    """Whether the target is positive, with a long upper tail that its logarithm lacks."""
    y = task.y[~task.wild]
    if task.classes is not None or task.y.min() <= 0 or y.min() == y.max():
        return False
    return _skewness(y) > max(_SKEWED, 2 * abs(_skewness(np.log(y))))


def diagnose_skew(held_out: Predictions) -> Iterator[Diagnostic]:
    if is_skewed(held_out.task):
        error = np.abs(held_out.predicted / held_out.task.y - 1).mean()
        if error > _LARGE_RELATIVE_ERROR and held_out.predicted.min() < held_out.task.y.min() / 2:
            yield Diagnostic(
                "skewed_target",
                f"The target is skewed, so the largest values steer the model, and it is "
                f'{error:.0%} off on average. effort="thorough" also tries its logarithm.',
            )


def _skewness(values: Floats) -> float:
    return float((((values - values.mean()) / values.std()) ** 3).mean())
