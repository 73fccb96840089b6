"""Fits the learned kernel's `Embedding` to the labels, by a Gaussian process's likelihood.

Adam climbs the posterior of small batches, so the cost does not grow with the rows. Random batches
show the broad trends, and batches of neighbours the detail that only all the rows would resolve.

The parameters are one table, called a point. A feature's row has its two log weights, its bins' log
widths and its row of the mixing, of which the last two are in their prior's units. One more row
begins with the log signal and the log noise.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from svmtune.model.transforms import dense_columns, interpolated
from svmtune.model.transforms.ranks import Embedding, knots_of
from svmtune.model.transforms.scaling import ColumnSummary, Fences
from svmtune.runtime.arrays import Features, Floats, Indices, Mask, even_slices
from svmtune.runtime.compiled import borrowing, empty, fused, high_bits, index, inner, vectorised
from svmtune.runtime.threads import Workers
from svmtune.solver.formulas import expm1
from svmtune.training.data import TrainingRows
from svmtune.training.importances import importances
from svmtune.training.likelihood import BINS, Rows, slopes
from svmtune.training.task import Task

_FEATURES_ALWAYS_ALLOWED, _MOST_FEATURES = 100, 400
_MOST_CELLS, _ROWS_FOR_KNOTS = 2**23, 16_000

# The columns of a point.
RANK_WEIGHT, VALUE_WEIGHT, FIRST_BIN, FIRST_MIXED = 0, 1, 2, 2 + BINS
# The prior's deviations: of a log weight about their mean, of a bin's log width about its
# feature's, and of the length of all that is mixed into one feature.
_WEIGHT_PRIOR, _BIN_PRIOR, _MIXING_PRIOR = 0.65, 0.45, 0.5
_WEIGHT_PULL = 1 / _WEIGHT_PRIOR**2
_MOMENTUM, _MEMORY = 0.8, 0.95
_AVERAGED_SHARE = 0.4
_STEPS_PER_CALL = 15  # Between calls Python gets to see Ctrl-C and the clock.
_LOWEST_LEVEL, _HIGHEST_LEVEL = math.log(2e-3), math.log(30)
_LOG_RANK_VARIANCE = math.log(1 / 12)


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
    point = learner.learn(examples.workers)
    examples.memo["signal to noise"] = np.exp(point[-1, 0] - point[-1, 1])

    widths, mixing = widths_and_mixing(point, learner.has_bins)
    edges = np.pad(widths.cumsum(axis=1, dtype=np.float64), [(0, 0), (1, 0)])
    evenly = np.broadcast_to(np.linspace(0, 1, edges.shape[1]), edges.shape)
    ranks = np.ascontiguousarray(interpolated(even.ranks.T, evenly, edges).T)
    return replace(even, ranks=ranks, mixing=mixing.astype(np.float64))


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


class MetricLearner:
    """Learns a point from ranks from 0 to 1 and standard values, of shape (rows, features)."""

    def __init__(self, ranks: Floats, values: Floats, has_bins: Mask, task: Task) -> None:
        noise_scales, targets = task.weights.mean() / task.weights, standard_targets(task)
        arrays = ranks.T, values, targets / math.sqrt(targets.shape[1]), noise_scales.clip(max=1e6)
        self.rows = Rows(*(np.ascontiguousarray(array, np.float32) for array in arrays))
        self.has_bins = has_bins
        """For each feature, whether it has more than two values."""

    def start(self) -> Floats:
        """All features weigh the same, and typical rows are about half a unit apart."""
        d, (ranks, values, *_) = len(self.has_bins), self.rows
        spreads = np.abs(ranks - ranks.mean(axis=1, keepdims=True)).mean(axis=1)
        spreads *= np.where(self.has_bins, np.sqrt(12), 1)
        sizes = [3 * spreads.sum(), 4 * values.var(axis=0).sum()]
        point = np.zeros((d + 1, FIRST_MIXED + d), np.float32)
        point[:d, :FIRST_BIN], point[d, 1] = -np.log(np.maximum(sizes, 1e-3)), -1.5
        return point

    def learn(self, workers: Workers) -> Floats:
        """The mean of Adam's last points, which is steadier than any one of them."""
        n_rows, point, rng = len(self.rows.values), self.start(), np.random.default_rng(0)
        schedule, means = Schedule.for_rows(n_rows), np.zeros((3, *point.shape), np.float32)
        size = n_rows if n_rows <= 1.5 * schedule.batch else schedule.batch
        drawn = np.resize(rng.permutation(n_rows), (schedule.steps, size))
        for run in even_slices(schedule.steps, _STEPS_PER_CALL):
            workers.check()
            _climb(
                self.rows, self.has_bins, drawn, run.start, run.stop, schedule.rate, point, means
            )
        return np.asarray(means[2])


@fused
def _climb(
    rows: Rows,
    has_bins: Mask,
    drawn: Indices,
    first: int,
    stop: int,
    rate: float,
    point: Floats,
    means: Floats,
) -> None:
    """Adam's steps `first` to `stop`, each on a `drawn` batch and its first row's neighbours."""
    for step in range(first, stop):
        batch, (widths, mixing) = drawn[step], widths_and_mixing(point, has_bins)
        one = other = gradient(rows, batch, point, has_bins, widths, mixing)
        if len(batch) < len(rows.values):  # Otherwise both batches are all the rows.
            batch = _neighbours(rows.ranks, batch[0], widths, len(batch))
            other = gradient(rows, batch, point, has_bins, widths, mixing)
        averaged = step + 1 - (1 - _AVERAGED_SHARE) * len(drawn)
        share = 1 / averaged if averaged > 1 else 1.0
        _adam_step(point, one, other, means, step + 1.0, rate, share)


