import tracemalloc

import pytest
from sklearn.svm import SVC as Libsvm

from svmtune import SVC
from svmtune.solver.status import Status
from svmtune.study.protocol import GRID_AXIS
from svmtune.svm.exact import path
from svmtune.workers import Resources, Workers

AMPLE, TOO_LITTLE_TO_STORE = 2**30, 2**16


def along(problem, log2_Cs, log2_gamma, memory=AMPLE):
    """The accuracy, support-vector rate and status at each C."""
    paths = path.Paths(problem.X, problem.task, problem.X_test, Resources(Workers(), memory))
    return [
        ((problem.task.predict(fold.decisions) == problem.y_test).mean(), fold.sv_rate, fold.status)
        for fold in paths.predict([2.0**c for c in log2_Cs], 2.0**log2_gamma)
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
    assert peak < limit < path.memory_to_store(2000) / 4
