"""The least-squares SVM, against its linear system solved in the plainest way."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine, make_friedman1
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

from svmtune import SVC, SVR, TunedSVC, TunedSVR, load, save
from svmtune.estimators.svms import MultiLabelSVC, MultiTargetSVR

WINE = scale(load_wine().data), load_wine().target
X, Y = make_friedman1(500, 5, noise=1, random_state=0)


def reference(X, targets, worths, X_new, **kernel):
    system = np.ones((len(X) + 1,) * 2)
    system[1:, 1:], system[0, 0] = pairwise_kernels(X, **kernel) + np.diag(1 / worths), 0
    solved = np.linalg.solve(system, np.insert(targets, 0, 0, axis=0))
    return solved[0] + pairwise_kernels(X_new, X, **kernel) @ solved[1:]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("kernel", "own"),
    [("rbf", {"gamma": 0.7}), ("linear", {}), ("poly", {"gamma": 0.5, "coef0": 1, "degree": 2})],
)
def test_a_weighted_regression_solves_its_system(kernel, own, container):
    weights = np.random.default_rng(0).uniform(0.2, 3, 400)
    model = SVR(C=5, kernel=kernel, least_squares=True, **own)
    model.fit(container(X[:400]), Y[:400], sample_weight=weights)
    wanted = reference(X[:400], Y[:400], 5 * weights, X[400:], metric=kernel, **own)
    np.testing.assert_allclose(model.predict(container(X[400:])), wanted, rtol=1e-7)


def test_each_class_is_fitted_against_the_rest_with_its_weight():
    X, y = WINE
    model = SVC(C=2, gamma=0.1, least_squares=True, class_weight={0: 4}).fit(X, y)
    worths = np.where(y == 0, 8.0, 2.0)
    wanted = reference(X, 2 * np.eye(3)[y] - 1, worths, X + 0.3, metric="rbf", gamma=0.1)
    np.testing.assert_allclose(model.decision_function(X + 0.3), wanted, atol=1e-8)
    assert (model.predict(X + 0.3) == wanted.argmax(axis=1)).all()


def test_several_targets_get_what_each_would_alone():
    both = np.column_stack([Y, 100 * X[:, 0]])
    settings = {"C": 5, "gamma": 1, "least_squares": True}
    together = MultiTargetSVR(**settings).fit(X, both).predict(X[:20])
    for column, own in zip(together.T, both.T, strict=True):
        np.testing.assert_allclose(column, SVR(**settings).fit(X, own).predict(X[:20]), rtol=1e-7)


def test_the_learned_kernel_meets_a_tolerance_finer_than_float32():
    model = SVR(C=1000, kernel="learned", least_squares=True, tol=1e-9).fit(X, Y)
    np.testing.assert_allclose(Y - model.predict(X), model.dual_coef_[0] / 1000, atol=1e-7)


def test_landmarks_that_span_the_kernel_give_the_exact_model():
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (5000, 4))
    y, weights = X @ [1, 2, 0, -1] + rng.normal(size=5000), rng.uniform(0.5, 2, 5000)
    model = SVR(C=0.001, kernel="linear", least_squares=True, solver="low-rank")
    centred = X - np.average(X, axis=0, weights=weights)
    normal = centred.T * weights @ centred + 1000 * np.eye(4)
    slopes = np.linalg.solve(normal, centred.T @ (weights * y))
    wanted = centred @ slopes + np.average(y, weights=weights)
    np.testing.assert_allclose(model.fit(X, y, sample_weight=weights).predict(X), wanted, atol=1e-7)


@pytest.mark.parametrize("solver", ["exact", "low-rank"])
def test_the_threads_change_nothing(solver):
    model = SVR(C=8, kernel="learned", least_squares=True, solver=solver)
    one, three = (model.set_params(n_jobs=n).fit(X, Y).predict(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("solver", ["exact", "low-rank"])
def test_one_wild_target_does_not_ruin_the_rest(solver):
    spoiled = np.r_[1e9, Y[1:400]]
    model = SVR(C=8, least_squares=True, solver=solver).fit(X[:400], spoiled)
    assert model.score(X[400:], Y[400:]) > 0.8


def test_what_it_cannot_do_is_refused():
    with pytest.raises(ValueError, match="built-in kernel"):
        SVR(kernel="precomputed", least_squares=True).fit(X @ X.T, Y)
    with pytest.raises(ValueError, match="no stable solution with the sigmoid"):
        SVR(kernel="sigmoid", gamma=3, coef0=-2, C=100, least_squares=True).fit(X, Y)
    with pytest.raises(ValueError, match="class_weight"):
        MultiLabelSVC(least_squares=True, class_weight="balanced").fit(X, X[:, :2] > 0.5)


def test_a_model_of_several_classes_survives_its_file(tmp_path):
    model = SVC(least_squares=True, probability=True).fit(*WINE)
    save(model, tmp_path / "wine.svm")
    opened = load(tmp_path / "wine.svm")
    assert opened.least_squares
    np.testing.assert_allclose(opened.predict_proba(WINE[0]), model.predict_proba(WINE[0]))


def test_the_folds_predict_what_real_fits_do():
    folds = KFold(3, shuffle=True, random_state=0)
    tuner = TunedSVR(cv=folds, scale=None).fit(X, Y)
    assert tuner.best_params_["least_squares"]
    real = cross_val_predict(SVR(**tuner.best_params_), X, Y, cv=folds)
    np.testing.assert_allclose(tuner.cv_predictions_, real, atol=0.01)


@pytest.mark.parametrize("options", [{"multi_class": "ovo"}, {"space": {"C": [1, 8]}}])
def test_a_race_keeps_the_usual_loss_where_the_user_has_set_it_up(options):
    tuner = TunedSVC(**options).fit(X, pd.qcut(Y, 3, labels=False))
    assert "learned" in tuner.cv_results_["param_kernel"]
    assert "param_least_squares" not in tuner.cv_results_


def test_a_noisy_table_gets_landmarks_and_a_detailed_one_keeps_every_row():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3200, 6))
    steps = ((X[:, :3] * 4).astype(int) @ [1.0, 2, 3]) ** 2 / 50
    noisy, detailed = (
        TunedSVR(subsample=800, cv=2).fit(X, y) for y in (steps + rng.normal(size=3200), steps)
    )
    assert (noisy.best_estimator_.solver, noisy.n_support_vectors_) == ("low-rank", 800)
    assert (detailed.best_estimator_.solver, detailed.n_support_vectors_) == ("exact", 3200)


def test_a_default_search_keeps_within_a_memory_limit_that_exact_least_squares_would_pass():
    X, y = make_friedman1(1500, 5, random_state=0)
    with pytest.raises(ValueError, match="over the memory limit"):
        SVR(least_squares=True, memory_limit="4MB").fit(X, y)
    assert TunedSVR(memory_limit="4MB", subsample=300, max_evals=12).fit(X, y).score(X, y) > 0.9


def test_a_row_of_weight_zero_leaves_the_fit_exact():
    noisy = Y + np.random.default_rng(0).normal(0, 3, 500)
    tuner = TunedSVR().fit(X, noisy, sample_weight=np.arange(500) > 0)
    assert tuner.best_params_["least_squares"]
    assert tuner.n_support_vectors_ == 499


def test_a_few_outliers_get_the_usual_loss():
    X, truth = make_friedman1(1600, 6, random_state=0)
    y = truth + np.random.default_rng(0).normal(0, 0.5, 1600)
    y[:6] += 40
    tuner = TunedSVR().fit(X[:600], y[:600])
    assert "least_squares" not in tuner.best_params_
    assert np.sqrt(np.mean((tuner.predict(X[600:]) - truth[600:]) ** 2)) < 0.7


@pytest.mark.parametrize("C", [1, 4096])
def test_many_sorted_rows_meet_the_tolerance(C):
    X, y = make_friedman1(1500, 5, noise=0.1, random_state=0)
    X, y = X[y.argsort()], np.sort(y) + 1000
    model = SVR(C=C, kernel="learned", least_squares=True).fit(X, y)
    np.testing.assert_allclose(y - model.predict(X), model.dual_coef_[0] / C, atol=1e-3)
    assert abs(model.dual_coef_.sum()) < 1e-6


def test_a_target_in_small_units_is_solved_as_closely():
    X, y = make_friedman1(900, 5, random_state=0)
    model = SVR(C=1000, kernel="learned", least_squares=True)
    usual, small = (model.fit(X, unit * y).predict(X[:50] + 0.01) / unit for unit in (1, 1e-6))
    np.testing.assert_allclose(small, usual, atol=0.03)
