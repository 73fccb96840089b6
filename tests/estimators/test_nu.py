"""NuSVC, NuSVR and OneClassSVM, against their optimality conditions and against LIBSVM."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import svmtune
from svmtune import SVC, NuSVC, NuSVR, OneClassSVM, load, save
from tests.reference import kernel_matrix, kkt_gap

FAMILY = ["NuSVC", "NuSVR", "OneClassSVM"]


def sample(name, n_rows, seed=0):
    """Far from the origin, which a centred kernel must not forget."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n_rows)
    return X + 2, y > np.median(y) if name == "NuSVC" else y


def values_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def coefficients(model, n_rows):
    beta = np.zeros(n_rows)
    beta[model.support_] = model.dual_coef_[0]
    return beta


@st.composite
def cases(draw):
    """Some have enough rows to be streamed, and some have repeated rows that disagree."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    n_rows = draw(st.sampled_from([2, 5, 20, 60, 150, 850]))
    X = rng.normal(size=(n_rows, draw(st.integers(1, 6)))) + draw(st.sampled_from([0, 3]))
    X = X.round() if draw(st.booleans()) else X
    y = X[:, 0] + draw(st.sampled_from([0.01, 0.5])) * rng.normal(size=n_rows)
    weights = rng.uniform(0.1, 3, n_rows) if draw(st.booleans()) else np.ones(n_rows)
    params = {
        "kernel": draw(st.sampled_from(["rbf", "rbf", "laplacian", "matern", "linear", "poly"])),
        "gamma": 2.0 ** draw(st.integers(-6, 1)),
        "degree": 2,
        "coef0": 1.0,
        "nu": draw(st.sampled_from([0.05, 0.3, 0.5, 0.77, 1.0])),
        "tol": draw(st.sampled_from([1e-2, 1e-3, 1e-5])),
    }
    return X, y, weights, params


@settings(max_examples=60)
@given(cases())
def test_a_one_class_solution_is_optimal(case):
    X, _, weights, params = case
    model = OneClassSVM(**params).fit(X, sample_weight=weights)
    K, beta = kernel_matrix(X, X, **params), coefficients(model, len(X))
    total = params["nu"] * weights.sum()
    assert kkt_gap(K, beta, 0, 0, weights, total) <= params["tol"]
    np.testing.assert_allclose(model.score_samples(X), K @ beta, rtol=1e-9, atol=1e-8)
    assert weights[model.predict(X) == -1].sum() <= total * (1 + 1e-9)
    assert model.dual_objective_ == pytest.approx(-beta @ K @ beta / 2, abs=1e-6)
    assert -1e-5 <= model.primal_objective_ - model.dual_objective_ <= params["tol"] * weights.sum()


@settings(max_examples=60)
@given(cases())
def test_a_nu_classifier_is_optimal_for_the_c_that_gives_its_nu(case):
    X, y, weights, params = case
    signs = np.where(y > np.median(y), 1.0, -1.0)
    params["nu"] *= 2 * min(weights[signs > 0].sum(), weights[signs < 0].sum()) / weights.sum()
    params["nu"] = min(params["nu"], 1.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = NuSVC(**params).fit(X, signs, weights)
    K, beta = kernel_matrix(X, X, **params), coefficients(model, len(X))
    C = np.abs(beta).sum() / (params["nu"] * weights.sum())
    if model.status_ != "solved":  # Only a margin that has all but vanished excuses that.
        assert C * max(K.max(), 1.0) * 1e-12 > params["tol"] * 1e-4
        return
    box = C * weights
    beta = np.where(np.isclose(np.abs(beta), box, rtol=1e-11, atol=0), signs * box, beta)
    assert kkt_gap(K, beta, signs, -box * (signs < 0), box * (signs > 0)) <= params["tol"]


@settings(max_examples=60)
@given(cases(), st.sampled_from([0.1, 1, 100]))
def test_a_nu_regression_is_optimal_for_some_tube(case, C):
    X, y, weights, params = case
    model = NuSVR(C=C, **params).fit(X, y, weights)
    beta, box, tol = coefficients(model, len(X)), C * weights, params["tol"]
    assert np.all(np.abs(beta) <= box)
    assert abs(beta.sum()) < 1e-9 * box.sum()
    errors = y - kernel_matrix(X, X, **params) @ beta - model.intercept_
    # Rows with room to pull harder are inside the tube, and rows that pull are on it or outside.
    least = np.maximum(errors[beta < box].max(initial=0), -errors[beta > -box].min(initial=0))
    most = (np.sign(beta) * errors)[np.abs(beta) > 1e-12 * box].min(initial=np.inf)
    assert least - most <= 2 * tol
    share = np.abs(beta).sum() / box.sum()
    assert share <= params["nu"] + 1e-9
    assert share == pytest.approx(params["nu"]) or least <= 2 * tol


@pytest.mark.parametrize(
    ("name", "data_set"),
    [
        ("NuSVC", "binary/heart_scale"),
        ("NuSVC", "binary/a1a"),
        ("NuSVC", "multiclass/vehicle_scale"),
        ("NuSVR", "regression/mpg_scale"),
        ("OneClassSVM", "binary/german.numer_scale"),
        ("OneClassSVM", "binary/a1a"),
    ],
)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_decision_values_are_libsvms_on_public_sets(public_set, name, data_set, kernel):
    X, y = public_set(data_set)
    X, params = X.toarray(), {"kernel": kernel, "nu": 0.4567 if "vehicle" not in data_set else 0.7}
    params |= {"decision_function_shape": "ovo"} if name == "NuSVC" else {}
    ours = getattr(svmtune, name)(tol=1e-5, **params).fit(X, y)
    theirs = getattr(svm, name)(tol=1e-6, **params).fit(X, y)
    np.testing.assert_allclose(values_of(ours, X), values_of(theirs, X), rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", FAMILY)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_attributes_are_scikit_learns(name, kernel):
    X, y = sample(name, 80)
    X, weights = kernel_matrix(X, X, "rbf") if kernel == "precomputed" else X, np.linspace(1, 2, 80)
    ours, theirs = (
        getattr(package, name)(kernel=kernel, nu=0.6, tol=1e-7).fit(X, y, weights)
        for package in (svmtune, svm)
    )
    assert theirs.get_params().keys() <= ours.get_params().keys()
    for attribute in "support_", "n_support_", "dual_coef_", "intercept_", "offset_", "coef_":
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        if hasattr(theirs, attribute):
            pair = getattr(ours, attribute), getattr(theirs, attribute)
            np.testing.assert_allclose(*pair, atol=1e-3, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


@pytest.mark.parametrize("name", FAMILY)
def test_threads_sparse_rows_and_saving_change_nothing(name, tmp_path):
    X, y = sample(name, 1600)
    model = getattr(svmtune, name)(scale="standard", n_jobs=1).fit(X, y)
    save(model, tmp_path / "model.svm")
    loaded = load(tmp_path / "model.svm")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    threaded = getattr(svmtune, name)(scale="standard", n_jobs=3).fit(X, y)
    np.testing.assert_array_equal(values_of(threaded, X), values_of(model, X))
    of_sparse = getattr(svmtune, name)(scale="standard").fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(values_of(of_sparse, X), values_of(model, X), atol=5e-3)


def test_an_infeasible_nu_is_refused_with_the_largest_that_is_feasible():
    X, y = load_iris(return_X_y=True)
    X, y = X[:110], np.array(["a", "b", "c"])[y[:110]]
    with pytest.raises(ValueError, match=r"'a' and 'c'.* largest feasible nu is 0\.3333\."):
        NuSVC(nu=0.34).fit(X, y)
    assert NuSVC(nu=1 / 3, probability=True).fit(X, y).score(X, y) > 0.9
    assert NuSVC(nu=1.0, class_weight="balanced").fit(X, y).score(X, y) > 0.8


def test_classes_that_overlap_by_more_than_nu_are_not_passed_off_as_solved():
    X, y = sample("NuSVC", 200)
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        assert NuSVC(nu=0.05, kernel="linear").fit(X, y).status_ == "precision limit"


def test_a_thin_margin_is_still_solved_to_the_tolerance():
    X, y = sample("NuSVC", 200)
    model = NuSVC(nu=0.15, gamma=0.05).fit(X, y)
    C = np.abs(model.dual_coef_).max()
    assert C > 1000
    expected = SVC(C=C, gamma=0.05, tol=1e-6).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=0.02)


def test_probabilities_are_calibrated():
    (X, y), (X_test, y_test) = sample("NuSVC", 300), sample("NuSVC", 2000, seed=1)
    chances = NuSVC(probability=True).fit(X, y).predict_proba(X_test)
    assert chances.max(axis=1).mean() == pytest.approx(
        np.mean(chances.argmax(1) == y_test), abs=0.04
    )


def test_a_frame_with_text_and_gaps_needs_no_labels():
    X, _ = sample("OneClassSVM", 200)
    frame = pd.DataFrame({"size": X[:, 0], "load": X[:, 1], "site": ["north", "south"] * 100})
    frame.loc[3, "load"] = None
    model = OneClassSVM(nu=0.1, gamma=0.1, scale="auto").fit(frame)
    new = pd.DataFrame({"size": [2, 40], "load": [2, 2], "site": ["north", "south"]})
    assert model.predict(new).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NuSVC(nu=0), "nu must be a number above 0 and at most 1"),
        (OneClassSVM(nu=1.5), "nu must be"),
        (OneClassSVM(kernel="learned"), "a one-class SVM has none"),
        (NuSVR(nu="half"), "nu must be"),
        (NuSVR(C=float("inf")), "C must be finite"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample("NuSVC", 20))
