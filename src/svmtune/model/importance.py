"""How much each feature matters to a model."""

import numpy as np

from svmtune.model.function import DecisionFunction, pair_number
from svmtune.model.kernels import GivenKernel, Kernel, Tanimoto, row_norms, typical_distance
from svmtune.model.model import Model
from svmtune.model.transforms import column_variances, transformed
from svmtune.model.transforms.ranks import Embedding
from svmtune.model.transforms.scaling import Weights
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.runtime.arrays import Features, Floats, as_dense

_MOST_POINTS, _MOST_CELLS = 200, 2**21
_MOST_OUTPUTS = 8


def feature_effects(model: Model) -> Floats | None:
    """What each raw feature adds to the variance of the decisions, up to a common factor.

    The effects of a column's features add up. The support vectors stand in for the training rows.
    It is None for a kernel that the user computes.
    """
    function, steps = model.function, model.transforms
    if isinstance(function.kernel, GivenKernel):
        return None
    if model.effects is not None:
        return model.effects
    if not function.vectors.shape[0]:
        return np.zeros(model.n_features)
    if steps and isinstance(steps[-1], Embedding):
        effects = steps[-1].effects(transformed(model.support_vectors, steps[:-1]))
    elif function.kernel.is_linear:
        effects = column_variances(function.vectors) * (function.weights() ** 2).sum(axis=0)
    elif steps and isinstance(steps[-1], Weights):
        effects = column_variances(function.vectors)
    else:
        effects = column_variances(function.vectors) * _squared_slopes(function)
    if model.trend is not None:
        some = function.vectors[:: -(-function.vectors.shape[0] // _MOST_POINTS)]
        effects = effects * function.decide(some).var() / (effects.sum() or 1.0)
        effects += column_variances(model.support_vectors) * model.trend**2
    return steps[0].widened(effects) if steps and isinstance(steps[0], UsedColumns) else effects


def _squared_slopes(function: DecisionFunction) -> Floats:
    """The decisions' squared slopes along each feature, summed over some of the vectors."""
    vectors, kernel = function.vectors, function.kernel
    count = np.clip(_MOST_CELLS // max(vectors.shape), 2, _MOST_POINTS)
    points = as_dense(vectors[:: -(-vectors.shape[0] // count)])
    along_vector, along_point = _gradients(kernel, points, vectors)
    total = np.zeros(vectors.shape[1])
    for coefficients in _few_outputs(function):
        slopes = np.asarray(vectors.T @ (along_vector * coefficients).T).T
        slopes += (along_point * coefficients).sum(axis=1)[:, None] * points
        total += (slopes**2).sum(axis=0)
    return total


def _gradients(kernel: Kernel, points: Floats, vectors: Features) -> tuple[Floats, Floats]:
    """Up to a common factor, each gradient is a multiple of the vector plus one of the point."""
    tile, power = np.asarray(vectors @ points.T).T, kernel.distance_power
    if isinstance(kernel, Tanimoto):
        unions = row_norms(points) + row_norms(vectors).T - tile
        unions[unions == 0] = np.inf
        return (1 + tile / unions) / unions, -2 * tile / unions / unions
    if power:
        tile = (row_norms(points) + row_norms(vectors).T - 2 * tile).clip(0)
    # A sum of absolute differences is taken as a multiple of the straight distance.
    ratio = typical_distance(vectors, 1) / typical_distance(vectors, 2) ** 0.5 if power == 1 else 1
    step = 1e-6 * (np.abs(tile).mean() or 1.0)
    before, after = (
        kernel.of(ratio * at ** (0.5 if power == 1 else 1)) for at in (tile, tile + step)
    )
    return (after - before) / step, (before - after) / step * bool(power)


def _few_outputs(function: DecisionFunction) -> Floats:
    """Each output's coefficients, (outputs, vectors). Random sums of many stand in for them all."""
    n_outputs, n_groups = len(function.intercepts), len(function.group_sizes)
    mixing = (
        np.eye(n_outputs)
        if n_outputs <= _MOST_OUTPUTS
        else (np.random.default_rng(0).normal(size=(_MOST_OUTPUTS, n_outputs)))
    )
    if n_groups <= 2:
        return np.asarray(mixing @ function.coefficients)
    own, line = np.arange(n_groups).repeat(function.group_sizes), np.arange(n_groups - 1)[:, None]
    pairs = pair_number(own, line + (line >= own), n_groups)
    return np.array([(weights[pairs] * function.coefficients).sum(axis=0) for weights in mixing])


def shares_of(effects: Floats) -> Floats:
    """Importances, which follow the deviation and not the variance, and sum to 1."""
    return np.sqrt(effects) / (np.sqrt(effects).sum() or 1.0)
