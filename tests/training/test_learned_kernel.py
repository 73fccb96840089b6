import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm

from svmtune import SVC, SVR, load, save
from svmtune.training.classes import Classification
from svmtune.training.likelihood import negated_inverse
from svmtune.training.metric import even_embedding, gradient, standard_targets, widths_and_mixing
from svmtune.training.task import Regression
from tests.inner import callable_form


def table(n_rows, seed):
    """A step in one column and a category decide, among eight columns of noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("noise")
    frame.insert(2, "income", rng.lognormal(sigma=2, size=n_rows))
    frame.insert(5, "town", rng.choice(["Ayr", "Ely", "Rye"], n_rows))
    frame.insert(0, "country", "UK")
    return frame, 2.0 * (frame.income > 1) + (frame.town == "Ely") + 0.1 * rng.normal(size=n_rows)


def mean_kernel(A, B):
    (ranks, values), (other_ranks, other_values) = np.hsplit(A, 2), np.hsplit(B, 2)
    r = np.sqrt(3) * cdist(values, other_values)
    return (np.exp(-cdist(ranks, other_ranks, "cityblock")) + (1 + r) * np.exp(-r)) / 2


def numbers(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    X[:, 3] = X[:, 3] > 1
    return X, np.digitize(X[:, 0] * X[:, 1] + X[:, 3], [-0.3, 0.3])


def test_it_is_the_svm_of_its_formula():
    X, y = numbers(250)
    model = SVC(3.0, "learned", gamma=2.0, tol=1e-6, decision_function_shape="ovo").fit(X, y)
    seen = model._model.transforms[-1].apply(X)
    matrix = np.exp(-2 * (1 - mean_kernel(seen, seen)))
    peer = svm.SVC(C=3, kernel="precomputed", tol=1e-6, decision_function_shape="ovo").fit(
        matrix, y
    )
    np.testing.assert_allclose(
        model.decision_function(X), peer.decision_function(matrix), atol=1e-4
    )


@pytest.mark.parametrize("is_regression", [False, True])
def test_the_gradient_is_that_of_the_log_posterior(is_regression):
    X, y = numbers(40)
    ones = np.ones(40)
    task = Regression(X[:, 0] + y, ones) if is_regression else Classification(y, ones, np.arange(3))
    even, learner = even_embedding(X, np.arange(4), task)
    (ranks, values), targets = np.hsplit(even.apply(X), 2), standard_targets(task)
    start, rng = learner.start(), np.random.default_rng(0)
    point = (start + 0.5 * rng.normal(size=start.shape)).astype(np.float32)

    def loss(point):
        point = point.astype(np.float32)
        levels, (weights, others) = point[-1], np.hsplit(point[:-1].astype(float), [2])
        widths, mixing = widths_and_mixing(point, learner.has_bins)
        filled = (16 * ranks[:, :, None] - np.arange(16)).clip(0, 1)
        seen = np.c_[(filled * widths).sum(axis=2), values @ mixing]
        K = np.exp(levels[0]) * mean_kernel(seen, seen) + np.exp(levels[1]) * np.eye(40)
        fit = (targets * np.linalg.solve(K, targets)).sum(axis=0).mean()
        prior = 4 * weights.var(axis=0).sum() / 0.65**2 + (others**2).sum()
        return (fit + np.linalg.slogdet(K)[1] + prior) / 2

    n_used = point[:-1].size + 2
    steps = 0.01 * np.eye(point.size)[:n_used].reshape(-1, *point.shape)
    expected = [(loss(point - step) - loss(point + step)) / 0.02 for step in steps]
    given = learner.rows, np.arange(40), point, learner.has_bins
    found = callable_form(gradient)(*given, *widths_and_mixing(point, learner.has_bins))
    np.testing.assert_allclose(found.ravel()[:n_used], expected, atol=5e-3)


@pytest.mark.parametrize("kernel", ["learned", "linear", "rbf", "laplacian", "poly"])
def test_importances_are_by_the_tables_own_columns(kernel, tmp_path):
    frame, y = table(300, 0)
    save(SVR(kernel=kernel, scale="quantile").fit(frame, y), tmp_path / "model")
    importances = pd.Series(load(tmp_path / "model").feature_importances_, frame.columns)
    assert list(importances.nlargest(2).index) == ["income", "town"]
    assert importances.sum() == pytest.approx(1)
    assert importances["country"] == 0


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_plain_kernels_importances_find_the_features_that_decide(n_classes, container):
    X = np.random.default_rng(0).normal(size=(600, 5))
    y = pd.qcut(X[:, 1] * X[:, 3], n_classes, labels=False)
    importances = SVC(C=10, gamma=0.1).fit(container(X), y).feature_importances_
    assert importances[[1, 3]].min() > 1.5 * importances[[0, 2, 4]].max()


def test_it_beats_the_gaussian_kernel_on_steps_among_noise():
    learned, plain = (
        SVR(4.0, kernel, scale="auto").fit(*table(300, 0)).score(*table(1000, 1))
        for kernel in ("learned", "rbf")
    )
    assert learned > 0.9 > 0.6 > plain


def test_threads_sparsity_and_saving_change_nothing(tmp_path):
    X, y = numbers(200)
    one = SVC(kernel="learned", probability=True, n_jobs=1).fit(X, y)
    two = SVC(kernel="learned", probability=True, n_jobs=2).fit(sparse.csr_matrix(X), y)
    save(two, tmp_path / "model")
    for other in two, load(tmp_path / "model"), pickle.loads(pickle.dumps(one)):
        np.testing.assert_allclose(other.predict_proba(X), one.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("X", [np.zeros((6, 2)), np.eye(6), np.arange(6.0)[:, None] * 1e300])
def test_degenerate_rows_give_a_model(X):
    model = SVC(kernel="learned").fit(X, [0, 0, 0, 1, 1, 1])
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("size", [1, 15, 16, 17, 70])
def test_the_likelihoods_inverse_refuses_an_indefinite_matrix(size):
    rows = np.random.default_rng(size).normal(size=(size, 3))
    matrix, noises = np.exp(-cdist(rows, rows)), np.linspace(0.1, 1, size, dtype=np.float32)
    padded = np.pad(matrix, [(0, 0), (0, -size % 32)]).astype(np.float32)
    expected = np.pad(np.linalg.inv(matrix + np.diag(noises)), [(0, 0), (0, -size % 32)])
    invert = callable_form(negated_inverse)
    assert -invert(padded, noises) == pytest.approx(expected, abs=1e-4)
    assert not len(invert(padded, noises - 2))
