import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from svmtune import SVC, SVR, SvmtuneWarning, compress, load, save
from tests.export.models import KERNELS, fitted, in_four_classes, numbers


def noisy(n_rows, seed):
    X, y = numbers(n_rows, seed)
    return X, y + 0.5 * np.random.default_rng([seed, 1]).normal(size=n_rows)


@pytest.mark.parametrize(
    ("task", "kernel"),
    [("two", kernel) for kernel in KERNELS]
    + [
        (task, "rbf")
        for task in ("four", "two calibrated", "value", "log", "one", "labels", "targets")
    ],
)
def test_a_far_smaller_model_answers_alike_on_new_rows(task, kernel, tmp_path):
    (X, y), (new, new_y) = noisy(500, 0), noisy(2000, 1)
    model = fitted(task, kernel, X, y, scale="auto")
    before = model.predict(new)
    save(compress(model, X), tmp_path / "small.svm")
    small = load(tmp_path / "small.svm")
    np.testing.assert_array_equal(model.predict(new), before)

    found, after = small.compression_, small.predict(new)
    assert len(small.support_vectors_) == found.vectors <= found.original_vectors / 3
    if before.dtype.kind == "f":
        agreement = 1 - (((after - before) ** 2).mean(axis=0) / before.var(axis=0)).mean()
    else:
        agreement = np.mean(after == before)
    if task == "four":  # Its classes overlap, so a changed answer is as often right as wrong.
        truth = in_four_classes(new_y)
        assert np.mean(after == truth) > np.mean(before == truth) - 0.01
    assert agreement > (0.9 if task == "four" else 0.95)
    assert found.agreement == pytest.approx(agreement, abs=0.03)
    if hasattr(model, "predict_proba"):
        assert np.abs(small.predict_proba(new) - model.predict_proba(new)).mean() < 0.04


@pytest.mark.parametrize(("task", "n_vectors"), [("two", 1), ("value", 1), ("four", 5)])
def test_a_linear_model_becomes_its_weights(task, n_vectors):
    X, y = noisy(200, 0)
    model = fitted(task, "linear", X, y, scale="auto")
    small, answer = compress(model, X), "predict" if task == "value" else "decision_function"
    assert len(small.support_vectors_) == n_vectors
    np.testing.assert_allclose(small.coef_, model.coef_, atol=1e-12)
    np.testing.assert_allclose(getattr(small, answer)(X), getattr(model, answer)(X), atol=1e-9)


def test_max_vectors_sets_the_size_and_the_attributes_give_the_function():
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 2
    small = compress(SVC(gamma=0.3).fit(X, y), X, y, max_vectors=7)
    assert small.n_support_.sum() == 7
    assert small.compression_.score == small.score(X, y)
    by_hand = (
        rbf_kernel(X, small.support_vectors_, gamma=0.3) @ small.dual_coef_[0] + small.intercept_
    )
    np.testing.assert_allclose(small.decision_function(X), by_hand, atol=1e-6)


def test_a_rare_class_is_not_compressed_away():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = np.hypot(*(X - 1).T) < 0.25
    model = SVC(C=100, gamma=3).fit(X, y)
    assert compress(model, X).predict(X[y]).mean() > model.predict(X[y]).mean() - 0.15


def test_wide_sparse_vectors_stay_sparse():
    X = sparse.random(200, 3000, density=0.01, random_state=0, format="csr")
    small = compress(SVR().fit(X, np.ravel(X.sum(axis=1))), X, max_vectors=20)
    assert sparse.issparse(small.support_vectors_)
    assert small.support_vectors_.shape == (20, 3000)


def test_a_model_that_cannot_shrink_is_kept_and_says_so():
    X, y = np.random.default_rng(0).normal(size=(2, 60, 12))
    model = SVR(C=100, gamma=0.3, epsilon=0.01).fit(X, y[:, 0])
    with pytest.warns(SvmtuneWarning, match="keeps its 60 vectors"):
        np.testing.assert_array_equal(compress(model, X).predict(X), model.predict(X))


def test_bad_arguments_are_refused():
    X, y = numbers(40, 0)
    model = SVR().fit(X, y)
    for arguments, message in (
        ((X, y, 0), "max_vectors"),
        ((X[:5],), "at least 15 rows"),
        ((X[:, :2],), "features"),
    ):
        with pytest.raises(ValueError, match=message):
            compress(model, *arguments)


@pytest.mark.parametrize("kernel", ["linear", "learned"])
def test_it_keeps_the_importances_and_the_values_for_gaps(kernel, tmp_path):
    X, y = noisy(150, 0)
    model = SVR(kernel=kernel).fit(X, y)
    save(compress(model, X, max_vectors=2), tmp_path / "small.svm")
    small, row = load(tmp_path / "small.svm"), X[:1].copy()
    np.testing.assert_array_equal(small.feature_importances_, model.feature_importances_)
    row[0, 1] = np.median(model.support_vectors_[:, 1])
    with pytest.warns(SvmtuneWarning, match="NaN"):
        assert small.predict(row * [1, np.nan, 1, 1, 1]) == small.predict(row)


def test_a_wild_target_does_not_make_every_loss_look_small():
    (X, y), (new, _) = noisy(200, 0), noisy(500, 1)
    model = SVR(scale="auto").fit(X, y)
    y[3] = 99999
    assert compress(model, X, y).score(new, model.predict(new)) > 0.97


@pytest.mark.parametrize("n_rows", [15, 30])
def test_its_figures_hold_on_new_rows_though_it_is_given_few(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 6))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * rng.normal(size=6000) > 0
    model, new, new_y = SVC(C=3).fit(X[:1000], y[:1000]), X[1000:], y[1000:]
    small = compress(model, X[:n_rows])
    found, agreement = small.compression_, small.score(new, model.predict(new))
    assert found.vectors < found.original_vectors / 3
    assert agreement > 0.965
    assert agreement - 0.03 < found.agreement < agreement + 0.005
    assert model.score(new, new_y) - small.score(new, new_y) < found.loss + 0.005
