import time
from dataclasses import dataclass, field

import numba
import pytest
from numba.extending import overload

from svmtune import TunedSVC
from svmtune.svm.exact import backend
from svmtune.svm.exact.backend import ExactBackend
from svmtune.svm.trainer import BACKENDS
from tests.long.rows import rings
from tests.long.seam import watching

X, Y = rings(300)


@dataclass
class Clock:
    """Time passes only at the checks inside a fold's solve: a second at each."""

    now: float = 0.0
    begun: list = field(default_factory=list)
    ended: list = field(default_factory=list)
    is_solving: bool = False

    def __call__(self):
        self.now += self.is_solving
        return self.now

    def slow(self, point, workers, evaluate):
        self.begun.append(point)
        self.is_solving = True
        try:
            self.ended.append(evaluate())
        finally:
            self.is_solving = False
        return self.ended[-1]

    def fit(self, seconds, **settings):
        tuner = TunedSVC(time_budget=seconds, n_jobs=1, **settings)
        tuner._clock = self
        return tuner.fit(X, Y)


@pytest.fixture
def clock():
    clock = Clock()
    with watching(clock.slow):
        yield clock


@pytest.fixture
def whole(clock):
    """The seconds that a search takes without a budget."""
    clock.fit(None)
    seconds, clock.now = clock.now, 0.0
    return seconds


def test_a_budget_ends_the_search_inside_a_solve_and_returns_the_best_so_far(clock, whole):
    tuner = clock.fit(whole / 2)
    assert tuner.stop_reason_ == "time_budget"
    assert len(clock.begun) == len(clock.ended) + 1
    assert clock.now <= whole / 2
    assert tuner.score(X, Y) > 0.8


def test_an_ample_budget_changes_nothing(clock, whole):
    tuner = clock.fit(whole * 10)
    assert tuner.stop_reason_ == "finished"
    assert tuner.cv_results_["params"] == clock.fit(None).cv_results_["params"]


def test_a_costly_final_fit_gets_half_of_the_budget_and_its_deadline(clock, whole, monkeypatch):
    seen = []

    class Costly(ExactBackend):
        def cost(self, *figures):
            return 100 * whole

        def fit(self, params, start, out_of_time):
            seen.append(clock.now)
            for now in whole, whole - 1:
                clock.now = now
                seen.append(out_of_time())
            return super().fit(params, start, out_of_time)

    monkeypatch.setitem(BACKENDS, "exact", Costly)
    clock.fit(whole)
    assert seen == [pytest.approx(whole / 2, abs=5), True, False]


def test_a_budget_too_short_for_one_model_says_so(clock):
    with pytest.raises(ValueError, match=r"Not even one model .* time_budget=2 s"):
        clock.fit(2)


def test_a_search_that_ran_out_of_time_goes_on_from_its_checkpoint(clock, whole, tmp_path):
    finished = clock.fit(whole / 2, checkpoint=tmp_path / "search").n_evals_
    clock.begun.clear()
    assert clock.fit(None, checkpoint=tmp_path / "search").n_evals_ == finished + len(clock.begun)


def test_compiling_counts_neither_in_the_budget_nor_in_a_folds_seconds(monkeypatch):
    hours, solve_batch = [], backend.solve_batch
    for name in "perf_counter", "monotonic":
        real = getattr(time, name)
        monkeypatch.setattr(time, name, lambda real=real: real() + 3600 * len(hours))

    def slow_to_compile():
        pass

    @overload(slow_to_compile)
    def _():
        hours.append(1)
        return lambda: None

    def compile_and_solve(*arguments, **settings):
        first_run()
        return solve_batch(*arguments, **settings)

    first_run = numba.njit(lambda: slow_to_compile())
    monkeypatch.setattr(backend, "solve_batch", compile_and_solve)
    tuner = TunedSVC(time_budget=3000, max_evals=3).fit(X, Y)
    assert hours
    assert tuner.stop_reason_ == "max_evals"
    assert tuner.cv_results_["mean_fit_time"].max() < 3600 / tuner.n_splits_
