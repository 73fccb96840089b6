"""The tasks besides one regression: classes, the nu problems, and several outputs.

A nu problem fixes the sum of the variables, in place of the margin's or the tube's width. So nu is
an upper bound on the share of rows beyond the margin, and a lower bound on the share that are
support vectors.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from svmtune.model.function import pairs_of
from svmtune.model.output import (
    BestClass,
    Calibration,
    Classes,
    Indicators,
    Inliers,
    Sigmoids,
    Softmax,
    Targets,
    class_scores,
    own_pairs,
    vote,
)
from svmtune.runtime.arrays import Floats, Indices, Mask, Selection
from svmtune.solver.problem import Problem
from svmtune.training.params import ClassWeight, Params
from svmtune.training.task import Regression, Task

# With more classes, the pairs' variables and decisions outweigh the kernel matrix.
_MOST_CLASSES_SHARING = 32

NO_AND_YES = np.array([0, 1])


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
        return self.n_groups <= _MOST_CLASSES_SHARING

    @property
    def targets(self) -> Floats:
        sides = np.where(self.y[:, None] == np.arange(self.n_groups), 1.0, -1.0)
        return sides[:, 1:] if self.n_groups == 2 else sides

    def row_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        return self.weights[rows] * self.class_weights(class_weight, rows)[self.y[rows]]

    def with_class_scheme(self, params: Params) -> Task:
        kind = Classification
        if (params.multi_class == "ovr" or params.least_squares) and self.n_groups > 2:
            kind = OneVersusRest
        elif self.n_groups > _MOST_CLASSES_SHARING and not params.probability:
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
        return _balancing_weights(np.bincount(self.y[rows], self.weights[rows], len(self.classes)))

    def with_fixed_weights(self, params: Params, totals: Floats | None = None) -> Params:
        if params.class_weight != "balanced":
            return params
        weights = _balancing_weights(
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
        pairs, is_second = own_pairs(self.y, self.n_groups)
        own = np.take_along_axis(decisions, pairs, 1)
        return np.asarray(np.maximum(1 - np.where(is_second, own, -own), 0).sum(axis=1))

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
        return float(np.maximum(1 - self.targets * decisions, 0).sum() / len(self.y))

    def output(self, params: Params, calibration: Calibration | None) -> Classes:
        return BestClass(**vars(super().output(params, calibration)))


def margin_problem(rows: Indices, is_positive: Mask, boxes: Floats) -> Problem:
    lower, upper = np.where(is_positive, 0.0, -boxes), np.where(is_positive, boxes, 0.0)
    return Problem(rows, np.where(is_positive, 1.0, -1.0), lower, upper)


def _balancing_weights(totals: NDArray[Any]) -> Floats:
    return np.asarray(totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf))


class _WithTotal(Task):
    """A nu problem. Each fold is fitted alone, since rescaling a solution would change its sum."""

    @property
    def folds_share_matrix(self) -> bool:
        return False

    def with_class_scheme(self, params: Params) -> Task:
        return self


class NuClassification(_WithTotal, Classification):
    """The margin's width is left to the solver, and each class carries half of the sum."""

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        return _with_free_margin(super().problem(number, rows, replace(params, C=1.0)), params.nu)

    def largest_nu(self, class_weight: ClassWeight) -> tuple[float, Indices]:
        """The largest nu for which each class can carry its half, and the pair that limits it."""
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


@dataclass(frozen=True)
class _SeveralOutputs(Task):
    """`y` and the decisions have the shape (rows, outputs)."""

    def take(self, rows: Selection) -> Self:
        return replace(self, y=self.y[rows], weights=self.weights[rows])

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        return self.outputs[number].problem(0, rows, params)

    def row_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        return np.asarray(
            np.mean([each.row_weights(class_weight, rows) for each in self.outputs], 0)
        )


class MultiLabel(_SeveralOutputs):
    """Each row has any number of the labels, and `y` is 1 where it has one."""

    default_score = "f1_micro"
    why_unbounded = Classification.why_unbounded

    @cached_property
    def outputs(self) -> list[Task]:
        return [Classification(column, self.weights, NO_AND_YES) for column in self.y.T]

    @property
    def targets(self) -> Floats:
        return 2.0 * self.y - 1

    def guess(self) -> Floats:
        return super().guess() - 0.5

    def predict(self, decisions: Floats) -> Indices:
        return Indicators(self.n_outputs).predict(decisions)

    def loss(self, decisions: Floats) -> float:
        return float(np.maximum(1 - self.targets * decisions, 0).mean())

    def preferences(self, params: Params) -> Floats | None:
        pairs = [output.preferences(params) for output in self.outputs]
        shifts = np.array([0.0 if pair is None else pair[1] - pair[0] for pair in pairs])
        return shifts if shifts.any() else None

    def calibration(self, decisions: Floats) -> Sigmoids:
        return Sigmoids.fit(decisions, self.y, self.weights, 2)

    def calibrated_scores(self, logs: Floats, preferences: Floats | None) -> Floats:
        log_odds = logs - np.log((-np.expm1(logs)).clip(1e-300))
        return np.asarray(log_odds if preferences is None else log_odds + preferences)

    def output(self, params: Params, calibration: Calibration | None) -> Indicators:
        if not isinstance(calibration, Sigmoids):
            return Indicators(self.n_outputs)
        return Indicators(self.n_outputs, calibration, self.preferences(params))


@dataclass(frozen=True)
class MultiTarget(_SeveralOutputs):
    """Each target is learned in its own unit, so that one C and one epsilon can suit all."""

    units: Floats = field(kw_only=True)
    """Of shape (outputs,). A subset of the rows keeps the units of all rows."""

    default_score = "r2"
    why_unbounded = Regression.why_unbounded

    @cached_property
    def outputs(self) -> list[Task]:
        return [Regression(column, self.weights) for column in (self.y / self.units).T]

    @cached_property
    def wild(self) -> Mask:
        return np.asarray(np.any([output.wild for output in self.outputs], axis=0))

    def wild_value(self, row: int) -> float:
        return float(self.y[row, np.argmax([output.wild[row] for output in self.outputs])])

    def centre(self, C: float) -> dict[str, float]:
        return self.outputs[0].centre(C)

    def guess(self) -> Floats:
        return super().guess() / self.units

    def predict(self, decisions: Floats) -> Floats:
        return Targets(self.units).predict(decisions)

    def loss(self, decisions: Floats) -> float:
        return float(np.abs(decisions - self.y / self.units).mean())

    def output(self, params: Params, calibration: Calibration | None) -> Targets:
        return Targets(self.units)
