import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics, svm
from sklearn import model_selection as selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from svmtune import SVC, SvmtuneWarning, TunedSVC, TunedSVR
from svmtune.estimators.folds import make_splits
from svmtune.training.classes import Classification
from svmtune.training.task import Regression

# Of a fold's score, against scikit-learn's with both solvers at tol=1e-6.
TOLERANCE = 1e-5


def standardised(load, rows=300):
    X, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))[:rows]
    return scale(X[order]), y[order]


CANCER = standardised(datasets.load_breast_cancer)
WINE = standardised(datasets.load_wine)
DIABETES = standardised(datasets.load_diabetes)[0], scale(standardised(datasets.load_diabetes)[1])
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, 300)
FOLDS = selection.KFold(3, shuffle=True, random_state=0)
GRID = {"C": [0.3, 20], "gamma": [0.1]}
POINT = {"C": 3.0, "gamma": 0.05}


def tuner_for(data, space=POINT, **settings):
    settings = {"method": "grid", "scale": None, "tol": 1e-6, "cv": FOLDS} | settings
    if data[1].dtype.kind == "f":
        return TunedSVR(space=space | {"epsilon": 0.1}, **settings)
    return TunedSVC(space=space, **settings)


def peer_for(data, **params):
    return (svm.SVR if data[1].dtype.kind == "f" else svm.SVC)(tol=1e-6, **params)


def fold_scores(tuner, name="score"):
    table = tuner.cv_results_
    return np.column_stack([table[f"split{k}_test_{name}"] for k in range(tuner.n_splits_)])


def assert_same_folds(tuner, data, groups=None):
    for params, ours in zip(tuner.cv_results_["params"], fold_scores(tuner), strict=True):
        theirs = selection.cross_val_score(
            peer_for(data, **params), *data, cv=tuner.cv, scoring=tuner.scoring, groups=groups
        )
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("data", "scoring"),
    [
        *((CANCER, name) for name in ("accuracy", "balanced_accuracy", "f1", "roc_auc")),
        *((CANCER, name) for name in ("matthews_corrcoef", "average_precision", "jaccard")),
        (CANCER, metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label=0)),
        *((WINE, name) for name in ("accuracy", "balanced_accuracy", "f1_macro", "f1_weighted")),
        *((WINE, name) for name in ("matthews_corrcoef", "top_k_accuracy")),
        *((DIABETES, name) for name in ("r2", "neg_mean_squared_error", "explained_variance")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fold_scores_are_those_of_cross_val_score(data, scoring):
    assert_same_folds(tuner_for(data, GRID, scoring=scoring).fit(*data), data)


@pytest.mark.parametrize("data", [CANCER, DIABETES], ids=["classes", "numbers"])
@pytest.mark.parametrize(
    "cv",
    [
        selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        selection.ShuffleSplit(3, train_size=0.4, test_size=0.4, random_state=0),
        selection.TimeSeriesSplit(3, gap=5),
        selection.PredefinedSplit(np.arange(300) % 3 - 1),
        selection.GroupKFold(3),
        [(np.arange(200), np.arange(200, 300))],
        [(np.arange(300) % 4 > 0, np.arange(300) % 4 == 0)],
        [(np.arange(200), np.arange(150, 300))],
        [(np.arange(300) // 2, np.arange(150, 300))],
    ],
    ids=[
        "repeated",
        "shuffled",
        "time",
        "predefined",
        "groups",
        "one",
        "masks",
        "overlap",
        "twice",
    ],
)
def test_every_kind_of_split_is_followed(cv, data):
    groups = np.arange(300) // 7 if isinstance(cv, selection.GroupKFold) else None
    scoring = "roc_auc" if data is CANCER else None
    tuner = tuner_for(data, GRID, cv=cv, scoring=scoring).fit(*data, groups=groups)
    assert_same_folds(tuner, data, groups)


def test_a_time_series_scaler_sees_only_the_past():
    X, y = DIABETES[0] + np.linspace(0, 6, 300)[:, None], DIABETES[1]
    cv, model = (
        selection.TimeSeriesSplit(3),
        make_pipeline(StandardScaler(), peer_for(DIABETES, **POINT)),
    )
    ours = fold_scores(tuner_for(DIABETES, cv=cv, scale="standard").fit(X, y))[0]
    np.testing.assert_allclose(ours, selection.cross_val_score(model, X, y, cv=cv), atol=TOLERANCE)


@pytest.mark.parametrize(
    ("data", "scoring", "metric"),
    [(CANCER, "f1", metrics.f1_score), (DIABETES, "r2", metrics.r2_score)],
    ids=["f1", "r2"],
)
def test_folds_too_small_for_a_score_are_pooled(data, scoring, metric):
    X, y, cv = data[0][:30], data[1][:30], selection.LeaveOneOut()
    tuner = tuner_for(data, cv=cv, scoring=scoring).fit(X, y)
    answers = selection.cross_val_predict(peer_for(data, **POINT), X, y, cv=cv)
    assert tuner.best_score_ == pytest.approx(metric(y, answers), abs=TOLERANCE)
    assert np.isnan(fold_scores(tuner)).all()
    assert 0 < tuner.best_score_error_ < 0.5


def test_leaving_one_out_keeps_each_folds_accuracy():
    data = WINE[0][:30], WINE[1][:30]
    assert_same_folds(tuner_for(data, cv=selection.LeaveOneOut()).fit(*data), data)


def test_a_training_fold_may_lack_a_class():
    X, y = WINE
    cv = [(np.flatnonzero(y != label)[::2], np.arange(len(y))[1::2]) for label in range(3)]
    assert_same_folds(tuner_for(WINE, cv=cv).fit(X, y), WINE)


@pytest.mark.parametrize(
    ("data", "scoring", "grid"),
    [
        (CANCER, ["roc_auc", "f1", "average_precision"], {"class_weight": [None, {0: 5}]}),
        (DIABETES, ["r2", "neg_mean_absolute_error", "explained_variance"], {}),
    ],
    ids=["classes", "numbers"],
)
def test_several_weighted_scores_fill_grid_searchs_columns(data, scoring, grid):
    settings = {"scoring": scoring, "refit": scoring[1], "cv": FOLDS}
    ours = tuner_for(data, GRID | grid, merit=lambda score, _: -score, **settings)
    theirs = selection.GridSearchCV(peer_for(data), GRID | grid, **settings)
    theirs.fit(*data, sample_weight=WEIGHTS)
    ours.fit(*data, sample_weight=WEIGHTS)
    table, expected = (
        pd.DataFrame(search.cv_results_).sort_values("param_C", kind="stable")
        for search in (ours, theirs)
    )
    columns = [name for name in expected if "_test_" in name]
    assert set(expected) <= set(table)
    np.testing.assert_allclose(table[columns], expected[columns], atol=TOLERANCE)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=TOLERANCE)


def test_balanced_class_weights_are_learned_inside_each_fold():
    cv = selection.ShuffleSplit(3, train_size=0.1, test_size=0.5, random_state=0)
    space = {"C": 0.3, "gamma": 0.05, "class_weight": [None, "balanced"]}
    assert_same_folds(tuner_for(CANCER, space, cv=cv, scoring="roc_auc").fit(*CANCER), CANCER)


@pytest.mark.filterwarnings("ignore:Some features matter far more")
def test_the_search_finds_the_class_weight_that_the_score_needs():
    X, y = datasets.make_classification(300, weights=[0.9], class_sep=0.7, random_state=0)
    space = {"class_weight": [None, "balanced"], "C": 0.3, "gamma": 0.02}
    tuner = TunedSVC(scoring="balanced_accuracy", space=space).fit(X, y)
    assert tuner.best_estimator_.class_weight == "balanced"


def test_rows_of_weight_zero_leave_the_folds_that_named_them():
    X, y = CANCER
    weights = np.arange(300) % 5 > 0
    folds = [(train[weights[train]], test[weights[test]]) for train, test in FOLDS.split(X)]
    ours = tuner_for(CANCER, scoring="roc_auc").fit(X, y, sample_weight=weights)
    theirs = selection.cross_val_score(peer_for(CANCER, **POINT), X, y, cv=folds, scoring="roc_auc")
    np.testing.assert_allclose(fold_scores(ours)[0], theirs, atol=TOLERANCE)


def test_a_function_scores_a_real_model_on_the_users_own_rows():
    frame, labels = (
        pd.DataFrame(CANCER[0]).add_prefix("x"),
        pd.Series(CANCER[1]).map("ab".__getitem__),
    )

    def weighted_accuracy(model, X, y, sample_weight):
        assert isinstance(model, SVC)
        assert X.index.equals(y.index)
        return model.score(X, y, sample_weight)

    tuner = tuner_for(CANCER, scoring={"own": weighted_accuracy, "named": "accuracy"})
    tuner.fit(frame, labels, sample_weight=WEIGHTS)
    np.testing.assert_allclose(fold_scores(tuner, "own"), fold_scores(tuner, "named"))
    assert tuner.nested_score(frame, labels, WEIGHTS).score == pytest.approx(tuner.best_score_)


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: model.score(X, y)])
def test_a_scorer_that_cannot_take_the_weights_says_so(scoring):
    with pytest.warns(SvmtuneWarning, match="takes no sample_weight"):
        tuner_for(DIABETES, scoring=scoring).fit(*DIABETES, sample_weight=WEIGHTS)


