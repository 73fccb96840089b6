import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

from svmtune import SVC, SVR, SvmtuneWarning, TunedSVC, TunedSVR, load, save, to_sklearn
from svmtune.estimators.shipping import record_of
from svmtune.export.libsvm import export_model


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


def test_the_default_finds_the_features_that_matter(weighted):
    (X, radius), (X_new, new_radius) = few_relevant(300, 0), few_relevant(1000, 1)
    with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
        standard = TunedSVC(effort="standard").fit(X, radius > 1.4)
    default = TunedSVC().fit(X, radius > 1.4)
    assert standard.score(X_new, new_radius > 1.4) < 0.75
    for tuner in default, weighted:
        assert tuner.score(X_new, new_radius > 1.4) > 0.93
        assert set(np.argsort(tuner.feature_importances_)[-2:]) == {0, 1}
    rebuilt = SVC(scale="auto", **default.best_params_).fit(X, radius > 1.4)
    np.testing.assert_allclose(
        rebuilt.decision_function(X), default.decision_function(X), atol=0.05
    )
    assert default.n_evals_ < standard.n_evals_  # The plain kernel lost at its probes.


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize(
    "fixed",
    [
        {"kernel": "rbf"},
        {"space": {"kernel": "rbf"}},
        {"space": {"gamma": [0.01, 0.1]}},
        {"start": {"gamma": 0.1}},
        {"method": "grid", "space": {"C": [1, 8]}},
        {"merit": "psi0"},
    ],
    ids=str,
)
def test_fixing_a_part_of_the_plain_search_gives_the_plain_search(fixed):
    X, radius = few_relevant(120, 0)
    default, standard = (
        TunedSVC(effort=effort, **fixed).fit(X, radius > 1.4) for effort in ("auto", "standard")
    )
    assert default.cv_results_["params"] == standard.cv_results_["params"]
    assert default.best_params_.keys() == {"C", "gamma"}


def test_a_fixed_C_holds_for_every_kind_of_model():
    results = TunedSVR(space={"C": 3.0}).fit(*few_relevant(120, 0)).cv_results_
    assert set(results["param_kernel"]) == {"rbf", "learned"}
    assert set(results["param_C"]) == {3.0}


def test_no_kernel_is_learned_where_the_plain_one_makes_no_mistakes():
    X, y = datasets.make_blobs(200, centers=3, cluster_std=0.3, random_state=0)
    assert set(TunedSVC().fit(X, y).cv_results_["param_kernel"]) == {"rbf"}


def test_a_smooth_target_without_noise_keeps_the_plain_kernels_precision():
    X = np.random.default_rng(0).uniform(-2, 2, size=(900, 3))
    y = np.sin(X.sum(axis=1))
    assert TunedSVR().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.999


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_few_useful_features_are_found_among_far_more_than_there_are_rows(n_classes):
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(500, 1000)), rng.integers(n_classes or 2, size=500)
    X[:, :18] += 1.1 * (y[:, None] == np.arange(18) % (n_classes or 2))
    y = y if n_classes else X[:, 100:103].sum(axis=1)
    tuner = (TunedSVC if n_classes else TunedSVR)().fit(X[:100], y[:100])
    assert tuner.score(X[100:], y[100:]) > 0.88


def test_trees_find_a_pair_of_features_among_hundreds():
    X = np.random.default_rng(0).normal(size=(1500, 200))
    y = np.abs(X[:, 7] + X[:, 70]) > 1
    tuner = TunedSVC().fit(X[:700], y[:700])
    assert tuner.score(X[700:], y[700:]) > 0.9
    assert set(np.argsort(tuner.feature_importances_)[-2:]) == {7, 70}


