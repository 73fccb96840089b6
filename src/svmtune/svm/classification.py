"""Classification as one quadratic program for each pair of classes, and as their vote.

Pairs run (0, 1), (0, 2) ... (1, 2) ..., and a positive decision favours the pair's second class.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from svmtune.arrays import Floats, Indices, Labels
from svmtune.solver.problem import Problem
from svmtune.svm.output import vote
from svmtune.svm.settings import ClassWeight, Settings


@dataclass(frozen=True)
class Classification:
    classes: Labels
    y: Indices
    """Each row's position in `classes`."""
    weights: Floats

    unit = 1.0
    """The size of a decision value that matters."""

    @property
    def n_groups(self) -> int:
        return len(self.classes)

    @property
    def groups(self) -> Indices:
        """The group that each row's coefficients are stored with."""
        return self.y

    def take(self, rows: Indices) -> "Classification":
        return replace(self, y=self.y[rows], weights=self.weights[rows])

    def problems(self, rows: Indices, settings: Settings) -> list[Problem]:
        """The problems of training on `rows`. Balanced class weights see those rows only."""
        codes = self.y[rows]
        weights = self.weights[rows] * self.class_weights(settings.class_weight, rows)[codes]
        problems = []
        for first, second in combinations(range(len(self.classes)), 2):
            members = ((codes == first) | (codes == second)) & (weights > 0)
            is_second, box = codes[members] == second, settings.C * weights[members]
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

    def predict(self, decisions: Floats) -> Indices:
        return vote(decisions, len(self.classes))

    def loss(self, decisions: Floats) -> float:
        """The mean hinge loss of the rows, over the pairs that each belongs to."""
        pairs = np.array(list(combinations(range(len(self.classes)), 2)))
        codes = self.y[:, None]
        sides = (codes == pairs[:, 1]).astype(np.float64) - (codes == pairs[:, 0])
        return float(np.maximum(np.abs(sides) - sides * decisions, 0).sum() / len(codes))


def check_class_weight(class_weight: Any, labels: Labels) -> None:
    """Refuse weights that are negative, or that are meant for a class spelled in another way."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be None, "balanced" or a dict; got {class_weight!r}.')
    known = labels.tolist()
    strangers = [label for label in class_weight if label not in known]
    if strangers and any(label not in class_weight for label in known):
        raise ValueError(f"class_weight names {strangers}, but the classes are {known}.")
    for label, weight in class_weight.items():
        if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
            raise ValueError(
                f"The class_weight of {label!r} must be a number >= 0; got {weight!r}."
            )
