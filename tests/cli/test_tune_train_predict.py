import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine

from svmtune import Psi, TunedSVC, TunedSVR, load, read_data
from svmtune.cli.app import app
from svmtune.training.params import CHOICES


def test_raw_svmguide1_goes_from_file_to_predictions(svmtune, data_folder):
    train, test = data_folder / "binary/svmguide1.xz", data_folder / "binary/svmguide1.t.xz"
    facts = json.loads(svmtune("tune", train, "--test", test, "-o model.svm --json").stdout)
    assert facts["test_score"] >= 0.965
    assert (facts["rows"], facts["features"], facts["test_baseline"]) == (3089, 4, 0.5)
    predicted = svmtune("predict model.svm", test)
    assert len(predicted.stdout.splitlines()) == 4000
    assert f"{facts['test_score']:.2%}" in predicted.stderr


@pytest.mark.parametrize(
    ("name", "least"),
    [("binary/a1a", 0.82), ("multiclass/svmguide2", 0.82), ("binary/colon-cancer", 0.85)],
)
def test_sparse_multi_class_and_wide_sets_are_tuned(svmtune, data_folder, name, least):
    assert json.loads(svmtune("tune --json", data_folder / f"{name}.xz").stdout)["cv_score"] > least


def test_the_summary_gives_the_json_figures_in_words(svmtune, wine):
    facts = json.loads(svmtune("tune wine --json").stdout)
    summary = svmtune("tune wine --test wine").stdout
    assert f"C = {facts['best_params']['C']:.4g}" in summary
    assert "on scaled features" in summary
    assert f"{facts['cv_score']:.2%}" in summary
    assert "39.89%" in summary  # The majority class has 71 of the 178 rows.
    assert f"{facts['support_vectors']} ({facts['sv_rate']:.1%}" in summary
    assert f"Evaluations      {facts['evaluations']}\n" in summary


def test_predictions_are_spelled_as_in_the_training_file(svmtune, wine):
    svmtune("train wine -C 100 --scale auto -o model.svm")
    assert svmtune("predict model.svm wine").stdout.splitlines() == wine
    unlabelled = "".join(
        line.split(" ", 1)[1] for line in Path("wine").read_text().splitlines(True)
    )
    result = svmtune("predict model.svm - -o out.txt", stdin=gzip.compress(unlabelled.encode()))
    assert Path("out.txt").read_text().splitlines() == wine
    assert (result.stdout, result.stderr) == ("", "")


def test_the_index_base_is_stored_so_that_columns_never_shift(svmtune):
    Path("train").write_text("a 0:1\nb 1:1\nc 2:1\n")
    Path("test").write_text("b 1:1\nc 2:1 9:5\n")
    svmtune("train train -C 10 -o model.svm")
    result = svmtune("predict model.svm test")
    assert result.stdout.split() == ["b", "c"]
    assert result.stderr.count("warning:") == 1