@pytest.mark.filterwarnings("ignore:The chosen model predicts")
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize(("seed", "rare_label"), [(1, 1), (2, 0)])
def test_a_tie_in_accuracy_goes_to_the_model_that_ranks_best(seed, rare_label, probability):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 4))
    risk = X[:, 1] - X[:, 2] / 2
    y = np.where(rng.logistic(size=6000) + risk > 4, rare_label, 1 - rare_label)
    tuner = TunedSVC(probability=probability).fit(X[:1500], y[:1500])
    best = roc_auc_score(y[1500:] == rare_label, risk[1500:])
    assert roc_auc_score(y[1500:], tuner.decision_function(X[1500:])) > best - 0.06
    assert tuner.score(X[1500:], y[1500:]) > np.mean(y[1500:] != rare_label) - 0.003


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({}, {"X": sparse.csr_matrix(few_relevant(200, 0)[0])}),
        ({}, {"sample_weight": np.arange(200) % 3}),
        ({}, {"groups": np.arange(200) // 4}),
        ({"scoring": lambda model, X, y: model.score(X, y), "cv": 2}, {}),
        ({"time_budget": 60, "tune_threshold": True, "probability": True}, {}),
        ({"cv": TimeSeriesSplit(3)}, {}),
        ({"subsample": 100}, {}),
    ],
    ids=["sparse", "weights", "groups", "scorer", "budget", "series", "subsample"],
)
def test_the_race_takes_whatever_the_plain_search_takes(settings, arguments):
    (X, radius), (X_new, new_radius) = few_relevant(200, 0), few_relevant(500, 1)
    tuner = TunedSVC(**settings).fit(**{"X": X, "y": radius > 1.4} | arguments)
    assert tuner.best_params_["kernel"] == "learned"
    assert tuner.score(X_new, new_radius > 1.4) > 0.8


def test_choosing_again_leaves_the_winners_own_choices_behind():
    X, radius = few_relevant(200, 0)
    tuner = TunedSVR().fit(X, np.exp(radius / 2))
    assert tuner.best_params_["log_target"]
    worst = tuner.cv_results_["mean_test_score"][0]
    chosen = tuner.choose(lambda score, sv_rate: abs(score - worst))
    assert (chosen.kernel, chosen.log_target) == ("rbf", False)


def test_what_cannot_hold_a_learned_kernel_names_the_standard_effort(weighted):
    for convert in to_sklearn, lambda model: export_model(record_of(model, "export")):
        with pytest.raises(ValueError, match='effort="standard"'):
            convert(weighted)


def test_the_default_is_silent_where_every_feature_counts_alike():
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
    standard = TunedSVC(effort="standard").fit(*heavy_tailed(300, 0))
    default = TunedSVC().fit(*heavy_tailed(300, 0))
    assert default.best_params_["kernel"] == "learned"
    assert default.score(*heavy_tailed(1000, 1)) > standard.score(*heavy_tailed(1000, 1)) + 0.04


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


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_linear_target_of_skewed_features_is_no_worse_than_by_the_standard_search(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(1000, 4))
    y = X @ [3, 2, 1, 1] + 1 + rng.normal(0, 0.3, 1000)
    assert TunedSVR().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.99


def test_a_score_for_rare_classes_gets_balanced_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 4))
    y = rng.logistic(size=5000) + 1.3 * X[:, 0] > 3.5
    tuner = TunedSVC(scoring="balanced_accuracy").fit(X[:1000], y[:1000])
    assert tuner.best_params_["class_weight"] == "balanced"
    assert tuner.score(X[1000:], y[1000:]) > 0.68


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize(("noise", "is_tried"), [(0, True), (2, False)])
def test_the_largest_C_is_probed_only_while_the_score_rises(noise, is_tried):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    y = X[:, 0] + (0 if noise else X[:, 1] * X[:, 2]) + noise * rng.normal(size=600) > 0
    first, second, third = TunedSVC(max_evals=3).fit(X, y).cv_results_["params"]
    assert second["C"] == pytest.approx(16 * first["C"])
    assert (third["gamma"] == first["gamma"]) == is_tried


def test_on_several_classes_a_beaten_plain_kernel_gets_only_a_glance():
    X = np.random.default_rng(0).normal(size=(1000, 8))
    tuner = TunedSVC().fit(X, np.digitize(X[:, 0], [-1, 0, 1]) % 3)
    kernels = [point["kernel"] for point in tuner.cv_results_["params"]]
    assert kernels[:4] == ["rbf", "rbf", "rbf", "learned"]
    assert "rbf" not in kernels[4:]


def test_a_plain_kernel_that_leads_after_a_glance_gets_its_other_probes():
    X, y = datasets.make_blobs(150, centers=3, cluster_std=0.3, random_state=0)
    tuners = TunedSVC().fit(X, y), TunedSVC(effort="standard", max_evals=7).fit(X, y)
    default, standard = (
        {(point["C"], point["gamma"]) for point in tuner.cv_results_["params"]} for tuner in tuners
    )
    assert default >= standard
