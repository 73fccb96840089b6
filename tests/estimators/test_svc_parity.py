"""`SVC` beside scikit-learn's on real data, and against values known from the literature."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from svmtune import SVC, read_data
from tests.reference import dual_objectives, model_kkt_gap

CONVEX = {
    "rbf": {"kernel": "rbf"},
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 3, "coef0": 1.0},
}


def shipped(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return (X[:600] / 16, y[:600]) if name == "digits" else (StandardScaler().fit_transform(X), y)


def assert_same_machine(X, y, sample_weight=None, **params):
    params |= {"gamma": 1 / X.shape[1], "decision_function_shape": "ovo"}
    ours = SVC(**params).fit(X, y, sample_weight)
    theirs = svm.SVC(**params).fit(X, y, sample_weight)
    assert ours.status_ == "solved"
    np.testing.assert_allclose(dual_objectives(ours), dual_objectives(theirs), rtol=1e-4)
    np.testing.assert_allclose(ours.dual_objective_, dual_objectives(ours), rtol=1e-9)
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.995

    # At tol=1e-3 scikit-learn's own values are up to 0.016 from the optimum's, so they are taken
    # at 1e-5. At each tolerance, ours must be within 0.01 of those, or about as near as theirs.
    expected = svm.SVC(tol=1e-5, **params).fit(X, y, sample_weight).decision_function(X)
    allowed = max(1e-2, 1.25 * np.abs(theirs.decision_function(X) - expected).max())
    np.testing.assert_allclose(ours.decision_function(X), expected, atol=allowed)
    precise = SVC(tol=1e-5, **params).fit(X, y, sample_weight)
    np.testing.assert_allclose(precise.decision_function(X), expected, atol=1e-2)


@pytest.mark.parametrize("kernel", CONVEX)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["breast_cancer", "wine", "digits"])
def test_it_finds_scikit_learns_machine(name, container, kernel):
    X, y = shipped(name)
    assert_same_machine(container(X), y, C=2.0, **CONVEX[kernel])


@pytest.mark.parametrize("kernel", CONVEX)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_it_finds_scikit_learns_machine_with_weights(name, container, kernel):
    X, y = shipped(name)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    assert_same_machine(container(X), y, weights, class_weight={0: 3.0}, **CONVEX[kernel])
    assert_same_machine(container(X), y, class_weight="balanced", **CONVEX[kernel])


@pytest.mark.parametrize("kernel", CONVEX)
@pytest.mark.parametrize(
    "name", ["binary/a1a", "binary/w1a", "binary/german.numer_scale", "multiclass/vehicle_scale"]
)
def test_it_finds_scikit_learns_machine_on_public_sets(public_set, name, kernel):
    X, y = public_set(name)
    X = sparse.csr_matrix(X.toarray())  # scikit-learn's SVC takes 32-bit indices only.
    assert_same_machine(X, y, C=4.0, **CONVEX[kernel])


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_fitted_attributes_are_laid_out_as_in_scikit_learn(name):
    X, y = shipped(name)
    params = {"kernel": "linear", "tol": 1e-8, "class_weight": "balanced"}
    ours, theirs = SVC(**params).fit(X, y), svm.SVC(**params).fit(X, y)
    for attribute in [
        "classes_",
        "support_",
        "support_vectors_",
        "n_support_",
        "shape_fit_",
        "fit_status_",
    ]:
        np.testing.assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))
    for attribute in ["dual_coef_", "intercept_", "coef_", "class_weight_"]:
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-3)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@pytest.mark.parametrize("gamma", ["scale", "auto"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_named_gammas_and_class_scores_are_scikit_learns(gamma, container):
    X, y = datasets.load_iris(return_X_y=True)
    X = container(X * (X > 1))
    params = {"gamma": gamma, "tol": 1e-8, "break_ties": True}
    ours, theirs = SVC(**params).fit(X, y), svm.SVC(**params).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("C", [1.0, 2.0**15])
def test_the_gap_holds_on_float64_values_even_at_a_large_C(public_set, C):
    X, y = public_set("binary/diabetes_scale")
    model = SVC(C=C, gamma=0.5).fit(X, y)
    assert model_kkt_gap(model, X, y) <= 1e-3
    assert model.kkt_gap_ == pytest.approx(model_kkt_gap(model, X, y), abs=1e-7)
    assert model.dual_objective_ <= model.primal_objective_ <= model.dual_objective_ * 1.001


def test_known_values_on_heart(public_set):
    X, y = public_set("binary/heart_scale")
    model = SVC(C=1, gamma=1 / 13).fit(X, y)
    assert model.dual_objective_ == pytest.approx(100.8773, abs=1e-4)
    assert model.intercept_[0] == pytest.approx(-0.4245, abs=1e-3)
    assert len(model.support_) == 132
    assert np.count_nonzero(model.predict(X) == y) == 234


def test_known_values_on_svmguide1(data_folder):
    train = read_data(data_folder / "binary/svmguide1.xz")
    X, y = train
    X_test, y_test = read_data(data_folder / "binary/svmguide1.t.xz", like=train)
    for params, accuracy in [
        ({"C": 1, "gamma": 0.25}, 0.66925),
        ({"C": 1, "gamma": 0.25, "scale": "range"}, 0.9615),
        ({"C": 2, "gamma": 2, "scale": "range"}, 0.96875),
    ]:
        model = SVC(**params).fit(X, y)
        # A row that lies within `tol` of the boundary falls on either side in a correct solve.
        clearance = model.decision_function(X_test) * np.where(y_test == 1, 1, -1)
        assert np.mean(clearance > model.tol) <= accuracy <= np.mean(clearance > -model.tol)


def test_known_values_of_a_hard_margin():
    model = SVC(C=np.inf, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    assert (model.coef_[0, 0], model.intercept_[0], model.margin_) == pytest.approx((1, -2, 1))
    assert model.support_vectors_.ravel().tolist() == [1, 3]
    assert (model.primal_objective_, model.dual_objective_) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("range", MinMaxScaler((-1, 1)))]
)
@pytest.mark.parametrize("kernel", CONVEX)
def test_scaling_inside_the_model_is_scaling_before_it(scale, scaler, kernel):
    X, y = datasets.load_wine(return_X_y=True)
    scaled = scaler.fit_transform(X)
    inside = SVC(scale=scale, tol=1e-8, **CONVEX[kernel]).fit(X, y)
    before = svm.SVC(tol=1e-8, **CONVEX[kernel]).fit(scaled, y)
    np.testing.assert_allclose(
        inside.decision_function(X), before.decision_function(scaled), atol=1e-4
    )
    np.testing.assert_array_equal(inside.support_vectors_, X[inside.support_])


def test_a_scaled_linear_model_gives_its_plane_in_raw_units():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", scale="auto").fit(X, y)
    np.testing.assert_allclose(
        X @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-9
    )
