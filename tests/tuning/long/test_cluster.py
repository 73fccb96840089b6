import gc
import json
import pickle
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numba
import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from numba.extending import overload
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmtune import DirectSearchCV, Psi, Range, TunedSVC, TunedSVR, load, save
from svmtune.cli.app import app
from svmtune.estimators.shortcut import Shortcut
from svmtune.reports.study.problem import HeldOutProblem
from svmtune.reports.study.protocol import Study, run_on_cluster, run_problem
from svmtune.runtime.clock import working_clock
from svmtune.solver.matrices import SharedKernels
from svmtune.tuning import cluster as cluster_module
from svmtune.tuning.checkpoint import Checkpoint
from tests.tuning.long.rows import rings
from tests.tuning.long.seam import watching

distributed = pytest.importorskip("distributed", reason="needs svmtune[dask]")

pytestmark = pytest.mark.filterwarnings("ignore:The best .* end of its range")

X, Y = rings(600)
GRID = {"method": "grid", "space": {"C": [1, 4, 16, 64], "gamma": [0.1, 0.2, 0.4, 0.8, 1.6]}}


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2, timeout=60)
    yield cluster_client
    cluster_client.run(set_status, "running")
    wait_until(lambda: is_idle(cluster_client))
    cluster_client.run(stop_patches)


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never came about.")


def is_idle(client):
    """Nothing runs on any worker, and nothing is held there."""
    load = client.run(lambda dask_worker: len(dask_worker.state.executing) + len(dask_worker.data))
    return not any(load.values())


def stop_patches():
    mock.patch.stopall()


def count_kernels():
    gc.collect()
    return sum(type(each) is SharedKernels for each in gc.get_objects())


def watch_evaluations(dask_worker):
    dask_worker.seen = []

    def noting(point, workers, evaluate):
        dask_worker.seen.append((id(workers), point["gamma"], point["C"]))
        return evaluate()

    watching(noting).start()


def make_solves_endless():
    def endless(point, workers, evaluate):
        while True:
            workers.check()
            time.sleep(0.01)

    watching(endless).start()


def set_status(status, dask_worker):
    """As Dask's memory monitor does, which is kept from changing it back."""
    dask_worker.memory_manager.memory_pause_fraction = False
    dask_worker.status = distributed.Status[status]


def pause_in_the_second_evaluation(dask_worker):
    dask_worker.seen = []

    def pausing(point, workers, evaluate):
        dask_worker.seen.append(point)
        if len(dask_worker.seen) == 2:
            dask_worker.loop.add_callback(set_status, "paused", dask_worker)
        return evaluate()

    watching(pausing).start()


def compile_until_told(dask_worker):
    def slow_to_compile():
        pass

    @overload(slow_to_compile)
    def _():
        dask_worker.may_finish.wait(60)
        return lambda: None

    first_run, dask_worker.may_finish = numba.njit(lambda: slow_to_compile()), threading.Event()
    watching(lambda point, workers, evaluate: first_run() or evaluate()).start()


def seen_by_workers(client):
    return list(client.run(lambda dask_worker: dask_worker.seen).values())


def kill_a_busy_worker(client):
    """Of the cluster that these tests started. Its nanny starts another."""
    busy = client.run(lambda dask_worker: (len(dask_worker.state.executing), psutil.Process().pid))
    psutil.Process(max(busy.values())[1]).kill()


@pytest.mark.parametrize(
    "tuner",
    [TunedSVC(), TunedSVC(subsample=200), TunedSVC(effort="thorough"), TunedSVR(max_evals=8)],
    ids=repr,
)
def test_the_workers_evaluate_every_point_and_score_as_one_process_does(client, evaluated, tuner):
    spread = clone(tuner).set_params(client=client).fit(X, Y)
    assert not evaluated
    assert spread.best_score_ == pytest.approx(clone(tuner).fit(X, Y).best_score_, abs=0.005)


def test_each_worker_gets_the_data_once_and_drops_its_kernel_at_the_end(client):
    client.run(watch_evaluations)
    with mock.patch.object(client, "scatter", wraps=client.scatter) as scatter:
        TunedSVC(client=client).fit(X, Y)
    assert scatter.call_count == 2
    assert [len({owner for owner, *_ in seen}) for seen in seen_by_workers(client)] == [1, 1]
    wait_until(lambda: not any(client.run(count_kernels).values()))


def test_each_column_of_a_grid_is_evaluated_once_and_on_one_worker(client):
    client.run(watch_evaluations)
    TunedSVC(**GRID, client=client).fit(X, Y)
    first, second = (Counter(gamma for _, gamma, _ in seen) for seen in seen_by_workers(client))
    assert first
    assert second
    assert sorted([*first.items(), *second.items()]) == [(g, 4) for g in GRID["space"]["gamma"]]


