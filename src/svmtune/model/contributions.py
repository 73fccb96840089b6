"""Splits the difference between a row's prediction and the background rows' among the columns.

Each of three ways adds up exactly, and the first that a model can afford is taken.
- A Gaussian or Laplacian kernel is a product over columns, so one pass values a coalition against
  all background rows. That gives exact Shapley values for a few columns.
- Any model of a few columns is asked at each step from a background row to the row, changing one
  column at a time, in a random order and in its reverse. That estimates the Shapley values.
- Any kernel is a function of one or two sums over the features. A feature's change in such a sum
  counts with the kernel's mean slope on the way. That is an integrated gradient in closed form.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import comb

import numpy as np

from svmtune.model.function import Evaluator, pairs_of
from svmtune.model.kernels import Gaussian, Kernel, Laplacian, pairwise
from svmtune.model.model import Model
from svmtune.model.output import BestClass, Classes, Targets, Values
from svmtune.model.transforms import transformed
from svmtune.model.transforms.ranks import Embedding
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import Features, Floats, Indices, as_dense, even_slices

_MOST_EXACT, _MOST_STEPPED = 10, 16  # Columns.
_STEPS, _ROWS_STEPPED = 512, 256
_VALUES_PER_CHUNK, _FEWEST_ROWS = 2**15, 32
_STEP = 1e-7


@dataclass(frozen=True)
class Quantity:
    """What is explained: `decisions @ mixing + shift`, and then what a regression makes of that."""

    name: str
    mixing: Floats
    shift: Floats | float = 0.0
    bend: Values | None = None
    """A regression's output, if it takes an exponential or has bounds."""

    @classmethod
    def of(cls, model: Model) -> "Quantity":
        output, n_pairs = model.output, len(model.function.intercepts)
        same = np.eye(n_pairs) if n_pairs == 1 or len(model.function.runs) == 1 else np.empty(0)
        if isinstance(output, Values):
            return cls("prediction", same, bend=None if output == Values() else output)
        if isinstance(output, Targets):
            return cls("prediction", same * output.units)
        if not isinstance(output, Classes) or isinstance(output, BestClass):
            return cls("decision value", same)
        if (count := len(output.labels)) > 2:  # Votes jump, so they cannot be shared out.
            first, second = pairs_of(count)
            return cls("mean margin", (np.eye(count)[second] - np.eye(count)[first]) / (count - 1))
        if output.calibration is None:
            return cls("decision value", same)
        preference = 0.0 if output.preferences is None else np.diff(output.preferences)
        slopes, offsets = output.calibration.slopes, output.calibration.offsets
        return cls("log-odds", same * slopes, offsets + preference)

    def at(self, decisions: Floats) -> Floats:
        """From (rows, pairs) to (rows, outputs)."""
        values = decisions @ self.mixing + self.shift
        return self.bend.predict(values)[:, None] if self.bend else values

    def gains(self, starts: Floats, ends: Floats) -> Floats:
        """The bend's mean slope between decisions, of shape (starts, ends)."""
        if self.bend is None:
            return np.ones((len(starts), len(ends)))
        runs, least = ends.T - starts, _STEP**1.5 * (abs(starts).mean() or 1.0)
        runs[abs(runs) < least] = least
        reached = self.at((starts + runs).reshape(-1, 1)).reshape(runs.shape)
        return (reached - self.at(starts)) / runs


