"""The last step of a model: from decision values to what its user asked for.

Pairs of classes run (0, 1), (0, 2) ... (1, 2) ..., and a positive decision favours a pair's second
class. `decisions` always has the shape (rows, pairs), and any other output counts as one pair.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.model.function import pair_number, pairs_of
from svmtune.runtime.arrays import Floats, Indices, Labels, Mask, deferred

_optimize = deferred("scipy.optimize")

_NEWTON_STEPS = 50
_CHANCES_PER_CHUNK = 2**18
# Coupling needs every pair to leave the other class some chance.
LEAST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Calibration:
    """A pair's log-odds for its second class are `slope * decision + offset`."""

    slopes: Floats
    offsets: Floats

    @classmethod
    def fit(cls, decisions: Floats, y: Indices, weights: Floats, n_classes: int) -> "Calibration":
        """`decisions`, of shape (rows, pairs), must come from models that did not see the rows."""
        pairs, is_second = own_pairs(y, n_classes)
        own = np.take_along_axis(decisions, pairs, axis=1)
        # Platt's smoothing adds one pseudo-row to each class, shared here among the class's pairs.
        smoothing = 1 / (n_classes - 1)
        return cls(*_platt(pairs, own, is_second, weights, smoothing, decisions.shape[1]))

    def log_probabilities(self, decisions: Floats, n_classes: int) -> Floats:
        """The logarithm of each class's probability, of shape (rows, classes)."""
        # Rounded, so that log-odds too small to move a probability off one half are zero.
        log_odds = np.round(decisions * self.slopes + self.offsets, 12)
        if n_classes == 2:
            return np.asarray(-np.logaddexp(0, log_odds * [1, -1]))
        chances = _logistic(log_odds).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        chunks = np.array_split(chances, chances.size // _CHANCES_PER_CHUNK + 1)
        return np.concatenate([np.log(_coupled(chunk, n_classes)) for chunk in chunks])


class Softmax(Calibration):
    """Calibrates one decision value for each class, with a shared slope and an offset for each."""

    @classmethod
    def fit(cls, decisions: Floats, y: Indices, weights: Floats, n_classes: int) -> "Softmax":
        rows, weights = np.arange(len(y)), weights / weights.mean()
        spread = float(decisions.std(axis=1).mean()) or 1.0
        # As in Platt's targets, a little smoothing keeps the slope finite.
        smoothing = 1 / (len(y) + 2)
        targets = np.full(decisions.shape, smoothing / n_classes)
        targets[rows, y] += 1 - smoothing

        def loss(point: Floats) -> tuple[float, Floats]:
            logs = normalised(point[0] / spread * decisions + point[1:])
            errors = weights[:, None] * (np.exp(logs) - targets)
            slopes = np.r_[np.vdot(errors, decisions) / spread, errors.sum(axis=0) + point[1:]]
            return float(point[1:] @ point[1:] / 2 - weights @ (targets * logs).sum(axis=1)), slopes

        bounds = [(0, None), *[(None, None)] * n_classes]
        point = _optimize.minimize(loss, np.zeros(n_classes + 1), jac=True, bounds=bounds).x
        return cls(np.full(n_classes, point[0] / spread), point[1:])

    def log_probabilities(self, decisions: Floats, n_classes: int) -> Floats:
        return normalised(decisions * self.slopes + self.offsets)


class Sigmoids(Calibration):
    """Calibrates each of several labels on its own. `y` has a column of 0 and 1 for each."""

    @classmethod
    def fit(cls, decisions: Floats, y: Indices, weights: Floats, n_classes: int) -> "Sigmoids":
        labels = np.broadcast_to(np.arange(y.shape[1]), y.shape)
        return cls(*_platt(labels, decisions, y == 1, weights, 1.0, y.shape[1]))

    def log_odds(self, decisions: Floats) -> Floats:
        return np.round(decisions * self.slopes + self.offsets, 12)

    def log_probabilities(self, decisions: Floats, n_classes: int) -> Floats:
        """The logarithm of the probability that a row has each label."""
        return np.asarray(-np.logaddexp(0, -self.log_odds(decisions)))


def own_pairs(y: Indices, n_classes: int) -> tuple[Indices, Mask]:
    """The pairs of each row's class, (rows, classes - 1), and whether it is their second."""
    others = np.arange(n_classes - 1) + (np.arange(n_classes - 1) >= y[:, None])
    return pair_number(y[:, None], others, n_classes), y[:, None] > others


def calibrated_scores(log_probabilities: Floats, preferences: Floats | None) -> Floats:
    """A `decision_function` of the probabilities: for two classes, the log-odds."""
    logs = log_probabilities if preferences is None else log_probabilities + preferences
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


def _platt(
    owners: Indices,
    decisions: Floats,
    is_second: Mask,
    weights: Floats,
    smoothing: float,
    count: int,
) -> tuple[Floats, Floats]:
    """The slopes and offsets of `count` logistic regressions, all by one Newton iteration.

    `owners` says which of them each of the `decisions`, (rows, any), belongs to. The targets are
    moved just off 0 and 1, which keeps the slopes finite.
    """
    weights = weights.repeat(owners.shape[1])
    owners, decisions, is_second = owners.ravel(), decisions.ravel(), is_second.ravel()

    def sums(values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(owners, values, count), np.float64)

    n_second, n_first = sums(is_second), sums(~is_second)
    wrong = smoothing / (np.where(is_second, n_second[owners], n_first[owners]) + 2 * smoothing)
    target, weights = np.where(is_second, 1 - wrong, wrong), weights / sums(weights)[owners]
    offsets = np.log((sums(weights * target) + 1e-300) / (sums(weights * (1 - target)) + 1e-300))
    sizes = (n_first + n_second).clip(1)
    means = sums(decisions) / sizes
    spreads = np.sqrt(sums((decisions - means[owners]) ** 2) / sizes).clip(1e-12)
    standard, slopes = (decisions - means[owners]) / spreads[owners], np.zeros(count)
    # Never fit a falling sigmoid: it would reverse the classifier because of noise.
    rises = sums(weights * standard * (target - _logistic(offsets)[owners])) > 0
    is_open = rises & (spreads > 1e-12)

    def losses(slopes: Floats, offsets: Floats) -> Floats:
        log_odds = slopes[owners] * standard + offsets[owners]
        return sums(weights * (np.logaddexp(0, log_odds) - target * log_odds))

    loss = losses(slopes, offsets)
    for _ in range(_NEWTON_STEPS):
        fitted = _logistic(slopes[owners] * standard + offsets[owners])
        errors, curves = weights * (fitted - target), weights * fitted * (1 - fitted)
        gradient = np.column_stack([sums(errors * standard), sums(errors)])
        moments = np.column_stack([sums(curves * standard**power) for power in (2, 1, 0)])
        hessians = moments[:, [[0, 1], [1, 2]]] + 1e-12 * np.eye(2)
        steps = np.linalg.solve(hessians, gradient[..., None])[..., 0]
        is_open &= (steps * gradient).sum(axis=1) >= 1e-12
        if not is_open.any():
            break
        steps[~is_open] = 0
        while ((tried := losses(slopes - steps[:, 0], offsets - steps[:, 1])) > loss).any():
            steps[tried > loss] /= 2
        slopes, offsets, loss = slopes - steps[:, 0], offsets - steps[:, 1], tried
    return slopes / spreads, offsets - slopes / spreads * means


def _coupled(for_second: Floats, n_classes: int) -> Floats:
    """The second method of Wu, Lin and Weng: minimise the sum of (r_ji p_i - r_ij p_j)^2."""
    first, second = np.triu_indices(n_classes, 1)
    classes = np.arange(n_classes)
    beats = np.zeros((len(for_second), n_classes, n_classes))
    beats[:, first, second], beats[:, second, first] = 1 - for_second, for_second
    system = -beats * beats.transpose(0, 2, 1)
    system[:, classes, classes] = (beats**2).sum(axis=1)
    # Adding a constant makes it definite, and only rescales the solution under sum(p) = 1.
    solution = np.linalg.solve(system + 1, np.ones((len(for_second), n_classes, 1)))[..., 0].clip(
        1e-15
    )
    return np.asarray(solution / solution.sum(axis=1, keepdims=True))


def normalised(logs: Floats) -> Floats:
    """The logarithm of each row's softmax."""
    logs = logs - logs.max(axis=1, keepdims=True)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=1, keepdims=True)))


