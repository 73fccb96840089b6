"""The tasks in which nu fixes the multipliers' sum, as a share of the largest that it could be.

So nu is an upper bound on the share of rows beyond the margin, and a lower bound on the share
that are support vectors.
"""

from dataclasses import replace

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.solver.problem import Problem
from svmtune.svm.calibration import Calibration
from svmtune.svm.classes import Classification
from svmtune.svm.output import Inliers
from svmtune.svm.pairs import pairs_of
from svmtune.svm.params import ClassWeight, Params
from svmtune.svm.task import Regression, Task


class _WithTotal(Task):
    """A shared matrix is centred and in float32, and rescaling a solution changes its sum."""

    @property
    def folds_share_matrix(self) -> bool:
        return False

    def posed(self, params: Params) -> Task:
        return self


class NuClassification(_WithTotal, Classification):
    """The margin's width is left to the solver, and each class carries half of the sum."""

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        return _with_free_margin(super().problem(number, rows, replace(params, C=1.0)), params.nu)

    def largest_nu(self, class_weight: ClassWeight) -> tuple[float, Indices]:
        """Beyond it, one class is too small for its half. Also gives that pair of classes."""
        weights = self.row_weights(class_weight, np.arange(len(self.y)))
        sizes = np.bincount(self.y, weights)
        pairs = np.column_stack(pairs_of(len(sizes)))
        limits = 2 * sizes[pairs].min(axis=1) / sizes[pairs].sum(axis=1)
        return float(limits.min()), pairs[limits.argmin()]


def _with_free_margin(pair: Problem, nu: float) -> Problem:
    above, below = float(pair.upper.sum()), float(-pair.lower.sum())
    if not (above and below):  # A fold may lack a class.
        return pair
    # A fold may also hold slightly less of a class than nu needs.
    total = min(nu * (above + below) / 2, above, below)
    return replace(pair, target=np.zeros_like(pair.target), total=total, is_scale_free=True)


class NuRegression(_WithTotal, Regression):
    """The tube's width is left to the solver."""

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        tube = super().problem(number, rows, replace(params, epsilon=0.0))
        return replace(tube, total=params.nu * float(tube.upper.sum()) / 2)


class OneClass(_WithTotal):
    """A boundary around most of the rows. Each row's `y` is 1, as it is taken to be an inlier."""

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        box, zero = self.weights[rows], np.zeros(len(rows))
        return Problem(rows, zero, zero, box, total=params.nu * float(box.sum()))

    def predict(self, decisions: Floats) -> Indices:
        return Inliers().predict(decisions)

    def loss(self, decisions: Floats) -> float:
        return float(np.maximum(-decisions, 0).mean())

    def output(self, params: Params, calibration: Calibration | None) -> Inliers:
        return Inliers()
