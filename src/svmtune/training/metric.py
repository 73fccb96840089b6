"""Fits the learned kernel's `Embedding` to the labels, by a Gaussian process's likelihood.

The targets have the covariance `signal * m + noise`, where m is the mean of a Laplacian kernel on
the rows' ranks and a Matern kernel on their values.

Adam climbs the likelihood of small batches, so the cost does not grow with the rows. Random batches
show the broad trends, and batches of neighbours the detail that only all the rows would resolve.
Within a batch all arrays are float32, and have the rows along their last axis.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from svmtune.model.transforms import dense_columns, interpolated
from svmtune.model.transforms.ranks import Embedding, knots_of
from svmtune.model.transforms.scaling import ColumnSummary, Fences
from svmtune.runtime.arrays import Features, Floats, Indices, Mask
from svmtune.runtime.compiled import brief, inner, vectorised
from svmtune.runtime.threads import Workers
from svmtune.solver.formulas import expm1
from svmtune.training.data import TrainingRows
from svmtune.training.importances import importances
from svmtune.training.task import Task

_FEATURES_ALWAYS_ALLOWED, _MOST_FEATURES = 100, 400
_MOST_CELLS, _ROWS_FOR_KNOTS = 2**23, 16_000

BINS = 16
# The prior's deviations: of a log weight about their mean, of a bin's log width about its
# feature's, and of the length of all that is mixed into one feature.
_WEIGHT_PRIOR, _BIN_PRIOR, _MIXING_PRIOR = 0.65, 0.45, 0.5
_MOMENTUM, _MEMORY = 0.8, 0.95
_AVERAGED_SHARE = 0.4
# With fewer features, a batch is over before another thread has woken.
_WORTH_A_THREAD = 16
_LOG_LEVELS = np.log([2e-3, 30.0])

_RUN = 32  # A triangle's rows are taken in whole runs, so that their loops have no scalar tails.


def fit_embedding(X: Features, most_rows: int, examples: TrainingRows) -> Embedding:
    """Learned on at most `most_rows` rows. Of very many features, the most important are kept."""
    believed = np.flatnonzero(~examples.task.wild)
    most_rows = min(most_rows, max(_MOST_CELLS // min(X.shape[1], _MOST_FEATURES), 4000))
    rows = np.sort(np.random.default_rng(0).permutation(believed)[:most_rows])
    columns = np.flatnonzero(ColumnSummary.of(X[rows]).varies())
    if len(columns) > (most := min(_MOST_FEATURES, max(len(rows), _FEATURES_ALWAYS_ALLOWED))):
        order = np.argsort(-importances(examples)[columns], kind="stable")
        columns = np.sort(columns[order[:most]])
    columns = columns if len(columns) else np.zeros(1, np.int64)
    even, learner = even_embedding(X[rows], columns, examples.task.take(rows))
    metric = learner.learn(examples.workers)
    log_signal, log_noise = metric.parts[0]
    examples.memo["signal to noise"] = np.exp(log_signal - log_noise)

    edges = np.pad(metric.widths.cumsum(axis=1, dtype=np.float64), [(0, 0), (1, 0)])
    evenly = np.broadcast_to(np.linspace(0, 1, edges.shape[1]), edges.shape)
    ranks = np.ascontiguousarray(interpolated(even.ranks.T, evenly, edges).T)
    return replace(even, ranks=ranks, mixing=metric.mixing.astype(np.float64))


def even_embedding(X: Features, columns: Indices, task: Task) -> tuple[Embedding, "MetricLearner"]:
    """The embedding before learning, and a learner on its rows.

    Its ranks go from 0 to 1, and its values have unit variance. In a column of two values, they
    lie 1 apart in both.
    """
    some = slice(None, None, X.shape[0] // _ROWS_FOR_KNOTS + 1)
    chosen, weights = dense_columns(X[some], columns), task.take(some).uneven_weights
    summary = ColumnSummary.of(Fences.fit(chosen).apply(chosen), weights)
    two_valued = summary.two_valued()
    values, ranks = knots_of(chosen)
    values[two_valued] = np.linspace(summary.low, summary.high, ranks.shape[1]).T[two_valued]
    ranks[two_valued] = np.linspace(0, 1, ranks.shape[1])
    spread = np.where(two_valued, summary.high - summary.low, summary.deviation)
    spread[spread == 0] = 1.0
    even = Embedding(columns, values, ranks, summary.mean, spread, np.eye(len(columns)))
    return even, MetricLearner(*even.ranks_and_values(X), ~two_valued, task)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float

    @classmethod
    def for_rows(cls, n_rows: int) -> "Schedule":
        """More rows get more steps, since they pull the weights further from the prior."""
        steps = min(max(round(math.sqrt(n_rows)), 20), 45)
        return cls(steps, batch=128 if n_rows <= 3000 else 160, rate=min(13.5 / steps, 0.55))


@dataclass(frozen=True)
class Metric:
    """The parameters as one vector. Those of the bins and the mixing are in their prior's units."""

    point: Floats
    has_bins: Mask
    """For each feature, whether it has more than two values."""

    @cached_property
    def parts(self) -> list[Floats]:
        """Log signal and noise (2,), log weights (2, d), bins (d, BINS) and mixing (d, d)."""
        d, point = len(self.has_bins), self.point
        weights, bins, mixing = point[2 : 2 + 2 * d], point[2 + 2 * d : -d * d], point[-d * d :]
        return [point[:2], weights.reshape(2, d), bins.reshape(d, BINS), mixing.reshape(d, d)]

    @cached_property
    def widths(self) -> Floats:
        """The length that the Laplacian sees across each bin of each feature's ranks."""
        _, weights, bins, _ = self.parts
        # Ranks from 0 to 1 have the variance 1 / 12.
        logs = self.has_bins[:, None] * (_BIN_PRIOR * bins + math.log(12) / 2)
        return np.asarray(np.exp(logs + weights[0, :, None]) / BINS, np.float32)

    @cached_property
    def mixing(self) -> Floats:
        """The Matern sees `values @ mixing`."""
        mixing = np.asarray(self._mixing_units * self.parts[3], np.float32)
        np.fill_diagonal(mixing, np.exp(self.parts[1][1] / 2))
        return mixing

    def pull_of_prior(self) -> Floats:
        _, weights, bins, mixing = self.parts
        excess = (weights - weights.sum(axis=1, keepdims=True) / len(bins)) / _WEIGHT_PRIOR**2
        return np.concatenate([np.zeros(2, np.float32), excess, bins, mixing], axis=None)

    def chained(self, of_levels: Floats, of_widths: Floats, of_mixing: Floats) -> Floats:
        """From derivatives by the levels, `widths` and `mixing` to those by `point`."""
        of_logs = of_widths * self.widths
        of_weights = [of_logs.sum(axis=1), (of_mixing * self.mixing).sum(axis=1) / 2]
        of_bins = _BIN_PRIOR * of_logs * self.has_bins[:, None]
        of_mixing = of_mixing * self._mixing_units
        np.fill_diagonal(of_mixing, 0)
        parts = [of_levels, *of_weights, of_bins, of_mixing]
        return np.concatenate(parts, axis=None, dtype=np.float32)

    @cached_property
    def _mixing_units(self) -> Floats:
        """A feature is mixed into the others by its own weight, so an idle one stays out."""
        share = _MIXING_PRIOR / math.sqrt(len(self.has_bins))
        return np.asarray(np.exp(self.parts[1][1, :, None] / 2) * share)


