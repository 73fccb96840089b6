"""Learning the learned kernel's distances from the labels.

Adam climbs the likelihood of small batches, so the cost does not grow with the rows. Random batches
show the broad trends, and batches of neighbours the detail that only all the rows would resolve.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.arrays import Floats, Indices, Mask
from svmtune.compiled import vectorised
from svmtune.features.likelihood import Slopes, slopes_at
from svmtune.workers import Workers

BINS = 16
# The prior's deviations: of a log weight about their mean, of a bin's log width about its
# feature's, and of the length of all that is mixed into one feature.
_WEIGHT_PRIOR, _BIN_PRIOR, _MIXING_PRIOR = 0.65, 0.45, 0.5
_MOMENTUM, _MEMORY = 0.8, 0.95
_AVERAGED_SHARE = 0.4
_LOG_LEVELS = np.log([2e-3, 30.0])


@dataclass(frozen=True)
class Schedule:
    steps: int = 45
    batch: int = 160
    rate: float = 0.3


@dataclass(frozen=True)
class Metric:
    """The parameters as one vector. Those of the bins and the mixing are in their prior's units."""

    point: Floats
    has_bins: Mask
    """For each feature. One with two values has no use for bins."""

    @cached_property
    def parts(self) -> list[Floats]:
        """Log signal and noise (2,), log weights (2, d), bins (d, BINS) and mixing (d, d)."""
        d = len(self.has_bins)
        levels, weights, bins, mixing = np.split(self.point, np.cumsum([2, 2 * d, d * BINS]))
        return [levels, weights.reshape(2, d), bins.reshape(d, BINS), mixing.reshape(d, d)]

    @cached_property
    def widths(self) -> Floats:
        """The length that the Laplacian sees across each bin of each feature's ranks."""
        _, weights, bins, _ = self.parts
        # Ranks from 0 to 1 have the variance 1 / 12.
        logs = np.where(self.has_bins[:, None], _BIN_PRIOR * bins + np.log(12) / 2, 0)
        return np.asarray(np.exp(logs + weights[0, :, None]) / BINS, np.float32)

    @cached_property
    def mixing(self) -> Floats:
        """The Matern sees `values @ mixing`."""
        own = np.diag(np.exp(self.parts[1][1] / 2))
        return np.asarray(own + self._mixing_units * self.parts[3], np.float32)

    def pull_of_prior(self) -> Floats:
        _, weights, bins, mixing = self.parts
        excess = (weights - weights.mean(axis=1, keepdims=True)) / _WEIGHT_PRIOR**2
        return np.concatenate([np.zeros(2), excess, bins, mixing], axis=None)

    def chained(self, of_levels: Floats, of_widths: Floats, of_mixing: Floats) -> Floats:
        """From derivatives by the levels, `widths` and `mixing` to those by `point`."""
        of_logs = of_widths * self.widths
        of_weights = [of_logs.sum(axis=1), (of_mixing * self.mixing).sum(axis=1) / 2]
        of_bins = _BIN_PRIOR * of_logs * self.has_bins[:, None]
        return np.concatenate(
            [of_levels, *of_weights, of_bins, of_mixing * self._mixing_units], axis=None
        )

    @cached_property
    def _mixing_units(self) -> Floats:
        """A feature is mixed into the others by its own weight, so an idle one stays out."""
        d = len(self.has_bins)
        units = np.exp(self.parts[1][1, :, None] / 2) * (_MIXING_PRIOR / np.sqrt(d))
        return np.asarray(units * (1 - np.eye(d)))


