"""The tasks of telling classes apart: pair by pair, or each class against the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmtune.arrays import Floats, Indices, Mask
from svmtune.solver.problem import Problem
from svmtune.svm.calibration import Calibration, Softmax
from svmtune.svm.output import BestClass, Classes, class_scores, vote
from svmtune.svm.pairs import pair_number, pairs_of
from svmtune.svm.params import ClassWeight, Params
from svmtune.svm.task import Task

# With more classes, the pairs' variables and decisions outweigh the kernel matrix.
_FEW = 32


class Classification(Task):
    """One quadratic program for each pair of classes, in the order that `Classes` describes."""

    default_score = "accuracy"
    why_unbounded = (
        "The classes are not separable with the {kernel} kernel, so there is no hard margin. Use "
        "a finite C, or scale the features if the margin is only too thin to compute."
    )

    @property
    def n_groups(self) -> int:
        return len(self.classes)

    @property
    def groups(self) -> Indices:
        return self.y

    @property
    def n_problems(self) -> int:
        return self.n_groups * (self.n_groups - 1) // 2

    @property
    def is_paired(self) -> bool:
        return True

    @property
    def folds_share_matrix(self) -> bool:
        return self.n_groups <= _FEW

    def row_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        return self.weights[rows] * self.class_weights(class_weight, rows)[self.y[rows]]

    def posed(self, params: Params) -> Task:
        kind = Classification
        if params.multi_class == "ovr" and self.n_groups > 2:
            kind = OneVersusRest
        elif self.n_groups > _FEW and not params.probability:
            kind = ManyPairs
        return kind(self.y, self.weights, self.classes)

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        codes, weights = self.y[rows], self.row_weights(params.class_weight, rows)
        first, second = (side[number] for side in pairs_of(self.n_groups))
        members = ((codes == first) | (codes == second)) & (weights > 0)
        return margin_problem(rows[members], codes[members] == second, params.C * weights[members])

    def class_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        if class_weight is None:
            return np.ones(len(self.classes))
        if isinstance(class_weight, Mapping):
            return np.array(
                [float(class_weight.get(label, 1.0)) for label in self.classes.tolist()]
            )
        return _evening(np.bincount(self.y[rows], self.weights[rows], len(self.classes)))

    def with_fixed_weights(self, params: Params, totals: Floats | None = None) -> Params:
        if params.class_weight != "balanced":
            return params
        weights = _evening(
            np.bincount(self.y, self.weights, self.n_groups) if totals is None else totals
        )
        by_label = dict(zip(self.classes.tolist(), weights.tolist(), strict=True))
        return params.at({"class_weight": by_label})

    def preferences(self, params: Params) -> Floats | None:
        weights = self.class_weights(params.class_weight, np.arange(len(self.y)))
        logs = np.log(weights.clip(1e-300))
        logs[1] -= params.threshold
        return logs if logs.min() < logs.max() else None

    def predict(self, decisions: Floats) -> Indices:
        return vote(decisions, len(self.classes))

    def scores(self, decisions: Floats) -> Floats:
        return class_scores(decisions, self.n_groups)

    def loss(self, decisions: Floats) -> float:
        return float(self._hinges(decisions).mean())

    def _hinges(self, decisions: Floats) -> Floats:
        """Each row's hinge loss, summed over the pairs that it belongs to."""
        if self.n_groups == 2:
            return np.asarray(np.maximum(1 - (2 * self.y - 1) * decisions[:, 0], 0))
        others = np.arange(self.n_groups - 1) + (np.arange(self.n_groups - 1) >= self.y[:, None])
        own = np.take_along_axis(decisions, pair_number(self.y[:, None], others, self.n_groups), 1)
        return np.asarray(np.maximum(1 - np.sign(self.y[:, None] - others) * own, 0).sum(axis=1))

    def output(self, params: Params, calibration: Calibration | None) -> Classes:
        weights = self.class_weights(params.class_weight, np.arange(len(self.y)))
        preferences = self.preferences(params) if calibration else None
        return Classes(self.classes, weights, calibration, preferences)


class ManyPairs(Classification):
    """A held-out row keeps its classes' scores and then its hinge loss, in place of all pairs."""

    def condensed(self, decisions: Floats) -> Floats:
        return np.column_stack([super().scores(decisions), self._hinges(decisions)])

    def scores(self, decisions: Floats) -> Floats:
        return decisions[:, :-1]

    def predict(self, decisions: Floats) -> Indices:
        return np.asarray(self.scores(decisions).round().argmax(axis=1))  # The votes alone.

    def loss(self, decisions: Floats) -> float:
        return float(decisions[:, -1].mean())


class OneVersusRest(Classification):
    """One quadratic program for each class, all on every row."""

    @property
    def n_problems(self) -> int:
        return self.n_groups

    @property
    def is_paired(self) -> bool:
        return False

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        boxes = params.C * self.row_weights(params.class_weight, rows)
        return margin_problem(rows, self.y[rows] == number, boxes)

    def predict(self, decisions: Floats) -> Indices:
        return np.asarray(decisions.argmax(axis=1))

    def scores(self, decisions: Floats) -> Floats:
        return decisions

    def calibration(self, decisions: Floats) -> Calibration:
        return Softmax.fit(decisions, self.y, self.weights, self.n_groups)

    def loss(self, decisions: Floats) -> float:
        sides = np.where(self.y[:, None] == np.arange(self.n_groups), 1.0, -1.0)
        return float(np.maximum(1 - sides * decisions, 0).sum() / len(self.y))

    def output(self, params: Params, calibration: Calibration | None) -> Classes:
        return BestClass(**vars(super().output(params, calibration)))


def margin_problem(rows: Indices, is_positive: Mask, boxes: Floats) -> Problem:
    lower, upper = np.where(is_positive, 0.0, -boxes), np.where(is_positive, boxes, 0.0)
    return Problem(rows, np.where(is_positive, 1.0, -1.0), lower, upper)


def _evening(totals: Any) -> Floats:
    return np.asarray(totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf))
