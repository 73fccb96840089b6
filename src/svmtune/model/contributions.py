"""Splits the difference between a row's prediction and the background rows' among the columns.

Each of three methods adds up exactly, and the first that a model can afford is taken.
- `_exactly`: a Gaussian or Laplacian kernel is a product over columns, which gives exact Shapley
  values for a few of them.
- `_by_steps`: any model of a few columns is asked at each step from a background row to the row,
  changing one column at a time. That estimates the Shapley values.
- `by_slopes`: any kernel is a function of one or two sums over the features. A feature's change in
  a sum counts with the kernel's mean slope on the way, which is an integrated gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import Self

import numpy as np

from svmtune.model.function import DecisionFunction, Evaluator
from svmtune.model.kernels import Gaussian, Laplacian, pairwise
from svmtune.model.model import Model
from svmtune.model.output import BestClass, Classes, Targets, Values, sum_by_class
from svmtune.model.transforms import Transform, dense_columns, transformed
from svmtune.model.transforms.ranks import Embedding
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import (
    Features,
    Floats,
    Indices,
    as_dense,
    even_slices,
    is_sparse,
    side_by_side,
    sparse,
)

_MOST_EXACT, _MOST_STEPPED = 12, 16  # Columns.
_FEWEST_STEPS = 512
_VALUES_IN_CACHE, _VALUES_PER_CALL, _FEWEST_ROWS, _VECTORS_PER_BLOCK = 2**15, 2**19, 32, 64
_NUDGE, _TINY = 1e-9, 1e-100


@dataclass(frozen=True)
class Quantity:
    """What is explained of a model, as a function of `terms` that each follow from one feature."""

    name: str
    function: DecisionFunction
    """It has one group of vectors, and a row of coefficients for each output."""
    bend: Values | None
    """A regression's output, unless that is the decision value itself."""
    transforms: Sequence[Transform]
    embedding: Embedding | None
    trend: Floats

    @classmethod
    def of(cls, model: Model) -> Self:
        """It takes rows that have been `narrowed`."""
        (name, weights, constants), vectors = _weights_of(model), model.function.vectors
        if not len(weights):  # An idle vector spares each method a special case.
            vectors, weights = np.zeros((1, vectors.shape[1])), np.zeros((1, len(constants)))
        sizes, output = np.array([len(weights)]), model.output
        return cls(
            name,
            DecisionFunction(model.function.kernel, vectors, sizes, weights.T, constants),
            output if isinstance(output, Values) and output != Values() else None,
            [step for step in model.transforms if not isinstance(step, UsedColumns | Embedding)],
            next((step for step in model.transforms if isinstance(step, Embedding)), None),
            np.empty(0) if model.trend is None else narrowed(model, model.trend[None])[0],
        )

    def terms(self, X: Features) -> Features:
        """The transformed features before an embedding mixes them, and then the trend's parts."""
        terms, trending = transformed(X, self.transforms), np.flatnonzero(self.trend)
        if self.embedding:
            terms = np.hstack(self.embedding.ranks_and_values(terms))
        return side_by_side(terms, dense_columns(X, trending) * self.trend[trending])

    def owners_of_terms(self, owners: Indices) -> Indices:
        """From the column of each feature to that of each term."""
        in_kernel = np.tile(owners[self.embedding.columns], 2) if self.embedding else owners
        return np.concatenate([in_kernel, owners[np.flatnonzero(self.trend)]])

    def seen(self, terms: Floats) -> Floats:
        """The rows as the kernel sees them."""
        if self.embedding is None:
            return terms[:, : self.width]
        half = self.width // 2
        return np.hstack([terms[:, :half], terms[:, half : self.width] @ self.embedding.mixing])

    def decide(self, terms: Floats, evaluator: Evaluator | None = None) -> Floats:
        seen, size = self.seen(terms), _VALUES_IN_CACHE // self.function.vectors.shape[0]
        chunks = even_slices(len(seen), len(seen) if evaluator else max(size, _FEWEST_ROWS))
        decisions = np.vstack([self.function.decide(seen[chunk], evaluator) for chunk in chunks])
        return np.asarray(decisions + terms[:, self.width :].sum(axis=1, keepdims=True))

    def bent(self, decisions: Floats) -> Floats:
        return self.bend.predict(decisions)[:, None] if self.bend else decisions

    def at(self, X: Features, evaluator: Evaluator | None = None) -> Floats:
        """Its values, of shape (rows, outputs)."""
        return self.bent(self.decide(as_dense(self.terms(X)), evaluator))

    @property
    def width(self) -> int:
        """The number of terms that go into the kernel."""
        return int(self.function.vectors.shape[1])