class Lesson:
    """Rows to learn a `Metric` from: ranks from 0 to 1 and standard values, (rows, features)."""

    def __init__(self, ranks: Floats, values: Floats, has_bins: Mask, task: Any) -> None:
        positions = (ranks * BINS).clip(0, BINS - 1e-4)
        self._bins = positions.astype(np.intp) + BINS * np.arange(ranks.shape[1])
        self._fractions = (positions % 1).astype(np.float32)
        self._ranks, self._values = (
            np.ascontiguousarray(view, np.float32) for view in (ranks, values)
        )
        self._has_bins, self._targets = has_bins, standard_targets(task)
        self._doubts = (task.weights.mean() / task.weights).clip(max=1e6).astype(np.float32)

    def start(self) -> Metric:
        """All features weigh the same, and typical rows are about half a unit apart."""
        d = len(self._has_bins)
        spreads = np.abs(self._ranks - self._ranks.mean(axis=0)).mean(axis=0)
        spreads *= np.where(self._has_bins, np.sqrt(12), 1)
        sizes = [3 * spreads.sum(), 4 * self._values.var(axis=0).sum()]
        weights = -np.log(np.maximum(sizes, 1e-3)).repeat(d)
        return Metric(np.r_[0.0, -1.5, weights, np.zeros(d * BINS + d * d)], self._has_bins)

    def learn(self, schedule: Schedule, workers: Workers, first_row: int = 0) -> Metric:
        """The mean of Adam's last points, which is steadier than any one of them."""
        metric, rng = self.start(), np.random.default_rng(0)
        rates = np.full(len(metric.point), schedule.rate)
        rates[-metric.mixing.size :] /= 2
        drift, squares, mean = np.zeros((3, len(rates)))
        for step in range(1, schedule.steps + 1):
            batches = _batches(self._ranks[first_row:], metric, schedule.batch, rng)
            gradient = self.gradient(metric, [first_row + rows for rows in batches], workers)
            drift += (1 - _MOMENTUM) * (gradient - drift)
            squares += (1 - _MEMORY) * (gradient**2 - squares)
            size = np.sqrt(squares / (1 - _MEMORY**step)) + 1e-8
            point = metric.point - rates * drift / (1 - _MOMENTUM**step) / size
            point[:2] = point[:2].clip(*_LOG_LEVELS)
            mean += (point - mean) / max(step - (1 - _AVERAGED_SHARE) * schedule.steps, 1)
            metric = Metric(point, self._has_bins)
        return Metric(mean, self._has_bins)

    def slopes(self, metric: Metric, rows: Indices) -> Slopes:
        signal, noise = np.exp(metric.parts[0]).tolist()
        widths, bins = metric.widths, self._bins[rows]
        starts = widths.cumsum(axis=1) - widths
        ranks = starts.take(bins) + self._fractions[rows] * widths.take(bins)
        values = self._values[rows] @ metric.mixing
        return slopes_at(ranks, values, self._targets[rows], signal, noise * self._doubts[rows])

    def gradient(self, metric: Metric, batches: list[Indices], workers: Workers) -> Floats:
        """Of the negative log posterior, as if all rows were like those of the batches."""
        workers.check()
        found = workers.map(lambda rows: self.slopes(metric, rows), batches)
        rows, shape = np.concatenate(batches), metric.widths.shape
        of_ranks = np.concatenate([each.ranks for each in found])
        whole, partial = (
            np.bincount(self._bins[rows].ravel(), slopes.ravel(), metric.widths.size).reshape(shape)
            for slopes in (of_ranks, of_ranks * self._fractions[rows])
        )
        gradient = metric.chained(
            np.sum([(each.log_signal, each.log_noise) for each in found], axis=0),
            # A wider bin moves its own rows in part, and those of all later bins in full.
            partial + whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1),
            self._values[rows].T @ np.concatenate([each.values for each in found]),
        )
        return gradient * (len(self._ranks) / len(rows)) + metric.pull_of_prior()


def _batches(ranks: Floats, metric: Metric, size: int, rng: np.random.Generator) -> list[Indices]:
    """Random rows, and the neighbours of a random row."""
    if len(ranks) <= size:
        return [np.arange(len(ranks))]
    distances = _distances(ranks, int(rng.integers(len(ranks))), metric.widths.sum(axis=1))
    near = np.flatnonzero(distances <= np.partition(distances, size)[size])
    return [
        rng.choice(len(ranks), size, replace=False),
        near[np.argsort(distances[near], kind="stable")[:size]],
    ]


@vectorised
def _distances(ranks: Floats, centre: int, weights: Floats) -> Floats:
    distances = np.empty(len(ranks), np.float32)
    for i in range(len(ranks)):
        total = np.float32(0)
        for k in range(len(weights)):
            total += weights[k] * abs(ranks[i, k] - ranks[centre, k])
        distances[i] = total
    return distances


def standard_targets(task: Any) -> Floats:
    """Of shape (rows, outputs), centred, and with a mean variance of 1. Classes are one-hot."""
    if task.classes is None:
        targets = task.y[:, None] / task.unit
    else:
        present = np.unique(task.y)
        targets = (task.y[:, None] == (present[1:] if len(present) == 2 else present)).astype(float)
    targets = targets - np.average(targets, axis=0, weights=task.weights)
    spread = np.sqrt(np.average(targets**2, axis=0, weights=task.weights).mean())
    return np.asarray(targets / (spread or 1.0), np.float32)
