import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import config_context, datasets, svm
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge, RidgeClassifier, SGDRegressor
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from svmtune import DirectSearchCV, Range, SvmtuneWarning
from svmtune.estimators.direct_search import EstimatorValidation

pytestmark = pytest.mark.filterwarnings("ignore:The best .* end of its range")

WINE = datasets.load_wine(return_X_y=True)
DIABETES = datasets.load_diabetes(return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, len(DIABETES[1]))
FOLDS = KFold(3, shuffle=True, random_state=0)
ALPHAS = {"alpha": [0.01, 1.0]}


class Bowl(RegressorMixin, BaseEstimator):
    """Its score is known in closed form, and is highest at rate=0.01, depth=7, shape="round"."""

    def __init__(self, rate=1.0, depth=1, shape="flat", fails_above=np.inf):
        self.rate, self.depth, self.shape, self.fails_above = rate, depth, shape, fails_above

    def fit(self, X, y, **extra):
        if self.rate > self.fails_above:
            raise ArithmeticError("the rate is too high")
        self.extra_ = extra
        return self

    def score(self, X, y):
        return -(np.log10(self.rate / 0.01) ** 2) - (self.depth - 7) ** 2 - (self.shape != "round")


BOWL = {
    "rate": Range(1e-6, 1e3, log=True),
    "depth": Range(1, 12, integer=True),
    "shape": ["flat", "round", "sharp"],
}
BLANK = np.zeros((30, 1)), np.zeros(30)


def bowl_search(space=BOWL, estimator=None, **settings):
    return DirectSearchCV(estimator or Bowl(), space, **{"cv": 2} | settings)


def history(search):
    return search.cv_results_["params"], search.cv_results_["mean_test_score"].tolist()


def assert_same_as_grid_search(estimator, grid, data, fit_params=None, **settings):
    settings = {"cv": FOLDS} | settings
    theirs = GridSearchCV(estimator, grid, **settings).fit(*data, **fit_params or {})
    ours = DirectSearchCV(estimator, grid, method="grid", **settings).fit(*data, **fit_params or {})
    assert set(ours.cv_results_) == {*theirs.cv_results_, "n_rows", "status"}
    order = [ours.cv_results_["params"].index(point) for point in theirs.cv_results_["params"]]
    for name, column in theirs.cv_results_.items():
        if "_test_" in name:
            np.testing.assert_allclose(ours.cv_results_[name][order], column, atol=1e-12)
    assert ours.best_params_ == theirs.best_params_
    assert ours.score(*data) == pytest.approx(theirs.score(*data))
    return ours


@pytest.mark.parametrize("method", ["mads", "coordinate", "gps"])
def test_it_finds_the_best_real_whole_and_categorical_values(method):
    search = bowl_search(method=method).fit(*BLANK)
    assert search.best_params_ == {
        "rate": pytest.approx(0.01, rel=0.4),
        "depth": 7,
        "shape": "round",
    }
    assert search.n_evals_ < 80


def test_an_open_range_is_searched_far_from_the_estimators_own_value():
    search = bowl_search({"rate": Range(None, None, log=True)}, Bowl(rate=1e6)).fit(*BLANK)
    assert search.best_params_["rate"] == pytest.approx(0.01, rel=0.3)


def test_probes_get_past_a_flat_start():
    space = {"C": Range(1e-2, 1e5, log=True), "gamma": Range(1e-8, 1e3, log=True)}
    search = DirectSearchCV(svm.SVC(gamma=1.0), space, cv=3, max_evals=15).fit(*WINE)
    assert search.cv_results_["mean_test_score"][0] < 0.45 < 0.85 < search.best_score_


def test_the_start_comes_first_and_the_estimator_completes_it():
    tried = bowl_search(start={"depth": 3}, max_evals=1).fit(*BLANK).cv_results_["params"]
    assert tried == [{"rate": 1.0, "depth": 3, "shape": "flat"}]


def test_its_grid_gives_grid_searchs_table_with_several_scores_and_weights():
    scoring = {"r2": "r2", "error": "neg_mean_absolute_error"}
    ours = assert_same_as_grid_search(
        Ridge(), ALPHAS, DIABETES, {"sample_weight": WEIGHTS}, scoring=scoring, refit="error"
    )
    assert ours.best_score_ == ours.cv_results_["mean_test_error"].max()


