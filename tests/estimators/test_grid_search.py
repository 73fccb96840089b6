"""Our GridSearchCV beside scikit-learn's, and the same shortcut in DirectSearchCV."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection, svm
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import check_scoring, f1_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import svmtune
from svmtune import DirectSearchCV, GridSearchCV, Range
from svmtune.estimators.shortcut import Shortcut, best_case
from svmtune.training.classes import Classification
from svmtune.training.predictions import Predictions

X, Y = make_classification(150, 6, weights=[0.6], flip_y=0.1, random_state=0)
TWO, IRIS, VALUES = (X, Y), load_iris(return_X_y=True), make_friedman1(120, 5, random_state=0)
FRAME = pd.DataFrame({"size": X[:, 0], "load": X[:, 3], "site": np.arange(150) % 7 + Y})
GRID = {"C": [0.1, 1, 30], "gamma": [0.02, "scale"]}


def of_step(name, grid=GRID):
    return {f"{name}__{key}": values for key, values in grid.items()}


def scaled(model=None):
    return make_pipeline(StandardScaler(), model or svm.SVC())


def encoded(encoder):
    columns = make_column_transformer((encoder, ["site"]), remainder=StandardScaler())
    return make_pipeline(columns, svm.SVC())


class ShiftedInTraining(StandardScaler):
    """Like a target encoder, it treats the rows that it is being fitted on differently."""

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X) + 1


def cheapest_near_the_best(results):
    return int(np.argmax(results["mean_test_score"] >= results["mean_test_score"].max() - 0.02))


SEARCHES = {
    "alone": (svm.SVC(), GRID, {}, TWO),
    "scaled, with training scores": (scaled(), of_step("svc"), {"return_train_score": True}, IRIS),
    "ties": (svm.SVC(kernel="linear"), {"gamma": [3, 1, 2], "C": [10, 1]}, {}, IRIS),
    "decision values that are all within the tolerance": (
        scaled(),
        {"svc__C": [0.01, 1], "svc__gamma": [1e-9, 0.1]},
        {"cv": 5},
        IRIS,
    ),
    "lists of grids": (
        svm.SVC(class_weight="balanced"),
        [{"kernel": ["linear", "sigmoid"]}, {"kernel": ["poly"], "degree": [2, 3]}],
        {"scoring": "f1_macro"},
        IRIS,
    ),
    "steps as values": (
        Pipeline([("scale", MinMaxScaler()), ("reduce", "passthrough"), ("model", svm.SVC())]),
        [
            {"reduce": [PCA()], "reduce__n_components": [2, 0.9], "model__C": [1, 10]},
            {"reduce": [SelectKBest(k=2), "passthrough"], "scale": [StandardScaler(), None]},
            {"model": [KNeighborsClassifier(), svm.SVC(C=3)]},
        ],
        {},
        TWO,
    ),
    "several scores of text labels": (
        scaled(),
        of_step("svc"),
        {
            "scoring": {"auc": "roc_auc", "f1": make_scorer(f1_score, pos_label="no")},
            "refit": "auc",
            "return_train_score": True,
        },
        (X, np.array(["no", "yes"])[Y]),
    ),
    "several scores from one callable": (
        svm.SVC(),
        GRID,
        {"scoring": check_scoring(svm.SVC(), ["accuracy", "f1"]), "refit": "f1"},
        TWO,
    ),
    "a first class that is the positive one": (
        svm.SVC(tol=1e-5),  # At the usual tolerance, two close rows may swap their ranks.
        GRID,
        {"scoring": ["average_precision", "recall"], "refit": False},
        (X, Y + 1),
    ),
    "a function that chooses": (svm.SVC(), GRID, {"refit": cheapest_near_the_best}, TWO),
    "class weights": (svm.SVC(), {"class_weight": [None, {0: 1, 1: 4}, "balanced"]}, {}, TWO),
    "sparse rows": (svm.SVC(), GRID, {}, (sparse.csr_matrix(X * (X > 0)), Y.tolist())),
    "a frame": (encoded(OneHotEncoder()), of_step("svc"), {}, (FRAME, pd.Series(Y))),
    "a step whose fit_transform differs": (
        make_pipeline(ShiftedInTraining(), svm.SVC()),
        of_step("svc", {"C": [1, 30]}),
        {"return_train_score": True},
        TWO,
    ),
    "regression": (
        scaled(svm.SVR()),
        of_step("svr", {"C": [1, 100], "epsilon": [0.1, 1]}),
        {"cv": ShuffleSplit(3, random_state=0)},
        VALUES,
    ),
    "errors": (svm.SVR(), GRID, {"scoring": "neg_mean_absolute_error"}, VALUES),
    "our own": (svmtune.SVC(), {"scale": [None, "range"], "kernel": ["matern", "rbf"]}, {}, TWO),
}


@pytest.fixture
def estimates(monkeypatch):
    """Gathers the points that the shortcut solves. Leaving it after that is an error."""
    solved, estimate = [], Shortcut.estimate

    def counted(shortcut, candidates, *floor):
        table = estimate(shortcut, candidates, *floor)
        solved.extend(candidates)
        monkeypatch.setattr(GridSearchCV, "_fit_by_sklearn", None)
        return table

    monkeypatch.setattr(Shortcut, "estimate", counted)
    return solved


def both(estimator, grid, data, fit=None, **options):
    kinds = GridSearchCV, model_selection.GridSearchCV
    options = {"cv": 3} | options
    return [kind(estimator, grid, **options).fit(*data, **fit or {}) for kind in kinds]


def assert_alike(ours, theirs, atol):
    public = [{name for name in vars(each) if name[0] != "_"} for each in (ours, theirs)]
    assert public[0] == public[1]
    for name in "best_index_", "best_score_", "best_params_", "n_splits_", "multimetric_":
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    assert repr(ours.scorer_) == repr(theirs.scorer_)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name, column in theirs.cv_results_.items():
        if name.startswith(("mean_t", "split")):
            np.testing.assert_allclose(ours.cv_results_[name], column, rtol=0, atol=atol)


@pytest.mark.parametrize("name", SEARCHES)
def test_the_shortcut_gives_scikit_learns_results(name, estimates):
    estimator, grid, options, data = SEARCHES[name]
    ours, theirs = both(estimator, grid, data, **options)
    assert estimates
    assert_alike(ours, theirs, atol=2e-3)
    if ours.refit:
        assert repr(ours.best_estimator_) == repr(theirs.best_estimator_)
        predicted = pickle.loads(pickle.dumps(ours)).predict(data[0])
        np.testing.assert_array_equal(predicted, theirs.predict(data[0]))


class Contrary(svm.SVC):
    def predict(self, X):
        return 1 - super().predict(X)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (Contrary(), {}),
        (svm.SVC(kernel="sigmoid"), {}),
        (svm.SVC(tol=0.5), {}),
        (svm.SVC(max_iter=10**6), {}),
        (svmtune.SVC(threshold=0.5), {}),
        (svm.SVC(), {"scoring": lambda model, X, y: -len(model.support_)}),
        (svm.SVC(), {"scoring": make_scorer(f1_score, greater_is_better=False)}),
        (svm.SVC(), {"fit": {"sample_weight": np.linspace(0, 5, 150)}}),
    ],
)
def test_what_is_not_understood_is_left_to_scikit_learn(estimator, options, estimates):
    assert_alike(*both(estimator, {"C": [0.3, 3]}, TWO, **options), atol=0)
    assert not estimates


def test_a_winner_within_the_solvers_error_is_still_scikit_learns(estimates):
    grid = {"C": 3 + 1e-4 * np.arange(8)}
    assert_alike(*both(svm.SVR(), grid, VALUES), atol=1e-3)
    assert len(estimates) == 8


def test_only_rows_whose_vote_could_turn_count_towards_the_ceiling():
    task = Classification(np.array([2, 2, 2]), np.ones(3), np.arange(3))
    # Class 0 wins clearly; wins clearly while the others are close; and only just beats class 2.
    found = Predictions.of(task, np.array([[-1, -1, 1], [-1, -1, 0.01], [-1, -0.01, 1]]))
    best, doubt = best_case(found, 0.1)
    assert (found.predicted.tolist(), best.predicted.tolist()) == ([0, 0, 0], [0, 0, 2])
    assert doubt == 1 / 3


def test_steps_are_fitted_once_for_each_fold_and_setting_and_few_svms_at_all(monkeypatch):
    fits = []

    def counted(method):
        return lambda model, *arguments: fits.append(type(model)) or method(model, *arguments)

    monkeypatch.setattr(PCA, "fit_transform", counted(PCA.fit_transform))
    monkeypatch.setattr(svm.SVC, "fit", counted(svm.SVC.fit))
    grid = of_step("svc") | {"pca__n_components": [2, 4]}
    GridSearchCV(make_pipeline(PCA(), svm.SVC()), grid, cv=3, refit=False).fit(X, Y)
    assert fits.count(PCA) == 2 * 3
    assert fits.count(svm.SVC) <= 3


def test_groups_reach_the_splitter_and_threads_change_nothing(estimates):
    fit = {"groups": np.arange(120) % 9}
    ours, theirs = both(svm.SVR(), GRID, VALUES, fit, cv=GroupKFold(3))
    assert_alike(ours, theirs, atol=1e-3)
    threaded = GridSearchCV(svm.SVR(), GRID, cv=GroupKFold(3), n_jobs=3).fit(*VALUES, **fit)
    assert_alike(threaded, ours, atol=0)
    assert len(estimates) == 12


def test_a_failing_point_is_reported_as_scikit_learn_does_even_on_splits_that_are_spent():
    searches = []
    for kind in GridSearchCV, model_selection.GridSearchCV:
        cv = KFold(3).split(X)
        with warnings.catch_warnings(record=True, action="always") as caught:
            searches.append(kind(svm.SVC(), {"C": [-1, 1]}, cv=cv).fit(X, Y))
        assert FitFailedWarning in [each.category for each in caught]
        assert searches[-1].cv is cv
    assert_alike(*searches, atol=0)


@pytest.mark.parametrize(
    ("grid", "data", "options", "message"),
    [
        ({"c": [1]}, TWO, {}, "Invalid parameter 'c'"),
        (GRID, (np.where(X > 2, np.nan, X), Y), {}, "contains NaN"),
        (GRID, (X, X[:, 0]), {}, "Unknown label type"),
        (GRID, TWO, {"scoring": ["f1", "recall"]}, "refit must be set"),
        (GRID, TWO, {"error_score": "ignore"}, "error_score"),
    ],
)
def test_bad_input_gets_scikit_learns_error(grid, data, options, message):
    with pytest.raises(ValueError, match=message):
        GridSearchCV(svm.SVC(), grid, cv=2, **options).fit(*data)


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize(("model", "data"), [(svm.SVC(), TWO), (svm.SVR(), VALUES)])
def test_a_direct_search_takes_the_shortcut_and_its_winner_is_real(model, data, estimates):
    pipeline = Pipeline([("pca", PCA()), ("svm", model)])
    space = {"pca__n_components": [3, 5], "svm__C": Range(0.1, 100, log=True)}
    search = DirectSearchCV(pipeline, space, cv=KFold(3), max_evals=8).fit(*data)
    assert len(estimates) == search.n_evals_
    real = [
        cross_val_score(pipeline.set_params(**point), *data, cv=KFold(3)).mean()
        for point in search.cv_results_["params"]
    ]
    assert search.best_score_ == max(real)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], real, atol=2e-3)


def test_a_function_may_return_several_scores():
    def scores(model, X, y):
        return {"accuracy": model.score(X, y), "f1": f1_score(y, model.predict(X))}

    ours, theirs = (
        kind(svm.SVC(), GRID, scoring=scores, refit="f1").fit(X, Y)
        for kind in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert ours.score(X, Y) == theirs.score(X, Y)


@pytest.mark.parametrize("kind", [GridSearchCV, model_selection.GridSearchCV])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": []}, "No fits were performed"),
        ({"scoring": check_scoring(svm.SVC(), ["accuracy", "f1"])}, "refit must be set"),
    ],
)
def test_no_splits_and_no_deciding_score_are_refused_as_by_scikit_learn(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(svm.SVC(), GRID, **options).fit(X, Y)
