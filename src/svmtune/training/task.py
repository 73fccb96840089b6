"""What is to be learned: the targets and their weights, and how they become quadratic programs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from svmtune.model.output import Calibration, Output, Values, calibrated_scores
from svmtune.model.transforms.scaling import Fences
from svmtune.runtime.arrays import Floats, Indices, Labels, Mask, Selection
from svmtune.solver.problem import Problem
from svmtune.training.params import ClassWeight, Params


@dataclass(frozen=True)
class Task(ABC):
    """Classes are its groups. Any other task has all rows in one group."""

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
    def n_problems(self) -> int:
        return self.n_outputs

    @property
    def is_paired(self) -> bool:
        """Whether each problem is of two groups' rows only."""
        return False

    @property
    def folds_share_matrix(self) -> bool:
        """Whether all problems of all folds can be held at once, and rescaled to start others."""
        return True

    @property
    def unit(self) -> float:
        """The size of a decision value that matters. C, epsilon and tol scale with it."""
        return 1.0

    @property
    def wild(self) -> Mask:
        """The rows whose target is too far from the others to be believed."""
        return np.zeros(len(self.y), dtype=bool)

    @property
    def targets(self) -> Floats:
        """The decision values that least squares aim at, of shape (rows, problems)."""
        return np.column_stack([output.y for output in self.outputs])

    @property
    def uneven_weights(self) -> Floats | None:
        return self.weights if self.weights.min() < self.weights.max() else None

    def take(self, rows: Selection) -> Self:
        return type(self)(self.y[rows], self.weights[rows], self.classes)

    def wild_value(self, row: int) -> float:
        return float(self.y[row])

    def guess(self) -> Floats:
        """The decision values of a model that sees no features, unless there are classes."""
        return np.atleast_1d(np.average(self.y, axis=0, weights=self.weights))

    def row_weights(self, class_weight: ClassWeight, rows: Indices) -> Floats:
        """What C is multiplied by for each of these rows, in a model that is trained on them."""
        return self.weights[rows]

    def with_fixed_weights(self, params: Params, totals: Floats | None = None) -> Params:
        """The parameters with "balanced" worked out, on these rows or from the groups' `totals`."""
        return params

    def preferences(self, params: Params) -> Floats | None:
        """What a calibrated model adds to each class's log-probability before it chooses one."""
        return None

    def centre(self, C: float) -> dict[str, float]:
        """Where a search for the task's own parameters begins, given a neutral C."""
        return {"C": C}

    def with_class_scheme(self, params: Params) -> "Task":
        """The same targets, split into the problems that `multi_class` calls for."""
        return self

    def problems(self, rows: Indices, params: Params) -> list[Problem]:
        """The quadratic programs of training on `rows`, one for each decision value."""
        return [self.problem(number, rows, params) for number in range(self.n_problems)]

    def condensed(self, decisions: Floats) -> Floats:
        """What a cross-validation keeps of a model's decisions on these rows."""
        return decisions

    def scores(self, decisions: Floats) -> Floats:
        """What `decision_function` would give."""
        return decisions if self.n_outputs > 1 else decisions[:, 0]

    def calibration(self, decisions: Floats) -> Calibration:
        """The decisions must come from models that did not see these rows."""
        return Calibration.fit(decisions, self.y, self.weights, self.n_groups)

    def calibrated_scores(self, logs: Floats, preferences: Floats | None) -> Floats:
        """What `decision_function` would give, from the logarithms of the probabilities."""
        return calibrated_scores(logs, preferences)

    @abstractmethod
    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        """One of the `problems`."""

    @abstractmethod
    def predict(self, decisions: Floats) -> Labels:
        """From decision values, (rows, pairs), to values like `y`."""

    @abstractmethod
    def loss(self, decisions: Floats) -> float:
        """A smooth measure of how far these decision values are from `y`."""

    @abstractmethod
    def output(self, params: Params, calibration: Calibration | None) -> Output:
        """The last step of a model that is trained on all rows."""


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

    def problem(self, number: int, rows: Indices, params: Params) -> Problem:
        """A row's first variable pulls the function up to its tube, and its second one down."""
        y, box, zero = self.y[rows], params.C * self.weights[rows], np.zeros(len(rows))
        target = _interleaved(y - params.epsilon, y + params.epsilon)
        return Problem(rows.repeat(2), target, _interleaved(zero, -box), _interleaved(box, zero))

    def predict(self, decisions: Floats) -> Floats:
        return decisions[:, 0]

    def loss(self, decisions: Floats) -> float:
        return float(np.abs(decisions[:, 0] - self.y).mean() / self.unit)

    def output(self, params: Params, calibration: Calibration | None) -> Values:
        return Values()


def deviation(y: Floats, weights: Floats | None = None) -> float:
    """The standard deviation or, if that is zero, the values' size, or else 1."""
    size = float(np.abs(y).max())
    if y.min() == y.max():
        return size or 1.0
    errors = y / size - np.average(y / size, weights=weights)  # The squares might overflow.
    return math.sqrt(np.average(errors**2, weights=weights)) * size or 1.0


def _interleaved(first: Floats, second: Floats) -> Floats:
    return np.column_stack([first, second]).ravel()
