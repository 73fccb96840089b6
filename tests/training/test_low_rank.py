import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel

from svmtune import SVC, SVR, SvmtuneWarning, TunedSVC, TunedSVR
from svmtune.training import least_squares
from svmtune.training import low_rank as backend
from svmtune.training.data import drawn
from svmtune.tuning import final
from tests.reference import kernel_matrix
from tests.tuning.long.rows import wavy

pytestmark = pytest.mark.usefixtures("small_scale")

X, VALUES = wavy(3000)
X_TEST, TEST_VALUES = wavy(3000, seed=1)
Y, Y_TEST = VALUES > 0, TEST_VALUES > 0


@pytest.mark.parametrize(
    "kernel", ["linear", "poly", "rbf", "laplacian", "matern", "learned", "tanimoto"]
)
def test_it_scores_as_the_exact_solver_does(kernel):
    settings = {"kernel": kernel, "coef0": 1}
    for kind, y, y_test in (SVC, Y, Y_TEST), (SVR, VALUES, TEST_VALUES):
        model = kind(solver="low-rank", **settings).fit(X, y)
        exact = kind(**settings).fit(X[:1000], y[:1000])
        assert model.status_ == "solved"
        assert len(model.support_) <= 100
        np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
        assert model.score(X_TEST, y_test) > exact.score(X_TEST, y_test) - 0.02


def test_it_is_the_optimum_of_the_rounded_hinge_over_its_landmarks(monkeypatch):
    monkeypatch.setattr(backend._Fit, "_width", lambda *_: 0.5)
    weights = 1.0 + np.arange(3000) % 3
    model = SVC(2, gamma=0.5, solver="low-rank", tol=1e-10).fit(X, Y, weights)
    Z, a = model.support_vectors_, model.dual_coef_[0]
    K, gram, signs = kernel_matrix(X, Z, "rbf", 0.5), kernel_matrix(Z, Z, "rbf", 0.5), 2 * Y - 1
    slacks = (1 - signs * (K @ a + model.intercept_)).clip(min=0)
    pulls, reached = 2 * weights * signs * (slacks / 0.5).clip(max=1), slacks.clip(max=0.5)
    gradient = gram @ a - K.T @ pulls
    assert abs(a.sum()) < 1e-8
    assert max(np.ptp(gradient), abs(pulls.sum())) < 1e-5 * np.abs(pulls).sum()
    loss = 2 * weights @ (reached * (slacks - reached / 2) / 0.5)
    assert model.primal_objective_ == pytest.approx(a @ gram @ a / 2 + loss, rel=1e-5)


def test_threads_and_sparse_rows_change_nothing():
    first, other = (SVC(solver="low-rank", n_jobs=n).fit(X, Y) for n in (1, 3))
    np.testing.assert_array_equal(first.dual_coef_, other.dual_coef_)
    from_sparse = SVC(solver="low-rank").fit(sparse.csr_matrix(X), Y)
    np.testing.assert_allclose(
        from_sparse.decision_function(X), first.decision_function(X), atol=1e-4
    )


def test_a_linear_model_far_from_the_origin_has_its_plane():
    near, far = (SVC(kernel="linear", solver="low-rank").fit(X + shift, Y) for shift in (0, 1e5))
    assert len(far.support_) == X.shape[1] + 1
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-6)
    np.testing.assert_allclose(far.decision_function(X + 1e5), near.decision_function(X), atol=1e-4)


def test_given_kernels_give_the_built_in_ones_model():
    rows, y = X[:600], Y[:600]
    built_in = SVC(gamma=0.25, solver="low-rank").fit(rows, y).decision_function(rows)
    for kernel, given in (rbf_kernel, rows), ("precomputed", rbf_kernel(rows)):
        found = SVC(kernel=kernel, solver="low-rank").fit(given, y).decision_function(given)
        np.testing.assert_allclose(found, built_in, atol=1e-3)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_rare_class_is_sampled_and_balanced_by_all_rows(multi_class):
    y, y_test = (np.digitize(each, [0, 1]) for each in (VALUES, TEST_VALUES))
    rows, y[-4:] = X.copy(), 3
    rows[-4:] += 9
    model = SVC(solver="low-rank", class_weight="balanced", multi_class=multi_class).fit(rows, y)
    np.testing.assert_allclose(model.class_weight_, 750 / np.bincount(y))
    assert model.predict(rows[-4:]).tolist() == [3] * 4
    assert balanced_accuracy_score(y_test, model.predict(X_TEST).clip(max=2)) > 0.65


