"""Weights that stretch the features which predict the target, and shrink the others."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.arrays import Features, Floats, as_dense, is_sparse, sparse
from svmtune.features.columns import column_variances
from svmtune.features.scaling import Scaling
from svmtune.features.transform import Examples, Plane, Transform

_TREES = 32
_MOST_ROWS = 4000
_MOST_FEATURES_PER_SPLIT = 200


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
    """Each feature's share of the impurity that randomised trees remove."""
    if Weights not in examples.memo:
        examples.memo[Weights] = _grow_trees(examples)
    return np.asarray(examples.memo[Weights])


def _grow_trees(examples: Examples) -> Floats:
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

    rows = np.sort(np.random.default_rng(0).permutation(examples.X.shape[0])[:_MOST_ROWS])
    X, task, workers = examples.X[rows], examples.task.take(rows), examples.workers
    scaled = Scaling.fit(X, "auto").apply(X)
    if is_sparse(scaled) and scaled.nnz * 50 < np.prod(scaled.shape, dtype=float):
        scaled = sparse.csc_matrix(scaled, dtype=np.float32)
        scaled.sort_indices()
    else:
        scaled = np.asfortranarray(as_dense(scaled), np.float32)
    kind, y = ExtraTreeClassifier, task.y
    if task.classes is None:
        kind, y = ExtraTreeRegressor, task.y / task.unit
    # Among many irrelevant features, a split must see many to find one that is not.
    per_split = min(math.ceil(X.shape[1] / 3), _MOST_FEATURES_PER_SPLIT)

    def grow(seed: int) -> Floats:
        workers.check()
        tree = kind(max_features=per_split, min_samples_leaf=3, random_state=seed)
        with config_context(skip_parameter_validation=True):
            tree.fit(scaled, y, task.weights, check_input=False)
        return np.asarray(tree.tree_.compute_feature_importances())

    return np.asarray(np.mean(workers.map(grow, range(_TREES)), axis=0))
