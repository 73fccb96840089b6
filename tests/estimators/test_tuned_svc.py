import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.model_selection import StratifiedKFold, cross_val_score

from svmtune import SVC, Range, SvmtuneWarning, TunedSVC
from svmtune.search import MADS, Grid
from tests.reference import model_kkt_gap

CANCER = datasets.load_breast_cancer(return_X_y=True)
WINE = datasets.load_wine(return_X_y=True)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def history(tuner):
    results = tuner.cv_results_
    return results["params"], results["mean_test_score"].tolist(), results["sv_rate"].tolist()


@pytest.mark.parametrize(
    "method", ["mads", "coordinate", "gps", "grid", MADS(directions="2n")], ids=str
)
@pytest.mark.parametrize("data", [CANCER, WINE], ids=["cancer", "wine"])
def test_every_method_finds_a_good_model_on_raw_features(method, data):
    tuner = TunedSVC(method=method).fit(*data)
    assert tuner.best_score_ > 0.965
    assert tuner.score(*data) > 0.97
    assert tuner.n_evals_ == 110 if method == "grid" else tuner.n_evals_ < 50
    assert tuner.best_score_ == tuner.cv_results_["mean_test_score"][tuner.best_index_]


def test_the_default_grid_is_libsvms():
    tried = TunedSVC(method="grid").fit(*WINE).cv_results_["params"]
    expected = {(2.0**c, 2.0**g) for c in range(-5, 16, 2) for g in range(-15, 4, 2)}
    assert {(params["C"], params["gamma"]) for params in tried} == expected


@pytest.mark.parametrize("data", [CANCER, WINE], ids=["cancer", "wine"])
@pytest.mark.filterwarnings("ignore:The best C")
def test_each_points_fold_scores_are_those_of_training_from_scratch(data):
    results = (
        TunedSVC("rbf", scale=None, space={"C": Range(0.1, 1000, log=True)}, max_evals=10, tol=1e-5)
        .fit(*data)
        .cv_results_
    )
    for row, params in enumerate(results["params"]):
        expected = cross_val_score(svm.SVC(tol=1e-5, **params), *data, cv=FOLDS)
        np.testing.assert_allclose(
            [results[f"split{k}_test_score"][row] for k in range(5)], expected
        )


def test_the_final_model_is_an_exact_fit_on_all_rows():
    X, y = CANCER
    tuner = TunedSVC("rbf", scale=None).fit(X, y)
    assert model_kkt_gap(tuner.best_estimator_, X, y) <= 1e-3
    assert tuner.n_support_vectors_ == len(tuner.best_estimator_.support_vectors_)


def test_best_params_rebuild_the_model_on_scaled_features():
    X, y = WINE
    tuner = TunedSVC(effort="standard", tol=1e-7).fit(X, y)
    rebuilt = SVC(scale="auto", tol=1e-7, **tuner.best_params_).fit(X, y)
    assert tuner.best_params_.keys() == {"C", "gamma"}
    np.testing.assert_allclose(tuner.decision_function(X), rebuilt.decision_function(X), atol=1e-5)


def test_a_flat_start_does_not_trap_the_search():
    assert TunedSVC(scale=None).fit(CANCER[0][:200], CANCER[1][:200]).best_score_ > 0.92
    assert TunedSVC(scale=None, start={"C": 1, "gamma": 1}).fit(*WINE).best_score_ > 0.9


def test_the_features_units_and_container_do_not_matter():
    X, y = CANCER
    expected = TunedSVC().fit(X, y)
    for other in X * np.geomspace(1e-100, 1e200, 30), sparse.csr_array(X):
        tuner = TunedSVC().fit(other, y)
        assert tuner.best_params_ == pytest.approx(expected.best_params_)
        np.testing.assert_array_equal(tuner.predict(other), expected.predict(X))


