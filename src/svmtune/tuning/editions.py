"""Resuming a checkpoint under the rules that it began with.

The first edition scaled by plain means and deviations, dealt copied rows into different folds,
scored wild targets, and had no learned kernel. Its scores cannot be mixed with today's.
"""

from dataclasses import replace

import numpy as np

from svmtune.arrays import Mask
from svmtune.svm.data import Data
from svmtune.svm.task import Regression, deviation

EDITION = 2


def as_in_first_edition(data: Data) -> Data:
    task = data.task
    is_regression = task.classes is None and task.n_outputs == 1
    return replace(data, task=_Credulous(task.y, task.weights)) if is_regression else data


class _Credulous(Regression):
    @property
    def wild(self) -> Mask:
        return np.zeros(len(self.y), dtype=bool)

    @property
    def unit(self) -> float:
        return deviation(self.y)