class _Rows(NamedTuple):
    ranks: Floats
    values: Floats
    """Both are of shape (rows, features)."""
    targets: Floats
    noise_scales: Floats


class MetricLearner:
    """Learns a `Metric` from ranks from 0 to 1 and standard values, of shape (rows, features).

    A step is a few compiled calls, so that the folds' threads seldom wait for the GIL.
    """

    def __init__(self, ranks: Floats, values: Floats, has_bins: Mask, task: Task) -> None:
        noise_scales = (task.weights.mean() / task.weights).clip(max=1e6)
        arrays = ranks, values, standard_targets(task), noise_scales
        self._rows = _Rows(*(np.ascontiguousarray(array, np.float32) for array in arrays))
        self._has_bins = has_bins

    def start(self) -> Metric:
        """All features weigh the same, and typical rows are about half a unit apart."""
        d, (ranks, values, *_) = len(self._has_bins), self._rows
        spreads = np.abs(ranks - ranks.mean(axis=0)).mean(axis=0)
        spreads *= np.where(self._has_bins, np.sqrt(12), 1)
        sizes = [3 * spreads.sum(), 4 * values.var(axis=0).sum()]
        weights = -np.log(np.maximum(sizes, 1e-3)).repeat(d)
        point = np.r_[0.0, -1.5, weights, np.zeros(d * BINS + d * d)]
        return Metric(point.astype(np.float32), self._has_bins)

    def learn(self, workers: Workers) -> Metric:
        """The mean of Adam's last points, which is steadier than any one of them."""
        schedule = Schedule.for_rows(len(self._rows.ranks))
        metric, rng = self.start(), np.random.default_rng(0)
        rates = np.full_like(metric.point, schedule.rate)
        rates[-metric.mixing.size :] /= 2
        drift, squares, mean = np.zeros((3, len(rates)), np.float32)
        for step in range(1, schedule.steps + 1):
            gradient = self.gradient(metric, self._batches(metric, schedule.batch, rng), workers)
            point = _adam_step(metric.point, gradient, drift, squares, rates, step)
            point[:2] = point[:2].clip(*_LOG_LEVELS)
            if (count := step - (1 - _AVERAGED_SHARE) * schedule.steps) > 0:
                mean += (point - mean) / max(count, 1)
            metric = Metric(point, self._has_bins)
        return Metric(mean, self._has_bins)

    def gradient(self, metric: Metric, batches: list[Indices], workers: Workers) -> Floats:
        """The negative log posterior's gradient, as if all rows were like those of the batches."""
        workers.check()
        parameters = np.exp(metric.parts[0], dtype=np.float32), metric.widths, metric.mixing
        found = workers.map(
            lambda batch: _batch_slopes(self._rows, batch, *parameters),
            batches,
            serial=len(self._has_bins) < _WORTH_A_THREAD,
        )
        gradient = metric.chained(*(reduce(np.add, slopes) for slopes in zip(*found, strict=True)))
        return gradient * (len(self._rows.ranks) / sum(map(len, batches))) + metric.pull_of_prior()

    def _batches(self, metric: Metric, size: int, rng: np.random.Generator) -> list[Indices]:
        """Random rows, and the neighbours of a random row. A few rows are all one batch."""
        if len(ranks := self._rows.ranks) <= 1.5 * size:
            return [np.arange(len(ranks))]
        near = _neighbours(ranks, int(rng.integers(len(ranks))), metric.widths.sum(axis=1), size)
        return [rng.choice(len(ranks), size, replace=False), near]


