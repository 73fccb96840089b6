import itertools
import multiprocessing
import random
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from svmtune import TunedSVC
from tests.tuning.long import victim
from tests.tuning.long.rows import rings
from tests.tuning.long.seam import watching


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_inside_a_solve_ends_every_thread(press_ctrl_c, n_jobs):
    checks, solved = itertools.count(), []

    def pressing():
        if next(checks) == 2 * n_jobs:  # By now some solve is past its first check.
            press_ctrl_c()

    def interrupted(point, workers, evaluate):
        with workers.guarded_by(pressing):
            solved.append(evaluate())
        return solved[-1]

    threads = set(threading.enumerate())
    with watching(interrupted), pytest.raises(KeyboardInterrupt):
        TunedSVC(space={"C": 1e7, "gamma": 30.0}, n_jobs=n_jobs).fit(*rings(4000, blur=50))
    assert not solved
    assert set(threading.enumerate()) <= threads


@contextmanager
def running_search(checkpoint, last):
    """Another process's search, once it has begun. Yields its pipe, and kills it on leaving."""
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    if can_fork:
        context.set_forkserver_preload(["tests.tuning.long.warm_up"])
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=victim.search, args=(checkpoint, theirs, last))
    process.start()
    theirs.close()
    try:
        assert ours.recv() == "begun"
        yield ours
    finally:
        process.kill()
        process.join()
    assert process.exitcode < 0


@pytest.fixture(scope="module")
def uninterrupted():
    return TunedSVC().fit(victim.X, victim.Y)


@pytest.mark.parametrize("seed", range(20))
def test_a_killed_search_resumes_with_every_finished_point(
    uninterrupted, evaluated, tmp_path, seed
):
    moment, path = random.Random(seed), tmp_path / "search"
    with running_search(path, last=uninterrupted.n_evals_) as pipe:
        finished = [pipe.recv() for _ in range(seed * uninterrupted.n_evals_ // 20)]
        time.sleep(moment.uniform(0, 0.01))
    with pipe, suppress(EOFError):
        while True:
            finished.append(pipe.recv())

    resumed = TunedSVC(checkpoint=path).fit(victim.X, victim.Y)
    points = [(params["C"], params["gamma"]) for params in resumed.cv_results_["params"]]
    assert points[: len(finished)] == finished
    assert not set(finished) & set(evaluated)
    assert resumed.best_score_ == pytest.approx(uninterrupted.best_score_, abs=0.005)


def test_a_checkpoint_is_locked_for_as_long_as_its_run_lives(tmp_path):
    tuner = TunedSVC(checkpoint=tmp_path / "search")
    with running_search(tuner.checkpoint, last=1) as pipe, pipe:
        pipe.recv()
        before = tuner.checkpoint.read_bytes()
        with pytest.raises(ValueError, match="in use by another run"):
            tuner.fit(victim.X, victim.Y)
        assert tuner.checkpoint.read_bytes() == before
    assert tuner.fit(victim.X, victim.Y).stop_reason_ == "finished"