def test_a_splitters_order_of_rows_is_kept():
    model = SGDRegressor(shuffle=False, max_iter=3, tol=None)
    assert_same_as_grid_search(model, ALPHAS, DIABETES, cv=ShuffleSplit(2, random_state=0))


def test_steps_can_be_searched_in_a_list_of_spaces_and_are_not_fitted_in_place():
    scalers = [StandardScaler(), "passthrough"]
    spaces = [
        {"scale": scalers},
        {"scale": [MinMaxScaler()], "scale__feature_range": [(0, 1), (-9, 9)], "svc__C": [0.03]},
    ]
    pipeline = Pipeline([("scale", "passthrough"), ("svc", svm.SVC())])
    table = pd.DataFrame(assert_same_as_grid_search(pipeline, spaces, WINE).cv_results_)
    assert table["param_scale__feature_range"].tolist()[2:] == [(0, 1), (-9, 9)]
    assert table["param_svc__C"].isna().tolist() == [True, True, False, False]
    assert not hasattr(scalers[0], "mean_")


def test_a_precomputed_kernel_is_cut_by_rows_and_by_columns():
    X, y = StandardScaler().fit_transform(WINE[0]), WINE[1]
    search = assert_same_as_grid_search(
        svm.SVC(kernel="precomputed"), {"C": [1e-4, 1]}, (X @ X.T, y)
    )
    assert cross_val_score(search, X @ X.T, y, cv=FOLDS).mean() > 0.9
    assert search.nested_score(X @ X.T, y).score > 0.9
    with pytest.raises(ValueError, match="square"):
        search.fit(X, y)


def test_estimators_without_a_target_are_searched_and_answer():
    X = StandardScaler().fit_transform(WINE[0])
    pca = assert_same_as_grid_search(PCA(), {"n_components": [1, 5]}, (X,))
    assert pca.inverse_transform(pca.transform(X)).shape == X.shape
    density = DirectSearchCV(KernelDensity(), {"bandwidth": [0.01, 0.7]}).fit(X)
    assert density.best_params_ == {"bandwidth": 0.7}
    np.testing.assert_array_equal(
        density.score_samples(X), density.best_estimator_.score_samples(X)
    )


def test_texts_sparse_rows_and_several_outputs_reach_the_estimator():
    texts, labels = ["good film", "bad film", "so good", "so bad"] * 6, ["yes", "no"] * 12
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    search = DirectSearchCV(model, {"multinomialnb__alpha": [0.1, 1.0]}, cv=2, scoring="f1")
    assert search.fit(texts, labels).predict(["good"]).tolist() == ["yes"]
    assert search.score(texts, labels) == 1
    X, y = DIABETES
    assert_same_as_grid_search(Ridge(), ALPHAS, (sparse.coo_array(X), np.c_[y, -y]))


def test_it_has_the_methods_and_the_kind_of_its_estimator():
    bayes, ridge = DirectSearchCV(GaussianNB(), {}), DirectSearchCV(Ridge(), {})
    assert is_classifier(bayes)
    assert is_regressor(ridge)
    assert not any(hasattr(ridge, name) for name in ("predict_proba", "transform", "classes_"))
    frame, y = datasets.load_wine(return_X_y=True, as_frame=True)
    copy = pickle.loads(pickle.dumps(bayes.fit(frame, y)))
    expected = GaussianNB().fit(frame, y).predict_proba(frame)
    np.testing.assert_array_equal(copy.predict_proba(frame), expected)
    assert copy.feature_names_in_.tolist() == list(frame)


def test_without_a_refit_there_is_a_choice_but_no_model():
    search = DirectSearchCV(Ridge(), ALPHAS).fit(*DIABETES).set_params(refit=False).fit(*DIABETES)
    assert search.best_params_ == {"alpha": 0.01}
    assert not hasattr(search, "predict")
    assert not hasattr(search, "best_estimator_")
    with pytest.raises(AttributeError, match="refit=False"):
        search.score(*DIABETES)
    assert search.nested_score(*DIABETES, cv=2).score > 0.4


