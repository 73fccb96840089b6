"""Several labels or targets in one search."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics import f1_score, make_scorer, mean_squared_error, r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from svmtune import SVR, SvmtuneWarning, TunedSVC, TunedSVR, compress, load, save, serve, to_onnx
from svmtune.export.libsvm import export_model
from svmtune.export.model_file import read_fitted
from svmtune.solver.matrices import SharedKernels
from tests.export.test_onnx import run


def sample(n_rows, seed):
    """Targets of very different sizes, and a label for each."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    values = np.c_[np.sin(2 * X[:, 0]), X[:, 1] * X[:, 2], X.sum(axis=1)]
    values += 0.1 * rng.normal(size=values.shape)
    return X, (values > 0.3).astype(int), values * [1e-3, 1, 1e4] + [0, 5, -1e5]


(X, LABELS, TARGETS), (X_TEST, LABELS_TEST, TARGETS_TEST) = sample(200, 0), sample(500, 1)
FIXED = {"space": {"C": 3.0, "gamma": 0.4}, "scale": None, "tol": 1e-7, "cv": KFold(3)}


@pytest.mark.parametrize(
    "scoring",
    ["f1_micro", "f1_macro", "accuracy", "roc_auc", "average_precision", "jaccard_samples"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_labels_are_fitted_and_scored_as_one_libsvm_each(scoring):
    tuner = TunedSVC(scoring=scoring, class_weight="balanced", **FIXED).fit(X, LABELS)
    peer = OneVsRestClassifier(svm.SVC(C=3, gamma=0.4, tol=1e-7, class_weight="balanced"))
    expected = cross_val_score(peer, X, LABELS, scoring=scoring, cv=KFold(3)).mean()
    assert tuner.best_score_ == pytest.approx(expected, abs=1e-6)
    expected = peer.fit(X, LABELS).decision_function(X_TEST)
    np.testing.assert_allclose(tuner.decision_function(X_TEST), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_target_is_learned_in_its_own_unit(kernel):
    space = {"C": 3.0, "epsilon": 0.1} | ({"gamma": 0.4} if kernel == "rbf" else {})
    tuner = TunedSVR(kernel, **FIXED | {"space": space}).fit(X, TARGETS)
    for target, predicted in zip(TARGETS.T, tuner.predict(X_TEST).T, strict=True):
        single = SVR(kernel=kernel, tol=1e-7, **space).fit(X, target / target.std())
        np.testing.assert_allclose(predicted / target.std(), single.predict(X_TEST), atol=1e-4)


@pytest.mark.parametrize("scoring", ["r2", "neg_root_mean_squared_error", "explained_variance"])
def test_targets_are_scored_as_scikit_learn_scores_them(scoring):
    space = {"C": 3.0, "gamma": 0.4, "epsilon": 0.1}
    tuner = TunedSVR(scoring=scoring, **FIXED | {"space": space}).fit(X, TARGETS)
    # A fold's own units differ a little from those of all rows.
    expected = cross_val_score(tuner.best_estimator_, X, TARGETS, scoring=scoring, cv=KFold(3))
    assert tuner.best_score_ == pytest.approx(expected.mean(), rel=0.01)


@pytest.mark.parametrize(("kind", "y"), [(TunedSVC, LABELS), (TunedSVR, TARGETS)])
def test_a_search_gives_a_good_model_that_saves_and_ignores_the_threads(kind, y, tmp_path):
    tuner = kind("rbf", n_jobs=1).fit(X, y)
    predicted = tuner.predict(X_TEST)
    if kind is TunedSVC:
        assert tuner.score(X_TEST, LABELS_TEST) == f1_score(LABELS_TEST, predicted, average="micro")
        assert f1_score(LABELS_TEST, predicted, average=None).min() > 0.8
    else:
        assert r2_score(TARGETS_TEST, predicted, multioutput="raw_values").min() > 0.85
    save(tuner, tmp_path / "model.svm")
    threaded = kind("rbf", n_jobs=3).fit(pd.DataFrame(X), pd.DataFrame(y))
    for other in load(tmp_path / "model.svm"), threaded:
        np.testing.assert_array_equal(other.predict(X_TEST), predicted)
    assert tuner.choose().fit(X, y).score(X, y) == pytest.approx(tuner.score(X, y), abs=0.01)
    assert clone(tuner).set_params(max_evals=2).nested_score(X, y, cv=2).score > 0.6
    with pytest.raises(ValueError, match="several outputs"):
        export_model(read_fitted(tmp_path / "model.svm"))


@pytest.mark.parametrize(("count", "class_weight"), [(2, None), (3, {0: 1, 1: 4})])
def test_each_label_has_calibrated_probabilities_on_every_route(count, class_weight, tmp_path):
    brier = make_scorer(
        mean_squared_error, response_method="predict_proba", greater_is_better=False
    )
    scoring = ["f1_micro"] if count == 2 else {"f1": "f1_micro", "brier": brier}
    tuner = TunedSVC(probability=True, class_weight=class_weight, scoring=scoring, **FIXED)
    chances, truth = tuner.fit(X, LABELS[:, :count]).predict_proba(X_TEST), LABELS_TEST[:, :count]
    assert chances.shape == truth.shape
    np.testing.assert_allclose(chances.mean(axis=0), truth.mean(axis=0), atol=0.06)
    assert ((chances - truth) ** 2).mean(axis=0).max() < 0.1
    predicted = tuner.predict(X_TEST)
    np.testing.assert_array_equal(predicted, chances > (0.2 if class_weight else 0.5))
    assert tuner.best_score_ == pytest.approx(tuner.score(X_TEST, truth), abs=0.06)
    assert tuner.choose().fit(X, LABELS[:, :count]).predict_proba(X_TEST).shape == truth.shape

    save(tuner, path := tmp_path / "model.svm")
    exported = run(to_onnx(tuner), X_TEST)
    answers = {
        "predict": "label",
        "decision_function": "decision",
        "predict_proba": "probabilities",
    }
    for method, name in answers.items():
        expected = getattr(tuner, method)(X_TEST)
        np.testing.assert_allclose(exported[name], expected, atol=1e-8)
        for other in load(path), serve.load(path):
            np.testing.assert_allclose(getattr(other, method)(X_TEST), expected, atol=1e-8)
    assert np.abs(compress(tuner, X).predict_proba(X_TEST) - chances).mean() < 0.05


def test_all_labels_share_one_pass_over_the_features(monkeypatch):
    passes, compute = [], SharedKernels._make_source
    monkeypatch.setattr(SharedKernels, "_make_source", lambda *a: passes.append(compute(*a)))
    TunedSVC(max_evals=5).fit(X, sparse.csr_array(LABELS))
    assert len(passes) == 1


@pytest.mark.parametrize("options", [{}, {"scoring": "roc_auc"}, {"probability": True}])
def test_rare_labels_give_a_warning_and_the_others_are_still_learned(options):
    rare = np.c_[LABELS, np.arange(200) < 2, np.zeros(200), np.ones(200)]
    message = "label 3 is 1 in 2 rows, label 4 is 1 in 0 rows.* label 5 is 0 in 0 rows"
    with pytest.warns(SvmtuneWarning, match=message):
        predicted = TunedSVC(class_weight="balanced", **options).fit(X, rare).predict(X_TEST)
    assert f1_score(LABELS_TEST, predicted[:, :3], average="micro") > 0.8
    assert (predicted[:, 4:] == [0, 1]).all()


def test_a_wild_target_is_named_and_a_row_of_weight_zero_is_left_out():
    wild = TARGETS.copy()
    wild[7, 1] = 9999
    with pytest.warns(SvmtuneWarning, match="9999 in row 7"):
        TunedSVR(max_evals=2).fit(X, wild)
    weighted = TunedSVR(max_evals=2).fit(X, wild, np.arange(200) != 7)
    without = TunedSVR(max_evals=2).fit(np.delete(X, 7, 0), np.delete(wild, 7, 0))
    np.testing.assert_array_equal(weighted.predict(X_TEST), without.predict(X_TEST))


@pytest.mark.parametrize(
    ("tuner", "y", "message"),
    [
        (TunedSVC(), 2 * LABELS, "only 0 and 1, and it has 2"),
        (TunedSVC(tune_threshold=True), LABELS, "tune_threshold=True needs"),
        (TunedSVC(scoring="f1"), LABELS, "not defined for these 3 outputs. Try one of f1_micro"),
        (TunedSVC(class_weight={"yes": 2}), LABELS, "class_weight names"),
        (TunedSVR(), np.where(LABELS, np.nan, 1), "NaN"),
    ],
)
def test_what_does_not_suit_several_outputs_is_refused(tuner, y, message):
    with pytest.raises(ValueError, match=message):
        tuner.fit(X, y)


@pytest.mark.parametrize("effort", ["auto", "thorough"])
def test_several_targets_share_a_learned_kernel_where_it_pays(effort, tmp_path):
    wide = np.random.default_rng(0).normal(size=(900, 25))
    targets = np.c_[wide[:, 0] > 0, 100 * np.abs(wide[:, 1])]
    save(TunedSVR(effort=effort).fit(wide[:300], targets[:300]), tmp_path / "model")
    tuner = load(tmp_path / "model")
    assert tuner.best_params_["kernel"] == "learned"
    assert tuner.score(wide[300:], targets[300:]) > 0.85
    assert set(np.argsort(tuner.feature_importances_)[-2:]) == {0, 1}
