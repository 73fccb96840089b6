import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from svmtune import SVC, SVR, TunedSVC
from svmtune.solver.matrices import SharedKernels, StreamedMatrix
from tests.reference import dense, dual_objectives, kkt_gap, model_kkt_gap


def texts(n_rows, seed=0):
    """A third of a row's words lean towards its class."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    words = rng.integers(3000, size=(n_rows, 18))
    words[:, :6] = rng.integers(150, size=(n_rows, 6)) + 60 * y[:, None]
    X = sparse.csr_matrix(
        (np.ones(words.size), words.ravel(), np.arange(n_rows + 1) * 18), (n_rows, 3000)
    )
    X.sum_duplicates()
    return normalize(X), y


@pytest.fixture
def no_matrix(monkeypatch):
    monkeypatch.setattr(StreamedMatrix, "block", None)
    monkeypatch.setattr(SharedKernels, "_make_source", None)


@pytest.mark.usefixtures("no_matrix")
@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_text_is_solved_to_the_tolerance_without_a_matrix(C):
    X, y = texts(1200)
    weights = 1 + np.arange(1200) % 3
    model = SVC(C, "linear", class_weight={0: 2, 1: 1}).fit(X, y, weights)
    assert model_kkt_gap(model, X, y, weights) <= 1e-3
    assert model.dual_objective_ == pytest.approx(dual_objectives(model)[0])
    plane = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), plane, atol=1e-9)


@pytest.mark.usefixtures("no_matrix")
def test_a_regression_on_text_is_solved_to_the_tolerance():
    X, y = texts(900)
    model, beta = SVR(kernel="linear").fit(X, y), np.zeros(900)
    beta[model.support_] = model.dual_coef_[0]
    both, zero, one = np.r_[beta.clip(min=0), beta.clip(max=0)], np.zeros(900), np.ones(900)
    K = np.tile(dense(X @ X.T), (2, 2))
    assert kkt_gap(K, both, np.r_[y - 0.1, y + 0.1], np.r_[zero, -one], np.r_[one, zero]) <= 1e-3


def test_blocks_finish_a_large_C_on_few_ill_scaled_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4200, 3)) * [1, 20, 0.1] + 50
    y = (X[:, 0] + rng.normal(0, 0.3, 4200) > 50).astype(int)
    assert model_kkt_gap(SVC(30, "linear").fit(X, y), X - 50, y) <= 1e-3


@pytest.mark.usefixtures("no_matrix")
def test_a_linear_tuner_follows_C_without_a_matrix_and_has_its_plane():
    (X, y), (X_test, y_test) = texts(1200), texts(600, seed=1)
    tuner = TunedSVC(kernel="linear").fit(X, y)
    plane = X_test @ tuner.coef_[0] + tuner.intercept_
    np.testing.assert_allclose(tuner.decision_function(X_test), plane, atol=1e-9)
    assert tuner.score(X_test, y_test) > 0.9


@pytest.mark.parametrize("effort", ["auto", "thorough"])
def test_text_gets_the_linear_kernel(effort):
    assert TunedSVC(effort=effort).fit(*texts(400)).best_params_["kernel"] == "linear"
