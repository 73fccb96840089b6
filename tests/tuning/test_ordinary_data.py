"""Ordinary trouble in data must give a good model, or else a warning that names the trouble."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import make_scorer, mean_poisson_deviance, mean_squared_log_error, r2_score
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit
from sklearn.preprocessing import normalize

from svmtune import SVC, SvmtuneWarning, TunedSVC, TunedSVR, load, save
from svmtune.estimators.folds import originals
from svmtune.model.transforms.scaling import Fences
from svmtune.training.classes import Classification


def classes(n_rows, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (X[:, 0] - X[:, 2] + noise * rng.normal(size=n_rows) > 0).astype(int)


def numbers(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] - np.abs(X[:, 1]) + 0.1 * rng.normal(size=n_rows)


def fitted(tuner, *data):
    """The tuner, and its diagnostics' messages by code."""
    with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
        tuner.fit(*data)
    return tuner, {note.code: note.message for note in tuner.diagnostics_}


@settings(max_examples=24)
@given(
    seed=st.integers(0, 1000),
    column=st.integers(0, 3),
    trouble=st.sampled_from(["wild", "constant", "rescaled"]),
    size=st.sampled_from([-9999.0, 1e5, 1e12]),
    kernel=st.sampled_from(["rbf", "linear"]),
)
def test_one_bad_cell_or_column_barely_changes_the_answers(seed, column, trouble, size, kernel):
    (X, y), (new, _) = classes(300, seed), classes(500, seed + 1)
    clean = fitted(TunedSVC(kernel), X, y)[0].predict(new)
    if trouble == "wild":
        X[seed % 300, column] = size
    elif trouble == "constant":
        X, new = np.insert(X, column, size, axis=1), np.insert(new, column, 3 * size, axis=1)
    else:
        X[:, column] *= size
        new[:, column] *= size
    agreement = np.mean(fitted(TunedSVC(kernel), X, y)[0].predict(new) == clean)
    assert agreement > (0.999 if trouble == "constant" else 0.93)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_code_for_missing_is_clipped_and_named(form, tmp_path):
    (X, y), (new, truth) = classes(300, 0), classes(1000, 1)
    X[::25, 2] = -999
    tuner, said = fitted(TunedSVC(), form(X), y)
    assert tuner.score(form(new), truth) > 0.9
    assert "-999 in column 2" in said["wild_values"]
    np.testing.assert_array_equal(
        sparse.csr_matrix(tuner.best_estimator_.support_vectors_).toarray(),
        X[tuner.best_estimator_.support_],
    )
    save(tuner, tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").decision_function(form(X)), tuner.decision_function(form(X))
    )


def test_ordinary_columns_get_no_fences():
    rng = np.random.default_rng(0)
    far_group = np.r_[rng.normal(size=460), 1000 + 50 * rng.normal(size=40)]
    rare = np.r_[np.zeros(470), 1e-3, rng.uniform(1, 2, 29)]
    X = np.c_[
        rng.normal(size=500), rng.lognormal(size=500), far_group, rare, rng.random(500) < 0.03
    ]
    assert Fences.fit(X).is_idle


def test_a_column_that_varies_only_by_rounding_is_ignored(tmp_path):
    X, y = classes(200, 0)
    X[:, 1] = np.where(np.arange(200) % 2, 0.7, 0.1 * 7)
    save(SVC(scale="auto").fit(X, y), tmp_path / "model")
    model, changed = load(tmp_path / "model"), X + np.array([0, 5, 0, 0])
    np.testing.assert_array_equal(model.decision_function(changed), model.decision_function(X))
    assert SVC(scale="standard").fit(X, y).score(X.astype(np.float32), y) > 0.9


@pytest.mark.parametrize("cv", [5, KFold(4)])
def test_wild_targets_steer_nothing_and_are_named(cv):
    (X, y), (new, truth) = numbers(250, 0), numbers(1000, 1)
    y[[7, 100]] = -1e6, 9999
    tuner, said = fitted(TunedSVR(cv=cv), X, y)
    assert r2_score(truth, tuner.predict(new)) > 0.97
    assert tuner.best_score_ > 0.97
    assert "in 2 of its rows, such as -1e+06 in row 7" in said["wild_targets"]


def test_rows_of_next_to_no_weight_set_neither_the_scaling_nor_the_unit():
    (X, y), (new, truth) = numbers(300, 0), numbers(1000, 1)
    doubtful = np.arange(300) < 60  # Too many to count as wild.
    X[doubtful, 0] *= 1e3
    y[doubtful] *= 1e4
    tuner, _ = fitted(TunedSVR(), X, y, np.where(doubtful, 1e-14, 1))
    assert r2_score(truth, tuner.predict(new)) > 0.95


@pytest.mark.parametrize("copied", ["rare class", "every row"])
def test_copies_share_a_fold(copied):
    X, y = np.random.default_rng(0).normal(size=(150, 6)), np.arange(150) % 6 == 0
    rows = np.arange(150).repeat(3 if copied == "every row" else np.where(y, 5, 1))
    tuner, _ = fitted(TunedSVC(scoring="balanced_accuracy"), X[rows], y[rows])
    assert tuner.best_score_ < 0.7  # The labels are noise.


