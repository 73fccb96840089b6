"""Scores of text and of many-level categories: ridge regressions of the target on their terms.

A score is one more feature, whose weight the learned kernel then finds. For a category it is the
smoothed mean target of each level. A training row's score comes from a regression that has not
seen that row, or the SVM would trust it far more than it deserves.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from svmtune.data.treatments import Category, Score, Text
from svmtune.model.kernels import kernel_of
from svmtune.model.transforms import filled_cells
from svmtune.runtime.arrays import Features, Floats, Indices, Mask, is_sparse, side_by_side
from svmtune.runtime.threads import Workers
from svmtune.training.data import Data
from svmtune.training.metric import standard_targets
from svmtune.training.params import Params
from svmtune.training.task import Task

_FOLDS, _RIDGE = 5, 0.2
_MOST_STEPS, _PATIENCE, _LEAST_GAIN = 40, 3, 1e-3
_MOST_OUTPUTS = 50
_FARTHEST_TARGET = 6.0  # In standard deviations.
# A level in a smaller share of the rows keeps its score, but no feature of its own.
_COMMON_SHARE = 0.01


def scored_columns(data: Data, params: Params) -> tuple[str, ...]:
    """Text always has scores. A category has them with the learned kernel, and is else one-hot."""
    if data.layout is None or not data.terms or not data.is_in_memory:
        return ()
    is_learned = kernel_of(params.kernel).is_learned
    columns = (column for column in data.layout.features if column.name in data.terms)
    return tuple(column.name for column in columns if is_learned or isinstance(column, Text))


def with_scores(data: Data, names: tuple[str, ...], train: Indices, workers: Workers) -> Data:
    """With these columns' scores after its features, learned from the rows in `train`."""
    layout = data.layout
    assert layout is not None
    task, rows = data.task.take(train), data.rows[train]
    targets = _targets(task)
    needed = np.arange(data.n_given) if data.all_rows else data.rows
    by_row = np.zeros((data.n_given, len(names), targets.shape[1]))
    scores, is_kept = list[Score](), np.ones(data.X.shape[1], bool)
    for place, name in enumerate(names):
        terms = data.terms[name].matrix()
        weights, held_out = _cross_fitted_ridge(terms[rows], targets, task.weights, workers)
        by_row[needed, place] = terms[needed] @ weights
        by_row[rows, place] = held_out
        scores += [Score(name, tuple(each.tolist())) for each in weights.T]
    for column in layout.features:
        if isinstance(column, Category) and column.name in names:
            run = layout.runs[column.name]
            is_kept[run] = filled_cells(data.X[train][:, run]) >= _COMMON_SHARE * len(train)
    data = data.mapped(partial(_appended, by_row.reshape(data.n_given, -1), is_kept))
    trend = None if data.trend is None else np.r_[data.trend, np.zeros(len(scores))]
    return replace(data, layout=replace(layout, scores=tuple(scores)), terms={}, trend=trend)


def _appended(scores: Floats, is_kept: Mask, data: Data) -> Data:
    """The learned kernel passes over a feature that is always zero."""
    X = data.X.multiply(is_kept).tocsr() if is_sparse(data.X) else data.X * is_kept
    return replace(data, X=side_by_side(X, scores[data.rows]))


def _targets(task: Task) -> Floats:
    targets = standard_targets(task)
    if task.classes is None:
        targets = targets.clip(-_FARTHEST_TARGET, _FARTHEST_TARGET)
    if targets.shape[1] > _MOST_OUTPUTS:  # Random sums of the classes tell them apart as well.
        mixing = np.random.default_rng(0).normal(size=(targets.shape[1], _MOST_OUTPUTS))
        targets = targets @ mixing / np.sqrt(targets.shape[1])
    return targets.astype(np.float32)


def _cross_fitted_ridge(
    X: Features, targets: Floats, row_weights: Floats, workers: Workers
) -> tuple[Floats, Floats]:
    """The mean of the folds' weights, (terms, outputs), and each row's held-out prediction.

    Conjugate gradients solve all folds at once. They stop where the held-out error is least, which
    regularises as a larger ridge would, and spares a search for that.
    """
    (n_rows, n_outputs), every_row = targets.shape, np.arange(len(targets))
    folds = np.random.default_rng(0).permutation(n_rows) % _FOLDS
    row_weights = (row_weights / row_weights.mean()).astype(np.float32)
    counts = (row_weights[:, None] * (folds[:, None] != np.arange(_FOLDS))).repeat(
        n_outputs, axis=1
    )
    X = X.astype(np.float32)
    residual = X.T @ (counts * np.tile(targets, _FOLDS))
    weights, direction, fitted = np.zeros_like(residual), residual, np.zeros_like(counts)
    least, stalled = np.inf, 0
    for _ in range(_MOST_STEPS):
        workers.check()
        moved, size = X @ direction, (residual**2).sum(axis=0)
        curved = X.T @ (counts * moved) + _RIDGE * direction
        step = size / (direction * curved).sum(axis=0).clip(1e-30)
        weights, fitted, residual = (
            weights + step * direction,
            fitted + step * moved,
            residual - step * curved,
        )
        direction = residual + (residual**2).sum(axis=0) / size.clip(1e-30) * direction

        held_out = fitted.reshape(n_rows, _FOLDS, n_outputs)[every_row, folds]
        error = float(row_weights @ ((held_out - targets) ** 2).sum(axis=1))
        stalled = 0 if error < (1 - _LEAST_GAIN) * least else stalled + 1
        if error < least:
            least, best = error, (weights, held_out)
        if stalled == _PATIENCE:
            break
    mean = best[0].reshape(-1, _FOLDS, n_outputs).mean(axis=1, dtype=np.float64)
    return mean.round(6), best[1]