def test_f1_of_text_labels_is_about_the_later_one():
    X, y = CANCER
    numbers, words = (
        tuner_for(CANCER, scoring="f1").fit(X, each) for each in (y, np.array(["no", "yes"])[y])
    )
    assert words.best_score_ == numbers.best_score_


@pytest.mark.parametrize(
    ("data", "scoring", "message"),
    [
        (WINE, "roc_auc", "not defined for 3 classes"),
        (WINE, "r2", "not defined for 3 classes"),
        (DIABETES, "accuracy", "not defined for a regression"),
        (CANCER, "neg_log_loss", "probability=True"),
        (CANCER, "acuracy", "scoring must be"),
        (CANCER, metrics.f1_score, "make_scorer"),
        (CANCER, [], "list of names"),
        (CANCER, lambda model, X, y: {"a": 1}, "one number"),
        (CANCER, lambda model, X, y: None, "one number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_score_that_cannot_be_computed_is_refused_with_its_cause(data, scoring, message):
    with pytest.raises(ValueError, match=message):
        tuner_for(data, scoring=scoring).fit(*data)


@pytest.mark.parametrize(("n_folds", "seed"), [(2, 0), (5, 1), (7, 2)])
def test_our_folds_are_scikit_learns_shuffled_ones(n_folds, seed):
    y = np.random.default_rng(seed).choice(4, 103, p=[0.15, 0.2, 0.5, 0.15])
    classes, values = Classification(y, np.ones(103), np.arange(4)), Regression(y / 2, np.ones(103))
    for task, kind in (classes, selection.StratifiedKFold), (values, selection.KFold):
        ours, _ = make_splits(n_folds, task, None, seed)
        theirs = kind(n_folds, shuffle=True, random_state=seed).split(y, y)
        assert [split.test.tolist() for split in ours] == [test.tolist() for _, test in theirs]