def test_options_reach_the_estimators(svmtune, wine):
    svmtune(
        "train wine --kernel poly --degree 2 -C inf -g 2^-3 --coef0 1 --scale range "
        "--class-weight=+1=2 -o a.svm"
    )
    params = load("a.svm").get_params()
    expected = {"kernel": "poly", "degree": 2, "C": np.inf, "gamma": 0.125, "class_weight": {1: 2}}
    assert {name: params[name] for name in expected} == expected

    svmtune("tune wine --method grid -C 1:1024 -g 0.01,0.1 --cv 3 --scale standard -o b.svm")
    tuner = load("b.svm")
    assert (tuner.n_evals_, tuner.n_splits_, tuner.best_estimator_.scale) == (22, 3, "standard")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tune absent -o old", "absent: there is no such file"),
        ("tune wine --test absent -o old", "absent: there is no such file"),
        ("tune nan -o old", "line 2"),
        ("tune one-class -o old", "one class"),
        ("tune unlabelled -o old", "no labels"),
        ("tune wine --kernel gauss -o old", "kernel must be"),
        ("tune wine -C 10:1 -o old", "cannot range over 10:1"),
        ("tune wine --memory-limit lots -o old", "--memory-limit must be"),
        ("tune wine --max-evals 0", "--max-evals must be a whole number that is at least 1; got"),
        ("tune wine --scoring f1-macro", "such as f1_macro"),
        ("tune wine --scoring f1", "not defined for 3 classes"),
        ("tune wine --scoring neg_log_loss", "with --probability"),
        ("tune wine --tune-threshold", "--tune-threshold needs two classes"),
        ("tune wine --epsilon 1", "--epsilon belongs to regression"),
        ("tune wine --task regression --probability", "--probability belongs to classification"),
        ("tune wine --task ranking", "--task must be"),
        ("tune wine --start 5", "--start takes pairs"),
        ("tune wine --start degree=2", "--start names"),
        ("tune wine --target label", "leave out --target"),
        ("tune wine --test-sheet one", "needs --test"),
        ("train wine --scoring f1_macro", "--scoring needs it"),
        ("train wine --scoring r2 --test other", "not defined for 3 classes"),
        ("train wine --scoring neg_log_loss --test other", "with --probability"),
        ("tune wine --checkpoint wine", "would overwrite"),
        ("tune wine --checkpoint new -o new", "would overwrite"),
        ("tune wine -o old --report old", "would overwrite"),
        ("tune wine --report absent/report.html", "folder does not exist"),
        ("inspect old", "not a model file"),
        ("train wine -C -1 -o old", "C must be"),
        ("train wine --class-weight 5 -o old", "--class-weight"),
        ("tune wine -o wine", "would overwrite"),
        ("tune wine -o absent/model.svm", "folder does not exist"),
        ("predict old wine", "not a model file"),
        ("predict damaged wine -o old", "damaged"),
    ],
)
def test_bad_input_gives_one_message_and_harms_no_file(svmtune, wine, command, message):
    for name, text in {
        "old": "precious",
        "other": "-1 1:1\n",
        "nan": "1 1:1\n2 1:nan\n",
        "one-class": "1 1:1\n1 1:2\n",
        "unlabelled": "1:1\n1:2\n",
        "damaged": "PK\x03\x04 and no more",
    }.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = svmtune(command, status=2)
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_manual_has_every_option_and_every_json_key(svmtune, facts_of, wine):
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    keys = {*facts_of("tune wine -o m"), *facts_of("inspect m"), *facts_of("predict m wine")}
    assert {key for key in keys if f"`{key}`" not in manual} == set()
    for command in "tune", "train", "predict", "inspect":
        for option in app.commands[command].params:
            assert option.param_type_name == "argument" or any(
                re.search(rf"[` ]{spelling}\b", manual) for spelling in option.opts
            ), option.opts


def test_help_loads_none_of_the_heavy_libraries():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "svmtune", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rsplit("|", 1)[-1].strip() for line in run.stderr.splitlines()}
    assert "tune" in run.stdout
    assert "click" in imported
    assert not imported & {"numpy", "numba", "sklearn", "scipy", "pandas", "matplotlib"}


def test_a_psi_merit_takes_its_weights_and_no_other_merit_does(svmtune, wine):
    svmtune("tune wine --merit psi4 --theta1 0.1 --omega2 40 -o model.svm")
    assert load("model.svm").merit == Psi(4, theta1=0.1, omega2=40)
    assert "--theta1 belongs to" in svmtune("tune wine --theta1 1", status=2).stderr


@pytest.mark.parametrize("command", ["tune", "train"])
def test_the_matern_kernel_reaches_the_saved_model(svmtune, wine, command):
    svmtune(command, "wine --kernel matern --scale auto -o model")
    model = load("model")
    assert getattr(model, "best_estimator_", model).kernel == "matern"
    predicted = svmtune("predict model wine").stdout.split()
    assert np.mean(np.array(predicted) == wine) > 0.95


