"""The point that a search is centred on, taken from the data so that its units do not matter."""

from typing import Any

import numpy as np

from svmtune.arrays import Features
from svmtune.kernels.catalogue import kernel_of
from svmtune.svm.regression import Regression
from svmtune.svm.settings import ClassWeight
from svmtune.svm.task import Task


def find_centre(kernel: Any, X: Features, task: Task, class_weight: ClassWeight) -> dict[str, Any]:
    """Typical rows get kernel values of about 1, and C and epsilon the target's size."""
    formula = kernel_of(kernel)
    weights = task.weights
    if not isinstance(task, Regression):
        weights = weights * task.class_weights(class_weight, np.arange(len(weights)))[task.y]
    if not 1e-200 < weights.mean() < 1e200:
        raise ValueError(
            f"The weights average {weights.mean():g}, which no C can make up for. Rescale them."
        )
    centre: dict[str, Any] = {
        "kernel": kernel,
        **formula.centre(X),
        "C": task.unit / formula.typical_value(X) / float(weights.mean()),
    }
    if isinstance(task, Regression):
        # Every row outside the tube pulls at full price, so the same C overfits sooner here.
        centre |= {"C": centre["C"] / 4, "epsilon": task.unit / 4}
    return centre
