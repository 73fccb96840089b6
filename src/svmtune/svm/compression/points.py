"""Points like the user's rows, on which a smaller model is fitted and judged."""

import numpy as np

from svmtune.arrays import Features, Floats, Indices, as_dense, is_sparse, sparse

# Points nearer to the rows than this would be easier than new rows are.
_NEIGHBOURS, _BEYOND = 12, 0.4


def neighbours_of(seen: Features) -> Indices:
    """The nearest other rows, as the kernel sees them: (rows, neighbours)."""
    seen = seen if is_sparse(seen) else seen - seen.mean(axis=0)
    products = as_dense(seen @ seen.T)
    distances = products.diagonal() - 2 * products
    np.fill_diagonal(distances, np.inf)
    count = max(min(_NEIGHBOURS, len(distances) - 1), 1)
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def points_near(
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


def with_other_rows(X: Features, others: Features) -> Features:
    """X, and then those of `others` that it lacks."""
    both, count = stacked(sparse.csr_matrix(X), sparse.csr_matrix(others)), X.shape[0]
    contents = [(row.indices.tobytes(), row.data.tobytes()) for row in both.sorted_indices()]
    known = set(contents[:count])
    return both[np.array([True] * count + [row not in known for row in contents[count:]])]


def stacked(first: Features, second: Features) -> Features:
    return sparse.vstack([first, second], "csr") if is_sparse(first) else np.vstack([first, second])
