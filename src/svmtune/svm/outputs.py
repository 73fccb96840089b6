"""Tasks with several outputs. Each is one more problem on the same kernel matrix."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from svmtune.arrays import Floats, Indices, Mask
from svmtune.solver.problem import Problem
from svmtune.svm.calibration import Calibration
from svmtune.svm.classes import Classification
from svmtune.svm.output import Indicators, Targets
from svmtune.svm.params import ClassWeight, Params
from svmtune.svm.task import Regression, Task

NO_AND_YES = np.array([0, 1])


@dataclass(frozen=True)
class _SeveralOutputs(Task):
    """`y` and the decisions have the shape (rows, outputs)."""

    def take(self, rows: Any) -> Self:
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

    def guess(self) -> Floats:
        return super().guess() - 0.5

    def predict(self, decisions: Floats) -> Indices:
        return Indicators(self.n_outputs).predict(decisions)

    def loss(self, decisions: Floats) -> float:
        return float(np.maximum(1 - (2 * self.y - 1) * decisions, 0).mean())

    def output(self, params: Params, calibration: Calibration | None) -> Indicators:
        return Indicators(self.n_outputs)


@dataclass(frozen=True)
class MultiTarget(_SeveralOutputs):
    """Each target is learned in its own unit, so that one C and one epsilon can suit all."""

    units: Floats = field(kw_only=True)
    """Of shape (outputs,). A part of the rows keeps those of the whole."""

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
