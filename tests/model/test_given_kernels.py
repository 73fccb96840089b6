import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.preprocessing import scale

from svmtune import SVC, SVR, TunedSVC, TunedSVR

RAW, LABELS = datasets.load_wine(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(LABELS))
X, NEW, Y = scale(RAW)[ORDER[:140]], scale(RAW)[ORDER[140:]], LABELS[ORDER[:140]]
WEIGHTS = np.arange(140) % 3


def gaussian(A, B):
    return rbf_kernel(A, B, gamma=0.1)


K, K_NEW = gaussian(X, X), gaussian(NEW, X)


def answers(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize(
    ("kind", "settings"), [(SVC, {}), (SVC, {"probability": True}), (SVR, {})], ids=str
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_matrix_and_a_function_give_the_built_in_kernels_model(kind, settings, weights):
    settings = settings | {"tol": 1e-7}
    expected = answers(kind(gamma=0.1, **settings).fit(X, Y, weights), NEW)
    for kernel, rows, new in ("precomputed", K, K_NEW), (gaussian, X, NEW):
        model = kind(kernel=kernel, **settings).fit(rows, Y, weights)
        np.testing.assert_allclose(answers(model, new), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "fixed"), [(TunedSVC, {}), (TunedSVR, {"epsilon": 0.1})], ids=["svc", "svr"]
)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cv": TimeSeriesSplit(2)},
        {"scoring": lambda model, X, y, sample_weight: model.score(X, y, sample_weight)},
    ],
    ids=["folds", "time", "function"],
)
def test_they_give_the_built_in_kernels_search(kind, fixed, settings):
    space, settings = fixed | {"C": [0.4, 10]}, {"cv": 3, "tol": 1e-6, "method": "grid"} | settings
    expected = kind(space=space | {"gamma": 0.1}, scale=None, **settings).fit(X, Y, WEIGHTS)
    for kernel, rows, new in ("precomputed", pd.DataFrame(K), K_NEW), (gaussian, X, NEW):
        tuner = kind(kernel, space=space, **settings).fit(rows, Y, WEIGHTS)
        np.testing.assert_allclose(
            tuner.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-5
        )
        np.testing.assert_allclose(answers(tuner, new), answers(expected, NEW), atol=1e-4)


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
def test_the_search_adapts_to_the_size_of_the_kernels_values(size):
    assert TunedSVC("precomputed").fit(K * size, Y).best_score_ > 0.96


def test_a_matrix_is_cut_both_ways_by_outer_folds():
    tuner, folds = TunedSVC("precomputed", space={"C": 1.0}), KFold(3)
    expected = cross_val_score(svm.SVC(gamma=0.1), X, Y, cv=folds)
    np.testing.assert_allclose(cross_val_score(tuner, K, Y, cv=folds), expected)
    np.testing.assert_allclose(tuner.nested_score(K, Y, cv=folds).scores, expected)


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
def test_two_nameless_functions_are_told_apart(tmp_path):
    kernels = [lambda A, B: rbf_kernel(A, B, gamma=50), lambda A, B: rbf_kernel(A, B, gamma=0.1)]
    tuner = TunedSVC(kernels, space={"C": 1.0}, checkpoint=tmp_path / "search").fit(X, Y)
    assert tuner.best_params_["kernel"] is kernels[1]
    assert tuner.best_score_ > 0.95


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (SVC(kernel="precomputed"), X, "must be square"),
        (TunedSVC("precomputed"), np.triu(K), "symmetric"),
        (SVC(kernel="precomputed", scale="standard"), K, "scale must be None"),
        (SVC(kernel="precomputed", scale="auto", probability=True), K, "scale must be None"),
        (TunedSVC("precomputed", scale="standard"), K, "scale must be None"),
        (TunedSVC(["precomputed", "rbf"]), K, "alone"),
        (TunedSVC("precomputed", space={"gamma": 1}), K, "'gamma' is not a parameter"),
        (SVR(kernel=lambda A, B: A @ B[0]), X, "shape"),
        (TunedSVR(lambda A, B: A @ B.T * np.nan), X, "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_kernel_is_refused_with_its_cause(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows, Y)
