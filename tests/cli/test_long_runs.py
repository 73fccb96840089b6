"""Real signals to real processes, and disks that fail."""

import errno
import json
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from svmtune import TunedSVC, load
from svmtune.cli import fitting

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")

PATIENCE = 120
# On noise the first C is solved at once, and the second takes many times as long as a test.
TWO_POINTS = "tune noise --method grid -g 0.02 -C 0.01,1e12 --subsample none"


@pytest.fixture
def start(tmp_path, monkeypatch, write_rows):
    """Starts the command as a process, in a folder with the file `noise`."""
    monkeypatch.chdir(tmp_path)
    random, started = np.random.default_rng(0), []
    write_rows("noise", random.normal(size=(4000, 10)), random.integers(2, size=4000))

    def launch(command, python=()):
        started.append(
            subprocess.Popen(
                [sys.executable, *python, "-m", "svmtune", *command.split()],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def wait_for_a_point(process, checkpoint):
    """The checkpoint has a header, and then a line for each point."""
    while not (checkpoint.exists() and checkpoint.read_text().count("\n") >= 2):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    time.sleep(0.3)  # For the next solve to be under way.


def read_until(process, words):
    assert any(words in line for line in process.stderr)


def test_one_ctrl_c_abandons_the_solve_and_saves_the_best_model(start, facts_of):
    process = start(f"{TWO_POINTS} --checkpoint points -o m --nested --json")
    wait_for_a_point(process, Path("points"))
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=PATIENCE)
    facts = json.loads(out)
    assert process.returncode == 130
    assert "Press Ctrl-C again" in err
    assert (facts["stop_reason"], facts["evaluations"]) == ("interrupted", 1)
    assert facts["nested_score"] is None
    assert load("m").best_params_ == facts["best_params"] == {"gamma": 0.02, "C": 0.01}


def test_sigterm_saves_the_best_model_though_it_comes_twice_to_a_background_job(
    svmtune, wine, monkeypatch
):
    def terminate_twice(*_):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(fitting, "progress_bar", lambda *_: nullcontext(terminate_twice))
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN), signal.signal(signal.SIGTERM, print)
    try:
        svmtune("tune wine -o m", status=143)
        assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGINT, usual[0])
        signal.signal(signal.SIGTERM, usual[1])
    assert (load("m").stop_reason_, load("m").n_evals_) == ("interrupted", 1)


def test_sigterm_stops_any_other_command_with_a_word(start):
    process = start("train noise -C 1e12 -o m", python=["-X", "importtime"])
    read_until(process, "numpy._core")
    process.terminate()
    _, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, err.splitlines()[-1]) == (143, "Interrupted.")


def test_a_second_ctrl_c_stops_the_final_fit_and_keeps_the_older_file(start):
    Path("m").write_text("older")
    process = start("tune noise -g 0.02 -C 1e12 --subsample 100 --checkpoint points -o m")
    wait_for_a_point(process, Path("points"))
    process.send_signal(signal.SIGINT)
    read_until(process, "Press Ctrl-C again")
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out, Path("m").read_text()) == (130, "", "older")
    assert "Traceback" not in err


@pytest.mark.parametrize("module", ["numpy._core", "numba.core"])
def test_ctrl_c_while_libraries_load_ends_with_130(start, module):
    process = start(TWO_POINTS, python=["-X", "importtime"])
    read_until(process, module)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 130
    assert err.endswith("Interrupted.\n")


def test_ctrl_c_inside_generated_code_ends_with_130(tmp_path):
    (tmp_path / "generating.py").write_text(
        "from svmtune.cli.app import reporting\n"
        "reporting(lambda: exec('raise KeyboardInterrupt'))\n"
    )
    run = subprocess.run([sys.executable, "-m", "generating"], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr) == (130, b"Interrupted.\n")


def test_ctrl_c_in_the_nested_searches_costs_only_their_score(svmtune, wine, monkeypatch):
    interrupt = lambda *_: signal.raise_signal(signal.SIGINT)  # noqa: E731
    monkeypatch.setattr(TunedSVC, "nested_score", interrupt)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        facts = json.loads(svmtune("tune wine --nested -o m --json", status=130).stdout)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert (facts["nested_score"], facts["stop_reason"]) == (None, "finished")
    assert load("m").best_score_ == facts["cv_score"]


def test_the_same_command_resumes_from_its_checkpoint(svmtune, facts_of, wine):
    svmtune("tune wine --checkpoint points --max-evals 5")
    earlier = Path("points").read_text()
    facts = facts_of("tune wine --checkpoint points")
    assert Path("points").read_text().startswith(earlier)
    assert Path("points").read_text().count("\n") == 1 + facts["evaluations"]
    assert "--scale was" in svmtune("tune wine --checkpoint points --scale range", status=2).stderr


def test_a_scheduler_gets_the_points(facts_of, wine):
    distributed = pytest.importorskip("distributed", reason="needs svmtune[dask]")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        facts = facts_of("tune wine --max-evals 3 --scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert facts["evaluations"] == 3


def test_a_disk_with_no_room_is_found_before_the_search(svmtune, wine):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        result = svmtune("tune wine -o m", status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (result.stdout, result.stderr) == ("", "error: cannot write m: file too large\n")


def test_a_model_that_cannot_be_saved_goes_elsewhere(svmtune, wine):
    result = svmtune("tune wine -o /dev/full", status=2)
    (fallback,) = Path.cwd().glob("svmtune-*.svm")
    assert f"accuracy {load(fallback).best_score_:.2%}" in result.stdout
    assert f"saved to {fallback}, since the save to -o failed" in result.stdout
    assert "no space left" in result.stderr
    assert f"saved to {fallback} instead" in result.stderr


def test_the_summary_survives_when_nothing_can_be_written(svmtune, wine, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("svmtune.cli.fitting.write_model_file", refuse)
    result = svmtune("tune wine -o m --report /dev/full", status=2)
    assert "Selection score" in result.stdout
    assert "saved to" not in result.stdout
    assert "not saved (the save failed)" in result.stdout
    assert "anywhere else" in result.stderr
    assert "There is no report" in result.stderr
