"""Weights that stretch the features which predict the target, and shrink the others."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.model.transforms.base import Examples, Plane, Transform, column_variances
from svmtune.runtime.arrays import Features, Floats, deferred, is_sparse, sparse

_trees = deferred("svmtune.training.trees")


@dataclass(frozen=True)
class Weights(Transform):
    """Multiplies each feature by its weight."""

    weights: Floats

    kind = "weights"
    uses_labels = True
    is_affine = True

    @classmethod
    def fit(cls, X: Features, sharpness: float, examples: Examples) -> Self:
        """`importance ** sharpness`, sized to keep the total variance, and so gamma's meaning."""
        importances = tree_importances(examples)
        weights = (importances / (importances.max() or 1.0)) ** sharpness
        variances = column_variances(X)
        if not (weighted := float(variances @ weights**2)) > 0:
            return cls(np.ones_like(weights))
        return cls(weights * math.sqrt(variances.sum() / weighted))

    def apply(self, X: Features) -> Features:
        if not is_sparse(X):
            return X * self.weights
        return sparse.csr_matrix((X.data * self.weights[X.indices], X.indices, X.indptr), X.shape)

    def plane_before(self, plane: Plane) -> Plane:
        return plane[0] * self.weights, plane[1]


def tree_importances(examples: Examples) -> Floats:
    """The trees are grown once for these examples, whatever the sharpness."""
    if Weights not in examples.memo:
        examples.memo[Weights] = _trees.tree_importances(examples)
    return np.asarray(examples.memo[Weights])
