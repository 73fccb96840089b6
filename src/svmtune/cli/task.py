"""Whether a target is classes or a quantity."""

from typing import Any

import numpy as np

from svmtune.arrays import Labels
from svmtune.cli.flags import flag
from svmtune.labels import is_text

TASKS = CLASSIFICATION, REGRESSION, OUTLIERS = "classification", "regression", "outliers"

_MOST_CLASSES = 50
# Counts and ages thin out to values that stand alone, as a set of classes seldom does.
_FEW_VALUES, _LONE_VALUES = 10, 3


def choose_task(task: str, y: Labels) -> str:
    if task not in (*TASKS, "auto"):
        raise ValueError(
            f"--task must be classification, regression, outliers or auto; got {task!r}."
        )
    if task == REGRESSION and is_text(y):
        raise ValueError(f"--task regression needs numbers, and the target has {str(y[0])!r}.")
    if task != "auto":
        return task
    return REGRESSION if _is_continuous(y) else CLASSIFICATION


def refuse_unless(needed: str, task: str, **given: Any) -> None:
    """An option that belongs to the other task is refused, since it would have no effect."""
    for name, value in given.items():
        if value and task != needed:
            this = "search for outliers" if task == OUTLIERS else task
            raise ValueError(
                f"{flag(name)} belongs to {needed}, and this is a {this}. Leave it out, or use "
                f"--task {needed}."
            )


def _is_continuous(y: Labels) -> bool:
    values, counts = np.unique(y, return_counts=True)
    if is_text(y) or len(values) <= 2:
        return False
    if (values != np.round(values)).any() or len(values) > _MOST_CLASSES:
        return True
    return len(values) > _FEW_VALUES and int(np.count_nonzero(counts == 1)) >= _LONE_VALUES
