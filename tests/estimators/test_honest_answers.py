import numpy as np
import pytest
from sklearn import config_context, datasets
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedGroupKFold, cross_val_score

from svmtune import Range, SvmtuneWarning, TunedSVC, TunedSVR

CANCER = datasets.load_breast_cancer(return_X_y=True)
WINE = datasets.load_wine(return_X_y=True)
DIABETES = tuple(part[:150] for part in datasets.load_diabetes(return_X_y=True))
on_noise = pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")


def diagnosed(tuner, X, y):
    """The messages by code, having checked that each was also a warning at the caller's line."""
    with pytest.warns(SvmtuneWarning) as caught:
        tuner.fit(X, y)
    warned = [str(warning.message) for warning in caught if warning.filename == __file__]
    assert warned == [note.message for note in tuner.diagnostics_]
    return {note.code: note.message for note in tuner.diagnostics_}


def subjects():
    """30 noise subjects with 4 near-copies each."""
    rng, groups = np.random.default_rng(0), np.arange(30).repeat(4)
    return rng.normal(size=(30, 10))[groups] + rng.normal(0, 0.01, (120, 10)), groups % 2, groups


def test_a_sound_search_has_nothing_to_report():
    assert TunedSVC().fit(*WINE).diagnostics_ == TunedSVR().fit(*DIABETES).diagnostics_ == []


@pytest.mark.parametrize("entry", [Range(1e-3, 0.1, log=True), [0.001, 0.01, 0.1]], ids=str)
def test_a_best_point_on_the_users_bound_is_named(entry):
    notes = diagnosed(TunedSVC(space={"C": entry}), *CANCER)
    assert "The best C, 0.1, is at the upper end" in notes["on_bound"]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_default_ranges_go_where_the_data_is(unit):
    tuner = TunedSVC(scale=None).fit(WINE[0] * unit, WINE[1])
    assert tuner.best_score_ > 0.9


def test_a_flat_landscape_is_reported():
    space = {"gamma": Range(10, 1000, log=True)}
    assert "flat_landscape" in diagnosed(TunedSVC(scale=None, space=space), *WINE)


def test_a_winner_that_predicts_one_class_is_shown_beside_the_baseline():
    X, y = datasets.make_classification(
        400, weights=[0.95], class_sep=0.5, flip_y=0, random_state=0
    )
    message = diagnosed(TunedSVC(space={"C": 0.1}), X, y)["constant_predictor"]
    assert "guessing the most common class scores 0.95" in message
    assert "balanced_accuracy" in message
    assert TunedSVC().fit(X, y).predict(X).any()


def test_a_constant_regression_is_reported():
    notes = diagnosed(TunedSVR(space={"epsilon": 1000}, max_evals=2), *DIABETES)
    assert "Lower epsilon" in notes["constant_predictor"]


def test_solves_that_do_not_converge_are_counted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(100, 1, (80, 2)), rng.integers(0, 2, 80)
    tuner = TunedSVC("poly", scale=None, space={"gamma": [1.0, 1e-5], "degree": 3, "C": 1.0})
    assert "1 of the 2 points" in diagnosed(tuner, X, y)["not_converged"]


def test_a_class_of_three_gets_three_folds_and_a_real_auc():
    X, y = np.random.default_rng(0).normal(size=(53, 4)), np.arange(53) >= 50
    tuner = TunedSVC(scoring="roc_auc")
    assert (
        "3 folds were used instead of 5" in diagnosed(tuner, X + 2 * y[:, None], y)["small_classes"]
    )
    assert np.isfinite(tuner.cv_results_["mean_test_score"]).all()
    assert tuner.best_score_ > 0.9


@pytest.mark.parametrize("probability", [False, True])
def test_a_third_class_of_one_row_does_not_stop_the_search(probability):
    X, y = WINE[0][:131], WINE[1][:131]
    tuner = TunedSVC(scoring="f1_macro", probability=probability, max_evals=5)
    assert (
        "class 2 has 1 row, so some folds lack a class" in diagnosed(tuner, X, y)["small_classes"]
    )
    assert tuner.best_score_ == pytest.approx(2 / 3, abs=0.03)


def test_a_regression_on_four_rows_gets_four_folds():
    assert TunedSVR(max_evals=2).fit(DIABETES[0][:4], DIABETES[1][:4]).n_splits_ == 4


