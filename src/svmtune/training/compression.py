"""Compression: grows a small model, a few vectors at a time, until it answers like the original.

The small model is fitted to the original's decision values, on rows and on points near them. Its
vectors are called centres, as they need not be rows. Their coefficients are solved for each time.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmtune.model.explanation import feature_effects
from svmtune.model.function import DecisionFunction, pair_number
from svmtune.model.kernels import Kernel, pairwise
from svmtune.model.model import Compression, Model, Size
from svmtune.model.output import (
    BestClass,
    Classes,
    Indicators,
    Inliers,
    Output,
    Targets,
    Values,
    best_class,
)
from svmtune.model.transforms import transformed
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import (
    Features,
    Floats,
    Indices,
    as_dense,
    deferred,
    is_sparse,
    sparse,
    stacked,
)
from svmtune.runtime.threads import Workers
from svmtune.solver.evaluator import CompiledEvaluator, kernel_product
from svmtune.solver.points import PointLayout

_optimize, _distance = deferred("scipy.optimize"), deferred("scipy.spatial.distance")

# Points nearer to the rows than this would be easier than new rows are.
_NEIGHBOURS, _BEYOND = 12, 0.4

NEGLIGIBLE = 0.006
"""The most that a default compression is expected to lose, in accuracy or R2.

