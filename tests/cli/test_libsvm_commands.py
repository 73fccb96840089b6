import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.datasets import dump_svmlight_file, make_moons

from svmtune import SVC, save
from svmtune.cli.libsvm_grid import Scoreboard

X, Y = make_moons(150, noise=0.25, random_state=0)


@pytest.fixture(autouse=True)
def data_files(svmtune):
    Path("data").mkdir()
    dump_svmlight_file(X, 2 * Y - 1, "data/moons", zero_based=False)
    dump_svmlight_file(X, np.sin(2 * X[:, 0]) + X[:, 1], "data/wave", zero_based=False)


def files():
    return {path.name for path in Path().iterdir()} - {"data"}


def rates(name):
    lines = (line.split(" rate=") for line in Path(name).read_text().splitlines())
    return {point: float(rate) for point, rate in lines}


def test_outputs_are_named_after_the_data_and_go_in_the_current_folder(svmtune):
    svmtune("libsvm train -v 3 data/moons")
    svmtune("libsvm grid -log2c 0,0,1 -log2g null -out null data/moons")
    assert files() == set()
    svmtune("libsvm train data/moons")
    svmtune("libsvm grid -log2c 0,0,1 -log2g null data/moons")
    assert files() == {"moons.model", "moons.out"}


def test_quiet_silences_all_but_a_cross_validations_result(svmtune):
    assert svmtune("libsvm train -q -h 0 data/moons").output == ""
    assert svmtune("libsvm predict -q data/moons moons.model out").output == ""
    assert svmtune("libsvm train -q -v 3 data/moons").stdout.startswith("Cross Validation Accuracy")


def test_a_weight_for_no_class_gives_a_warning(svmtune):
    assert "-w2 has no effect" in svmtune("libsvm train -w2 5 data/moons").stderr


def test_more_folds_than_rows_is_leave_one_out(svmtune):
    many, as_many = (svmtune(f"libsvm train -v {folds} data/moons") for folds in (10**12, len(Y)))
    assert many.stdout == as_many.stdout
    assert many.stderr == ""


def test_predict_takes_rows_that_are_narrower_or_have_no_labels(svmtune):
    svmtune("libsvm train data/moons")
    assert svmtune("libsvm predict - moons.model out", stdin="1:-1\n1:2\n").stdout == ""
    assert Path("out").read_text() == "-1\n1\n"


def test_the_search_nearly_matches_the_whole_grid_on_a_fraction_of_its_points(svmtune):
    svmtune("libsvm grid -out searched data/moons")
    svmtune("libsvm grid --exhaustive -out all data/moons")
    searched, everything = rates("searched"), rates("all")
    assert len(everything) == 110
    assert len(searched) < 35
    assert searched.keys() < everything.keys()
    assert max(searched.values()) >= max(everything.values()) - 1


@pytest.mark.parametrize(
    ("flags", "best"), [("-w-1 3 -v 4 data/moons", max), ("-s 3 -v 4 data/wave", min)]
)
def test_the_last_line_is_the_best_point_and_train_confirms_its_rate(svmtune, flags, best):
    printed = svmtune("libsvm grid -log2c -3,3,3 -log2g 2,-4,-2 -e 1e-7 -out out", flags).stdout
    C, gamma, rate = printed.splitlines()[-1].split()
    assert float(rate) == best(rates("out").values())
    confirmed = svmtune(f"libsvm train -c {C} -g {gamma} -e 1e-7", flags).stdout.splitlines()[0]
    assert float(confirmed.split()[-1].rstrip("%")) == pytest.approx(float(rate), rel=1e-4)


@pytest.mark.parametrize(
    ("ranges", "n_points"),
    [
        ("-log2c 0,0.3,0.1 -log2g null", 4),
        ("-log2c null -log2g 1,-2,-2", 2),
        ("-log2c 1,1,1 -log2g 0,2,1", 3),
        ("-log2c 1,1,1 -log2g 1,1,1", 1),
    ],
)
def test_a_search_keeps_to_a_small_or_flat_grid(svmtune, ranges, n_points):
    svmtune("libsvm grid -out searched", ranges, "data/moons")
    svmtune("libsvm grid --exhaustive -out all", ranges, "data/moons")
    assert len(rates("all")) == n_points
    assert rates("searched").keys() <= rates("all").keys()


