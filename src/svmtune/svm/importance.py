"""How much each feature matters to a model that is linear, or that has learned weights."""

import numpy as np

from svmtune.arrays import Floats
from svmtune.features.columns import column_variances
from svmtune.features.embedding import Embedding
from svmtune.features.recipe import transformed
from svmtune.features.used_columns import UsedColumns
from svmtune.svm.model import Model


def feature_effects(model: Model) -> Floats | None:
    """What each raw feature adds to the variance of the decisions, up to a common factor.

    The effects of a column's features add up. The support vectors stand in for the training rows.
    """
    function, steps = model.function, model.transforms
    if not (function.kernel.is_linear or any(step.uses_labels for step in steps)):
        return None
    if model.effects is not None:
        return model.effects
    if not function.vectors.shape[0]:
        return np.zeros(model.n_features)
    if steps and isinstance(steps[-1], Embedding):
        effects = steps[-1].effects(transformed(model.support_vectors, steps[:-1]))
    else:
        effects = column_variances(function.vectors)
    if function.kernel.is_linear:
        effects *= (function.weights() ** 2).sum(axis=0)
    return steps[0].widened(effects) if steps and isinstance(steps[0], UsedColumns) else effects


def shares_of(effects: Floats) -> Floats:
    """Importances, which follow the deviation and not the variance, and sum to 1."""
    return np.sqrt(effects) / (np.sqrt(effects).sum() or 1.0)