def test_a_refit_function_chooses_the_row():
    search = DirectSearchCV(Ridge(), ALPHAS, refit=lambda table: table["mean_test_score"].argmin())
    assert search.fit(*DIABETES).best_estimator_.alpha == 1.0
    with pytest.raises(ValueError, match="a row of cv_results_"):
        search.set_params(refit=lambda table: 2).fit(*DIABETES)


def test_fit_parameters_are_cut_to_the_fold_only_if_they_go_by_row():
    seen = []

    def scorer(model, X, y):
        seen.append((len(model.extra_["by_row"]), model.extra_["whole"]))
        return 0.0

    search = bowl_search({}, scoring=scorer).fit(*BLANK, by_row=list(range(30)), whole=[1, 2])
    assert seen == [(15, [1, 2])] * 2
    assert len(search.best_estimator_.extra_["by_row"]) == 30


def test_a_scorer_that_cannot_take_the_weights_is_named():
    search = DirectSearchCV(Ridge(), ALPHAS, scoring=["r2", "neg_max_error"])
    with pytest.warns(SvmtuneWarning, match="neg_max_error takes no sample_weight"):
        search.fit(*DIABETES, sample_weight=WEIGHTS)


def test_routed_metadata_goes_where_it_was_requested():
    groups = np.arange(len(WEIGHTS)) // 10
    with config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight="for_fit")
        scorer = get_scorer("r2").set_score_request(sample_weight="for_score")
        params = {"for_fit": WEIGHTS, "for_score": WEIGHTS[::-1], "groups": groups}
        search = assert_same_as_grid_search(
            model, ALPHAS, DIABETES, params, scoring=scorer, cv=GroupKFold(3)
        )
        assert search.score(*DIABETES, for_score=WEIGHTS) == pytest.approx(
            search.best_estimator_.score(*DIABETES, sample_weight=WEIGHTS)
        )
        with pytest.raises(TypeError, match="unknown"):
            search.fit(*DIABETES, unknown=WEIGHTS)


def test_routing_works_with_no_metadata_and_with_the_estimators_own_score():
    with config_context(enable_metadata_routing=True):
        assert_same_as_grid_search(Ridge(), ALPHAS, DIABETES)
        model = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        assert_same_as_grid_search(model, ALPHAS, DIABETES, {"sample_weight": WEIGHTS})


def test_a_number_of_folds_shuffles():
    X, y = DIABETES
    in_order = X[np.argsort(y)], np.sort(y)
    assert DirectSearchCV(Ridge(), ALPHAS).fit(*in_order).best_score_ > 0.4


def test_groups_stay_together_at_every_level():
    rng = np.random.default_rng(0)
    groups = np.arange(30).repeat(4)
    X, y = rng.normal(size=(30, 10))[groups] + rng.normal(0, 0.01, (120, 10)), groups % 2
    search = DirectSearchCV(svm.SVC(), {"C": [10, 100]})
    assert search.fit(X, y).best_score_ > 0.95
    assert search.fit(X, y, groups=groups).best_score_ < 0.7
    assert search.nested_score(X, y, groups=groups).score < 0.7
    with config_context(enable_metadata_routing=True):
        assert search.fit(X, y, groups=groups).best_score_ < 0.7


def test_feature_selection_is_fitted_inside_each_fold():
    X, y = np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2
    space = {"svc__C": Range(0.1, 100, log=True)}
    honest = DirectSearchCV(make_pipeline(SelectKBest(k=20), svm.SVC()), space, max_evals=6)
    leaky = DirectSearchCV(make_pipeline(svm.SVC()), space, max_evals=6)
    assert honest.fit(X, y).best_score_ < 0.65
    assert leaky.fit(SelectKBest(k=20).fit_transform(X, y), y).best_score_ > 0.8


def test_the_nested_score_is_that_of_cross_validating_the_search():
    search = DirectSearchCV(Ridge(), ALPHAS, scoring="neg_mean_absolute_error", cv=2)
    nested = search.nested_score(*DIABETES, cv=FOLDS)
    np.testing.assert_allclose(nested.scores, cross_val_score(search, *DIABETES, cv=FOLDS))
    assert len(nested.params) == 3
    assert not hasattr(search, "best_params_")