def test_an_interrupted_grid_resumes_where_it_stopped(svmtune, monkeypatch):
    whole = svmtune("libsvm grid --exhaustive -log2c 0,3,1 -log2g null -out all data/moons").stdout
    visit = Scoreboard.visit

    def visit_two(board, point):
        if len(board.rates) == 2:
            raise KeyboardInterrupt
        return visit(board, point)

    with monkeypatch.context() as patch:
        patch.setattr(Scoreboard, "visit", visit_two)
        svmtune("libsvm grid --exhaustive -log2c 0,3,1 -log2g null data/moons", status=130)
    resumed = svmtune("libsvm grid --exhaustive -resume -log2c 0,3,1 -log2g null data/moons").stdout
    assert resumed.count("[resumed]") == 2
    assert resumed.splitlines()[2:] == whole.splitlines()[2:]
    assert rates("moons.out") == rates("all")


@pytest.mark.parametrize("gammas", ["null", "0,1,1"])
def test_the_grid_is_drawn(svmtune, gammas):
    svmtune(f"libsvm grid -log2c 0,2,1 -log2g {gammas} -png rates.png data/moons")
    assert imread("rates.png").std() > 0.05


def test_a_point_that_overflows_is_passed_over(svmtune):
    result = svmtune("libsvm grid -t 1 -log2c null -log2g 0,900,900 data/moons")
    assert "passed over log2g=900.0" in result.stderr
    assert list(rates("moons.out")) == ["log2g=0.0"]
    failed = svmtune("libsvm grid -t 1 -log2c null -log2g 800,900,50 data/moons", status=2)
    assert "No point of the grid" in failed.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train -s 5 data/moons", "-s 5 is not supported"),
        ("train -t 5 data/moons", "-t 5 is not supported"),
        ("train -t 4 data/moons", "needs a serial number at index 0"),
        ("train -s 2 -b 1 data/moons", "has no probabilities"),
        ("train -s 1 -n 1.5 data/moons", "-n takes a number above 0 and at most 1"),
        ("train -c nan data/moons", "-c takes a positive number"),
        ("train -w-1 0 data/moons", "-w-1 takes a positive number"),
        ("train -v 1 data/moons", "-v takes a whole number from 2"),
        ("train -h", "-h needs a value"),
        ("train -q", "DATA [MODEL]"),
        ("train data/wave", "add -s 3"),
        ("train data/moons data/moons", "overwrite"),
        ("predict data/moons model", "DATA MODEL OUTPUT"),
        ("predict -c 1 data/moons model out", "-c is not supported"),
        ("grid -resume data/moons", "moons.out"),
        ("grid -resume -out null data/moons", "-resume needs the name of a file"),
        ("grid -resume data/moons data/moons", "line 1: -resume needs lines like log2c="),
        ("grid -gnuplot gnuplot data/moons", "-gnuplot takes only null"),
        ("grid -log2c null -log2g null data/moons", "both null"),
        ("grid -log2c 1,5 data/moons", "-log2c takes begin,end,step"),
        ("grid -log2g 5,1,1 data/moons", "-log2g takes a step"),
        ("grid -log2g 0,1,1e-9 data/moons", "-log2g takes a step"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(svmtune, command, message):
    assert message in svmtune("libsvm", command, status=2).stderr
    assert files() == set()


def test_predict_refuses_the_wrong_model_and_keeps_the_old_output(svmtune):
    svmtune("libsvm train data/moons")
    save(SVC().fit(X, Y), "own.svm")
    Path("out").write_text("old")
    assert "svmtune export" in svmtune("libsvm predict data/moons own.svm out", status=2).stderr
    refused = svmtune("libsvm predict -b 1 data/moons moons.model out", status=2)
    assert "trained with -b 1" in refused.stderr
    assert Path("out").read_text() == "old"


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "svmtune", "libsvm", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "-wLABEL" in done.stdout
    assert "numpy" not in done.stderr