@pytest.mark.parametrize("data", [CANCER, WINE], ids=["cancer", "wine"])
def test_one_seed_gives_one_history_on_any_number_of_threads(data):
    one, two, reseeded = (
        TunedSVC(n_jobs=n_jobs, random_state=seed).fit(*data)
        for n_jobs, seed in [(1, 3), (2, 3), (2, 4)]
    )
    assert history(one) == history(two) != history(reseeded)
    np.testing.assert_array_equal(one.decision_function(data[0]), two.decision_function(data[0]))


def test_a_memory_limit_below_the_kernel_matrix_gives_the_same_scores():
    space = {"C": [1, 30], "gamma": [0.01, 0.1]}
    roomy, cramped = (
        TunedSVC(method="grid", space=space, memory_limit=limit).fit(*CANCER)
        for limit in (None, "1MB")
    )
    assert history(cramped)[1] == history(roomy)[1]


def test_the_default_merit_prefers_the_smaller_of_equally_good_models():
    X, y = datasets.make_circles(300, noise=0.05, factor=0.4, random_state=0)
    tuner = TunedSVC().fit(X, y)
    results = tuner.cv_results_
    assert tuner.best_score_ == 1
    assert (
        results["sv_rate"][tuner.best_index_]
        == results["sv_rate"][results["mean_test_score"] == 1].min()
    )
    assert tuner.n_support_vectors_ < 15


def test_a_space_takes_ranges_lists_and_fixed_values():
    tuner = TunedSVC(
        "poly", space={"C": Range(1, 100, log=True), "gamma": 0.1, "degree": [2, 3]}
    ).fit(*WINE)
    results = tuner.cv_results_
    assert set(results["param_degree"]) == {2, 3}
    assert set(results["param_gamma"]) == {0.1}
    assert 1 <= results["param_C"].min() < results["param_C"].max() <= 100


def test_the_start_is_tried_first():
    start = {"C": 3.0, "gamma": 0.03}
    assert TunedSVC(start=start).fit(*WINE).cv_results_["params"][0] == pytest.approx(start)


def test_budgets_and_the_callback_end_the_search_with_a_model():
    seen = []

    def stop_at_four(trial):
        seen.append(trial["score"])
        if len(seen) == 4:
            raise StopIteration

    for params, n_evals in [({"max_evals": 3}, 3), ({"callback": stop_at_four}, 4)]:
        tuner = TunedSVC(**params).fit(*WINE)
        assert (tuner.n_evals_, tuner.stop_reason_) == (n_evals, next(iter(params)))
        assert tuner.score(*WINE) > 0.95
    assert seen == tuner.cv_results_["mean_test_score"].tolist()


def test_a_candidate_that_overflows_is_recorded_and_passed_over():
    space = {"degree": [900, 1], "gamma": 1.0, "C": 1.0}
    with pytest.warns(SvmtuneWarning, match="1 of the 2 points failed"):
        tuner = TunedSVC("poly", method="grid", space=space).fit(*WINE)
    assert tuner.cv_results_["status"].tolist() == ["failed", "solved"]
    assert tuner.best_params_["degree"] == 1
    with pytest.raises(ValueError, match=r"All 1 .* failed.*overflows"):
        TunedSVC("poly", space=space | {"degree": 900}).fit(*WINE)


def test_a_candidate_without_a_hard_margin_is_recorded_and_passed_over():
    X, y = datasets.make_moons(100, noise=0.3, random_state=0)
    with pytest.warns(SvmtuneWarning, match="not separable"):
        tuner = TunedSVC("linear", method="grid", space={"C": [np.inf, 1.0]}).fit(X, y)
    assert tuner.cv_results_["status"].tolist() == ["failed", "solved"]


def test_a_search_goes_on_past_solves_that_do_not_converge():
    rng = np.random.default_rng(0)
    X, y = rng.normal(100, 1, (80, 2)), rng.integers(0, 2, 80)
    space = {"gamma": [1.0, 1e-5], "degree": 3, "C": 1.0}
    with pytest.warns(SvmtuneWarning) as caught:
        tuner = TunedSVC("poly", method="grid", scale=None, space=space).fit(X, y)
    assert any("scal" in str(warning.message).lower() for warning in caught)
    assert tuner.cv_results_["status"].tolist() == ["precision limit", "solved"]


