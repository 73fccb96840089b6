import csv
import gzip
import json
from pathlib import Path

import pytest
from matplotlib.image import imread
from sklearn.datasets import dump_svmlight_file, make_blobs

from svmtune.tuning.checkpoint import open_shared

QUICK = "--methods coordinate,mads --merit psi0"


@pytest.fixture
def files(tmp_path):
    """`two` with a compressed test file of 30 rows, and `three`, which has three classes."""
    X, y = make_blobs(70, centers=2, center_box=(-2, 2), random_state=1)
    dump_svmlight_file(X[:40], y[:40], str(tmp_path / "two"))
    with gzip.open(tmp_path / "two.t.gz", "wb") as file:
        dump_svmlight_file(X[40:], y[40:], file)
    dump_svmlight_file(*make_blobs(45, centers=3, random_state=1), str(tmp_path / "three"))


def test_every_method_on_every_problem_is_printed_tabled_and_drawn(svmtune, files):
    run = svmtune("compare three two two.t.gz --json --theta1 0.1 -o out")
    printed = json.loads(run.stdout)
    results = printed["results"]
    assert [(result["problem"], result["method"]) for result in results] == [
        (problem, method)
        for problem in ("three", "two")
        for method in ("grid", "coordinate", "mads")
    ]
    assert "three: 36 training and 9 test rows" in run.stderr
    assert "two: 40 training and 30 test rows" in run.stderr
    assert (results[0]["evaluations"], results[0]["accuracy"]) == (1681, 1.0)
    assert printed["merit"]["theta1"] == 0.1
    keys = ("problem", "method", "evaluations", "accuracy", "sv_rate", "solved")
    table = csv.DictReader(Path("out/results.csv").read_text().splitlines())
    assert [[row[key] for key in keys] for row in table] == [
        [str(result[key]) for key in keys] for result in results
    ]
    assert imread("out/profile.png").std() > 0


def test_a_second_run_of_the_same_glob_adds_no_evaluation(svmtune, files):
    first = svmtune("compare", QUICK, *sorted(Path().iterdir()))
    stores = {path: path.read_bytes() for path in Path("svmtune-compare/evaluations").iterdir()}
    second = svmtune("compare", QUICK, *sorted(Path().iterdir()))
    assert len(stores) == 2
    assert stores == {path: path.read_bytes() for path in stores}
    assert first.stdout == second.stdout
    assert first.stdout.split()[:4] == ["coordinate", "mads", "Most", "efficient"]


@pytest.mark.parametrize(
    ("flags", "on_lattice", "in_box"),
    [("", True, False), ("--no-lattice", False, False), ("--confine", True, True)],
)
def test_flags_set_where_the_searches_may_go(svmtune, files, flags, on_lattice, in_box):
    svmtune(f"compare two --methods coordinate,mads {flags}")
    (store,) = Path("svmtune-compare/evaluations").iterdir()
    points = open_shared(store).results.values()
    exponents = [point[name] for point in points for name in ("log2_C", "log2_gamma")]
    assert all(exponent % 0.5 == 0 for exponent in exponents) == on_lattice
    assert all(abs(exponent) <= 10 for exponent in exponents) == in_box


def test_solves_past_the_most_steps_are_reported(svmtune, files):
    assert "stopped short" in svmtune("compare two --max-steps 30", QUICK).stderr


def test_the_default_search_joins_by_name(svmtune, files):
    printed = json.loads(svmtune("compare two --json --methods coordinate,default").stdout)
    assert [figures["method"] for figures in printed["summary"]] == ["coordinate", "default"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("two missing", "no such file"),
        ("two.t.gz", "Give its training file"),
        ("two --methods mads,best", "The methods are"),
        ("two --merit parsimony", "psi0 to psi4"),
        ("two --theta1 -1", "theta1 must be"),
        ("two --seed -1", "seed must be"),
        ("two --max-steps 0", "steps must be at least 1"),
        ("two -j 0", "--n-jobs must be"),
        ("two --memory-limit lots", "--memory-limit must be"),
        ("two -o three", "cannot make the folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(svmtune, files, arguments, message):
    assert message in svmtune("compare", arguments, status=2).stderr
    assert len(list(Path().iterdir())) == 3


def test_an_input_is_never_overwritten(svmtune, files):
    Path("two").rename("results.csv")
    assert "would overwrite" in svmtune("compare results.csv -o .", status=2).stderr


def test_direct_searches_save_most_of_the_grid_on_a_public_set(svmtune, data_folder):
    run = svmtune("compare --json --theta1 0.1", data_folder / "binary/heart_scale.xz")
    grid, *searches = json.loads(run.stdout)["results"]
    assert grid["accuracy"] > 0.85
    assert all(found["evaluations"] < 100 and found["accuracy"] > 0.8 for found in searches)