def test_a_third_class_that_every_fold_can_learn_draws_no_warning():
    tuner = TunedSVC(scoring="f1_macro", max_evals=5).fit(WINE[0][:133], WINE[1][:133])
    assert (tuner.n_splits_, tuner.diagnostics_) == (5, [])


def test_nothing_is_chosen_when_every_score_is_not_a_number():
    X, y = WINE[0][:130], WINE[1][:130]
    one_class_tested = [(np.arange(20, 130), np.arange(20))]
    with pytest.raises(ValueError, match="not a number on these folds"):
        TunedSVC(scoring="roc_auc", cv=one_class_tested, max_evals=3).fit(X, y)


@on_noise
def test_groups_stay_together_at_every_level():
    X, y, groups = subjects()
    tuner = TunedSVC(max_evals=7)
    assert tuner.fit(X, y).best_score_ > 0.95
    assert tuner.fit(X, y, groups=groups).best_score_ < 0.7
    assert TunedSVR(max_evals=7).fit(X, y, groups=groups).best_score_ < 0.2
    assert tuner.nested_score(X, y, groups=groups).score < 0.7


@on_noise
def test_the_inner_searches_of_a_nested_score_get_the_groups():
    X, y, groups = subjects()
    inner = []
    tuner = TunedSVC(max_evals=3, callback=lambda trial: inner.append(trial["score"]))
    tuner.nested_score(X, y, groups=groups, cv=2)
    with config_context(enable_metadata_routing=True):
        cross_val_score(tuner, X, y, cv=StratifiedGroupKFold(2), params={"groups": groups})
    assert len(inner) == 12
    assert max(inner) < 0.9


@on_noise
def test_on_noise_the_selection_score_flatters_and_the_nested_score_does_not():
    selected, nested = [], []
    for seed in range(6):
        X, y = np.random.default_rng(seed).normal(size=(40, 10)), np.arange(40) % 2
        selected.append(TunedSVC().fit(X, y).best_score_)
        nested.append(TunedSVC(cv=3).nested_score(X, y).score)
    assert np.mean(nested) == pytest.approx(0.5, abs=0.07)
    assert np.mean(selected) > np.mean(nested) + 0.05


@pytest.mark.parametrize(
    ("tuner", "data", "scoring"),
    [(TunedSVC, CANCER, "f1"), (TunedSVR, DIABETES, "neg_mean_absolute_error")],
    ids=["classes", "numbers"],
)
def test_the_nested_score_is_that_of_cross_validating_the_tuner(tuner, data, scoring, tmp_path):
    tuner, outer = tuner(scoring=scoring, max_evals=3), KFold(3, shuffle=True, random_state=1)
    expected = cross_val_score(tuner, *data, cv=outer, scoring=scoring)
    nested = tuner.set_params(checkpoint=tmp_path / "search").nested_score(*data, cv=outer)
    np.testing.assert_allclose(nested.scores, expected)
    assert nested.standard_error == pytest.approx(expected.std(ddof=1) / 3**0.5)
    assert not hasattr(tuner, "n_features_in_")
    assert not any(tmp_path.iterdir())


def test_a_nested_score_refuses_splits_that_cannot_be_nested_or_scored():
    for cv in list(KFold(3).split(WINE[0])), PredefinedSplit(np.arange(178) % 3):
        with pytest.raises(ValueError, match="cannot be applied inside a fold"):
            TunedSVC(cv=cv).nested_score(*WINE)
    with pytest.raises(ValueError, match="too small for the score r2"):
        TunedSVR().nested_score(*DIABETES, cv=50)


def test_an_exception_in_the_users_code_reaches_them_and_leaves_no_model():
    for setting in "scoring", "callback", "kernel", "merit":
        tuner = TunedSVC(max_evals=1).fit(*WINE).set_params(**{setting: lambda *_: 1 / 0})
        with pytest.raises(ZeroDivisionError):
            tuner.fit(*WINE)
        assert not hasattr(tuner, "best_estimator_")


def test_the_search_looks_around_when_its_start_has_no_score():
    def needs_a_small_C(model, X, y):
        return model.score(X, y) if model.C < 0.2 else np.nan

    tuner = TunedSVC("linear", scoring=needs_a_small_C, cv=2, start={"C": 100}, max_evals=12)
    assert "failed_points" in diagnosed(tuner, *WINE)
    assert tuner.best_params_["C"] < 0.2