@pytest.mark.parametrize(
    ("load_rows", "Tuner"),
    [(load_wine, TunedSVC), (load_diabetes, TunedSVR)],
    ids=["wine", "values"],
)
def test_the_default_job_needs_no_scikit_learn_and_gives_pythons_model(
    write_rows, tmp_path, load_rows, Tuner
):
    X, y = load_rows(return_X_y=True)
    write_rows("rows", X, y + 0.5 * (Tuner is TunedSVR))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "svmtune",
        "tune",
        "rows",
        "-o",
        "rows.svm",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "numba" in done.stderr
    for unused in "sklearn", "scipy.optimize", "numpy.f2py", "pydantic", "matplotlib":
        assert unused not in done.stderr
    X, y = read_data(tmp_path / "rows")
    saved, expected = load(tmp_path / "rows.svm"), Tuner().fit(X, y)
    assert (saved.best_params_, saved.best_score_) == (expected.best_params_, expected.best_score_)
    assert np.array_equal(saved.best_estimator_.dual_coef_, expected.best_estimator_.dual_coef_)


def test_the_other_commands_and_options_need_no_scikit_learn_either(write_rows, tmp_path):
    write_rows("rows", *load_wine(return_X_y=True))
    lines = [
        "tune rows --max-evals 3 --probability --compress --report r.html --scoring f1_macro -o m",
        "train rows --scale auto --test rows --scoring balanced_accuracy -o plain",
        "compress plain rows -o small",
        "inspect small",
        "export plain",
        "predict plain.model rows",
        "libsvm train -b 1 rows",
    ]
    program = f"""
import sys
from svmtune.cli.app import app
for line in {lines!r}:
    assert not app(line.split(), standalone_mode=False), line
    assert "sklearn" not in sys.modules, line
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_summary_says_what_was_chosen_and_what_it_gained(svmtune, facts_of, write_rows):
    X = np.random.default_rng(0).normal(size=(200, 20))
    write_rows("steps", X, (np.abs(X[:, 3]) > 0.7).astype(int))
    gain = facts_of("tune steps -o m")["gain_over_plain"]
    assert gain > 0.15
    said = " ".join(svmtune("inspect m").stdout.split())
    chosen = "Chosen the learned kernel with least squares"
    assert f"{chosen} its accuracy is {100 * gain:.2f} percentage points" in said
    assert "a full search of the plain kernel (--effort standard) may come closer" in said
    assert "Chosen" not in svmtune("tune steps --effort standard").stdout


def test_train_has_an_option_for_every_choice_of_the_race(svmtune, wine):
    assert set(CHOICES) <= {option.name for option in app.commands["train"].params}
    summary = svmtune("train wine --sharpness 1.5 --multi-class ovr --class-weight 2=3").stdout
    for option in "--sharpness 1.5", "--multi-class ovr", "--class-weight 2=3":
        assert f"({option})" in summary


def test_the_summary_names_codes_and_the_columns_that_are_scored(svmtune, facts_of):
    random = np.random.default_rng(0)
    place, size = random.integers(40, size=400), random.normal(size=400)
    y = random.normal(size=40)[place] + size / 4
    rows = (
        f"{90_000 + 7 * code},{x},{value}\n" for code, x, value in zip(place, size, y, strict=True)
    )
    Path("homes.csv").write_text("zip,size,price\n" + "".join(rows))
    summary = svmtune("train homes.csv --kernel learned -o m").stdout
    for said in "numbers: size\n", "numeric codes: zip (40)", "zip: with a score learned":
        assert said in summary
        assert said in svmtune("inspect m").stdout
    assert [column["scored"] for column in facts_of("inspect m")["columns"]] == [True, False, False]
    assert "numbers: zip, size" in svmtune("train homes.csv").stdout
