"""Inputs on which SVM tools are known to hang, crash or answer wrongly."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import StandardScaler

from svmtune import SVC, SvmtuneWarning
from tests.reference import model_kkt_gap

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
STANDARD_IRIS = StandardScaler().fit_transform(IRIS)


def test_a_linear_kernel_on_raw_features_at_a_large_C_is_solved():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=1000).fit(X, y)
    assert model.status_ == "solved"
    assert model_kkt_gap(model, X, y) <= 1e-3


def test_a_polynomial_kernel_far_from_the_origin_ends_and_suggests_scaling():
    rng = np.random.default_rng(0)
    X, y = rng.normal(100, 1, (80, 2)), rng.integers(0, 2, 80)
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        model = SVC(kernel="poly").fit(X, y)
    assert model.status_ != "solved"
    assert model.fit_status_ == 1


def test_max_iter_is_a_work_limit_that_is_reported():
    with pytest.warns(SvmtuneWarning, match="work limit"):
        model = SVC(max_iter=3).fit(IRIS, SPECIES)
    assert model.status_ == "work limit"
    assert model.n_iter_.tolist() == [3, 3, 3]


def test_a_hard_margin_on_xor_is_refused_for_the_linear_kernel_only():
    X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(X, y)
    assert SVC(C=np.inf).fit(X, y).decision_function(X) == pytest.approx([-1, -1, 1, 1], abs=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_a_hard_margin_with_one_row_in_both_classes_is_refused(kernel):
    X, y = STANDARD_IRIS[[*range(100), 0]], [*SPECIES[:100], 1]
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_a_hard_margin_on_many_overlapping_rows_is_refused():
    X, y = datasets.make_classification(3000, flip_y=0.02, random_state=0)
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(X, y)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_thin_hard_margin_is_found_in_any_units(unit):
    X = unit * (np.array([[-1], [-1e-4], [1e-4], [1]]) + 100)
    assert SVC(kernel="linear", C=np.inf).fit(X, [0, 0, 1, 1]).margin_ == pytest.approx(
        1e-4 * unit, rel=1e-3
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("shift", "dtype"), [(1e4, np.float32), (1e8, np.float64)])
def test_moving_the_origin_changes_no_prediction(shift, dtype, container, kernel):
    moved = container((STANDARD_IRIS + shift).astype(dtype))
    expected = SVC(kernel=kernel).fit(STANDARD_IRIS, SPECIES).predict(STANDARD_IRIS)
    np.testing.assert_array_equal(SVC(kernel=kernel).fit(moved, SPECIES).predict(moved), expected)


def test_a_weight_of_zero_removes_a_row_and_a_weight_of_two_repeats_it():
    weights = np.r_[np.zeros(10, int), np.tile([1, 2], 70)]
    params = {"gamma": 0.5, "tol": 1e-9, "class_weight": "balanced"}
    weighted = SVC(**params).fit(IRIS, SPECIES, weights)
    repeated = SVC(**params).fit(IRIS.repeat(weights, axis=0), SPECIES.repeat(weights))
    np.testing.assert_array_equal(IRIS[weighted.support_], weighted.support_vectors_)
    np.testing.assert_allclose(
        weighted.decision_function(IRIS), repeated.decision_function(IRIS), atol=1e-7
    )


def test_a_class_without_weight_is_not_a_class():
    assert SVC().fit(IRIS, SPECIES, SPECIES != 0).classes_.tolist() == [1, 2]
    assert SVC(class_weight={1: 0}).fit(IRIS, SPECIES).classes_.tolist() == [0, 2]


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def read_only(X):
    X = np.asfortranarray(X)
    X.flags.writeable = False
    return X


def split_entries(X):
    """Every entry stored twice, as two halves."""
    X = sparse.csr_matrix(X)
    return sparse.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


FORMS = [np.float32, np.ndarray.tolist, sparse.coo_array, wide_indices, read_only, split_entries]


@pytest.mark.parametrize("fit_form", FORMS)
@pytest.mark.parametrize("params", [{}, {"kernel": "poly", "scale": "auto"}], ids=str)
def test_every_form_of_the_same_rows_gives_the_same_model(fit_form, params):
    X, y = datasets.load_digits(n_class=3, return_X_y=True)
    expected = SVC(tol=1e-8, **params).fit(X, y).decision_function(X)
    model = SVC(tol=1e-8, **params).fit(fit_form(X), y)
    for form in FORMS:
        np.testing.assert_allclose(model.decision_function(form(X)), expected, atol=1e-6)


@pytest.mark.parametrize("labels", [["no", "yes"], [7, -3], [False, True], [0.5, 1.5]], ids=str)
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_positive_decision_means_the_second_class_in_any_row_order(labels, order):
    X, y = IRIS[:100][order], np.array(labels)[SPECIES[:100]][order]
    model = SVC().fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X) > 0, y == max(labels))
    np.testing.assert_array_equal(model.predict(X), y)


def test_negative_curvature_gives_a_warning_and_no_margin():
    with pytest.warns(SvmtuneWarning, match="Mercer"):
        model = SVC(kernel="sigmoid", gamma=1.0, coef0=1.0).fit(STANDARD_IRIS[50:], SPECIES[50:])
    assert np.isnan(model.margin_)


def test_identical_rows_give_the_majority_class():
    assert SVC().fit(np.zeros((5, 3)), [0, 1, 1, 1, 0]).predict(np.ones((1, 3))) == [1]


def test_the_number_of_threads_changes_nothing():
    X, y = datasets.make_classification(2500, n_classes=2, random_state=0)
    one, two = (SVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.decision_function(X), two.decision_function(X))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (sparse.csr_array([[0.0], [np.nan]]), [0, 1], "NaN"),
        ([[0.0], [np.inf]], [0, 1], "infinity"),
        ([[0.0], [1.0]], [0, np.nan], "NaN"),
        ([[0.0], [1.0]], ["a", "a"], "one class, 'a'"),
        ([[0.0], [1.0]], np.array(["a", None]), "missing"),
        ([[0.0], [1.0]], [0, 1, 1], "inconsistent numbers"),
        ([[0.0], [1.0], [2.0]], [0.1, 0.2, 0.3], "regression"),
        ([[0.0], [1e200], [-1e200]], [0, 1, 1], "overflows"),
    ],
)
def test_bad_data_is_refused_with_its_cause(X, y, message):
    with pytest.raises(ValueError, match=message):
        SVC().fit(X, y)


@pytest.mark.parametrize(
    "params",
    [
        {"C": 0},
        {"C": np.nan},
        {"C": "1"},
        {"kernel": "gauss"},
        {"gamma": -1},
        {"degree": 2.5},
        {"tol": 0},
        {"scale": True},
        {"n_jobs": 0},
        {"memory_limit": "lots"},
        {"memory_limit": 500},
        {"class_weight": {"0": 2}},
        {"class_weight": {0: -1}},
        {"class_weight": "balance"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        SVC(**params).fit(IRIS, SPECIES)


def test_bad_weights_are_refused():
    with pytest.raises(ValueError, match="row 149 has -1"):
        SVC().fit(IRIS, SPECIES, np.r_[np.ones(149), -1])


def test_prediction_needs_a_fit_and_the_same_width():
    with pytest.raises(NotFittedError):
        SVC().predict(IRIS)
    with pytest.raises(ValueError, match=r"3 features.*expecting 4"):
        SVC().fit(IRIS, SPECIES).predict(IRIS[:, :3])


@pytest.mark.parametrize("seed", range(5))
def test_a_hard_margin_on_random_labels_is_refused(seed):
    rng = np.random.default_rng(seed)
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(rng.normal(size=(1000, 10)), rng.integers(0, 2, 1000))


@pytest.mark.parametrize("C", [1e6, np.inf])
def test_one_far_row_that_is_no_support_vector_changes_nothing(C):
    model = SVC(kernel="linear", C=C).fit([[0], [1], [3], [4], [1e7]], [0, 0, 1, 1, 1])
    assert model.status_ == "solved"
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((1, -2), abs=1e-3)


def test_large_values_in_a_mostly_empty_column_keep_their_differences():
    rng = np.random.default_rng(0)
    X, times = np.c_[rng.normal(size=(400, 2)), np.zeros(400)], rng.normal(size=60)
    X[:60, 2], y = 1e8 + times, np.r_[times > 0, X[60:, 0] > 0]
    assert model_kkt_gap(SVC(C=10, gamma=1.0).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("C", [1e14, np.inf])
def test_a_far_class_does_not_cost_two_close_ones_their_precision(C):
    noise = np.random.default_rng(0).normal(size=(60, 2))
    y = np.repeat([0, 1, 2], [25, 25, 10])
    X = 1e-7 * (noise + 8 * y[:, None]) + 5 * (y[:, None] == 2)
    model = SVC(C=C, gamma=1.0).fit(X, y)
    assert (model.status_, model.score(X, y)) == ("solved", 1)
