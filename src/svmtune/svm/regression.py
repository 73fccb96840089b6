"""Epsilon-insensitive regression as one quadratic program with two variables for each row."""

from dataclasses import dataclass

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.solver.problem import Problem
from svmtune.svm.settings import Settings


@dataclass(frozen=True)
class Regression:
    y: Floats
    weights: Floats

    classes = None
    n_groups = 1

    @property
    def groups(self) -> Indices:
        return np.zeros(len(self.y), dtype=np.intp)

    @property
    def unit(self) -> float:
        """The target's spread. Multiplying C, epsilon and tol by it is the same as scaling y."""
        size = float(np.abs(self.y).max())
        return (float((self.y / size).std()) * size if self.y.min() < self.y.max() else size) or 1.0

    def take(self, rows: Indices) -> "Regression":
        return Regression(self.y[rows], self.weights[rows])

    def problems(self, rows: Indices, settings: Settings) -> list[Problem]:
        """A row's first variable pulls the function up to its tube, and its second one down."""
        y, box, zero = self.y[rows], settings.C * self.weights[rows], np.zeros(len(rows))
        target = _interleaved(y - settings.epsilon, y + settings.epsilon)
        return [Problem(rows.repeat(2), target, _interleaved(zero, -box), _interleaved(box, zero))]

    def predict(self, decisions: Floats) -> Floats:
        return decisions[:, 0]

    def loss(self, decisions: Floats) -> float:
        return float(np.abs(decisions[:, 0] - self.y).mean() / self.unit)


def _interleaved(first: Floats, second: Floats) -> Floats:
    return np.column_stack([first, second]).ravel()
