import itertools
import math
import pickle
from contextlib import contextmanager
from dataclasses import replace

import pytest

from svmtune import Psi, TunedSVC
from svmtune.reports.study.paths import Paths
from svmtune.reports.study.protocol import METHODS, HeldOutAccuracy, Study, run_problem
from svmtune.reports.study.verdict import Answer
from svmtune.search import Coordinate
from svmtune.tuning.checkpoint import open_shared


class Killed(Exception):
    pass


@contextmanager
def killed_after(pieces):
    """A piece of work is a search's point, a gamma of the grid, or a whole default search."""
    count = itertools.count()

    def or_killed(work):
        def attempt(*arguments):
            if next(count) >= pieces:
                raise Killed
            return work(*arguments)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Paths, "predict", or_killed(Paths.predict))
        patch.setattr(TunedSVC, "fit", or_killed(TunedSVC.fit))
        yield


def trial(objective, point, sv_rate, status):
    return objective.restored(point, {"accuracy": 0.5, "sv_rate": sv_rate, "status": status})


def stored(study):
    (path,) = study.folder.iterdir()
    return open_shared(path).results


@pytest.fixture(scope="module")
def finished(blobs, tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("study"), Psi(1, theta1=0.1), METHODS, n_jobs=1)
    return study, run_problem(blobs(), study)


def test_the_grid_answers_with_the_best_of_its_41_by_41_points(finished):
    study, (grid, *_) = finished
    points = [found for key, found in stored(study).items() if key.startswith("grid")]
    exponents = [k / 2 - 10 for k in range(41)]
    assert {(p["log2_C"], p["log2_gamma"]) for p in points} == {
        *itertools.product(*[exponents] * 2)
    }
    assert grid.evaluations == 1681
    best = max(p["accuracy"] - p["sv_rate"] / 10 for p in points)
    assert grid.accuracy - grid.sv_rate / 10 == pytest.approx(best)


@pytest.mark.parametrize(
    ("lattice", "steps"), [(True, (10, 5, 2.5, 1, 0.5)), (False, (10, 5, 2.5, 1.25, 0.625))]
)
def test_coordinate_search_polls_from_the_origin_in_steps_of_10_down_to_a_half(
    blobs, tmp_path, monkeypatch, lattice, steps
):
    visited = []

    def flat(self, point, *_):
        visited.append((point["log2_C"], point["log2_gamma"]))
        return trial(self, point, 1.0, "solved")

    monkeypatch.setattr(HeldOutAccuracy, "evaluate", flat)
    run_problem(blobs(), Study(tmp_path, Psi(1), ("coordinate",), lattice=lattice))
    polls = [[(t, 0), (0, t), (-t, 0), (0, -t)] for t in steps]
    assert visited == [(0, 0), *itertools.chain(*polls)]


@pytest.mark.parametrize("method", ["coordinate", "mads"])
@pytest.mark.parametrize(("confined", "log2_C"), [(False, 23.5), (True, 10)])
def test_a_search_ends_on_the_nearest_half_octave_that_it_may_reach(
    blobs, tmp_path, monkeypatch, method, confined, log2_C
):
    def bowl(self, point, *_):
        c, g = point["log2_C"], point["log2_gamma"]
        assert c % 0.5 == g % 0.5 == 0
        return trial(self, point, ((c - 23.4) ** 2 + (g + 3.1) ** 2) / 1e5, "solved")

    monkeypatch.setattr(HeldOutAccuracy, "evaluate", bowl)
    (answer,) = run_problem(blobs(), Study(tmp_path, Psi(1), (method,), confined=confined))
    assert (answer.C, answer.gamma) == (2**log2_C, 2**-3)


def test_searches_and_peers_in_the_box_read_the_grid_and_train_nothing(finished, blobs):
    study = replace(finished[0], methods=("mads", "coordinate", "grid"), confined=True)
    with killed_after(0):
        *_, coordinate, _, peer = run_problem(blobs(), study, peers={"peer": Coordinate()})
    assert peer == replace(coordinate, method="peer")


