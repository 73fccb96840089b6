import functools
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import threadpool_info, threadpool_limits

from svmtune import SVC
from svmtune.model.function import DecisionFunction
from svmtune.runtime import threads as blas
from svmtune.runtime.threads import start_workers


def test_results_keep_their_order_and_nested_maps_work():
    with start_workers(3) as workers:
        assert workers.map(lambda n: sum(workers.map(abs, range(n))), range(30)) == [
            sum(range(n)) for n in range(30)
        ]


def test_an_error_on_one_thread_ends_the_others_and_leaves_none_running():
    before = threading.active_count()
    both_running = threading.Barrier(2, timeout=30)

    def task(item):
        both_running.wait()
        while item:
            workers.check()
        raise KeyError("first")

    with pytest.raises(KeyError, match="first"), start_workers(2) as workers:
        workers.map(task, [False, True])
    assert threading.active_count() == before


def test_ctrl_c_is_not_lost_behind_a_helpers_earlier_error():
    both_running = threading.Barrier(2, timeout=30)

    def task(item):
        both_running.wait()
        if threading.current_thread().name.startswith("svmtune"):
            raise KeyError("first")
        try:
            while True:
                workers.check()
        finally:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), start_workers(2) as workers:
        workers.map(task, range(2))


def test_an_outer_limit_on_threads_is_respected_and_restored():
    before = threadpool_info()
    with threadpool_limits(1), start_workers(None) as workers:
        assert workers.count == 1
    with start_workers(2):
        pass
    assert threadpool_info() == before


def test_ctrl_c_while_the_threads_start_leaves_none_working(monkeypatch):
    submit, done = ThreadPoolExecutor.submit, []

    def interrupted(*given):
        submit(*given)
        raise KeyboardInterrupt

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt), start_workers(2) as workers:
        workers.map(done.append, range(10))
    assert done == []


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def three_blas_threads():
    """Set as a program's environment would set them, so that no thread controls the limit."""
    if not blas_threads():
        pytest.skip("threadpoolctl sees no BLAS here")
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 3, "blas").result()
    yield
    with limit:
        pass


@contextmanager
def held_by_another_thread(block):
    """Yields a function that makes the thread leave `block`. The thread itself lives on."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(block.__enter__).result()
        leave = functools.cache(lambda: pool.submit(block.__exit__, None, None, None).result())
        try:
            yield leave
        finally:
            leave()


def test_overlapping_fits_hold_blas_until_the_last_ends(three_blas_threads):
    with held_by_another_thread(start_workers(1)) as end_the_first:
        with start_workers(1):
            end_the_first()
            assert blas_threads() == {1}
        assert blas_threads() == {3}
        with threadpool_limits(2):
            assert blas_threads() == {2}


def test_a_limit_that_another_thread_set_is_lowered_and_restored(three_blas_threads):
    with start_workers(1):
        pass
    with held_by_another_thread(threadpool_limits(2)):
        with start_workers(1):
            assert blas_threads() == {1}
        assert blas_threads() == {2}
    assert blas_threads() == {3}


def test_a_limit_per_thread_reaches_each_fit_and_its_helpers(monkeypatch):
    class LikeMKL(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library, both_running = LikeMKL(), threading.Barrier(2, timeout=30)
    monkeypatch.setattr(blas, "_libraries", lambda: [(library, True)])

    def threads_here(_):
        both_running.wait()
        return library.num_threads

    with held_by_another_thread(start_workers(1)):
        with start_workers(2) as workers:
            assert workers.map(threads_here, range(2)) == [1, 1]
        assert library.num_threads == 4


@pytest.mark.parametrize("variable", ["VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"])
def test_with_no_blas_in_sight_the_environment_gives_the_share_of_cores(monkeypatch, variable):
    monkeypatch.setattr(blas, "_libraries", list)
    monkeypatch.setattr("svmtune.runtime.threads._cores", lambda: 12)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "")
    monkeypatch.setenv(variable, "3")
    with start_workers(None) as workers:
        assert workers.count == 3


def succeeds_in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not check()))
    child.start()
    child.join(30)
    child.kill()
    child.join()
    return child.exitcode == 0


needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks with threads running")
allows_fork = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@needs_fork
@allows_fork
def test_a_child_forked_during_a_fit_gets_its_blas_threads_back(three_blas_threads):
    with held_by_another_thread(start_workers(1)):
        assert succeeds_in_a_fork(lambda: blas_threads() == {3})
        assert blas_threads() == {1}


@needs_fork
@allows_fork
@pytest.mark.parametrize("lock", [blas._lock, global_compiler_lock], ids=["blas", "compiler"])
def test_a_child_inherits_no_lock_that_another_thread_holds(lock):
    def takes_the_lock():
        with lock:
            return True

    with held_by_another_thread(lock) as let_go:
        soon = threading.Timer(0.1, let_go)
        soon.start()
        assert succeeds_in_a_fork(takes_the_lock)
        soon.join()


@needs_fork
@allows_fork
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="cached_property has no lock")
def test_a_child_predicts_though_another_thread_was_in_a_cached_property():
    model = SVC().fit([[0.0], [1.0]], [0, 1])
    vars(model._model.function).pop("_terms", None)
    with held_by_another_thread(DecisionFunction.runs.lock):
        assert succeeds_in_a_fork(lambda: model.predict([[0.9]]) == [1])