def _weights_of(model: Model) -> tuple[str, Floats, Floats]:
    """The quantity's name, each vector's weight in each output, and each output's constant."""
    output, function = model.output, model.function
    weights, constants = function.coefficients.T, function.intercepts
    if isinstance(output, Values | Targets):
        units = output.units if isinstance(output, Targets) else 1.0
        return "prediction", weights * units, constants * units
    if not isinstance(output, Classes) or isinstance(output, BestClass):
        return "decision value", weights, constants
    if (count := len(output.labels)) == 2:
        if (sigmoid := output.calibration) is None:
            return "decision value", weights, constants
        return "log-odds", weights * sigmoid.slopes, output.scores(constants[None])

    # Votes jump, so they cannot be shared out.
    def mean_margins(by_pair: Floats) -> Floats:
        return sum_by_class(-by_pair, by_pair, count) / (count - 1)

    if len(function.runs) == 1:
        return "mean margin", mean_margins(weights), mean_margins(constants[None])[0]
    is_own = np.eye(count, dtype=bool).repeat(function.group_sizes, axis=0)
    is_first = is_own.cumsum(axis=1, dtype=bool)[:, :-1]  # In the pair of each coefficient.
    for_rivals, by_class = np.where(is_first, weights, -weights), np.empty(is_own.shape)
    by_class[~is_own], by_class[is_own] = for_rivals.ravel(), -for_rivals.sum(axis=1)
    return "mean margin", by_class / (count - 1), mean_margins(constants[None])[0]


def narrowed(model: Model, X: Features) -> Features:
    """Of a very wide sparse matrix, the columns that the model uses and one for all the others."""
    first = model.transforms[0] if model.transforms else None
    is_wide = isinstance(first, UsedColumns) and X.shape[1] == first.width
    return first.apply(X) if first and is_wide else X


