"""What is to be learned: the targets and their weights, and how they become quadratic programs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from svmtune.arrays import Floats, Indices, Labels, Mask
from svmtune.features.fences import Fences
from svmtune.solver.problem import Problem
from svmtune.svm.calibration import Calibration
from svmtune.svm.output import Classes, Output, Values, vote
from svmtune.svm.params import ClassWeight, Params


@dataclass(frozen=True)
class Task(ABC):
    y: Labels
    """Of shape (rows,): numbers, or each row's position in `classes`."""
    weights: Floats
    classes: Any = None
    """The labels, or None if the targets are not classes."""

    default_score: ClassVar[str]
    why_unbounded: ClassVar[str]
    """What to tell the user if an infinite C has no solution with the `{kernel}` kernel."""

    @property
    def n_outputs(self) -> int:
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    @property
    def outputs(self) -> "list[Task]":
        """One task for each column, if `y` has several."""
        return [self]

    @property
    def n_groups(self) -> int:
        return 1

    @property
    def groups(self) -> Indices:
        """The group that each row's coefficients are stored with."""
        return np.zeros(len(self.y), dtype=np.intp)

    @property
    def unit(self) -> float:
        """The size of a decision value that matters. C, epsilon and tol scale with it."""
        return 1.0

    @property
    def wild(self) -> Mask:
        """The rows whose target is too far from the others to be believed."""
        return np.zeros(len(self.y), dtype=bool)

    @property
    def uneven_weights(self) -> Floats | None:
        return self.weights if self.weights.min() < self.weights.max() else None

    def take(self, rows: Any) -> Self:
        return type(self)(self.y[rows], self.weights[rows], self.classes)

    def wild_value(self, row: int) -> float:
        return float(self.y[row])

    def guess(self) -> Floats:
        """The decision values of a model that sees no features, unless there are classes."""
        return np.atleast_1d(np.average(self.y, axis=0, weights=self.weights))

    def row_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        """What C is multiplied by for each of these rows, in a model that is trained on them."""
        return self.weights[rows]

    def preferences(self, params: Params) -> Floats | None:
        """What a calibrated model adds to each class's log-probability before it chooses one."""
        return None

    def centre(self, C: float) -> dict[str, float]:
        """Where a search for the task's own parameters begins, given a neutral C."""
        return {"C": C}

    @abstractmethod
    def problems(self, rows: Indices, params: Params) -> list[Problem]:
        """The quadratic programs of training on `rows`, one for each decision value."""

    @abstractmethod
    def predict(self, decisions: Floats) -> Labels:
        """From decision values, (rows, pairs), to values like `y`."""

    @abstractmethod
    def loss(self, decisions: Floats) -> float:
        """A smooth measure of how far these decision values are from `y`."""

    @abstractmethod
    def output(self, params: Params, calibration: Calibration | None) -> Output:
        """The last step of a model that is trained on all rows."""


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

    def row_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        return self.weights[rows] * self.class_weights(class_weight, rows)[self.y[rows]]

    def problems(self, rows: Indices, params: Params) -> list[Problem]:
        codes, weights = self.y[rows], self.row_weights(params.class_weight, rows)
        problems = []
        for first, second in combinations(range(len(self.classes)), 2):
            members = ((codes == first) | (codes == second)) & (weights > 0)
            is_second, box = codes[members] == second, params.C * weights[members]
            target = np.where(is_second, 1.0, -1.0)
            lower, upper = np.where(is_second, 0.0, -box), np.where(is_second, box, 0.0)
            problems.append(Problem(rows[members], target, lower, upper))
        return problems

    def class_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        if class_weight is None:
            return np.ones(len(self.classes))
        if isinstance(class_weight, Mapping):
            return np.array(
                [float(class_weight.get(label, 1.0)) for label in self.classes.tolist()]
            )
        totals = np.bincount(self.y[rows], self.weights[rows], minlength=len(self.classes))
        return np.asarray(totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf))

    def preferences(self, params: Params) -> Floats | None:
        weights = self.class_weights(params.class_weight, np.arange(len(self.y)))
        logs = np.log(weights.clip(1e-300))
        logs[1] -= params.threshold
        return logs if logs.min() < logs.max() else None

    def predict(self, decisions: Floats) -> Indices:
        return vote(decisions, len(self.classes))

    def loss(self, decisions: Floats) -> float:
        """The mean hinge loss of the rows, over the pairs that each belongs to."""
        pairs = np.array(list(combinations(range(len(self.classes)), 2)))
        codes = self.y[:, None]
        sides = (codes == pairs[:, 1]).astype(np.float64) - (codes == pairs[:, 0])
        return float(np.maximum(np.abs(sides) - sides * decisions, 0).sum() / len(codes))

    def output(self, params: Params, calibration: Calibration | None) -> Classes:
        weights = self.class_weights(params.class_weight, np.arange(len(self.y)))
        preferences = self.preferences(params) if calibration else None
        return Classes(self.classes, weights, calibration, preferences)


class Regression(Task):
    """Epsilon-insensitive regression, as one quadratic program with two variables for each row."""

    default_score = "r2"
    why_unbounded = (
        "No function of the {kernel} kernel is within epsilon of every row. Use a finite C."
    )

    @cached_property
    def wild(self) -> Mask:
        column = self.y[:, None]
        return np.asarray(Fences.fit(column).apply(column)[:, 0] != self.y)

    @cached_property
    def unit(self) -> float:
        believed = self.take(~self.wild)
        return deviation(believed.y, believed.uneven_weights)

    def centre(self, C: float) -> dict[str, float]:
        # Every row outside the tube pulls with the whole of C, so the same C overfits sooner here.
        return {"C": C / 4, "epsilon": self.unit / 4}

    def problems(self, rows: Indices, params: Params) -> list[Problem]:
        """A row's first variable pulls the function up to its tube, and its second one down."""
        y, box, zero = self.y[rows], params.C * self.weights[rows], np.zeros(len(rows))
        target = _interleaved(y - params.epsilon, y + params.epsilon)
        return [Problem(rows.repeat(2), target, _interleaved(zero, -box), _interleaved(box, zero))]

    def predict(self, decisions: Floats) -> Floats:
        return decisions[:, 0]

    def loss(self, decisions: Floats) -> float:
        return float(np.abs(decisions[:, 0] - self.y).mean() / self.unit)

    def output(self, params: Params, calibration: Calibration | None) -> Values:
        return Values(params.log_target)


def deviation(y: Floats, weights: Floats | None = None) -> float:
    """The standard deviation or, if that is zero, the values' size, or else 1."""
    size = float(np.abs(y).max())
    if y.min() == y.max():
        return size or 1.0
    errors = y / size - np.average(y / size, weights=weights)  # The squares might overflow.
    return math.sqrt(np.average(errors**2, weights=weights)) * size or 1.0


def _interleaved(first: Floats, second: Floats) -> Floats:
    return np.column_stack([first, second]).ravel()
