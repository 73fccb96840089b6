"""Compression: grows a small model, a few vectors at a time, until it answers like the original.

The small model is fitted to the original's decision values, on rows and on points near them.
"""

import math
from dataclasses import replace

import numpy as np

from svmtune.model.function import DecisionFunction
from svmtune.model.importance import feature_effects
from svmtune.model.model import Compression, Model, Size
from svmtune.model.output import Values
from svmtune.model.transforms import transformed
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.runtime.arrays import Features, Floats, Indices, as_dense, is_sparse, sparse, stacked
from svmtune.runtime.threads import Workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.centres import Imitation, importance_of, measure_loss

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
_SPIKE = 2.0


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
        picks = offered[
            imitation.choose(present, imitation.values(vectors[offered]), size - len(origins))
        ]
        origins, centres = np.r_[origins, picks], stacked([centres, vectors[picks]])
        if not is_sparse(centres):
            centres = imitation.move(
                centres, _STEPS if size <= _MANY or size == most else _STEPS_WHEN_MANY
            )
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
        X = _with_other_rows(
            X, model.support_vectors[rng.permutation(len(model.support))[:_MOST_ROWS]]
        )
    X, steps = X[rng.permutation(X.shape[0])[:_MOST_ROWS]], model.transforms
    if steps and isinstance(steps[0], UsedColumns):
        X, steps = steps[0].apply(X), steps[1:]
    X = (
        as_dense(X)
        if X.shape[1] <= _WIDEST_DENSE or not is_sparse(model.function.vectors)
        else sparse.csr_matrix(X)
    )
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
    vectors, coefficients = (
        (weights, np.eye(n_pairs)) if n_pairs <= width else (np.eye(width), weights)
    )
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