def contributions(
    quantity: Quantity,
    X: Features,
    background: Features,
    owners: Indices,
    evaluator: Evaluator | None,
) -> Floats:
    """Of shape (rows, columns, outputs). `owners` has the column of each feature."""
    kernel, count = quantity.function.kernel, int(owners.max()) + 1
    starts, owners = as_dense(quantity.terms(background)), quantity.owners_of_terms(owners)
    values = np.empty((X.shape[0], count, len(quantity.function.intercepts)))
    for chunk in even_slices(len(values), max(_VALUES_PER_CALL // len(owners), _FEWEST_ROWS)):
        rows = as_dense(quantity.terms(X[chunk]))
        if not quantity.bend and isinstance(kernel, Gaussian | Laplacian) and count <= _MOST_EXACT:
            values[chunk] = _exactly(quantity, rows, starts, owners, count)
        elif (quantity.bend or not kernel.is_linear) and count <= _MOST_STEPPED:
            values[chunk] = _by_steps(quantity, rows, starts, owners, count, evaluator)
        else:
            values[chunk] = by_slopes(quantity, rows, starts, owners, count)
    return values


def _exactly(
    quantity: Quantity, rows: Floats, background: Floats, owners: Indices, count: int
) -> Floats:
    """A coalition's kernel value is the row's factors inside it times the background's outside.

    A Shapley value is a weighted sum of the worths of the coalitions that have the column, less a
    sum that all columns share. A coalition is a subset of each half of the columns, so a matrix
    product for each vector adds up one half's subsets for each of the other's.
    """
    function, halves = quantity.function, np.array_split(np.arange(count), 2)
    kernel, in_kernel = function.kernel, owners[: quantity.width]
    members = [np.arange(2 ** len(half))[:, None] >> np.arange(len(half)) & 1 for half in halves]
    of_size = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    shares = np.convolve(of_size, [1, 1])[members[0].sum(axis=1)[:, None] + members[1].sum(axis=1)]

    def products(vectors: Floats, terms: Floats, half: Indices) -> Floats:
        """Of shape (vectors, subsets, rows). The subsets' complements are in reverse order."""
        found = np.empty((len(vectors), 2 ** len(half), len(terms)))
        found[:, 0] = 1
        for bit, column in enumerate(half):
            own = np.flatnonzero(in_kernel == column)
            gaps = pairwise(
                vectors[:, own], terms[:, own], kernel.distance_power, by_differences=len(own) == 1
            )
            factor = kernel.of(gaps) + kernel.offset
            np.multiply(found[:, : 2**bit], factor[:, None], out=found[:, 2**bit : 2 << bit])
        return found

    values = np.zeros((len(function.intercepts), count, len(rows)))
    for block in even_slices(function.vectors.shape[0], _VECTORS_PER_BLOCK):
        vectors, weights = as_dense(function.vectors[block]), function.coefficients[:, block]
        left, right = (products(vectors, background, half)[:, ::-1] for half in halves)
        outside = left @ right.swapaxes(1, 2) * (shares / len(background))
        for chunk in even_slices(len(rows), 2 * _VALUES_IN_CACHE // left[:, :, 0].size):
            left, right = (products(vectors, rows[chunk], half) for half in halves)
            worths = left * (outside @ right), right * (outside.swapaxes(1, 2) @ left)
            for half, is_in, worth in zip(halves, members, worths, strict=True):
                values[:, half, chunk] += is_in.T @ np.tensordot(weights, worth, 1)
    trends = (rows - background.mean(axis=0))[:, quantity.width :]
    np.add.at(values[0], owners[quantity.width :], trends.T)
    shared = values.sum(axis=1).T - quantity.decide(rows) + quantity.decide(background).mean(axis=0)
    return np.asarray(values.T - shared[:, None] / count)


def _by_steps(
    quantity: Quantity,
    rows: Floats,
    background: Floats,
    owners: Indices,
    count: int,
    evaluator: Evaluator | None,
) -> Floats:
    """Each background row walks to each row in some order of the columns, and in its reverse.

    All rows take the same orders, so a row's contributions do not depend on the other rows.
    """
    n_orders = len(background) * -(-_FEWEST_STEPS // (2 * count * len(background)))
    # Each column takes each place in turn, which lowers the noise.
    rng, turns = np.random.default_rng(0), range(count)
    shuffled = (rng.permutation(count) for _ in range(0, n_orders, count))
    places = np.array([np.roll(order, turn) for order in shuffled for turn in turns])[:n_orders]
    places = np.vstack([places, -places])
    is_done = places[:, :, None] >= places[:, None]  # By walk, the column stepped, and any column.
    origins = np.arange(len(places)) % len(background)
    starts, firsts = background[origins], quantity.bent(quantity.decide(background))[origins]
    has_term, is_taken = np.eye(count)[owners], is_done[:, :, owners]
    rough = evaluator and partial(evaluator, is_rough=True)  # Its errors cancel in a row's sum.

    def walked(rows: Floats) -> Floats:
        # A column that is the same in both rows needs no step.
        is_moved = (rows != starts[:, None]) @ has_term > 0
        n_moves = (is_moved @ is_done.swapaxes(1, 2).astype(float)).astype(np.intp)
        is_between = is_moved & (n_moves < n_moves.max(axis=2, keepdims=True))
        ends = quantity.bent(quantity.decide(rows, evaluator))
        # The totals by walk, row and number of moves made.
        way = np.tile(ends[:, None], (len(starts), 1, count + 1, 1))
        way[:, :, 0] = firsts[:, None]
        walk, row, column = np.nonzero(is_between)
        if len(walk):
            points = np.where(is_taken[walk, column], rows[row], starts[walk])
            way[walk, row, n_moves[is_between]] = quantity.bent(quantity.decide(points, rough))
        rises = np.take_along_axis(np.diff(way, axis=2), n_moves[..., None] - 1, 2)
        return np.asarray((rises * is_moved[..., None]).mean(axis=0))

    size = _VALUES_PER_CALL // is_taken.size + 1
    return np.concatenate([walked(rows[chunk]) for chunk in even_slices(len(rows), size)])


def by_slopes(
    quantity: Quantity, rows: Floats, background: Floats, owners: Indices, count: int
) -> Floats:
    """The mean over the straight ways from each background row."""
    function = quantity.function
    starts = _sums(function, quantity.seen(background))
    # Moved just past their rounding, so that a way of no length still has a slope. Where all sums
    # are zero it needs none, and Tanimoto's kernel jumps.
    starts += _NUDGE * (abs(starts) + abs(starts).mean(axis=2, keepdims=True)) * starts.any(axis=0)
    values = np.zeros((count, len(rows), len(function.intercepts)))
    size = max(_VALUES_IN_CACHE // max(function.vectors.shape), _FEWEST_ROWS)
    for chunk in even_slices(len(rows), size):
        by_term = _along_ways(quantity, background, starts, rows[chunk])
        np.add.at(values[:, chunk], owners, by_term.T / len(background))
    return values.swapaxes(0, 1)


def _along_ways(quantity: Quantity, background: Floats, starts: Floats, rows: Floats) -> Floats:
    """Each term's contribution, summed over the background rows: (outputs, rows, terms)."""
    function, width, seen = quantity.function, quantity.width, quantity.seen(rows)
    kernel, weights, parts = function.kernel, function.coefficients, function.kernel.parts(width)
    values = kernel.of(*(ends := _sums(function, seen)))
    decisions = values @ weights.T + function.intercepts + rows[:, width:].sum(1, keepdims=True)
    blocks = [function.vectors[:, part] for part, _ in parts]
    found, of_gaps = np.zeros((len(weights), *rows.shape)), np.zeros_like(values)
    for first, start, sums in zip(
        background, quantity.seen(background), starts.swapaxes(0, 1), strict=True
    ):
        moves, rises, gains = rows - first, values - kernel.of(*sums), np.ones((len(rows), 1))
        if quantity.bend:  # Its mean slope multiplies all that moves the decision.
            runs = rises @ weights.T + moves[:, width:].sum(1, keepdims=True)
            runs += _NUDGE * (abs(decisions) + abs(weights).mean()) + _TINY
            gains = (quantity.bent(decisions) - quantity.bent(decisions - runs)) / runs
        found[:, :, width:] += gains * moves[:, width:]
        if len(parts) == 2:  # Each sum goes first half of the time.
            lead = kernel.of(ends[0], sums[1]) - kernel.of(sums[0], ends[1])
            rises = np.array([rises + lead, rises - lead]) / 2
        slopes = gains * rises / (ends - (sums[:, None] - _TINY))
        for (part, power), block, slope in zip(parts, blocks, slopes, strict=True):
            pulls = (slope * weights[:, None]).reshape(-1, slope.shape[1])
            shape = len(weights), len(slope), -1
            if power == 1:  # |x - v| - |b - v|, whose first term is added below.
                of_gaps += slope
                found[:, :, part] -= _weighted_gaps(pulls, start[part], block).reshape(shape)
                continue
            along = np.asarray(pulls @ block).reshape(shape)
            if power == 2:  # |x - v|^2 - |b - v|^2 = (x - b).(x + b - 2 v)
                along = (weights @ slope.T)[..., None] * (seen + start)[:, part] - 2 * along
                along = along @ quantity.embedding.mixing.T if quantity.embedding else along
            found[:, :, part] += moves[:, part] * along
    for (part, power), block in zip(parts, blocks, strict=True):
        for row, end in enumerate(seen if power == 1 else ()):
            found[:, row, part] += _weighted_gaps(of_gaps[row] * weights, end[part], block)
    return found


def _sums(function: DecisionFunction, seen: Floats) -> Floats:
    """The sums that the kernel is a function of, of shape (sums, rows, vectors)."""
    parts, vectors = function.kernel.parts(seen.shape[1]), function.vectors
    return np.array([pairwise(seen[:, part], vectors[:, part], power) for part, power in parts])


def _weighted_gaps(weights: Floats, row: Floats, vectors: Features) -> Floats:
    """`weights @ abs(row - vectors)`, with sparse vectors kept sparse."""
    if not is_sparse(vectors):
        return np.asarray(weights @ abs(row - vectors))
    own = row[vectors.indices]
    parts = abs(own - vectors.data) - abs(own), vectors.indices, vectors.indptr
    from_zero = weights.sum(axis=1, keepdims=True) * abs(row)
    return np.asarray(from_zero + weights @ sparse.csr_matrix(parts, vectors.shape))