def test_a_checkpoint_spares_the_workers_what_is_finished(client, tmp_path):
    client.run(watch_evaluations)
    tuner = TunedSVC(**GRID, client=client, checkpoint=tmp_path / "search", max_evals=6).fit(X, Y)
    assert sum(map(len, seen_by_workers(client))) == 6
    tuner.set_params(max_evals=None).fit(X, Y)
    assert sum(map(len, seen_by_workers(client))) == tuner.n_evals_ == 20


def test_a_budget_ends_the_solves_on_the_workers(client):
    client.run(make_solves_endless)
    with pytest.raises(ValueError, match="Not even one model"):
        TunedSVC(client=client, time_budget=0.5).fit(X, Y)
    wait_until(lambda: is_idle(client))


def test_ctrl_c_ends_the_solves_on_the_workers(client, press_ctrl_c):
    def press_once_both_work():
        wait_until(
            lambda: all(client.run(lambda dask_worker: len(dask_worker.state.executing)).values())
        )
        press_ctrl_c()

    client.run(make_solves_endless)
    user = threading.Thread(target=press_once_both_work)
    user.start()
    with pytest.raises(KeyboardInterrupt):
        TunedSVC(client=client).fit(X, Y)
    user.join()
    wait_until(lambda: is_idle(client))


def test_any_estimator_takes_the_same_steps_on_a_cluster(client):
    space = {"n_neighbors": Range(1, 60, integer=True), "weights": ["uniform", "distance"]}
    here = DirectSearchCV(KNeighborsClassifier(), space, cv=3)
    there = clone(here).set_params(client=client.scheduler.address).fit(X, Y).cv_results_
    assert there["params"] == here.fit(X, Y).cv_results_["params"]
    assert there["mean_test_score"].tolist() == here.cv_results_["mean_test_score"].tolist()


def test_an_svm_takes_the_shortcut_on_a_cluster_and_scores_as_itself(client):
    def count_estimates(dask_worker):
        dask_worker.seen, estimate = [], Shortcut.estimate
        noting = lambda *given: dask_worker.seen.append(1) or estimate(*given)  # noqa: E731
        mock.patch.object(Shortcut, "estimate", noting).start()

    client.run(count_estimates)
    there = DirectSearchCV(svm.SVC(), {"C": [1, 8]}, method="grid", cv=KFold(3), client=client)
    expected = GridSearchCV(svm.SVC(), {"C": [1, 8]}, cv=KFold(3)).fit(X, Y).cv_results_
    scores = there.fit(X, Y).cv_results_["mean_test_score"]
    assert scores == pytest.approx(expected["mean_test_score"], abs=1e-12)
    assert sum(map(len, seen_by_workers(client))) == 2


def test_a_worker_that_left_just_before_it_got_the_data_is_passed_over(client):
    def scatter(data, workers, **options):
        if spy.call_count == 1:
            raise KeyError(workers[0])  # As the scheduler does for a worker that it has removed.
        return real(data, workers, **options)

    real = client.scatter
    with mock.patch.object(client, "scatter", side_effect=scatter) as spy:
        assert TunedSVC(effort="standard", max_evals=4, client=client).fit(X, Y).n_evals_ == 4


def test_scikit_learns_configuration_reaches_the_workers(client):
    pytest.importorskip("pandas")
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        by_name = make_column_transformer(("passthrough", ["x1"]))
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, by_name, Ridge().set_fit_request(sample_weight="trust"))
        scorer = make_scorer(r2_score).set_score_request(sample_weight="trust")
        search = DirectSearchCV(model, {"ridge__alpha": [1, 100]}, scoring=scorer, cv=2)
        here, there = (
            search.set_params(client=each).fit(X, X[:, 1], trust=1 + Y).cv_results_
            for each in (None, client)
        )
    assert np.array_equal(there["mean_test_score"], here["mean_test_score"])


def test_the_task_of_a_paused_worker_goes_to_another(client):
    paused = min(client.nthreads())
    client.run(pause_in_the_second_evaluation, workers=[paused])
    tuner = TunedSVC(**GRID, client=client, time_budget=30).fit(X, Y)
    assert (tuner.stop_reason_, tuner.n_evals_) == ("finished", 20)
    assert client.run(lambda dask_worker: len(dask_worker.seen), workers=[paused]) == {paused: 2}


def test_a_cluster_whose_workers_all_stay_paused_says_so(client, monkeypatch):
    monkeypatch.setattr(cluster_module, "_SECONDS_WITHOUT_WORKERS", 0)
    client.run(set_status, "paused")
    with pytest.raises(ConnectionError, match="every worker paused"):
        TunedSVC(client=client, time_budget=30).fit(X, Y)


