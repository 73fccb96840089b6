"""The mathematics written out plainly in float64, sharing no code with the package."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)


def kernel_matrix(A, B, kernel, gamma=1.0, degree=3, coef0=0.0, **_):
    A, B = dense(A), dense(B)
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    if kernel == "matern":
        r = np.sqrt(3 * gamma) * cdist(A, B)
        return (1 + r) * np.exp(-r)
    if kernel == "linear":
        return A @ B.T
    inner = gamma * A @ B.T + coef0
    return inner**degree if kernel == "poly" else np.tanh(inner)


def kkt_gap(K, beta, target, lower, upper, total=0.0):
    """Also asserts that `beta` is feasible."""
    assert np.all((lower <= beta) & (beta <= upper))
    assert abs(beta.sum() - total) <= 1e-9 * max(np.abs(beta).sum(), 1e-3)
    residual = target - K @ beta
    return residual[beta < upper].max(initial=-np.inf) - residual[beta > lower].min(initial=np.inf)


def model_kkt_gap(model, X, y, weights=1.0):
    """Of a two-class model, from its public attributes alone."""
    target = np.where(y == model.classes_[1], 1.0, -1.0)
    beta = np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    box = model.C * (weights * model.class_weight_[(target > 0).astype(int)])
    lower, upper = np.where(target > 0, 0, -box), np.where(target > 0, box, 0)
    return kkt_gap(kernel_matrix(X, X, **model.get_params()), beta, target, lower, upper)


def dual_objectives(model):
    """One for each pair of classes, from any model with scikit-learn's attributes."""
    K = kernel_matrix(model.support_vectors_, model.support_vectors_, **model.get_params())
    coefficients = dense(model.dual_coef_)
    owner = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    objectives = []
    for i, j in zip(*np.triu_indices(len(model.classes_), 1), strict=True):
        beta = coefficients[j - 1] * (owner == i) + coefficients[i] * (owner == j)
        objectives.append(np.abs(beta).sum() - beta @ K @ beta / 2)
    return np.array(objectives)