The estimate trusts the original where the two differ, so the real loss is usually far less.
"""

_ENOUGH_ROWS, _MOST_ROWS, _TEST_POINTS = 500, 4000, 3000
_FEWEST_POINTS, _MOST_POINTS = 2000, 8000
_MOST_BY_DEFAULT = 600
_STEPS, _STEPS_WHEN_MANY, _MANY = 35, 15, 64
_WIDEST_DENSE = 1000
_SPIKE = 2.0  # An error of this many times the decisions' range.

_LEAST_WEIGHT = 0.03
# A rare class may lose this many times the share that all rows may, and so may the probabilities.
_FOR_A_CLASS, _FOR_PROBABILITIES = 8, 6
_FEWEST_OF_A_CLASS = 15
# However noisy a target, its variance counts for at most this many times the predictions'.
_MOST_NOISE = 4

_RIDGE, _PRICE = 1e-11, 1e-4
_STEP = 1e-6
# Sums of differences have no matrix product to move them by.
_WIDEST_MOVED_SUMS = 40


def shrink(
    model: Model, X: Features, most: int | None, variance: Floats | None, workers: Workers
) -> Model:
    """The model with `most` vectors or, by default, the fewest whose loss is negligible.

    X are rows like those that it will get, and `variance` is that of a regression's targets. A
    model that cannot shrink keeps its function.
    """
    function, count = model.function, len(model.support)
    if function.kernel.is_linear:
        return _as_weights(model, most)
    limit = min(int(0.7 * count), _MOST_BY_DEFAULT) if most is None else most
    if not 1 <= limit < count:
        return _unchanged(model, ())

    rng, evaluator = np.random.default_rng(0), CompiledEvaluator(workers)
    n_points = np.clip(2 * count if most is None else 10 * most, _FEWEST_POINTS, _MOST_POINTS)
    points, tests = _samples(model, X, int(n_points), rng)
    expected, output = function.decide(tests, evaluator), model.output
    if isinstance(output, Values):  # Its bounds hold for the function and any trend together.
        output = Values(output.is_logarithm)
    largest = np.linalg.norm(function.by_pair(), axis=0).max()

    def imitation_at(points: Features) -> Imitation:
        targets = function.decide(points, evaluator)
        return Imitation(function.kernel, points, targets, importance_of(output, targets), largest)

    imitation = imitation_at(points)
    vectors = function.vectors if is_sparse(points) else as_dense(function.vectors)

    origins, centres, sizes, loss = np.empty(0, np.intp), vectors[:0], list[Size](), math.inf
    while len(origins) < limit:
        workers.check()
        growth = 2.0 if most or loss > 3 * NEGLIGIBLE else 1.4
        size = min(max(math.ceil(growth * len(origins)), 2), limit)
        unused = np.setdiff1d(np.arange(count), origins)
        offered = rng.permutation(unused)[: 100 + 2 * (size - len(origins))]
        present = imitation.values(centres) if len(origins) else np.empty((points.shape[0], 0))
        values = imitation.values(vectors[offered])
        picks = offered[imitation.choose(present, values, size - len(origins))]
        origins, centres = np.r_[origins, picks], stacked([centres, vectors[picks]])
        if not is_sparse(centres):
            n_steps = _STEPS if size <= _MANY or size == most else _STEPS_WHEN_MANY
            centres = imitation.move(centres, n_steps)
        small = imitation.function_of(centres)
        if function.kernel.distance_power and not is_sparse(centres):
            # A centre in an empty corner of the data may be a spike, which a new row could meet.
            peaks = centres.clip(points.min(axis=0), points.max(axis=0))
            errors = np.abs(small.decide(peaks, evaluator) - function.decide(peaks, evaluator))
            if (spikes := (errors > _SPIKE * np.ptp(imitation.targets, axis=0)).any(axis=1)).any():
                imitation = imitation_at(stacked([imitation.points, peaks[spikes]]))
                small = imitation.function_of(centres)
        found, loss = measure_loss(output, expected, small.decide(tests, evaluator), size, variance)
        sizes.append(found)
        if size == most or (most is None and loss <= NEGLIGIBLE):
            return _with_function(model, small, origins, tuple(sizes))
    return _unchanged(model, tuple(sizes))


def _samples(
    model: Model, X: Features, n_points: int, rng: np.random.Generator
) -> tuple[Features, Features]:
    """Points to fit and others to judge by, as the kernel sees them. No row serves both."""
    if X.shape[0] < _ENOUGH_ROWS:  # Points near a few rows would miss most of what the model knows.
        vectors = model.support_vectors[rng.permutation(len(model.support))[:_MOST_ROWS]]
        X = _with_other_rows(X, vectors)
    X, steps = X[rng.permutation(X.shape[0])[:_MOST_ROWS]], model.transforms
    if steps and isinstance(steps[0], UsedColumns):
        X, steps = steps[0].apply(X), steps[1:]
    stays_sparse = X.shape[1] > _WIDEST_DENSE and is_sparse(model.function.vectors)
    X = sparse.csr_matrix(X) if stays_sparse else as_dense(X)
    neighbours, n_tests = _neighbours(transformed(X, steps)), X.shape[0] // 4

    def sample(rows: Indices, count: int) -> Features:
        rows = rows if len(rows) else np.arange(X.shape[0])
        own = rows[: count // 2]
        near = _points_near(X, np.resize(rows[::-1], count - len(own)), neighbours, rng)
        return transformed(stacked([X[own], near]), steps)

    points = sample(np.arange(n_tests, X.shape[0]), n_points)
    return points, sample(np.arange(n_tests), _TEST_POINTS)


def _neighbours(seen: Features) -> Indices:
    """The nearest other rows, as the kernel sees them: (rows, neighbours)."""
    seen = seen if is_sparse(seen) else seen - seen.mean(axis=0)
    products = as_dense(seen @ seen.T)
    distances = products.diagonal() - 2 * products
    np.fill_diagonal(distances, np.inf)
    count = max(min(_NEIGHBOURS, len(distances) - 1), 1)
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def _points_near(
    X: Features, rows: Indices, neighbours: Indices, rng: np.random.Generator
) -> Features:
    """For each of `rows`, a point that takes each feature from it, from a neighbour, or between."""
    own, other = X[rows], X[neighbours[rows, rng.integers(neighbours.shape[1], size=len(rows))]]
    if is_sparse(X):
        steps = other - own
        steps.data *= rng.integers(2, size=steps.nnz)
        return own + steps
    low, high = X.min(axis=0), X.max(axis=0)
    shares: Floats = rng.uniform(-_BEYOND, 1 + _BEYOND, own.shape)
    shares = np.where(((low == X) | (high == X)).all(axis=0), shares > 0.5, shares)
    return (own + shares * (other - own)).clip(low, high)


def _with_other_rows(X: Features, others: Features) -> Features:
    """X, and then those of `others` that it lacks."""
    both, count = stacked([sparse.csr_matrix(X), sparse.csr_matrix(others)]), X.shape[0]
    contents = [(row.indices.tobytes(), row.data.tobytes()) for row in both.sorted_indices()]
    known = set(contents[:count])
    return both[np.array([True] * count + [row not in known for row in contents[count:]])]


def _as_weights(model: Model, most: int | None) -> Model:
    """A linear model, exactly, with a vector for each pair or, if they are fewer, each feature."""
    function, weights = model.function, as_dense(model.function.weights())
    n_pairs, width = weights.shape
    vectors = weights if n_pairs <= width else np.eye(width)
    coefficients = np.eye(n_pairs) if n_pairs <= width else weights
    if most is not None and most < min(len(vectors), len(model.support)):
        raise ValueError(
            f"This linear model needs {len(vectors):,} vectors, so max_vectors cannot be {most}."
        )
    if len(vectors) >= len(model.support):
        return _unchanged(model, ())
    small = DecisionFunction(
        function.kernel, vectors, np.array([len(vectors)]), coefficients, function.intercepts
    )
    return _with_function(model, small, np.arange(len(vectors)), (Size(len(vectors), 1.0, 0.0),))


def _unchanged(model: Model, sizes: tuple[Size, ...]) -> Model:
    count = len(model.support)
    return replace(model, compression=Compression(count, 1.0, 0.0, count, sizes))


def _with_function(
    model: Model, small: DecisionFunction, origins: Indices, sizes: tuple[Size, ...]
) -> Model:
    """The compressed model. `origins` are the original's vectors that its own started from."""
    if len(model.function.group_sizes) == 2:  # Two classes keep their layout, by the signs.
        is_second = small.coefficients[0] > 0
        order, counts = np.argsort(is_second, kind="stable"), np.bincount(is_second, minlength=2)
        small = replace(
            small,
            vectors=small.vectors[order],
            group_sizes=counts,
            coefficients=small.coefficients[:, order],
        )
        origins = origins[order]
    last, rows = sizes[-1], model.typical_rows
    return replace(
        model,
        function=small,
        conformal=model.conformal if small.kernel.is_linear else None,  # Its errors have changed.
        effects=feature_effects(model),
        medians=np.median(as_dense(rows), axis=0) if rows.shape[1] <= _WIDEST_DENSE else None,
        support=model.support[origins],
        support_vectors=model.support_vectors[origins] if model.transforms else small.vectors,
        compression=Compression(last.vectors, last.agreement, last.loss, len(model.support), sizes),
    )


