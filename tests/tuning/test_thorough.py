import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone

from svmtune import SVC, SVR, SvmtuneWarning, TunedSVC, TunedSVR, load, save


def few_relevant(n_rows, seed):
    """Two features decide, and only together; thirty are noise."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 32))
    return X, X[:, 0] ** 2 + X[:, 1] ** 2


def heavy_tailed(n_rows, seed):
    hidden = np.random.default_rng(seed).normal(size=(n_rows, 4))
    return np.exp(4 * hidden), hidden.sum(axis=1) > 0


@pytest.fixture(scope="module")
def weighted():
    X, radius = few_relevant(300, 0)
    return TunedSVC(effort="thorough").fit(X, radius > 1.4)


def test_it_finds_what_the_standard_search_suggests_that_it_would(weighted):
    (X, radius), (X_new, new_radius) = few_relevant(300, 0), few_relevant(1000, 1)
    with pytest.warns(SvmtuneWarning) as caught:
        standard = TunedSVC().fit(X, radius > 1.4)
    assert any("thorough" in str(warning.message) for warning in caught)
    assert "irrelevant_features" in [diagnostic.code for diagnostic in standard.diagnostics_]
    assert (
        weighted.score(X_new, new_radius > 1.4)
        > 0.93
        > 0.75
        > standard.score(X_new, new_radius > 1.4)
    )
    assert set(np.argsort(weighted.feature_importances_)[-2:]) == {0, 1}


def test_the_standard_search_is_silent_where_every_feature_counts_alike():
    X = np.random.default_rng(0).normal(size=(500, 7))
    assert not TunedSVC().fit(X[:, 1:], X.sum(axis=1) > 0).diagnostics_


def test_a_kernel_that_the_user_names_is_kept():
    X, radius = few_relevant(300, 0)
    tuner = TunedSVC("matern", effort="thorough").fit(X, radius > 1.4)
    assert {params["kernel"] for params in tuner.cv_results_["params"]} == {"matern"}
    assert set(np.argsort(tuner.best_estimator_.feature_weights_)[-2:]) == {0, 1}


def test_a_skewed_target_is_learned_as_its_logarithm(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = 1e4 * np.exp(X[:, 0] + 0.5 * X[:, 1] + 0.15 * rng.normal(size=1200))
    save(TunedSVR(effort="thorough").fit(X[:200], y[:200]), tmp_path / "model")
    tuner = load(tmp_path / "model")
    predicted = tuner.predict(X[200:])
    assert np.abs(predicted / y[200:] - 1).mean() < 0.17
    rebuilt = SVR(**tuner.best_params_).fit(X[:200], y[:200])
    np.testing.assert_allclose(rebuilt.predict(X[200:]), predicted, rtol=0.02)


def test_a_log_target_gives_the_mean_and_refuses_zero():
    y = np.random.default_rng(0).lognormal(sigma=0.8, size=1000)
    X = np.zeros((1000, 1))
    assert SVR(log_target=True).fit(X, y).predict(X[:1]) == pytest.approx(y.mean(), rel=0.01)
    with pytest.raises(ValueError, match="positive target; row 1000 has 0"):
        SVR(log_target=True).fit(np.zeros((1001, 1)), np.r_[y, 0])


def test_ranks_tame_heavy_tails():
    with pytest.warns(SvmtuneWarning, match="heavy tails"):
        standard = TunedSVC().fit(*heavy_tailed(300, 0))
    thorough = TunedSVC(effort="thorough").fit(*heavy_tailed(300, 0))
    assert thorough.best_params_["kernel"] == "learned"
    assert thorough.score(*heavy_tailed(1000, 1)) > standard.score(*heavy_tailed(1000, 1)) + 0.04


def test_regression_gains_too():
    assert (
        TunedSVR(effort="thorough").fit(*few_relevant(200, 0)).score(*few_relevant(500, 1)) > 0.85
    )


def test_the_standard_answer_stays_when_nothing_stands_out():
    X, y = datasets.make_blobs(200, centers=2, cluster_std=0.3, random_state=0)
    standard, thorough = (TunedSVC(effort=effort).fit(X, y) for effort in ("standard", "thorough"))
    assert thorough.n_evals_ > standard.n_evals_
    assert thorough.best_params_ == standard.best_params_ | {
        "kernel": "rbf",
        "scale": "auto",
        "sharpness": 0,
    }


def test_the_result_is_an_ordinary_model(weighted, tmp_path):
    X, radius = few_relevant(300, 0)
    refitted = SVC(**weighted.best_params_).fit(X, radius > 1.4)
    np.testing.assert_allclose(
        refitted.decision_function(X), weighted.decision_function(X), atol=0.05
    )
    for model in (
        weighted,
        SVC(kernel="laplacian", scale="quantile", sharpness=1).fit(X, radius > 1.4),
    ):
        save(model, tmp_path / "model.svm")
        np.testing.assert_array_equal(
            load(tmp_path / "model.svm").decision_function(X), model.decision_function(X)
        )


def test_sparse_rows_get_the_dense_model():
    X, y = datasets.load_digits(n_class=3, return_X_y=True)
    dense, other = (
        SVC(kernel="laplacian", scale="quantile", sharpness=0.5, tol=1e-8).fit(rows, y)
        for rows in (X, sparse.csr_matrix(X))
    )
    np.testing.assert_allclose(
        other.decision_function(sparse.csr_matrix(X)), dense.decision_function(X), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
def test_feature_weights_leak_nothing_on_pure_noise():
    X, y = np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2
    tuner = TunedSVC(effort="thorough")
    results = clone(tuner).fit(X, y).cv_results_
    # Weights fitted on all rows would give these candidates scores near 1.
    assert results["mean_test_score"][results["param_sharpness"] > 0].max() < 0.72
    assert results["mean_test_score"][results["param_kernel"] == "learned"].max() < 0.72
    assert tuner.nested_score(X, y, cv=2).score == pytest.approx(0.5, abs=0.15)


def test_its_answer_can_start_another_search(weighted):
    X, radius = few_relevant(60, 0)
    again = TunedSVC(effort="thorough", start=weighted.best_params_)
    with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
        assert weighted.best_params_ in again.fit(X, radius > 1.4).cv_results_["params"]