@vectorised
def _batch_slopes(
    rows: _Rows, batch: Indices, levels: Floats, widths: Floats, mixing: Floats
) -> tuple[Floats, Floats, Floats]:
    """The derivatives of a batch's negative log likelihood by the log levels, widths and mixing."""
    even, values = _transposed(rows.ranks, batch), _transposed(rows.values, batch)
    ranks, noises = np.zeros_like(even), np.empty(len(batch), np.float32)
    for i in range(len(batch)):
        noises[i] = levels[1] * rows.noise_scales[batch[i]]
    for feature in range(len(widths)):
        for place in range(BINS):
            for i in range(len(batch)):
                ranks[feature, i] += widths[feature, place] * _passed(even[feature, i], place)
    features = np.arange(len(mixing))
    mixed = _product(_transposed(mixing, features), values)

    targets = _transposed(rows.targets, batch)
    of_ranks, of_mixed, of_signal, of_noise = _likelihood_slopes(
        ranks, mixed, targets, levels[0], noises
    )
    of_widths = np.empty_like(widths)
    for feature in range(len(widths)):
        for place in range(BINS):
            total = np.float32(0)
            for i in range(len(batch)):
                total += of_ranks[feature, i] * _passed(even[feature, i], place)
            of_widths[feature, place] = total
    of_levels = np.empty(2, np.float32)
    of_levels[0], of_levels[1] = of_signal, of_noise
    return of_levels, of_widths, _product(values, _transposed(of_mixed, features))


@inner
@vectorised
def _passed(rank: np.float32, place: int) -> np.float32:
    """The share of a bin that lies below a rank."""
    return min(max(rank * np.float32(BINS) - np.float32(place), np.float32(0)), np.float32(1))


@inner
@vectorised
def _transposed(matrix: Floats, rows: Indices) -> Floats:
    found = np.empty((matrix.shape[1], len(rows)), np.float32)
    for i in range(len(rows)):
        for k in range(len(found)):
            found[k, i] = matrix[rows[i], k]
    return found