@pytest.mark.parametrize("other", [np.arange(80) % 2, np.full(80, 1.7e18)], ids=["flag", "huge"])
def test_copies_are_found_beside_one_measurement(other):
    X = np.c_[np.random.default_rng(0).normal(size=80), other].repeat(3, axis=0)
    task = Classification(np.arange(240) // 120, np.ones(240), np.arange(2))
    np.testing.assert_array_equal(originals(X, task), np.arange(240) // 3 * 3)


@pytest.mark.parametrize("wild", [[9999, 99999, -9999, 88888], [12, 40, 160, 700, 2500, 9000]])
def test_wild_values_of_many_sizes_are_fenced(wild):
    X = np.random.default_rng(0).normal(size=(240, 1))
    X[: len(wild), 0] = wild
    assert np.abs(Fences.fit(X).apply(X)).max() < 10


def test_repeats_among_features_of_few_values_are_no_copies():
    X = np.random.default_rng(0).integers(3, size=(1000, 6)).astype(float)
    y = (X[:, 0] > X[:, 1]).astype(int)
    assert len(np.unique(X, axis=0)) < 600
    assert originals(X, Classification(y, np.ones(1000), np.arange(2))) is None


def drifting():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"at": pd.date_range("2020-01-01", periods=300, freq="7h")})
    frame["x"] = rng.normal(size=300)
    return frame, frame.x + 3 * np.sin(np.arange(300) / 12)


def test_shuffled_folds_of_a_series_draw_a_warning():
    frame, y = drifting()
    assert "--time-order" in fitted(TunedSVR(), frame, y)[1]["rows_in_order"]
    assert "rows_in_order" not in fitted(TunedSVR(cv=TimeSeriesSplit()), frame, y)[1]
    assert not fitted(TunedSVR(), frame, frame.x)[1]


def test_a_running_number_is_named_only_if_it_gives_the_target_away():
    X, y = classes(200, 0, noise=1.0)
    frame = pd.DataFrame(X, columns=list("abcd")).iloc[np.argsort(y)]
    assert not fitted(TunedSVC(), frame, np.sort(y))[1]
    frame["case"] = 700 + 2 * np.arange(200)
    assert "'case'" in fitted(TunedSVC(), frame, np.sort(y))[1]["running_number"]
    assert not fitted(TunedSVC(), frame.assign(**dict(zip("abcd", X.T, strict=True))), y)[1]


def test_only_a_skewed_target_is_learned_as_its_logarithm():
    X, y = numbers(300, 0)
    assert TunedSVR().fit(X, np.exp(1.5 * y)).best_params_["log_target"]
    assert "log_target" not in TunedSVR().fit(X, y + 10).best_params_


@pytest.mark.parametrize("scoring", ["neg_mean_squared_log_error", "neg_mean_gamma_deviance"])
def test_a_score_of_logarithms_gets_positive_predictions(scoring):
    X, y = numbers(200, 0)
    tuner, said = fitted(TunedSVR(scoring=scoring), X, 500 * np.exp(0.7 * y))
    assert "failed_points" not in said
    assert tuner.predict(10 * X).min() > 0


def test_a_negative_prediction_fails_only_its_point():
    def own_error(truth, predicted):
        return mean_squared_log_error(truth, predicted)

    X, y = numbers(200, 0)
    scoring = make_scorer(own_error, greater_is_better=False)
    tuner, said = fitted(TunedSVR(scoring=scoring), X, 500 * np.exp(0.7 * y))
    assert "negative prediction" in said["failed_points"]
    assert np.isfinite(tuner.best_score_)


@pytest.mark.parametrize("effort", ["auto", "standard"])
def test_counts_with_many_zeros_can_be_scored_by_poisson_deviance(effort):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = rng.poisson(np.exp(X[:, 0] + X[:, 1] / 2 - 1))
    assert (y == 0).mean() > 0.5
    tuner, _ = fitted(
        TunedSVR(scoring="neg_mean_poisson_deviance", effort=effort), X[:200], y[:200]
    )
    assert tuner.predict(np.r_[X[200:], 3 * X]).min() > 0
    assert tuner.score(X[200:], y[200:]) > -mean_poisson_deviance(y[200:], np.full(200, y.mean()))


def test_a_target_that_a_logarithmic_score_refuses_is_an_error():
    with pytest.raises(ValueError, match="Logarithmic Error cannot be used"):
        TunedSVR(scoring="neg_mean_squared_log_error").fit(*numbers(50, 0))


@pytest.mark.parametrize("n_rare", [7, 10, 13, 16])
def test_leaving_one_out_with_balanced_weights_reveals_no_label(n_rare):
    X, y = np.random.default_rng(n_rare).normal(size=(37, 20)), np.arange(37) < n_rare
    options = {"cv": LeaveOneOut(), "class_weight": "balanced", "space": {"C": 1e-7}}
    tuner, _ = fitted(TunedSVC("linear", scoring="balanced_accuracy", **options), X, y)
    assert 0.2 < tuner.best_score_ < 0.8


@pytest.mark.parametrize("model", [SVC(), TunedSVC()])
@pytest.mark.parametrize("kind", [int, bool, float])
def test_numbers_in_an_array_of_objects_can_be_labels(model, kind):
    X, y = classes(100, 0)
    labels = np.array(list(map(kind, y)), dtype=object)
    assert model.fit(X, labels).score(X, pd.Series(labels)) == model.score(X, y) > 0.85


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_rows_of_unit_length_are_left_as_they_are(form):
    X, y = classes(100, 0)
    X = normalize(X * [5, 1, 1, 0.1])
    X[0] = 0
    scaled, raw = (SVC(scale=scale).fit(form(X), y) for scale in ("auto", None))
    np.testing.assert_allclose(scaled.decision_function(form(X)), raw.decision_function(form(X)))


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_unrelated_random_walks_are_known_for_a_series(width, seed):
    walks = np.random.default_rng(seed).normal(size=(400, width + 1)).cumsum(axis=0)
    tuner, said = fitted(TunedSVR(), walks[:, 1:], walks[:, 0])
    assert "rows_in_order" in said or tuner.best_score_ < 0.3