class Importance(NamedTuple):
    """A point's weight in a pair is its `weights` times its group's entry in `of_groups`."""

    weights: Floats
    groups: Indices
    of_groups: Floats
    """Of shape (groups, pairs)."""


def importance_of(output: Output, decisions: Floats) -> Importance:
    """Points near a boundary count most, and in the pairs of their own class."""
    one_group = np.zeros(len(decisions), np.intp), np.ones((1, decisions.shape[1]))
    if isinstance(output, Values | Targets):
        is_logarithm = isinstance(output, Values) and output.is_logarithm
        values = np.exp(decisions[:, 0]) if is_logarithm else np.ones(len(decisions))
        return Importance((values / values.mean()).clip(0.3, 10), *one_group)
    if isinstance(output, BestClass):
        runner_up, best = np.sort(output.scores(decisions), axis=1)[:, -2:].T
        return Importance(_LEAST_WEIGHT + 1 / (1 + (best - runner_up) ** 4), *one_group)
    margins = np.abs(_in_margins(output, decisions))
    if not isinstance(output, Classes) or len(output.labels) == 2:
        return Importance(_LEAST_WEIGHT + 1 / (1 + margins.min(axis=1) ** 4), *one_group)
    classes, winners = np.arange(len(output.labels))[:, None], best_class(output.scores(decisions))
    is_own = np.any([classes == side for side in np.triu_indices(len(classes), 1)], axis=0)
    nearest = np.where(is_own[winners], margins, np.inf).min(axis=1)
    others = (1.0 if output.calibration else 0.1) / len(classes)
    return Importance(_LEAST_WEIGHT + 1 / (1 + nearest**4), winners, np.where(is_own, 1.0, others))


def measure_loss(
    output: Output, original: Floats, found: Floats, vectors: int, variance: Floats | None
) -> tuple[Size, float]:
    """The figures of this size, and a stricter loss that guards rare classes and probabilities.

    A regression loses what its changes add to the error, out of the target's `variance`.
    """
    if isinstance(output, Values | Targets):
        old, new = (output.predict(each).reshape(len(each), -1) for each in (original, found))
        errors, spread = ((new - old) ** 2).mean(axis=0), old.var(axis=0).clip(1e-300)
        whole = spread if variance is None else variance.clip(spread, _MOST_NOISE * spread)
        loss = float((errors / whole).mean())
        # A logarithm's small values matter too, though they hardly move R2.
        in_decisions = ((found - original) ** 2).mean() / max(original.var(), 1e-300) / _MOST_NOISE
        return Size(vectors, float(1 - (errors / spread).mean()), loss), max(loss, in_decisions)
    drift = 0.0
    if isinstance(output, Classes):
        before, after = (best_class(output.scores(each)) for each in (original, found))
        costs, drift = _costs(output, original, found, before, after)
    else:
        old, new = (_in_margins(output, each) for each in (original, found))
        before, after = ((each.ravel() > 0).astype(np.intp) for each in (old, new))
        costs = np.tanh(np.abs(old)).ravel() * (before != after)
        if isinstance(output, Indicators) and (sigmoids := output.calibration):
            old, new = (np.exp(sigmoids.log_probabilities(each, 2)) for each in (original, found))
            drift = float(np.abs(new - old).mean())
    counts = np.bincount(before)
    by_class = np.bincount(before, costs) / counts.clip(_FEWEST_OF_A_CLASS)
    size = Size(vectors, float(np.mean(before == after)), float(costs.mean()))
    return size, max(size.loss, by_class.max() / _FOR_A_CLASS, drift / _FOR_PROBABILITIES)