@vectorised
def _neighbours(ranks: Floats, centre: int, weights: Floats, count: int) -> Indices:
    """The rows nearest to one of them. Of equally near ones, the first."""
    nearest, distances = np.zeros(count, np.int64), np.empty(count, np.float32)
    distances.fill(np.inf)
    for i in range(len(ranks)):
        distance, place = np.float32(0), count - 1
        for k in range(len(weights)):
            distance += weights[k] * abs(ranks[i, k] - ranks[centre, k])
        if distance < distances[place]:
            while place and distance < distances[place - 1]:
                nearest[place], distances[place] = nearest[place - 1], distances[place - 1]
                place -= 1
            nearest[place], distances[place] = i, distance
    return nearest


@brief
@vectorised
def _adam_step(
    point: Floats, gradient: Floats, drift: Floats, squares: Floats, rates: Floats, step: int
) -> Floats:
    """The next point. It updates the running means `drift` and `squares`."""
    moved = np.empty_like(point)
    drift_bias, square_bias = 1 - _MOMENTUM**step, 1 - _MEMORY**step
    for k in range(len(point)):
        drift[k] += (1 - _MOMENTUM) * (gradient[k] - drift[k])
        squares[k] += (1 - _MEMORY) * (gradient[k] * gradient[k] - squares[k])
        size = np.sqrt(squares[k] / square_bias) + 1e-8
        moved[k] = point[k] - rates[k] * drift[k] / (drift_bias * size)
    return moved


def standard_targets(task: Task) -> Floats:
    """Centred targets, (rows, outputs), with a mean variance of 1. Classes are one-hot."""
    if task.n_outputs > 1:
        return np.hstack([standard_targets(output) for output in task.outputs])
    if task.classes is None:
        targets = task.y[:, None] / task.unit
    else:
        present = np.unique(task.y)
        targets = (task.y[:, None] == (present[1:] if len(present) == 2 else present)).astype(float)
    targets = targets - np.average(targets, axis=0, weights=task.weights)
    spread = np.sqrt(np.average(targets**2, axis=0, weights=task.weights).mean())
    return np.asarray(targets / (spread or 1.0), np.float32)


@vectorised
def _likelihood_slopes(
    ranks: Floats, values: Floats, targets: Floats, signal: np.float32, noises: Floats
) -> tuple[Floats, Floats, float, float]:
    """The derivatives of the negative log likelihood, for one output on average.

    They are by the ranks, the values, and the logarithms of the signal and the noise.
    """
    covariance, by_sum, by_square = _covariance(ranks, values, signal)
    slope, size = _inverse(covariance, noises), len(noises)
    if not len(slope):  # Rounding outweighs the noise, so only more noise can help.
        return np.zeros_like(ranks), np.zeros_like(values), 0.0, -float(size)
    solved, of_signal, of_noise = _product(targets, slope), 0.0, 0.0

    # The derivative along any change dK is sum(slope * dK) / 2, over both triangles.
    for i in range(size):
        for output in range(len(solved)):
            own = solved[output, i] / np.float32(len(solved))
            for k in range(_through(i, size)):
                slope[i, k] -= own * solved[output, k]
        total = np.float32(0)
        for k in range(_through(i, size)):
            total += slope[i, k] * covariance[i, k]
            by_sum[i, k] *= slope[i, k]
            by_square[i, k] *= slope[i, k]
        of_signal += total - signal * slope[i, i] / 2
        of_noise += noises[i] * slope[i, i] / 2
    of_ranks, of_values = _pulls(ranks, values, by_sum, by_square)
    return of_ranks, of_values, of_signal, of_noise