def _logistic(log_odds: Any) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


@dataclass(frozen=True)
class Values:
    is_logarithm: bool = False
    """Whether the decisions are the logarithms of the values."""
    low: float = -np.inf
    high: float = np.inf

    @property
    def is_bounded(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    def predict(self, decisions: Floats) -> Floats:
        values = np.exp(decisions[:, 0]) if self.is_logarithm else decisions[:, 0]
        return values.clip(self.low, self.high) if self.is_bounded else values


@dataclass(frozen=True)
class Inliers:
    def predict(self, decisions: Floats) -> Indices:
        """1 for a row on or inside the boundary, and -1 for an outlier."""
        return np.where(decisions[:, 0] >= 0, 1, -1)


@dataclass(frozen=True)
class Indicators:
    count: int
    calibration: Sigmoids | None = None
    preferences: Floats | None = None
    """Class weights and a threshold, as what they add to each label's log-odds."""

    def predict(self, decisions: Floats) -> Indices:
        """1 where a row has a label, and otherwise 0."""
        return (self.scores(decisions) > 0).astype(np.intp)

    def scores(self, decisions: Floats) -> Floats:
        """The decisions or, if they are calibrated, the log-odds."""
        if self.calibration is None:
            return decisions
        log_odds = self.calibration.log_odds(decisions)
        return log_odds if self.preferences is None else log_odds + self.preferences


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
        """A score for each class, of shape (rows, classes), or (rows,) for two classes."""
        if self.calibration is None:
            return class_scores(decisions, len(self.labels))
        logs = self.calibration.log_probabilities(decisions, len(self.labels))
        return calibrated_scores(logs, self.preferences)

    def pair_scores(self, decisions: Floats) -> Floats:
        """A score for each pair. As in scikit-learn, a positive one favours the first class."""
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
    confidence = sum_by_class(-decisions, decisions, n_classes)
    return np.asarray(_votes(decisions, n_classes) + confidence / (3 * (np.abs(confidence) + 1)))


def _differences(scores: Floats) -> Floats:
    first, second = pairs_of(scores.shape[1])
    return scores[:, first] - scores[:, second]


def _votes(decisions: Floats, n_classes: int) -> Floats:
    for_second = np.asfortranarray(decisions > 0, np.float32)
    return sum_by_class(1 - for_second, for_second, n_classes)


def sum_by_class(for_first: Floats, for_second: Floats, n_classes: int) -> Floats:
    """From two values for each pair, (rows, pairs), to each class's total, (rows, classes)."""
    totals, start = np.zeros((n_classes, len(for_first)), for_first.dtype), 0
    for first in range(n_classes - 1):
        pairs = slice(start, start + n_classes - 1 - first)
        totals[first] += for_first.T[pairs].sum(axis=0)
        totals[first + 1 :] += for_second.T[pairs]
        start = pairs.stop
    return totals.T
