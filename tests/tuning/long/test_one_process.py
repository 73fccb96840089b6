import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
from threadpoolctl import threadpool_info

from svmtune import TunedSVC, TunedSVR
from svmtune.solver.matrices import SharedKernels
from tests.tuning.long.rows import rings


def test_two_hundred_searches_do_not_grow_the_process():
    X, y = rings(400)  # A search's two matrices take over a megabyte.

    def size_after(searches):
        for seed in range(searches):
            TunedSVC(max_evals=3, random_state=seed, n_jobs=2).fit(X, y)
        gc.collect()
        return psutil.Process().memory_info().rss, len(gc.get_objects()), threading.active_count()

    (bytes_before, objects_before, threads_before) = size_after(20)
    (bytes_after, objects_after, threads_after) = size_after(200)
    assert bytes_after - bytes_before < 20 * 2**20
    assert objects_after - objects_before < 200
    assert threads_after <= threads_before


def test_a_searchs_matrices_go_without_waiting_for_the_garbage_collector():
    gc.collect()
    gc.disable()
    try:
        tuner = TunedSVC(n_jobs=2).fit(*rings(200))
        assert not [each for each in gc.get_objects() if type(each) is SharedKernels]
    finally:
        gc.enable()
    assert tuner.n_evals_


def test_two_tuners_fitted_at_once_give_what_they_give_alone():
    X, y = rings(400)
    jobs = [(TunedSVC, X, y), (TunedSVR, X[:200], X[:200, 0] ** 2 + y[:200])]
    in_step = threading.Barrier(2, timeout=60)

    def findings(job, callback=None):
        kind, X, y = job
        tuner = kind(max_evals=9, callback=callback, n_jobs=2).fit(X, y)
        table = tuner.cv_results_
        return table["params"], table["mean_test_score"].tolist(), tuner.predict(X).tolist()

    alone, blas = list(map(findings, jobs)), threadpool_info()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda job: findings(job, lambda _: in_step.wait()), jobs)) == alone
    assert threadpool_info() == blas


def test_a_search_needs_no_dask_until_it_gets_a_client():
    program = """
import sys
from svmtune import TunedSVC
rows = [[row] for row in range(20)], [row // 10 for row in range(20)]
TunedSVC(max_evals=1).fit(*rows)
print({"dask", "distributed"} & set(sys.modules))
sys.modules["distributed"] = None
TunedSVC(client="never reached").fit(*rows)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.strip() == "set()"
    assert run.stderr.strip().endswith("Install it with: pip install 'svmtune[dask]'")