@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_fit_that_fails_is_recorded_and_never_chosen(error_score):
    search = bowl_search({"rate": [1.0, 0.1]}, Bowl(fails_above=0.5), error_score=error_score)
    with pytest.warns(SvmtuneWarning, match=r"1 of the 2 points failed.*the rate is too high"):
        table = search.fit(*BLANK).cv_results_
    assert table["status"].tolist() == ["failed", "fitted"]
    assert table["rank_test_score"].tolist() == [2, 1]
    np.testing.assert_equal(table["mean_test_score"][0], error_score)
    assert search.best_params_ == {"rate": 0.1}


def test_a_search_whose_probes_all_fail_looks_around():
    search = bowl_search({"rate": BOWL["rate"]}, Bowl(fails_above=2e-6))
    with pytest.warns(SvmtuneWarning, match="failed"):
        assert search.fit(*BLANK).best_params_["rate"] <= 2e-6


def test_failed_fits_are_an_error_if_all_fail_or_on_request():
    with pytest.raises(ValueError, match=r"All 2 .* failed\. ArithmeticError: the rate"):
        bowl_search({"rate": [1.0, 2.0]}, Bowl(fails_above=0)).fit(*BLANK)
    with pytest.raises(ArithmeticError):
        bowl_search(estimator=Bowl(fails_above=0.5), error_score="raise").fit(*BLANK)


def test_a_scorers_exception_reaches_the_user():
    with pytest.raises(ZeroDivisionError):
        bowl_search(scoring=lambda model, X, y: 1 / 0).fit(*BLANK)


def test_a_score_that_is_not_a_number_is_never_chosen():
    search = bowl_search(
        {"depth": [1, 2]}, scoring=lambda model, X, y: [np.nan, -5][model.depth - 1]
    )
    with pytest.warns(SvmtuneWarning, match="not a number"):
        assert search.fit(*BLANK).best_params_ == {"depth": 2}


def test_folds_too_small_for_the_score_are_refused_or_flagged():
    X, y = DIABETES[0][:20], DIABETES[1][:20]
    with pytest.raises(ValueError, match="r2 is not defined on a test fold of one sample"):
        DirectSearchCV(Ridge(), {}, cv=LeaveOneOut()).fit(X, y)
    with pytest.raises(ValueError, match="f1 is not defined on a test fold of one class"):
        DirectSearchCV(GaussianNB(), {}, cv=KFold(2), scoring="f1").fit(X, np.arange(20) > 12)
    with pytest.warns(SvmtuneWarning, match="only 4 rows, on which r2 is biased"):
        DirectSearchCV(Ridge(), {}).fit(X, y)
    DirectSearchCV(Ridge(), {}, cv=LeaveOneOut(), scoring="neg_mean_squared_error").fit(X, y)


def test_a_bound_a_flat_landscape_and_a_constant_predictor_are_diagnosed():
    with pytest.warns(SvmtuneWarning, match=r"best rate.* lower end"):
        bowl_search({"rate": Range(1, 100, log=True)}).fit(*BLANK)
    search = DirectSearchCV(svm.SVC(gamma=10), {"C": Range(1e-3, 0.1, log=True)}, cv=2)
    with pytest.warns(SvmtuneWarning):
        notes = {note.code: note.message for note in search.fit(*WINE).diagnostics_}
    assert notes.keys() == {"constant_predictor", "flat_landscape"}
    assert "guessing the most common class scores 0.3989" in notes["constant_predictor"]


def test_budgets_and_the_callback_end_the_search_with_a_model():
    def stop_at_a_round_one(trial):
        if trial["params"]["shape"] == "round":
            raise StopIteration

    counted = bowl_search(max_evals=3).fit(*BLANK)
    hurried = bowl_search(time_budget=1e-9).fit(*BLANK)
    stopped = bowl_search(callback=stop_at_a_round_one).fit(*BLANK)
    assert (counted.stop_reason_, counted.n_evals_) == ("max_evals", 3)
    assert (hurried.stop_reason_, hurried.n_evals_) == ("time_budget", 1)
    assert stopped.stop_reason_ == "callback"
    assert stopped.cv_results_["params"][-1]["shape"] == "round"
    assert hurried.score(*BLANK) == hurried.best_score_