def test_the_budgets_clock_stands_still_while_a_worker_compiles(client):
    def clock_stands_still():
        before = working_clock()
        time.sleep(0.001)
        return working_clock() == before

    client.run(compile_until_told)
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(TunedSVC(client=client, max_evals=1).fit, X, Y)
        try:
            wait_until(clock_stands_still)
        finally:
            client.run(lambda dask_worker: dask_worker.may_finish.set())
    assert search.result().n_evals_ == 1
    assert not clock_stands_still()


def test_an_error_on_a_worker_is_raised_as_it_is(client):
    with pytest.raises(ZeroDivisionError):
        TunedSVC(client=client, scoring=lambda model, X, y: 1 / 0).fit(X, Y)


def test_a_clone_shares_the_client_and_a_file_leaves_it_out(client, tmp_path):
    tuner = TunedSVC(client=client, max_evals=3).fit(X, Y)
    assert clone(tuner).client is client
    assert clone(DirectSearchCV(tuner, {}, client=client)).estimator.client is client
    save(tuner, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(tuner)), load(tmp_path / "model")):
        assert copy.client is None
        assert (copy.predict(X) == tuner.predict(X)).all()
    assert tuner.client is client


@pytest.mark.parametrize("wrong", [4, ""])
def test_what_is_no_client_is_refused(wrong):
    with pytest.raises(ValueError, match="client must be"):
        TunedSVC(client=wrong).fit(X, Y)


def test_a_cluster_without_workers_says_so(client, monkeypatch):
    monkeypatch.setattr(cluster_module, "_SECONDS_WITHOUT_WORKERS", 0)
    monkeypatch.setattr(client, "nthreads", dict)
    with pytest.raises(ConnectionError, match="no worker"):
        TunedSVC(client=client).fit(X, Y)


def test_compare_resumes_here_from_what_a_cluster_put_in_its_checkpoint(client, tmp_path):
    def compare(*options):
        words = ["compare", "--json", "--methods", "mads", *options]
        words += [
            *sorted(tmp_path.glob("rings*")),
            "-o",
            tmp_path / "out",
            "--checkpoint",
            checkpoint,
        ]
        run = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        return json.loads(run.stdout)["results"], checkpoint.read_bytes()

    checkpoint = tmp_path / "rings.checkpoint"  # The second run's pattern matches it too.
    for size in (60, 80):
        dump_svmlight_file(*rings(size), str(tmp_path / f"rings{size}"))
    results, recorded = compare("--scheduler", client.scheduler.address)
    assert compare() == (results, recorded)
    assert not any((tmp_path / "out" / "evaluations").iterdir())

    dump_svmlight_file(*rings(70), str(tmp_path / "rings80"))
    with_other_data = compare()
    assert with_other_data[0] != results
    assert with_other_data[1].startswith(recorded)


def test_killing_a_worker_in_mid_search_loses_nothing(client):
    finished = []

    def kill_at_the_second(trial):
        finished.append(trial)
        if len(finished) == 2:  # Each worker is inside a column.
            kill_a_busy_worker(client)

    spread = TunedSVC(**GRID, client=client, callback=kill_at_the_second).fit(X, Y).cv_results_
    local = TunedSVC(**GRID).fit(X, Y).cv_results_
    assert spread["params"] == local["params"]
    assert spread["mean_test_score"] == pytest.approx(local["mean_test_score"], abs=0.005)


def test_the_experiment_stores_as_it_goes_and_outlives_a_worker(client, tmp_path):
    study = Study(tmp_path, Psi(1, theta1=0.1), ("grid", "default"))
    problems = [HeldOutProblem.of(f"of {size}", *rings(size), None, 0) for size in (40, 50)]
    pieces = []

    def keep(new):
        pieces.append(len(new))
        if len(pieces) == 3:
            kill_a_busy_worker(client)

    answers = dict(
        run_on_cluster(client, problems, study, [Checkpoint({}, keep) for _ in problems])
    )
    assert [answers[0], answers[1]] == [run_problem(problem, study) for problem in problems]
    assert pieces[:3] == [41, 41, 41]


def test_an_adaptive_cluster_with_no_worker_starts_one(empty_cluster):
    cluster, client = empty_cluster
    cluster.adapt(minimum=0, maximum=1, interval="50ms")
    tuner = TunedSVC(effort="standard", max_evals=4, client=client).fit(X, Y)
    assert tuner.n_evals_ == 4
    wait_until(lambda: not client.nthreads())


def test_a_cluster_gives_the_same_permutation_test(cluster_client):
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    here, there = (
        TunedSVC("rbf", client=client).permutation_test(X, y, n_permutations=5)
        for client in (None, cluster_client)
    )
    assert (there.score, there.null_scores.tolist()) == (here.score, here.null_scores.tolist())