def _costs(
    output: Classes, original: Floats, found: Floats, before: Indices, after: Indices
) -> tuple[Floats, float]:
    """How much likelier each old answer was than the new one, and the probabilities' drift."""
    n_classes, rows = len(output.labels), np.arange(len(before))
    if output.calibration:
        old, new = (
            np.exp(output.calibration.log_probabilities(each, n_classes))
            for each in (original, found)
        )
        drift = float(np.abs(new - old).sum(axis=1).mean() / 2)
        return np.abs(old[rows, before] - old[rows, after]), drift
    if isinstance(output, BestClass):
        leads = original[rows, before] - original[rows, after]
    else:
        leads = original[rows, pair_number(before, after, n_classes)] * (before != after)
    return np.tanh(np.abs(leads)), 0.0  # A decision value is about half of the log-odds.


def _in_margins(output: Output, decisions: Floats) -> Floats:
    """Decision values in units of the margin or, for a one-class model, of their own spread."""
    if isinstance(output, Inliers):
        return np.asarray(decisions / (decisions.std() or 1.0))
    if isinstance(output, Indicators) and output.calibration:
        return output.scores(decisions) / 2
    if isinstance(output, Classes) and (calibration := output.calibration):
        preferences = output.preferences if len(output.labels) == 2 else None
        shift = 0 if preferences is None else np.diff(preferences)
        return np.asarray((decisions * calibration.slopes + calibration.offsets + shift) / 2)
    return decisions


class LeastSquaresFit(NamedTuple):
    coefficients: Floats
    """Of shape (centres, pairs)."""
    intercepts: Floats
    pulls: Floats
    """Each point's weight times its error, of shape (points, pairs)."""
    error: float