@fused
def widths_and_mixing(point: Floats, has_bins: Mask) -> tuple[Floats, Floats]:
    """The length that the Laplacian sees across each bin of ranks. The Matern sees values @ mixing.

    A feature is mixed into the others by its own weight, so an idle one stays out.
    """
    d = len(has_bins)
    widths, mixing = empty((d, BINS), np.float32), empty((d, d), np.float32)
    for f in range(d):
        for k in range(BINS):
            own = _BIN_PRIOR * point[f, FIRST_BIN + k] - _LOG_RANK_VARIANCE / 2
            widths[f, k] = (expm1(point[f, RANK_WEIGHT] + has_bins[f] * own) + 1) / BINS
        weight = math.exp(point[f, VALUE_WEIGHT] / 2)
        unit = np.float32(weight * _MIXING_PRIOR / math.sqrt(d))
        for k in range(d):
            mixing[f, k] = unit * point[f, FIRST_MIXED + k]
        mixing[f, f] = weight
    return widths, mixing


@inner
@vectorised
def gradient(
    rows: Rows, batch: Indices, point: Floats, has_bins: Mask, widths: Floats, mixing: Floats
) -> Floats:
    """The log posterior's, as if all rows were like those of the batch."""
    d, times = len(has_bins), np.float32(len(rows.values) / len(batch))
    signal, noise = math.exp(point[d, 0]), math.exp(point[d, 1])
    of_signal, of_noise, of_widths, of_mixing = slopes(
        rows, batch, np.float32(signal), np.float32(noise), widths, mixing
    )
    found, rank_mean, value_mean = empty(point.shape, np.float32), 0.0, 0.0
    for f in range(d + 1):
        for k in range(point.shape[1]):
            found[f, k] = -point[f, k]
    found[d, 0], found[d, 1] = times * of_signal, times * of_noise
    for f in range(d):
        rank_mean += point[f, RANK_WEIGHT] / d
        value_mean += point[f, VALUE_WEIGHT] / d
    for f in range(d):
        of_ranks = of_values = np.float32(0)
        for k in range(BINS):
            of_log = times * of_widths[f, k] * widths[f, k]
            found[f, FIRST_BIN + k] += has_bins[f] * _BIN_PRIOR * of_log
            of_ranks += of_log
        unit = np.float32(times * mixing[f, f] * _MIXING_PRIOR / math.sqrt(d))
        for k in range(d):
            found[f, FIRST_MIXED + k] += unit * of_mixing[f, k]
            of_values += times * of_mixing[f, k] * mixing[f, k]
        found[f, FIRST_MIXED + f] = -point[f, FIRST_MIXED + f]
        found[f, RANK_WEIGHT] = of_ranks - _WEIGHT_PULL * (point[f, RANK_WEIGHT] - rank_mean)
        found[f, VALUE_WEIGHT] = of_values / 2 - _WEIGHT_PULL * (
            point[f, VALUE_WEIGHT] - value_mean
        )
    return found


@inner
@fused
def _neighbours(ranks: Floats, centre: int, widths: Floats, count: int) -> Indices:
    """The rows nearest to one of them, if a feature's bins were all alike. Of equals, the first."""
    n_rows = ranks.shape[1]
    distances, nearest = empty(n_rows, np.float32), empty(count + 1, np.int64)
    for f in range(len(ranks)):
        weight, own = np.float32(0), ranks[f, centre]
        for k in range(BINS):
            weight += widths[f, k]
        for i in range(n_rows):
            distances[i] = (distances[i] if f else np.float32(0)) + weight * abs(ranks[f, i] - own)
    # Distances order as their bits do, so the farthest neighbour's is found a bit at a time.
    reach = n_nearer = 0
    for bit in range(30, -1, -1):
        limit, n_below = np.int32(reach + (1 << bit)), np.int32(0)
        for i in range(n_rows):
            n_below = np.int32(n_below + (high_bits(distances[i]) < limit))
        if n_below < count:
            reach, n_nearer = index(limit), index(n_below)
    n_found, n_ties = 0, count - n_nearer
    for i in range(n_rows):
        is_tie = (high_bits(distances[i]) == reach) & (n_ties > 0)
        nearest[n_found], n_ties = i, n_ties - is_tie
        n_found += is_tie | (high_bits(distances[i]) < reach)
    return nearest[:n_found]


@inner
@borrowing
@fused
def _adam_step(
    point: Floats, one: Floats, other: Floats, means: Floats, step: float, rate: float, share: float
) -> None:
    """Along the sum of two gradients.

    `means` are running ones: of that sum, of its square, and of the point, which gets a `share`.
    """
    pace = np.float32(rate * math.sqrt(1 - _MEMORY**step) / (1 - _MOMENTUM**step))
    for f in range(len(point)):
        for k in range(point.shape[1]):
            total = one[f, k] + other[f, k]
            own = pace if k < FIRST_MIXED else pace * np.float32(0.5)
            means[0, f, k] += np.float32(1 - _MOMENTUM) * (total - means[0, f, k])
            means[1, f, k] += np.float32(1 - _MEMORY) * (total * total - means[1, f, k])
            point[f, k] += own * means[0, f, k] / (np.sqrt(means[1, f, k]) + np.float32(1e-8))
    for k in range(2):
        point[-1, k] = min(max(point[-1, k], _LOWEST_LEVEL), _HIGHEST_LEVEL)
    for f in range(len(point)):
        for k in range(point.shape[1]):
            means[2, f, k] += np.float32(share) * (point[f, k] - means[2, f, k])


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
