"""The last step of a model: from decision values to what its user asked for.

Pairs of classes run (0, 1), (0, 2) ... (1, 2) ..., and a positive decision favours a pair's second
class. `decisions` always has the shape (rows, pairs), and any other output counts as one pair.
"""

from dataclasses import dataclass

import numpy as np

from svmtune.arrays import Floats, Indices, Labels
from svmtune.svm.calibration import Calibration, calibrated_scores
from svmtune.svm.pairs import pairs_of


@dataclass(frozen=True)
class Values:
    is_logarithm: bool = False
    """Whether the decisions are the logarithms of the values."""

    def predict(self, decisions: Floats) -> Floats:
        return np.exp(decisions[:, 0]) if self.is_logarithm else decisions[:, 0]


@dataclass(frozen=True)
class Inliers:
    def predict(self, decisions: Floats) -> Indices:
        """1 for a row on or inside the boundary, and -1 for an outlier."""
        return np.where(decisions[:, 0] >= 0, 1, -1)


@dataclass(frozen=True)
class Indicators:
    count: int

    def predict(self, decisions: Floats) -> Indices:
        """1 where a row has a label, and otherwise 0."""
        return (decisions > 0).astype(np.intp)


@dataclass(frozen=True)
class Targets:
    units: Floats
    """What a decision value of 1 stands for in each of several targets."""

    def predict(self, decisions: Floats) -> Floats:
        return decisions * self.units


@dataclass(frozen=True)
class Classes:
    labels: Labels
    weights: Floats
    """What C was multiplied by for each class."""
    calibration: Calibration | None = None
    preferences: Floats | None = None
    """Class weights and a threshold, as what they add to log-probabilities to choose a class."""

    def predict(self, decisions: Floats, *, break_ties: bool = False) -> Labels:
        """The label with the best score if calibrated, and otherwise with the most pairs won."""
        n_classes = len(self.labels)
        if not (self.calibration or break_ties):
            return self.labels[vote(decisions, n_classes)]
        return self.labels[best_class(self.scores(decisions))]

    def scores(self, decisions: Floats) -> Floats:
        """Of shape (rows, classes), or (rows,) for two classes."""
        if self.calibration is None:
            return class_scores(decisions, len(self.labels))
        logs = self.calibration.log_probabilities(decisions, len(self.labels))
        return calibrated_scores(logs, self.preferences)

    def pair_scores(self, decisions: Floats) -> Floats:
        """Of shape (rows, pairs). As in scikit-learn, a positive one favours the first class."""
        return _differences(self.scores(decisions)) if self.calibration else -decisions


class BestClass(Classes):
    """Its decisions have a column for each class, which was trained against the rest."""

    def predict(self, decisions: Floats, *, break_ties: bool = False) -> Labels:
        return super().predict(decisions, break_ties=True)

    def scores(self, decisions: Floats) -> Floats:
        return super().scores(decisions) if self.calibration else decisions

    def pair_scores(self, decisions: Floats) -> Floats:
        return _differences(self.scores(decisions))


Output = Classes | Values | Inliers | Indicators | Targets


def vote(decisions: Floats, n_classes: int) -> Indices:
    """The class that wins the most pairs. Ties go to the earlier class."""
    if n_classes == 2:
        return (decisions[:, 0] > 0).astype(np.intp)
    return np.asarray(_votes(decisions, n_classes).argmax(axis=1))


def best_class(scores: Floats) -> Indices:
    """From scores of shape (rows, classes), or (rows,) for two classes."""
    return np.asarray((scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1))


def class_scores(decisions: Floats, n_classes: int) -> Floats:
    """scikit-learn's `decision_function`: votes, plus a confidence too small to outweigh one."""
    if n_classes == 2:
        return decisions[:, 0]
    confidence = _sum_by_class(-decisions, decisions, n_classes)
    return np.asarray(_votes(decisions, n_classes) + confidence / (3 * (np.abs(confidence) + 1)))


def _differences(scores: Floats) -> Floats:
    first, second = pairs_of(scores.shape[1])
    return scores[:, first] - scores[:, second]


def _votes(decisions: Floats, n_classes: int) -> Floats:
    for_second = np.ascontiguousarray((decisions > 0).T).T
    return _sum_by_class(~for_second, for_second, n_classes)


def _sum_by_class(for_first: Labels, for_second: Labels, n_classes: int) -> Floats:
    """From two values for each pair, (rows, pairs), to each class's total, (rows, classes)."""
    totals, start = np.zeros((n_classes, len(for_first))), 0
    for first in range(n_classes - 1):
        pairs = slice(start, start + n_classes - 1 - first)
        totals[first] += for_first.T[pairs].sum(axis=0)
        totals[first + 1 :] += for_second.T[pairs]
        start = pairs.stop
    return totals.T