@dataclass(frozen=True)
class Imitation:
    """Weighted least squares from a kernel's values at `points` to `targets`, (points, pairs)."""

    kernel: Kernel
    points: Features
    targets: Floats
    importance: Importance
    largest: float
    """About the largest coefficient to allow. A huge one would spike near its centre."""

    def values(self, centres: Features) -> Floats:
        """The kernel values, of shape (points, centres)."""
        if not is_sparse(self.points):
            return np.asarray(self.kernel.of(*self._tiles(centres)))
        layout = PointLayout.for_kernel(self.kernel, centres, sums_to_zero=False)
        sides = layout.place(self.points), layout.place(centres)
        return kernel_product(self.kernel, *sides, np.eye(centres.shape[0]), Workers())

    def fit(self, values: Floats) -> LeastSquaresFit:
        weights, groups, of_groups = self.importance
        means, spreads = values.mean(axis=0), values.std(axis=0).clip(1e-100)
        design = np.column_stack([(values - means) / spreads, np.ones(len(values))])
        rooted = design * np.sqrt(weights)[:, None]
        parts = (rooted[groups == k] for k in range(len(of_groups)))
        grams = np.array([part.T @ part for part in parts])
        price = _PRICE * self._variation / self.largest**2
        ridge = np.diag(np.r_[price / spreads**2, 0] + _RIDGE * weights.sum())
        sides = design.T @ (self._weights * self.targets)
        if len(grams) == 1:
            solved = np.linalg.solve(grams[0] + ridge, sides)
        else:
            by_pair = np.tensordot(of_groups.T, grams, 1) + ridge
            solved = np.linalg.solve(by_pair, sides.T[:, :, None])[:, :, 0].T
        errors = design @ solved - self.targets
        coefficients, pulls = solved[:-1] / spreads[:, None], self._weights * errors
        error = float(np.vdot(pulls, errors) + price * (coefficients**2).sum())
        return LeastSquaresFit(coefficients, solved[-1] - means @ coefficients, pulls, error)

    def function_of(self, centres: Features) -> DecisionFunction:
        fitted, sizes = self.fit(self.values(centres)), np.array([centres.shape[0]])
        return DecisionFunction(
            self.kernel, centres, sizes, fitted.coefficients.T, fitted.intercepts
        )

    def choose(self, present: Floats, candidates: Floats, count: int) -> Indices:
        """Orthogonal least squares: each pick removes the most error that those before it leave."""
        roots = np.sqrt(self.importance.weights)[:, None]
        basis = np.linalg.qr(np.column_stack([present, np.ones(len(present))]) * roots)[0]
        news = candidates * roots
        news -= basis @ (basis.T @ news)
        gram, gains = news.T @ news, news.T @ (self.fit(present).pulls / roots)
        floor, picks = 1e-10 * gram.diagonal() + 1e-300, list[int]()
        for _ in range(count):
            sizes = gram.diagonal()
            scores = (gains**2).sum(axis=1) / np.where(sizes > floor, sizes, np.inf)
            scores[picks] = -1
            picks.append(pick := int(scores.argmax()))
            shares = gram[pick] / max(sizes[pick], floor[pick])
            gram, gains = gram - np.outer(shares, gram[pick]), gains - np.outer(shares, gains[pick])
        return np.array(picks)

    def move(self, centres: Floats, steps: int) -> Floats:
        """Move the centres by L-BFGS. Optimal coefficients add nothing to the gradient."""
        parts, unit = self.kernel.parts(centres.shape[1]), self.points.std() or 1.0
        moving = [
            k
            for k, (part, power) in enumerate(parts)
            if power != 1 or part.stop - part.start <= _WIDEST_MOVED_SUMS
        ]
        still = self._tiles(centres)

        def error_and_gradient(flat: Floats) -> tuple[float, Floats]:
            moved, tiles = unit * flat.reshape(centres.shape), list(still)
            for k in moving:
                tiles[k] = self._tile(moved, *parts[k])
            values = self.kernel.of(*tiles)
            fitted, gradient = self.fit(values), np.zeros_like(moved)
            pulls = fitted.pulls @ fitted.coefficients.T
            for k in moving:
                (part, power), step = parts[k], _STEP * (np.abs(tiles[k]).mean() or 1.0)
                further = self.kernel.of(*tiles[:k], tiles[k] + step, *tiles[k + 1 :])
                slopes, points = pulls * ((further - values) / step), self.points[:, part]
                gradient[:, part] = _through_tile(slopes, points, moved[:, part], power)
            error = fitted.error + 1e-300  # Its logarithm has the same scale on any data.
            return np.log(error), 2 * unit * gradient.ravel() / error

        if not moving:
            return centres
        start, options = centres.ravel() / unit, {"maxiter": steps, "maxfun": steps + 4}
        with np.errstate(all="ignore"):
            found = _optimize.minimize(
                error_and_gradient, start, method="L-BFGS-B", jac=True, options=options
            )
        return unit * found.x.reshape(centres.shape) if np.isfinite(found.fun) else centres

    @cached_property
    def _weights(self) -> Floats:
        return self.importance.weights[:, None] * self.importance.of_groups[self.importance.groups]

    @cached_property
    def _variation(self) -> float:
        """The error of a constant, for one pair on average."""
        return float((self._weights.sum(axis=0) * self.targets.var(axis=0)).mean())

    def _tiles(self, centres: Floats) -> list[Floats]:
        return [self._tile(centres, *part) for part in self.kernel.parts(centres.shape[1])]

    def _tile(self, centres: Floats, part: slice, power: int) -> Floats:
        points, centres = self.points[:, part], centres[:, part]
        tile = (
            _distance.cdist(points, centres, "cityblock")
            if power == 1
            else pairwise(points, centres, power)
        )
        return np.asarray(tile)


def _through_tile(slopes: Floats, points: Floats, centres: Floats, power: int) -> Floats:
    """From derivatives by a tile, (points, centres), to those by the centres."""
    if power == 1:
        by_feature = zip(points.T, centres.T, strict=True)
        return np.array(
            [np.einsum("ij,ij->j", slopes, np.sign(z - x[:, None])) for x, z in by_feature]
        ).T
    pulled = slopes.T @ points
    return pulled if power == 0 else 2 * (slopes.sum(axis=0)[:, None] * centres - pulled)
