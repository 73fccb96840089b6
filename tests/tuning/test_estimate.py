import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris, make_classification
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.svm import SVC

from svmtune import TunedSVC, TunedSVR, load, save
from svmtune.training.classes import Classification
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression
from svmtune.tuning import estimate
from svmtune.tuning.metrics import FOR_CLASSES, FOR_NUMBERS, FOR_TWO_CLASSES, metrics_for

pytestmark = pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")

X, Y = make_classification(90, 6, flip_y=0.2, random_state=0)


def width(tuner):
    return tuner.estimate_.high - tuner.estimate_.low


@pytest.mark.parametrize("name", [*FOR_CLASSES, *FOR_TWO_CLASSES, *FOR_NUMBERS])
def test_the_sums_give_the_metric_itself(name):
    rng = np.random.default_rng(0)
    weights, decisions = rng.random(90), (Y - 0.5 + rng.normal(size=90)).round(1)[:, None]
    task = Classification(Y, weights, np.array([0, 1]))
    task = Regression(X[:, 0], weights) if name in FOR_NUMBERS else task
    held_out = Predictions.of(task, decisions)
    answers = held_out.scores if name == "roc_auc" else held_out.predicted
    sums, formula = estimate._sums(name, task, np.array([answers] * 2), np.arange(90) % 7)
    np.testing.assert_allclose(formula(sums.sum(axis=1)), metrics_for(task)[name](held_out))


def test_on_noise_it_takes_back_the_optimism_and_covers_chance():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    tuners = [TunedSVC("rbf").fit(rng.normal(size=(40, 5)), y) for _ in range(20)]
    assert np.mean([tuner.best_score_ for tuner in tuners]) > 0.56
    assert np.mean([tuner.estimate_.score for tuner in tuners]) < 0.54
    assert sum(tuner.estimate_.low < 0.5 < tuner.estimate_.high for tuner in tuners) >= 18


def test_no_mistakes_still_leave_doubt():
    found = TunedSVC("rbf").fit(X[:30] + 50 * Y[:30, None], Y[:30]).estimate_
    assert 0.8 < found.low < 0.9 < found.score <= found.high == 1


def test_more_rows_of_the_same_subjects_do_not_narrow_it():
    subjects = np.arange(90).repeat(4)
    rows = X[subjects] + np.random.default_rng(0).normal(0, 0.01, (360, 6))
    alone = TunedSVC("linear").fit(X, Y)
    grouped = TunedSVC("linear").fit(rows, Y[subjects], groups=subjects)
    found = TunedSVC("linear").fit(
        pd.DataFrame(rows).add_prefix("x").assign(patient_id=subjects), Y[subjects]
    )
    repeated = TunedSVC("linear", cv=RepeatedKFold(n_repeats=4, random_state=0)).fit(X, Y)
    for tuner, kind in (grouped, "groups"), (found, "groups"), (repeated, "rows"):
        assert (tuner.estimate_.resampled, tuner.estimate_.n_resampled) == (kind, 90)
        assert width(tuner) > 0.75 * width(alone)


def test_weights_count():
    is_right = TunedSVC("linear").fit(X, Y).cv_predictions_ == Y
    assert is_right.mean() < 0.9
    assert TunedSVC("linear").fit(X, Y, np.where(is_right, 1, 1e-3)).estimate_.score > 0.93


def test_a_series_is_resampled_in_blocks_and_its_first_rows_are_masked():
    tuner = TunedSVR("linear", cv=TimeSeriesSplit(3)).fit(*load_diabetes(return_X_y=True))
    assert (tuner.estimate_.resampled, tuner.estimate_.n_resampled) == ("blocks of time", 18)
    assert tuner.cv_predictions_.mask.tolist() == [True] * 112 + [False] * 330
    assert not hasattr(tuner, "cv_decisions_")


def test_the_held_out_predictions_are_scikit_learns():
    X, y = load_iris(return_X_y=True)
    y, folds = np.array(["a", "b", "c"])[y], KFold(3, shuffle=True, random_state=0)
    tuner = TunedSVC("rbf", cv=folds, scale=None, tol=1e-6, max_evals=3).fit(X, y)
    theirs = SVC(**tuner.best_params_, tol=1e-6)
    assert tuner.cv_predictions_.tolist() == cross_val_predict(theirs, X, y, cv=folds).tolist()
    decisions = cross_val_predict(theirs, X, y, cv=folds, method="decision_function")
    np.testing.assert_allclose(tuner.cv_decisions_, decisions, atol=1e-3)


def test_the_decisions_follow_a_tuned_threshold():
    tuner = TunedSVC("rbf", scoring="recall", tune_threshold=True).fit(X, Y)
    assert tuner.threshold_
    np.testing.assert_array_equal(tuner.cv_decisions_ > 0, tuner.cv_predictions_)


def test_without_predictions_the_folds_are_resampled(tmp_path):
    tuner = TunedSVC("rbf", checkpoint=tmp_path / "points")
    first, resumed = (tuner.fit(X, np.arange(90) % 2).estimate_ for _ in range(2))
    assert (first.resampled, resumed.resampled) == ("rows", "folds")
    assert resumed.low < first.score < resumed.high
    assert resumed.score < tuner.best_score_


def test_a_file_keeps_the_estimate_but_not_the_predictions(tmp_path):
    save(tuner := TunedSVC(max_evals=3).fit(X, Y), tmp_path / "model")
    assert load(tmp_path / "model").estimate_ == tuner.estimate_
    with pytest.raises(AttributeError, match="model file does not keep"):
        _ = load(tmp_path / "model").cv_predictions_
