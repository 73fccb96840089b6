"""Reading and replacing whole columns, the same way in dense and in sparse rows."""

import numpy as np

from svmtune.arrays import Features, Floats, Indices, as_dense, is_sparse, sparse
from svmtune.deferred import deferred

_sparsefuncs = deferred("sklearn.utils.sparsefuncs")


def filled_cells(X: Features) -> Indices:
    """The number of non-zeros in each column."""
    if is_sparse(X):
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    return np.asarray(np.count_nonzero(X, axis=0))


def column_variances(X: Features) -> Floats:
    if is_sparse(X):
        return np.asarray(_sparsefuncs.mean_variance_axis(X, axis=0)[1])
    return np.asarray(X.var(axis=0))


def dense_columns(X: Features, columns: Indices) -> Floats:
    """A copy, of shape (rows, columns)."""
    return as_dense(X[:, columns])


def with_columns(X: Features, columns: Indices, values: Floats) -> Features:
    """A copy of X in which `columns` hold `values`."""
    X = X.copy()
    if not is_sparse(X):
        X[:, columns] = values
        return X
    X.data[np.isin(X.indices, columns)] = 0
    starts = np.arange(X.shape[0] + 1) * len(columns)
    return X + sparse.csr_matrix((values.ravel(), np.tile(columns, X.shape[0]), starts), X.shape)
