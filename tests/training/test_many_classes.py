import tracemalloc

import numpy as np
import pytest
from sklearn import svm as theirs
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from svmtune import SVC, SvmtuneWarning, TunedSVC
from tests.reference import dual_objectives


def blobs(sizes, seed=0):
    y = np.random.default_rng(seed).permutation(np.arange(len(sizes)).repeat(sizes))
    centres = np.random.default_rng(0).normal(size=(len(sizes), 6))
    return centres[y] + np.random.default_rng(seed + 1).normal(0, 0.6, (len(y), 6)), y


def embeddings(seed):
    """Directions that all classes share outweigh their own."""
    fixed, rng, y = np.random.default_rng(0), np.random.default_rng(seed), np.arange(240) % 24
    shared = rng.normal(size=(240, 16)) @ fixed.normal(size=(16, 90))
    X = fixed.normal(size=(24, 90))[y] + 0.8 * shared + rng.normal(0, 0.7, shared.shape)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


@pytest.mark.parametrize(
    ("sizes", "kernel", "memory_limit"),
    [([1, 800, *[3, 30] * 4], "rbf", None), ([4] * 45, "linear", None), ([20] * 9, "rbf", "1MB")],
)
def test_bands_of_classes_give_libsvm_its_own_model(sizes, kernel, memory_limit):
    X, y = blobs(sizes)
    settings = {"kernel": kernel, "gamma": 0.2, "tol": 1e-6, "class_weight": {1: 0.5}}
    ours = SVC(**settings, memory_limit=memory_limit).fit(X + 3, y)
    libsvm = theirs.SVC(**settings).fit(X + 3, y)
    np.testing.assert_allclose(ours.dual_objective_, dual_objectives(libsvm), rtol=1e-4)
    np.testing.assert_allclose(ours.primal_objective_, ours.dual_objective_, rtol=1e-4)
    assert np.mean(ours.predict(X + 3) == libsvm.predict(X + 3)) > 0.995


def test_a_search_of_many_pairs_scores_as_separate_fits_do():
    X, y = blobs([6] * 40)
    folds, point = StratifiedKFold(3), {"C": 2.0, "gamma": 0.1}
    tuner = TunedSVC(space=point, scale=None, cv=folds, method="grid", multi_class="ovo").fit(X, y)
    expected = cross_val_score(theirs.SVC(**point), X, y, cv=folds).mean()
    assert tuner.best_score_ == pytest.approx(expected, abs=0.005)


def test_memory_follows_the_rows_and_not_the_pairs():
    X, y = blobs([20] * 60)
    tuner = TunedSVC(max_evals=1, cv=2, memory_limit="12MB", n_jobs=1)
    tuner.fit(*blobs([4] * 40))
    tracemalloc.start()
    tuner.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 2**20  # Every pair's decision on every row would be 17 MB.


def test_probabilities_of_too_many_pairs_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r'780 pairs .* multi_class="ovr"'):
        SVC(probability=True, memory_limit="1MB").fit(*blobs([6] * 40))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_versus_rest_is_an_svm_for_each_class(kernel):
    (X, y), settings = blobs([30, 20, 10]), {"kernel": kernel, "gamma": 0.2, "tol": 1e-6}
    ours = SVC(multi_class="ovr", **settings).fit(X, y)
    expected = OneVsRestClassifier(theirs.SVC(**settings)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), expected.decision_function(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), expected.predict(X))
    if kernel == "linear":
        np.testing.assert_allclose(X @ ours.coef_.T + ours.intercept_, ours.decision_function(X))


def test_one_versus_rest_has_probabilities_as_good_as_the_pairs():
    (X, y), (X_test, y_test) = blobs([150, 50, 25, 25]), blobs([600, 200, 100, 100], seed=5)
    rest, pairs = (SVC(multi_class=each, probability=True).fit(X, y) for each in ("ovr", "ovo"))
    found = rest.predict_proba(X_test)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(found.argmax(axis=1), rest.predict(X_test))
    assert log_loss(y_test, found) < 1.15 * log_loss(y_test, pairs.predict_proba(X_test))


@pytest.mark.parametrize("effort", ["auto", "thorough"])
def test_small_classes_are_each_set_against_the_rest(effort):
    (X, y), test = embeddings(1), embeddings(2)
    standard = TunedSVC(cv=3, effort="standard").fit(X, y)
    tuner = TunedSVC(cv=3, effort=effort).fit(X, y)
    assert tuner.best_params_["multi_class"] == "ovr"
    assert tuner.score(*test) > standard.score(*test) + 0.1
    assert tuner.score(*test) >= theirs.LinearSVC().fit(X, y).score(*test) - 0.01


def test_hundreds_of_classes_are_searched_on_a_few_and_fitted_against_the_rest():
    X, y = blobs([3] * 260)
    with pytest.warns(SvmtuneWarning, match="on 48 of the 260 classes"):
        tuner = TunedSVC(cv=3, max_evals=2).fit(X, y)
    assert tuner.best_estimator_.multi_class == "ovr"
    assert tuner.decision_function(X[:5]).shape == (5, 260)
