"""Reading and replacing whole columns, the same way in dense and in sparse rows."""

import numpy as np

from svmtune.arrays import Features, Floats, Indices, as_dense, is_sparse, sparse


def filled_cells(X: Features) -> Indices:
    """The number of non-zeros in each column."""
    if is_sparse(X):
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    return np.asarray(np.count_nonzero(X, axis=0))


def column_moments(X: Features, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The means and the variances, with a weight for each row."""
    if not is_sparse(X):
        mean = np.average(X, axis=0, weights=weights)
        return mean, np.average((X - mean) ** 2, axis=0, weights=weights)
    total = X.shape[0] if weights is None else weights.sum()
    own = 1.0 if weights is None else weights.repeat(np.diff(X.indptr))

    def mean_over_entries(values: Floats) -> Floats:
        return np.asarray(np.bincount(X.indices, own * values, X.shape[1]) / total)

    mean = mean_over_entries(X.data)
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    zeros = has_zeros * (1 - mean_over_entries(np.ones(X.nnz))).clip(0)
    return mean, mean_over_entries((X.data - mean[X.indices]) ** 2) + zeros * mean**2


def column_variances(X: Features) -> Floats:
    return column_moments(X)[1]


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
