"""A one-class SVM that is tuned without labels.

The kernel's width follows the distance to a row's neighbours. A training row supports itself, so
its own score flatters it, and the threshold is set on held-out rows. The rows that look like
outliers are left out of the final fit, so that they cannot vouch for themselves or for each other.
"""

from dataclasses import replace

import numpy as np

from svmtune.model.model import Model
from svmtune.runtime.arrays import Features, Floats, Mask, as_dense, is_sparse
from svmtune.runtime.threads import Resources
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.trainer import Trainer

# With most rows at their bound, a score is nearly a density, which a few strays cannot bend.
_NU = 0.9
# The kernel falls to exp(-2) at the distance within which a typical row has this share of the rows.
_NEIGHBOURS, _DECAY = 0.05, 2.0
_ROWS_FOR_WIDTH = 500
# Nearly every row becomes a support vector, and more than this hardly change a density.
_MOST_VECTORS = 4000
# Far rows all score zero, which must be below the threshold.
_LEAST_THRESHOLD = 1e-12


def tune_outliers(
    data: Data, params: Params, contamination: float, resources: Resources
) -> tuple[Model, Params]:
    """A model that flags this share of new rows like the data's, and its parameters."""
    data = replace(data, terms={})  # The scores of text need labels.
    weights, is_kept = data.task.weights, np.ones(len(data), bool)
    scores = _held_out_scores(data, is_kept, params, resources)
    is_kept = scores >= _quantile(scores, weights, contamination)
    scores = _held_out_scores(data, is_kept, params, resources)
    threshold = max(_quantile(scores, weights, contamination), _LEAST_THRESHOLD)
    model, params = _density(data, is_kept, params, resources)
    return _with_constant(model, -threshold * model.function.coefficients.sum()), params


def _held_out_scores(data: Data, is_kept: Mask, params: Params, resources: Resources) -> Floats:
    """Each row's mean kernel value with the kept rows of the other folds."""
    data, scores = replace(data, narrowing=None), np.empty(len(data))
    for split in data.splits:
        is_trained = np.isin(np.arange(len(data)), split.train)
        is_trained &= is_kept | (not is_kept[split.train].any())
        model, _ = _density(data, is_trained, params, resources)
        sums = model.decide(data.X[split.test], CompiledEvaluator(resources.workers))
        scores[split.test] = sums[:, 0] / model.function.coefficients.sum()
    return scores


def _density(data: Data, rows: Mask, params: Params, resources: Resources) -> tuple[Model, Params]:
    """A one-class SVM on these rows, with no intercept."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(rows))[:_MOST_VECTORS]
    trainer = Trainer(replace(data, splits=()).take(np.sort(chosen)), resources)
    params = replace(params, nu=_NU, gamma=_DECAY / _reach(trainer.scaled(params)))
    return _with_constant(trainer.fit(params), 0.0), params


def _with_constant(model: Model, constant: float) -> Model:
    intercepts = model.function.intercepts - model.function.constants() + constant
    return replace(model, function=replace(model.function, intercepts=intercepts))


def _reach(X: Features) -> float:
    """The squared distance within which a typical row has its neighbours, not counting copies."""
    X = X[:: X.shape[0] // _ROWS_FOR_WIDTH + 1]
    X = X if is_sparse(X) else X - X.mean(axis=0)
    products = as_dense(X @ X.T)
    sizes = products.diagonal() + products.diagonal()[:, None]
    squares = sizes - 2 * products
    squares[squares <= 1e-12 * sizes] = np.inf
    n_others = np.isfinite(squares).sum(axis=1)
    reaches = np.sort(squares)[np.arange(len(squares)), (_NEIGHBOURS * n_others).astype(int)]
    return float(np.median(reaches[n_others > 0])) if n_others.any() else 1.0


def _quantile(scores: Floats, weights: Floats, share: float) -> float:
    """A new row falls below the k-th lowest of n scores with the chance k / (n + 1)."""
    order = np.argsort(scores)
    chances = weights[order].cumsum() / (weights.sum() + weights.mean())
    return float(np.interp(share, chances, scores[order]))