def test_a_logarithm_probabilities_and_several_targets_reach_all_rows():
    logs = SVR(solver="low-rank", log_target=True).fit(X, np.exp(VALUES))
    plain = SVR(solver="low-rank").fit(X, VALUES)
    assert np.ptp(np.log(logs.predict(X_TEST)) - plain.predict(X_TEST)) < 1e-6
    chances = SVC(solver="low-rank", probability=True).fit(X, Y).predict_proba(X_TEST)[:, 1]
    assert Y_TEST[chances > 0.8].mean() == pytest.approx(chances[chances > 0.8].mean(), abs=0.03)
    tuner = TunedSVR(solver="low-rank", subsample=200, max_evals=2).fit(
        X, np.c_[VALUES, 9 * X[:, 0]]
    )
    assert tuner.score(X_TEST, np.c_[TEST_VALUES, 9 * X_TEST[:, 0]]) > 0.7


def test_equal_rows_give_the_majority():
    model = SVC(solver="low-rank").fit(np.ones((30, 2)), np.arange(30) > 9)
    assert model.predict([[1, 1], [0, 5]]).all()


def test_a_hard_margin_is_refused_and_too_few_passes_are_reported():
    with pytest.raises(ValueError, match="no hard margin"):
        SVC(np.inf, solver="low-rank").fit(X, Y)
    with pytest.warns(SvmtuneWarning, match="work limit"):
        assert SVC(100, solver="low-rank", max_iter=1).fit(X, Y).fit_status_ == 1


def test_a_memory_mapped_float32_array_is_never_copied(tmp_path):
    rows = np.memmap(tmp_path / "rows", np.float32, "w+", shape=(120_000, 100))
    rows[:] = np.random.default_rng(0).standard_normal(rows.shape, np.float32)
    y, model = rows[:, 0] > 0, SVC(solver="low-rank", scale="auto", n_jobs=1)
    model.fit(rows[:2000], y[:2000])
    tracemalloc.start()
    model.fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert model.shape_fit_ == rows.shape
    assert model.score(rows[:2000], y[:2000]) > 0.7


@pytest.mark.parametrize("effort", ["standard", "thorough"])
def test_the_tuner_turns_to_it_by_counted_work(monkeypatch, effort):
    monkeypatch.setattr(final, "_MOST_SECONDS", 0.01)
    monkeypatch.setattr(least_squares, "MOST_ROWS_EXACTLY", 1000)
    tuner = TunedSVC(subsample=150, effort=effort).fit(X, Y)
    assert tuner.best_params_["solver"] == tuner.best_estimator_.solver == "low-rank"
    assert tuner.score(X_TEST, Y_TEST) > 0.82
    again = SVC(scale="auto").set_params(**tuner.best_params_).fit(X, Y)
    np.testing.assert_allclose(again.decision_function(X), tuner.decision_function(X))


def test_an_affordable_exact_fit_gets_all_rows_after_a_search_on_a_sample():
    tuner = TunedSVC(subsample=150, max_evals=12, effort="standard").fit(X, Y)
    assert tuner.best_estimator_.solver == "exact"
    again = SVC(scale="auto", **tuner.best_params_).fit(X, Y)
    np.testing.assert_allclose(again.decision_function(X), tuner.decision_function(X), atol=0.02)


def outside_the_sample():
    return np.setdiff1d(np.arange(3000), drawn(np.arange(3000), Y.astype(int), 1 / 3))[0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_wild_cell_outside_the_sample_is_held_back(form):
    y, row, wild = X[:, 0] > 0, outside_the_sample(), X.copy()
    wild[row, 0], y[row] = 1e9, False
    model = SVC(kernel="linear", solver="low-rank", scale="auto").fit(form(wild), y)
    assert model.score(X_TEST, X_TEST[:, 0] > 0) > 0.97


def test_one_rows_huge_loss_does_not_pass_for_convergence():
    y, wild = X[:, 0] + VALUES / 4 > 0, X.copy()
    wild[outside_the_sample(), 0], y[outside_the_sample()] = 1e7, False
    with pytest.warns(SvmtuneWarning, match="Scale the features"):
        model = SVC(kernel="linear", solver="low-rank").fit(wild, y)
    assert model.primal_objective_ <= len(y)  # That of w = 0.

    clean, values = SVR(solver="low-rank").fit(X, VALUES), VALUES.copy()
    values[outside_the_sample()] = 1e9
    model = SVR(solver="low-rank").fit(X, values)
    assert np.std(model.predict(X_TEST) - clean.predict(X_TEST)) < 0.02