def test_folds_are_reduced_or_refused_for_tiny_classes():
    X = np.r_[np.zeros(50), 5, 5, 5][:, None] + np.random.default_rng(0).normal(size=(53, 1)) / 10
    with pytest.warns(
        SvmtuneWarning, match="class 1 has 3 rows, so 3 folds were used instead of 5"
    ):
        assert TunedSVC().fit(X, [0] * 50 + [1] * 3).n_splits_ == 3
    with pytest.raises(ValueError, match="class 1 has 1 row"):
        TunedSVC().fit(X[:30], [0] * 29 + [1])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": "bayes"}, "method must be"),
        ({"method": Grid(axes=[[0], [0]])}, "by name"),
        ({"merit": "best"}, "merit must be"),
        ({"kernel": ["rbf", "gauss"]}, "kernel must be"),
        ({"kernel": []}, "no values"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 0.2}, "cv must be"),
        ({"cv": [([0, 1], [500])]}, "row numbers"),
        ({"max_evals": 0}, "max_evals"),
        ({"time_budget": -1}, "time_budget"),
        ({"random_state": -1}, "random_state"),
        ({"space": [1, 2]}, "space must be"),
        ({"space": {"c": [1]}}, "'c' is not a parameter"),
        ({"space": {"degree": [2]}}, "'degree' is not a parameter of the rbf"),
        ({"space": {"C": [0, 1]}}, "C must be"),
        ({"space": {"C": Range(-1, 1)}}, "C must be"),
        ({"space": {"C": (1, 100)}}, "a range or two values"),
        ({"start": {"sigma": 1}}, "start names"),
        ({"start": {"C": 500}, "space": {"C": Range(1, 10)}}, "not in Range"),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_with_its_cause(params, message):
    with pytest.raises(ValueError, match=message):
        TunedSVC(**params).fit(*WINE)


def test_far_apart_clusters_do_not_blur_the_folds_kernel():
    X = np.random.default_rng(0).normal(size=(400, 3))
    y, shift = X[:, 1] > 0, np.outer(np.arange(400) < 180, [1, 0, 0])
    near, far = (
        TunedSVC(scale=None, space={"gamma": 1, "C": 4}).fit(X + size * shift, y)
        for size in (1e3, 1e8)
    )
    assert far.best_score_ == near.best_score_ > 0.9


def test_tiny_class_weights_move_the_range_of_C():
    assert TunedSVC(class_weight={0: 1e-9, 1: 1e-9}).fit(*CANCER).best_score_ > 0.965


def test_a_small_budget_is_shared_between_kernels():
    tried = TunedSVC(["linear", "rbf"], max_evals=10).fit(*WINE).cv_results_["param_kernel"]
    assert set(tried) == {"linear", "rbf"}


@pytest.mark.parametrize("weight", ["foo", {"a": 1}, {0: -1}, {1: np.nan}, {1: 0}], ids=str)
def test_a_bad_class_weight_in_the_space_is_refused(weight):
    with pytest.raises(ValueError, match="class_weight"):
        TunedSVC(space={"class_weight": [None, weight]}).fit(*WINE)


def test_folds_at_a_huge_C_are_solved_on_float64_values():
    X, y = datasets.make_moons(150, noise=0.3, random_state=0)
    params = {"C": 2.0**30, "gamma": 2.0**-5}
    rates = [
        len(SVC(**params).fit(X[train], y[train]).support_) / len(train)
        for train, _ in FOLDS.split(X, y)
    ]
    assert TunedSVC(scale=None, space=params).fit(X, y).cv_results_["sv_rate"] == pytest.approx(
        np.mean(rates)
    )
