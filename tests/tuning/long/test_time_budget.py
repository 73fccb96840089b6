import time
import warnings
from dataclasses import dataclass, field

import numba
import pytest
from numba.extending import overload

from svmtune import SvmtuneWarning, TunedSVC
from svmtune.training import exact as backend
from svmtune.training.exact import ExactBackend
from svmtune.training.trainer import BACKENDS, Trainer
from tests.tuning.long.rows import rings
from tests.tuning.long.seam import watching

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
        tuner = TunedSVC(effort="standard", time_budget=seconds, n_jobs=1, **settings)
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
    tuner = clock.fit(whole // 2)
    assert tuner.stop_reason_ == "time_budget"
    assert len(clock.begun) == len(clock.ended) + 1
    assert clock.now <= whole / 2
    assert tuner.score(X, Y) > 0.8


def test_an_ample_budget_changes_nothing(clock, whole):
    tuner = clock.fit(whole * 10)
    assert tuner.stop_reason_ == "finished"
    assert tuner.cv_results_["params"] == clock.fit(None).cv_results_["params"]


def test_a_costly_final_fit_gets_half_of_the_budget(clock, whole, monkeypatch):
    began = []

    class Costly(ExactBackend):
        def cost(self, *figures):
            return 100 * whole

        def fit(self, params, start):
            began.append(clock.now)
            return super().fit(params, start)

    monkeypatch.setitem(BACKENDS, ("exact", False), Costly)
    clock.fit(whole)
    assert began == [pytest.approx(whole / 2, abs=5)]


@pytest.fixture
def paced(monkeypatch):
    """Fits a tuner on 9,000 rows, where a fit takes `pace(solver, rows)` seconds and no more."""

    def fit(seconds, pace, **settings):
        clock, real = Clock(), Trainer.fit

        def slow_fit(trainer, params, *arguments):
            clock.now = min(clock.now + pace(params.solver, len(trainer.data)), seconds)
            return real(trainer, params, *arguments)

        monkeypatch.setattr(Trainer, "fit", slow_fit)
        monkeypatch.setattr(ExactBackend, "cost", lambda *_: pace("exact", 9000))
        tuner = TunedSVC(time_budget=seconds, subsample=200, max_evals=3, **settings)
        tuner._clock = clock
        with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
            tuner.fit(*rings(9000))
        assert tuner.best_estimator_.status_ == "solved"
        assert tuner.best_estimator_.shape_fit_[0] == 9000
        assert tuner.score(X, Y) > 0.8
        return tuner, {note.code: note.message for note in tuner.diagnostics_}

    return fit


def quadratic(solver, n_rows):
    return (n_rows / 1000) ** 2 if solver == "exact" else n_rows / 1000


def test_an_exact_fit_takes_as_many_rows_as_the_time_allows(paced):
    _, notes = paced(60, quadratic, solver="exact")
    assert "about 5,975 of the 9,000 rows" in notes["fitted_on_a_sample"]


def test_the_low_rank_solver_takes_over_to_reach_all_rows(paced):
    tuner, notes = paced(60, quadratic)
    assert tuner.best_estimator_.solver == "low-rank"
    assert "fitted_on_a_sample" not in notes


def test_a_fit_that_runs_out_of_time_gives_way_to_the_last_whole_one(paced):
    tuner, notes = paced(60, lambda solver, n_rows: 9 if n_rows < 3100 else 1000)
    assert tuner.best_estimator_.solver == "exact"
    assert "about 3,000 of" in notes["fitted_on_a_sample"]


def test_a_budget_too_short_for_one_model_says_so(clock):
    with pytest.raises(ValueError, match=r"Not even one model .* time_budget=1 s"):
        clock.fit(1)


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