def test_a_work_limit_is_counted_and_its_evaluations_serve_no_other(blobs, tmp_path):
    study = Study(tmp_path / "limited", Psi(1), ("coordinate",))
    (limited,) = run_problem(blobs(), replace(study, max_steps=30))
    assert 0 < limited.inexact < limited.evaluations
    assert run_problem(blobs(), study) == run_problem(blobs(), replace(study, folder=tmp_path))


def test_evaluations_are_read_by_the_keys_of_earlier_releases(blobs, tmp_path):
    study = Study(tmp_path, Psi(1), ("coordinate",), lattice=False)
    best = {"accuracy": 1.0, "sv_rate": 0.0, "status": "solved"}
    study.store(blobs()).add({"point 10.0 0.0": best})
    (answer,) = run_problem(blobs(), study)
    assert (answer.C, answer.gamma, answer.sv_rate) == (1024, 1, 0)


@pytest.mark.parametrize("method", ["coordinate", "mads"])
def test_an_unfinished_solve_neither_leads_a_search_nor_answers(
    blobs, tmp_path, monkeypatch, method
):
    def fewer_vectors_with_c(self, point, *_):
        c = point["log2_C"]
        return trial(self, point, 0.5 - c / 200, "solved" if c <= 15 else "work limit")

    monkeypatch.setattr(HeldOutAccuracy, "evaluate", fewer_vectors_with_c)
    (answer,) = run_problem(blobs(), Study(tmp_path, Psi(1), (method,)))
    assert 14 < math.log2(answer.C) <= 15
    assert answer.inexact > 0


def test_a_method_with_no_finished_solve_says_so(blobs):
    unfinished = trial(HeldOutAccuracy(blobs()), {"log2_C": 0, "log2_gamma": 0}, 1, "work limit")
    with pytest.raises(ValueError, match="finished none"):
        Answer.among("p", "mads", [unfinished], Psi(1))


def test_the_default_search_is_the_tuner_on_the_training_rows(finished, blobs):
    (study, (*_, answer)), problem = finished, blobs()
    tuner = TunedSVC(merit=study.merit).fit(problem.X, problem.y)
    assert (answer.evaluations, answer.C) == (tuner.n_evals_, tuner.best_params_["C"])
    assert answer.accuracy == tuner.score(problem.X_test, problem.y_test)


def test_threads_interruptions_and_the_order_of_methods_change_no_evaluation(
    finished, blobs, tmp_path
):
    study, answers = finished
    again = replace(study, folder=tmp_path, methods=METHODS[::-1], n_jobs=3)
    with pytest.raises(Killed), killed_after(10):
        run_problem(blobs(), again)
    with pytest.raises(Killed), killed_after(20):
        run_problem(blobs(), replace(again, methods=("grid",)))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-500].rpartition(b"\n")[0] + b"\n")  # Part of a column.
    assert run_problem(blobs(), again) == answers[::-1]
    assert stored(again) == stored(study)


def test_a_second_run_trains_nothing_and_neither_does_the_grid_for_another_merit(finished, blobs):
    study, answers = finished
    other = replace(study, merit=Psi(1, theta1=1000), methods=("grid",))
    with killed_after(0):
        assert run_problem(blobs(), study) == answers
        assert run_problem(blobs(), other)[0].sv_rate < answers[0].sv_rate


def test_changed_data_gets_none_of_the_old_results(finished, blobs):
    study, problem = finished[0], blobs()
    with pytest.raises(Killed), killed_after(0):
        run_problem(replace(problem, y_test=1 - problem.y_test), study)


def test_a_run_can_be_sent_to_another_process(finished, blobs):
    study, answers = finished
    run, *arguments = pickle.loads(pickle.dumps((run_problem, blobs(), study)))
    assert pickle.loads(pickle.dumps(run(*arguments))) == answers