def contributions(
    model: Model, X: Features, background: Features, owners: Indices, evaluator: Evaluator | None
) -> tuple[Floats, Floats]:
    """Each column's contribution, (rows, columns, outputs), and the background's mean, (outputs,).

    `owners` has the column of each feature. The rows must have been through `narrowed`.
    """
    function, quantity = model.function, Quantity.of(model)
    steps = [step for step in model.transforms if not isinstance(step, UsedColumns)]
    embedding = steps[-1] if steps and isinstance(steps[-1], Embedding) else None
    trend = None if model.trend is None else narrowed(model, model.trend[None])[0]

    def seen(rows: Floats) -> tuple[Floats, Floats]:
        """As the kernel sees them, and the same before an embedding has mixed its features."""
        if embedding is None:
            return (rows := transformed(rows, steps)), rows
        rows = transformed(rows, steps[:-1])
        return embedding.apply(rows), np.hstack(embedding.ranks_and_values(rows))

    def decide(rows: Features) -> Floats:
        decisions = function.decide(transformed(rows := as_dense(rows), steps), evaluator)
        return decisions if trend is None else decisions + rows @ trend[:, None]

    def totals(rows: Floats) -> Floats:
        return quantity.at(decide(rows))

    n_columns, n_vectors = int(owners.max()) + 1, function.vectors.shape[0]
    values = np.zeros((X.shape[0], n_columns, quantity.mixing.shape[1]))
    kernel, is_plain, background = function.kernel, quantity.bend is None, as_dense(background)
    base = quantity.at(starts := decide(background)).mean(axis=0)
    if not n_vectors and trend is None:
        return values, base
    is_exact = is_plain and isinstance(kernel, Gaussian | Laplacian) and n_columns <= _MOST_EXACT
    is_stepped = n_columns <= _MOST_STEPPED and not (is_exact or (is_plain and kernel.is_linear))
    if is_stepped or not n_vectors:
        for chunk in even_slices(X.shape[0], _ROWS_STEPPED):
            values[chunk] = _stepped(totals, as_dense(X[chunk]), background, owners)
        return values, base
    paths = _Paths(model, quantity, embedding, *seen(background))
    of_seen = owners if embedding is None else np.tile(owners[embedding.columns], 2)
    size = max(_VALUES_PER_CHUNK // max(n_vectors, len(owners)), _FEWEST_ROWS)
    for chunk in even_slices(X.shape[0], 6 * size if is_exact else size):
        raw, by_column = as_dense(X[chunk]), values[chunk].swapaxes(0, 1)
        (rows, unmixed), gains = seen(raw), quantity.gains(starts, decide(raw))
        if is_exact:
            by_column += paths.shapley_values(rows, of_seen)
        else:
            np.add.at(by_column, of_seen, paths.by_feature(rows, unmixed, gains))
        if trend is not None:
            moves = gains.mean(axis=0)[:, None] * raw - gains.T @ background / len(background)
            np.add.at(by_column[:, :, 0], owners, (moves * trend).T)
    return values, base


def _stepped(
    totals: Callable[[Floats], Floats], rows: Floats, background: Floats, owners: Indices
) -> Floats:
    """Every row takes the same orders, so its contributions do not depend on the other rows."""
    count, rng, ends = int(owners.max()) + 1, np.random.default_rng(0), totals(rows)
    found = np.zeros((count, *ends.shape))
    starts = background.repeat(-(-_STEPS // (2 * count * len(background))), axis=0)
    for number, (start, first) in enumerate(zip(starts, totals(starts), strict=True)):
        if number % count == 0:
            order = rng.permutation(count)
        order = np.roll(order, 1)  # Each column takes each place in turn, which lowers the noise.
        for places in order, count - 1 - order:
            is_changed = places[owners] < np.arange(1, count)[:, None, None]
            between = np.where(is_changed, rows, start).reshape(-1, len(start))
            way = totals(between).reshape(count - 1, *ends.shape) if count > 1 else found[:0]
            found += np.diff([np.broadcast_to(first, ends.shape), *way, ends], axis=0)[places]
    return found.swapaxes(0, 1) / (2 * len(starts))


def narrowed(model: Model, X: Features) -> Features:
    """Of a very wide sparse matrix, the columns that the model uses and one for all the others."""
    first = model.transforms[0] if model.transforms else None
    is_wide = isinstance(first, UsedColumns) and X.shape[1] == first.width
    return first.apply(X) if first and is_wide else X


class _Paths:
    """The ways from each background row to the rows."""

    def __init__(
        self,
        model: Model,
        quantity: Quantity,
        embedding: Embedding | None,
        background: Floats,
        unmixed: Floats,
    ) -> None:
        function = model.function
        self.kernel, self.vectors = function.kernel, function.vectors
        self.weights = function.by_pair() @ quantity.mixing
        self.mixing = None if embedding is None else embedding.mixing
        self.background, self.unmixed = background, unmixed
        self.parts = self.kernel.parts(self.vectors.shape[1])
        self.starts = self._kernel_at(background)

    def shapley_values(self, rows: Floats, owners: Indices) -> Floats:
        """A coalition's kernel value is the row's factors in it times the background's outside."""
        kernel, count, vectors = self.kernel, int(owners.max()) + 1, as_dense(self.vectors)
        ours, theirs = (
            [
                kernel.between(side[:, owners == k], vectors[:, owners == k]) + kernel.offset
                for k in range(count)
            ]
            for side in (rows, self.background)
        )

        def worths(k: int, inside: Floats, outside: Floats) -> Iterator[Floats]:
            if k == count:
                yield inside @ (outside.mean(axis=0)[:, None] * self.weights)
            else:
                yield from worths(k + 1, inside, outside * theirs[k])
                yield from worths(k + 1, inside * ours[k], outside)

        is_in = np.arange(2**count)[:, None] >> np.arange(count)[::-1] & 1
        by_size = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
        shares = (2 * is_in - 1) * by_size[is_in.sum(axis=1, keepdims=True) - is_in]
        found = np.array(list(worths(0, np.ones_like(ours[0]), np.ones_like(theirs[0]))))
        return np.tensordot(shares, found, (0, 0))

    def by_feature(self, rows: Floats, unmixed: Floats, gains: Floats) -> Floats:
        """The mean over the paths, of shape (features, rows, outputs)."""
        found = np.zeros((self.weights.shape[1], *rows.shape))
        ends, summed = self._kernel_at(rows), np.zeros((len(rows), len(self.weights)))
        blocks = [self.vectors[:, part] for part, _ in self.parts]
        for number, start in enumerate(self.background):
            slopes = self._mean_slopes(ends, number) * gains[number, :, None]
            for (part, power), block, slope in zip(self.parts, blocks, slopes, strict=True):
                if power == 1:
                    summed += slope
                    block = abs(start[part] - as_dense(block))
                moves, middles = unmixed[:, part] - self.unmixed[number, part], rows + start
                for total, weights in zip(found, self.weights.T, strict=True):
                    pulls = np.asarray((slope * weights) @ block)
                    if power == 2:  # |x - v|^2 - |b - v|^2 = (x - b).(x + b - 2 v)
                        pulls = (slope @ weights)[:, None] * middles[:, part] - 2 * pulls
                        pulls = pulls if self.mixing is None else pulls @ self.mixing.T
                    total[:, part] += -pulls if power == 1 else moves * pulls
        for (part, power), block in zip(self.parts, blocks, strict=True):
            for k, column in enumerate(as_dense(block).T if power == 1 else (), part.start):
                found[:, :, k] += (summed * abs(rows[:, [k]] - column) @ self.weights).T
        return found.T / len(self.background)

    def _kernel_at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """The kernel's values, its sums over the features, and its slope along each sum."""
        tiles = np.array([pairwise(rows[:, p], self.vectors[:, p], n) for p, n in self.parts])
        return (values := self.kernel.of(*tiles)), tiles, _slopes(self.kernel, tiles, values)

    def _mean_slopes(self, ends: tuple[Floats, Floats, Floats], number: int) -> Floats:
        """The kernel's change for each unit of each sum, on the way from one background row."""
        values, tiles, _ = (each[..., number, None, :] for each in self.starts)
        rises, runs = ends[0] - values, ends[1] - tiles
        changes = rises[None]
        if len(runs) == 2:  # Each sum goes first half of the time.
            lead = self.kernel.of(ends[1][0], tiles[1]) - self.kernel.of(tiles[0], ends[1][1])
            changes = np.array([rises + lead, rises - lead]) / 2
        slopes = ends[2].copy()  # For a run so short that its change is all rounding.
        np.divide(changes, runs, out=slopes, where=abs(runs) > _STEP**1.5 * abs(tiles))
        return np.asarray(slopes)


def _slopes(kernel: Kernel, tiles: Floats, values: Floats) -> Floats:
    steps = _STEP * (abs(tiles) + abs(tiles).mean(axis=2, keepdims=True)) + 1e-100
    moved = (kernel.of(*tiles[:k], tiles[k] + steps[k], *tiles[k + 1 :]) for k in range(len(tiles)))
    return np.asarray((np.array(list(moved)) - values) / steps)