@vectorised
def _product(left: Floats, right: Floats) -> Floats:
    """`left @ right`. Numba's own would load a second BLAS, whose threads nothing limits."""
    found, last = np.zeros((len(left), right.shape[1]), np.float32), len(right) - 1
    for i in range(len(left)):
        # Four terms a pass, so that the sums are loaded and stored a quarter as often.
        for j in range(0, last - 2, 4):
            a, b, c, d = left[i, j], left[i, j + 1], left[i, j + 2], left[i, j + 3]
            for k in range(right.shape[1]):
                found[i, k] += (
                    a * right[j, k]
                    + b * right[j + 1, k]
                    + c * right[j + 2, k]
                    + d * right[j + 3, k]
                )
        for j in range(len(right) // 4 * 4, len(right)):
            a = left[i, j]
            for k in range(right.shape[1]):
                found[i, k] += a * right[j, k]
    return found


@inner
@vectorised
def _through(row: int, size: int) -> np.uint64:
    """The length of a lower triangle's row, rounded up to whole runs."""
    return np.uint64(min(size, (row | _RUN - 1) + 1))


@inner
@vectorised
def _covariance(ranks: Floats, values: Floats, signal: np.float32) -> tuple[Floats, Floats, Floats]:
    """The lower triangles of the covariance, and of its fall with each kernel's distance."""
    size, one = ranks.shape[1], np.float32(1)
    covariance = np.zeros((size, size), np.float32)
    by_sum, by_square = np.zeros_like(covariance), np.zeros_like(covariance)
    for i in range(size):
        for feature in range(len(ranks)):
            rank, value = ranks[feature, i], values[feature, i]
            for k in range(_through(i, size)):
                by_sum[i, k] += abs(rank - ranks[feature, k])
                by_square[i, k] += (value - values[feature, k]) * (value - values[feature, k])
        for k in range(_through(i, size)):
            half = signal * np.float32(0.5) if np.int32(k) < np.int32(i) else np.float32(0)
            r = np.sqrt(np.float32(3) * by_square[i, k])
            smooth, rough = half * (expm1(-r) + one), half * (expm1(-by_sum[i, k]) + one)
            covariance[i, k] = rough + (one + r) * smooth
            by_sum[i, k], by_square[i, k] = rough, np.float32(1.5) * smooth
        covariance[i, i] = signal
    return covariance, by_sum, by_square


@vectorised
def _inverse(lower: Floats, noises: Floats) -> Floats:
    """The inverse of a lower triangle plus a diagonal, or nothing unless it is positive definite.

    This is Gauss-Jordan elimination. On a matrix scaled to a unit diagonal, a pivot's step is a
    symmetric update of rank one, and four of them share each pass over the matrix. At this size
    LAPACK is no faster, and holds the GIL.
    """
    size, one = len(lower), np.float32(1)
    swept, scales = np.empty_like(lower), np.empty(size, np.float32)
    lines, factors = np.empty((4, size), np.float32), np.empty((4, size), np.float32)
    for i in range(size):
        scales[i] = one / np.sqrt(lower[i, i] + noises[i])
    for i in range(size):
        for k in range(size):
            swept[i, k] = lower[i, k] * scales[i] * scales[k]
        swept[i, i] += noises[i] * scales[i] * scales[i]
    for first in range(0, size, 4):
        lines.fill(0)
        factors.fill(0)
        for j in range(first, min(first + 4, size)):
            own = j - first
            for k in range(size):
                lines[own, k] = swept[max(j, k), min(j, k)]
            for earlier in range(own):
                factor = factors[earlier, j]
                for k in range(size):
                    lines[own, k] -= factor * lines[earlier, k]
            pivot = lines[own, j]
            if not pivot > 0:
                return swept[:0]
            lines[own, j] -= one
            swept[j, j] -= one + one
            for k in range(size):
                factors[own, k] = lines[own, k] / pivot
        for i in range(size):
            a, b, c, d = factors[0, i], factors[1, i], factors[2, i], factors[3, i]
            for k in range(_through(i, size)):
                swept[i, k] -= a * lines[0, k] + b * lines[1, k] + c * lines[2, k] + d * lines[3, k]
    for i in range(size):
        for k in range(i + 1):
            swept[i, k] *= -scales[i] * scales[k]
        for k in range(i):
            swept[k, i] = swept[i, k]
    return swept


@inner
@vectorised
def _pulls(
    ranks: Floats, values: Floats, by_sum: Floats, by_square: Floats
) -> tuple[Floats, Floats]:
    """From derivatives by the pairs' closeness, below the diagonal, to those by the features."""
    of_ranks, of_values, zero = np.zeros_like(ranks), np.zeros_like(values), np.float32(0)
    for feature in range(len(ranks)):
        for i in range(len(by_sum)):
            rank, value, on_rank, on_value = ranks[feature, i], values[feature, i], zero, zero
            for k in range(_through(i, len(by_sum))):
                other, weight = ranks[feature, k], by_sum[i, k]
                pull = (weight if other > rank else zero) - (weight if other < rank else zero)
                on_rank += pull
                of_ranks[feature, k] -= pull
                pull = np.float32(2) * by_square[i, k] * (values[feature, k] - value)
                on_value += pull
                of_values[feature, k] -= pull
            of_ranks[feature, i] += on_rank
            of_values[feature, i] += on_value
    return of_ranks, of_values