def test_verbose_shows_the_progress(capsys):
    bowl_search(max_evals=3, verbose=1).fit(*BLANK)
    assert "3 points, best score" in capsys.readouterr().err


def test_a_checkpoint_resumes_without_repeating_and_refuses_another_search(tmp_path):
    calls = []

    def scorer(model, X, y):
        calls.append(model)
        return model.score(X, y)

    search = bowl_search(scoring=scorer, checkpoint=tmp_path / "search.jsonl")
    clone(search).set_params(max_evals=6).fit(*BLANK)
    assert history(search.fit(*BLANK)) == history(bowl_search().fit(*BLANK))
    assert len(calls) == 2 * search.n_evals_
    with pytest.raises(ValueError, match="another search: the data"):
        search.fit(BLANK[0] + 1, BLANK[1])
    with pytest.raises(ValueError, match="another search: estimator"):
        search.set_params(estimator__fails_above=1e9).fit(*BLANK)


def test_a_checkpoint_outlasts_a_change_of_space_and_method_and_keeps_a_random_seed(tmp_path):
    calls = []

    def scorer(model, X, y):
        calls.append(model.depth)
        return model.score(X, y)

    settings = {"scoring": scorer, "checkpoint": tmp_path / "search", "random_state": None}
    bowl_search({"depth": [6, 7]}, **settings).fit(*BLANK)
    bowl_search({"depth": [6, 7, 8]}, method="grid", **settings).fit(*BLANK)
    assert sorted(calls) == [6, 6, 7, 7, 8, 8]


def test_one_seed_gives_one_history_on_any_number_of_workers():
    space = {"alpha": Range(1e-4, 10, log=True)}
    one, two, reseeded = (
        DirectSearchCV(Ridge(), space, max_evals=8, n_jobs=n_jobs, random_state=seed).fit(*DIABETES)
        for n_jobs, seed in [(1, 3), (2, 3), (1, 4)]
    )
    assert history(one)[0] == history(two)[0]
    assert history(one)[1] == pytest.approx(history(two)[1], abs=1e-12)
    assert history(one) != history(reseeded)


def test_an_evaluation_can_be_sent_to_another_process():
    experiment, *_ = DirectSearchCV(Ridge(), ALPHAS)._experiment(*DIABETES, {}, FOLDS)
    objective = pickle.loads(pickle.dumps(EstimatorValidation(experiment, [], False, False)))
    trial = pickle.loads(pickle.dumps(objective.evaluate({}, 0, resources=None)))
    assert trial.score == pytest.approx(cross_val_score(Ridge(), *DIABETES, cv=FOLDS).mean())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "ridge"}, "estimator must be"),
        ({"space": []}, "space must be"),
        ({"space": {"alfa": [1]}}, "Invalid parameter 'alfa'"),
        ({"space": {"alpha": []}}, "no values"),
        ({"space": {"alpha": (0.1, 10)}}, "could be a range"),
        ({"space": {"alpha": stats.loguniform(1, 2)}}, "is a distribution"),
        ({"space": {"alpha": Range(0, None)}}, "needs both ends"),
        ({"start": {"alpha": 5}}, "start must lie in the space"),
        ({"start": {"tol": 5}}, "start must lie in the space"),
        ({"method": "bayes"}, "method must be"),
        ({"scoring": "best"}, "scoring must be"),
        ({"scoring": f1_score}, "make_scorer"),
        ({"scoring": lambda model, X, y: {"a": 1}}, "one number"),
        ({"scoring": ["r2"], "refit": "f1"}, "refit must name"),
        ({"error_score": "skip"}, "error_score must be"),
        ({"cv": 1}, "at least 2"),
        ({"max_evals": 0}, "max_evals"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_setting_is_refused_with_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        DirectSearchCV(**{"estimator": Ridge(), "space": ALPHAS} | settings).fit(*DIABETES)


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize("estimator", [Ridge(), RidgeClassifier()], ids=str)
def test_scikit_learns_conventions_hold(estimator):
    search = DirectSearchCV(estimator, {"alpha": [1.0]}, cv=2, error_score="raise")
    check_estimator(search, on_skip=None)
