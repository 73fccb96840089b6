import tracemalloc

import numpy as np
import pytest
from sklearn.svm import SVC as Libsvm

from svmtune import SVC
from svmtune.model.model import Status
from svmtune.reports.study import paths as path
from svmtune.reports.study.problem import HeldOutProblem
from svmtune.reports.study.verdict import GRID_AXIS
from svmtune.runtime.threads import Resources, Workers

AMPLE, TOO_LITTLE_TO_STORE = 2**30, 2**16


def along(problem, log2_Cs, log2_gamma, memory=AMPLE, max_steps=None):
    """The accuracy, support-vector rate and status at each C."""
    paths = path.Paths(problem.X, problem.task, problem.X_test, Resources(Workers(), memory))
    return [
        ((problem.task.predict(fold.decisions) == problem.y_test).mean(), fold.sv_rate, fold.status)
        for fold in paths.predict([2.0**c for c in log2_Cs], 2.0**log2_gamma, max_steps)
    ]


@pytest.mark.parametrize("memory", [AMPLE, TOO_LITTLE_TO_STORE])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_column_of_the_grid_agrees_with_libsvm(blobs, classes, memory):
    problem = blobs(120, classes)
    column = list(zip(GRID_AXIS, along(problem, GRID_AXIS, -2.0, memory), strict=True))
    for log2_C, (accuracy, sv_rate, _) in column[16::4]:
        peer = Libsvm(C=2**log2_C, gamma=0.25).fit(problem.X.toarray(), problem.y)
        expected = peer.score(problem.X_test.toarray(), problem.y_test)
        assert accuracy == pytest.approx(expected, abs=1.5 / 120)
        assert sv_rate == pytest.approx(len(peer.support_) / 120, abs=1.5 / 120)


@pytest.mark.parametrize("log2_gamma", [-4.0, 1.0])
@pytest.mark.parametrize("log2_Cs", [GRID_AXIS[:27], [3.0]], ids=["stored", "tabulated"])
def test_one_hot_rows_with_copies_in_both_classes_agree_with_libsvm(one_hot, log2_Cs, log2_gamma):
    problem = one_hot(1000)
    accuracy, sv_rate, status = along(problem, log2_Cs, log2_gamma)[-1]
    X = problem.X.toarray()
    peer = Libsvm(C=8, gamma=2**log2_gamma).fit(X, problem.y)
    # LIBSVM may spread a multiplier over more copies than it needs.
    signed = np.column_stack([X, problem.y])[peer.support_]
    copies = np.unique(signed, axis=0, return_inverse=True)[1]
    fewest = np.ceil(np.bincount(copies, np.abs(peer.dual_coef_[0])) / 8 - 1e-9).sum()
    assert status is Status.SOLVED
    assert accuracy == pytest.approx(peer.score(problem.X_test.toarray(), problem.y_test), abs=3e-3)
    assert sv_rate == pytest.approx(fewest / 1000, abs=5e-3)


@pytest.mark.parametrize("memory", [AMPLE, TOO_LITTLE_TO_STORE])
def test_equal_rows_take_the_fewest_support_vectors(memory):
    X, y = np.repeat([[1.0], [-1.0]], 50, axis=0), np.repeat([0, 1], 50)
    # The two points' kernel is 0, so each class's multipliers sum to 1 if C lets them.
    found = along(HeldOutProblem.of("two", X, y, (X, y), 0), [-6.0, -2.5, -2.0, 0.0], 5.0, memory)
    assert [sv_rate for _, sv_rate, _ in found] == [1.0, 0.12, 0.08, 0.02]


@pytest.mark.parametrize("log2_gamma", [-4.0, 1.0])
def test_a_solve_past_its_steps_is_unfinished(one_hot, log2_gamma):
    found = along(one_hot(200), [0.0, 1.0], log2_gamma, max_steps=10)
    assert [status for *_, status in found] == [Status.WORK_LIMIT] * 2


def test_testing_in_batches_changes_nothing(blobs, monkeypatch):
    at_once = along(blobs(60, 3), GRID_AXIS, -1.0)
    monkeypatch.setattr(path, "_VALUES_PER_PRODUCT", 1500)
    assert along(blobs(60, 3), GRID_AXIS, -1.0) == at_once


def test_a_huge_c_is_not_trained_on_the_rounding_of_float32(blobs):
    problem = blobs(200)
    exact = SVC(C=2.0**36, gamma=2.0**-8).fit(problem.X, problem.y)
    accuracy = exact.score(problem.X_test, problem.y_test)
    assert along(problem, [36.0], -8.0) == [(accuracy, len(exact.support_) / 200, Status.SOLVED)]


def test_a_matrix_that_does_not_fit_is_never_made(blobs):
    problem, limit = blobs(2000), 2**22
    along(problem, [0.0], -2.0, limit)  # Compiling has an appetite of its own.
    tracemalloc.start()
    along(problem, [0.0, 1.0], -2.0, limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit  # The matrix alone takes 16 MB.
