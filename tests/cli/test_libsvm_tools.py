"""LIBSVM's own programs and svmtune, each on the other's files."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

from svmtune import SVC, SVR, compress, load, read_data, save

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["svm-train", "svm-predict", "svm-scale", "svm-grid"])),
    reason="needs LIBSVM's programs: apt-get install libsvm-tools",
)

TASKS = {"two": "-s 0", "several": "-s 0", "values": "-s 3"}
KERNELS = ["-t 0", "-t 1 -d 2 -r 1", "-t 2", "-t 3 -g 0.05"]
NUMBER = r"-?\d+\.?\d*(?:e[+-]\d+)?"


def run(command):
    done = subprocess.run(shlex.split(command), capture_output=True, text=True, check=True)
    return done.stdout


def write(name, X, y, first_index=1):
    dump_svmlight_file(X, y, name, zero_based=first_index == 0)


def numbers_in(text):
    return np.array(re.findall(NUMBER, text), float)


def predictions(name):
    return np.loadtxt(name, comments="labels")


def sample(task, n_rows, seed):
    """Classes that overlap, so that votes tie, and whose labels do not appear in sorted order."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).round(3)
    if task == "values":
        return X, np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n_rows)
    labels = np.array([-1, 1] if task == "two" else [7, -2, 30, 0])
    places = (X[:, : len(labels)] + rng.normal(size=(n_rows, len(labels)))).argmax(axis=1)
    places[: len(labels)] = range(len(labels))
    return X, labels[places]


def awkward(X, seed):
    """Columns far from zero, tiny, constant, empty, mostly empty and two-valued."""
    rng, n_rows = np.random.default_rng(seed), len(X)
    rare = rng.uniform(10, 90, n_rows) * (rng.random(n_rows) < 0.1)
    others = [np.full(n_rows, 42.0), np.zeros(n_rows), rare, 3 + 5 * (X[:, 0] > 0)]
    return np.column_stack([X * [1, 1e3, 1e-4, 1] + [1e6, 0, 0, -5], *others])


@pytest.fixture(params=TASKS)
def task(request, svmtune):
    """Writes the files `train` and `test`."""
    write("train", *sample(request.param, 120, seed=0))
    write("test", *sample(request.param, 400, seed=1))
    return request.param


def follow(instructions):
    """Runs the commands that `export` printed, on the file `test`."""
    for command in re.findall(r"svm-.*", instructions.replace("DATA", "test")):
        command, _, target = command.partition(" > ")
        output = run(command)
        if target:
            Path(target).write_text(output)
    return predictions("PREDICTIONS")


@pytest.mark.parametrize("kernel", KERNELS)
def test_their_model_gives_their_predictions_even_after_saving(svmtune, task, kernel):
    run(f"svm-train {TASKS[task]} {kernel} train")
    run("svm-predict test train.model theirs")
    save(load("train.model"), "saved.svm")
    for model in "train.model", "saved.svm":
        svmtune(f"predict {model} test -o ours")
        np.testing.assert_allclose(predictions("ours"), predictions("theirs"), rtol=0, atol=1e-10)


BY_NU = [("two", "-s 1"), ("several", "-s 1"), ("two", "-s 2"), ("values", "-s 4")]
by_nu = pytest.mark.parametrize(("task", "kind"), BY_NU, indirect=["task"])


def as_precomputed():
    """Rewrites both files with a Gaussian kernel's values, and the training rows out of order."""
    (X, y), (X_test, y_test) = (load_svmlight_file(name) for name in ("train", "test"))
    order = np.random.default_rng(0).permutation(len(y))
    write("train", np.c_[order + 1, rbf_kernel(X[order], X)], y[order], first_index=0)
    write("test", np.c_[np.ones(len(y_test)), rbf_kernel(X_test, X)], y_test, first_index=0)


@by_nu
@pytest.mark.parametrize("kernel", ["-t 0", "-t 2", "-t 4"])
def test_nu_and_one_class_models_are_read_saved_and_written_back(svmtune, task, kind, kernel):
    if kernel == "-t 4":
        as_precomputed()
    run(f"svm-train {kind} {kernel} train")
    said = run("svm-predict test train.model theirs")
    save(load("train.model"), "saved.svm")
    svmtune("predict saved.svm test -o ours")
    assert said.endswith(svmtune("libsvm predict test train.model stand-in").stdout)
    again = follow(svmtune("export saved.svm").stdout)
    for ours in predictions("ours"), predictions("stand-in"), again:
        np.testing.assert_allclose(ours, predictions("theirs"), rtol=0, atol=1e-10)


@pytest.mark.parametrize(("task", "kind"), [*BY_NU, ("several", "-s 0")], indirect=["task"])
@pytest.mark.parametrize("kernel", ["-t 2", "-t 4"])
def test_train_takes_nu_and_precomputed_kernels(svmtune, task, kind, kernel):
    if kernel == "-t 4":
        as_precomputed()
    assert_trains_as_svm_train_does(svmtune, f"{kind} {kernel} -n 0.61 -c 2")


@by_nu
def test_svm_predict_gives_the_predictions_of_our_nu_models(svmtune, task, kind):
    chosen = "--task outliers" if kind == "-s 2" else ""
    svmtune(f"train train {chosen} --nu 0.6 --scale standard -o ours.svm")
    svmtune("predict ours.svm test -o ours")
    theirs = follow(svmtune("export ours.svm").stdout)
    np.testing.assert_allclose(theirs, predictions("ours"), rtol=0, atol=1e-4)
    assert re.match("svm_type (nu_sv|one_class)", Path("ours.model").read_text())


@pytest.mark.parametrize(
    ("task", "flags"),
    [("two", "-s 1 -t 4"), ("two", "-s 2"), ("values", "-s 4")],
    indirect=["task"],
)
def test_leave_one_out_takes_nu_too(svmtune, task, flags):
    write("train", *sample(task, 30, seed=0))
    if "-t 4" in flags:
        as_precomputed()
    flags = f"{flags} -n 0.41 -q -e 1e-6 -v 30 train"
    printed, said = svmtune(f"libsvm train {flags}").stdout, run(f"svm-train {flags}")
    assert re.sub(NUMBER, "#", printed) == re.sub(NUMBER, "#", said)
    np.testing.assert_allclose(numbers_in(printed), numbers_in(said), rtol=1e-4)


@pytest.mark.parametrize("task", ["two"], indirect=True)
def test_grid_resumes_from_the_file_of_grid_py(svmtune, task):
    flags = "-log2g 0,-2,-2 -v 3 -gnuplot null"
    run(f"svm-grid -svmtrain {shutil.which('svm-train')} {flags} -log2c -1,1,2 train")
    theirs = Path("train.out").read_text().splitlines()
    printed = svmtune(f"libsvm grid --exhaustive {flags} -log2c 1,3,2 -resume train").stdout
    assert (printed.count("[resumed]"), printed.count("[local]")) == (2, 2)
    ours = Path("train.out").read_text().splitlines()
    assert len(ours) == 6
    assert set(theirs) < set(ours)


@pytest.mark.parametrize("task", ["several"], indirect=True)
def test_tied_votes_go_to_the_label_that_their_file_names_first(task):
    run("svm-train -c 100 train")
    run("svm-predict test train.model theirs")
    model = load("train.model")
    X = read_data("test", like=model).X
    votes = np.sort(model.decision_function(X).round(), axis=1)
    is_tied = votes[:, -1] == votes[:, -2]
    assert is_tied.sum() >= 10
    assert model.classes_.tolist() == [7, -2, 30, 0]
    np.testing.assert_array_equal(model.predict(X)[is_tied], predictions("theirs")[is_tied])


@pytest.mark.parametrize("first_index", [0, 1])
def test_features_beyond_the_support_vectors_count_as_they_do_there(svmtune, task, first_index):
    X, y = sample(task, 400, seed=1)
    write("train", *sample(task, 120, seed=0), first_index)
    write("wide", np.column_stack([X, X[::-1]]), y, first_index)
    run(f"svm-train {TASKS[task]} train")
    run("svm-predict wide train.model theirs")
    save(load("train.model"), "saved.svm")
    assert not np.allclose(load("saved.svm").predict(X), predictions("theirs"))
    for command in "predict saved.svm wide -o ours", "libsvm predict wide train.model ours":
        assert "warning" not in svmtune(command).stderr
        np.testing.assert_allclose(predictions("ours"), predictions("theirs"), rtol=0, atol=1e-10)


@pytest.mark.parametrize("kernel", ["-t 0", "-t 2"])
def test_coefficients_need_not_sum_to_zero(svmtune, task, kernel):
    run(f"svm-train {TASKS[task]} {kernel} train")
    header, vectors = Path("train.model").read_text().split("SV\n")
    Path("edited").write_text(header + "SV\n" + re.sub(r"(?m)\A\S+|^\S+(?=.*\n\Z)", "3", vectors))
    run("svm-predict test edited theirs")
    svmtune("predict edited test -o ours")
    np.testing.assert_allclose(predictions("ours"), predictions("theirs"), rtol=0, atol=1e-10)
    again = follow(svmtune("export edited -o again").stdout)
    np.testing.assert_allclose(again, predictions("theirs"), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("task", "flags"), [("several", "-w7 0"), ("values", "-s 3 -p 100")], indirect=["task"]
)
def test_an_unweighted_class_and_a_model_without_vectors_are_read(svmtune, task, flags):
    run(f"svm-train {flags} train")
    run("svm-predict test train.model theirs")
    svmtune("predict train.model test -o ours")
    np.testing.assert_allclose(predictions("ours"), predictions("theirs"), rtol=0, atol=1e-10)


@pytest.mark.parametrize("probability", [0, 1])
def test_predict_prints_and_writes_what_svm_predict_does(svmtune, task, probability):
    run(f"svm-train {TASKS[task]} -b 1 train")
    said = run(f"svm-predict -b {probability} test train.model theirs")
    printed = svmtune(f"libsvm predict -b {probability} test train.model ours").stdout
    ours, theirs = predictions("ours"), predictions("theirs")
    if task == "several" and probability:  # Their coupling of the pairs is approximate.
        np.testing.assert_allclose(ours[:, 1:], theirs[:, 1:], atol=5e-3)
        assert Path("ours").read_text().startswith("labels 7 -2 30 0\n")
        return
    assert printed
    assert said.endswith(printed)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)
    assert task == "values" or Path("ours").read_text() == Path("theirs").read_text()


@pytest.mark.parametrize("flags", [*KERNELS, "-c 4 -g 0 -h 0 -m 50 -p 0.3 -w-1 5 -w7 2 -w7 1.5"])
def test_train_finds_the_model_that_svm_train_does(svmtune, task, flags):
    assert_trains_as_svm_train_does(svmtune, f"{TASKS[task]} {flags}")


def assert_trains_as_svm_train_does(svmtune, flags):
    flags = f"{flags} -e 1e-7"
    said = run(f"svm-train {flags} train theirs.model")
    printed = svmtune(f"libsvm train {flags} train").stdout
    for name in "theirs", "train":
        run(f"svm-predict test {name}.model {name}.said")
    np.testing.assert_allclose(predictions("train.said"), predictions("theirs.said"), atol=1e-3)

    headers = [Path(f"{name}.model").read_text().split("SV")[0] for name in ("train", "theirs")]
    figures = [
        re.findall(r"(?m)^(?:nu|C|epsilon|obj|nSV|Total).*", text) for text in (printed, said)
    ]
    for ours, theirs in headers, map("\n".join, figures):
        assert re.sub(NUMBER, "#", ours) == re.sub(NUMBER, "#", theirs)
        np.testing.assert_allclose(numbers_in(ours), numbers_in(theirs), rtol=1e-4, atol=1e-3)


def test_leave_one_out_prints_the_figures_that_svm_train_does(svmtune, task):
    flags = f"{TASKS[task]} -q -e 1e-6 -v 120 train"
    printed, said = svmtune(f"libsvm train {flags}").stdout, run(f"svm-train {flags}")
    assert re.sub(NUMBER, "#", printed) == re.sub(NUMBER, "#", said)
    np.testing.assert_allclose(numbers_in(printed), numbers_in(said), rtol=1e-4)


def test_svm_predict_takes_the_probabilities_that_train_adds(svmtune, task):
    svmtune(f"libsvm train {TASKS[task]} -b 1 train")
    run(f"svm-train {TASKS[task]} -b 1 train theirs.model")
    said = [run(f"svm-predict -b 1 test {name}.model {name}.said") for name in ("train", "theirs")]
    # The folds differ, so the two calibrations agree only roughly.
    if task == "values":
        ours, theirs = (float(re.search(f"sigma=({NUMBER})", text)[1]) for text in said)
        assert ours == pytest.approx(theirs, rel=0.15)
    else:
        assert np.abs(predictions("train.said") - predictions("theirs.said"))[:, 1:].mean() < 0.05


@pytest.mark.parametrize("task", ["two"], indirect=True)
@pytest.mark.parametrize("ranges", ["-log2c -1,3,4 -log2g 0,-2,-2", "-log2c 0,1,0.5 -log2g null"])
def test_grid_prints_and_writes_what_grid_py_does(svmtune, task, ranges):
    flags = f"{ranges} -v 120 -gnuplot null"
    said = run(f"svm-grid -svmtrain {shutil.which('svm-train')} {flags} -out theirs train")
    printed = svmtune(f"libsvm grid --exhaustive {flags} train").stdout
    assert re.sub(NUMBER, "#", printed) == re.sub(NUMBER, "#", said)
    assert printed.splitlines()[-1] == said.splitlines()[-1]
    ours, theirs = (Path(name).read_text().splitlines() for name in ("train.out", "theirs"))
    assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize(
    "params",
    [
        {"scale": "auto"},
        {"scale": "standard", "kernel": "poly", "coef0": 1.0},
        {"scale": "range", "kernel": "linear"},
        {"scale": "auto", "kernel": "sigmoid", "gamma": 0.02},
        {"scale": None, "gamma": 1e-6},
    ],
    ids=str,
)
def test_svm_scale_and_svm_predict_give_our_predictions(svmtune, task, params):
    (X, y), (X_test, y_test) = sample(task, 120, seed=0), sample(task, 400, seed=1)
    X, X_test = awkward(X, seed=2), awkward(X_test, seed=3)
    X_test[:50, 4:6] += 1  # What was constant in training need not stay so.
    write("test", X_test, y_test)
    model = (SVR if task == "values" else SVC)(**params).fit(X, y)
    save(model, "tuned.svm")
    theirs = follow(svmtune("export tuned.svm").stdout)
    assert len(np.unique(theirs)) > 1
    np.testing.assert_allclose(theirs, model.predict(X_test), rtol=0, atol=1e-4)


@pytest.mark.parametrize("task", ["two", "several"], indirect=True)
def test_a_tuned_model_goes_from_file_to_svm_predict(svmtune, task):
    svmtune("tune train --effort standard --max-evals 4 -o tuned.svm")
    svmtune("predict tuned.svm test -o ours")
    np.testing.assert_array_equal(follow(svmtune("export tuned.svm").stdout), predictions("ours"))


@pytest.mark.parametrize(
    ("task", "tolerance"), [("two", 1e-5), ("several", 5e-3)], indirect=["task"]
)
def test_svm_predict_gives_our_probabilities(svmtune, task, tolerance):
    model = SVC(probability=True, scale="auto").fit(*read_data("train"))
    save(model, "tuned.svm")
    theirs = follow(svmtune("export tuned.svm").stdout)[:, 1:]
    labels = numbers_in(Path("PREDICTIONS").read_text().splitlines()[0])
    ours = model.predict_proba(read_data("test").X)
    np.testing.assert_allclose(theirs[:, labels.argsort()], ours, rtol=0, atol=tolerance)


@pytest.mark.parametrize("task", ["several"], indirect=True)
def test_an_unscaled_model_keeps_index_zero(svmtune, task):
    write("train", *sample(task, 120, seed=0), first_index=0)
    write("test", *sample(task, 400, seed=1), first_index=0)
    svmtune("train train -o tuned.svm")
    svmtune("predict tuned.svm test -o ours")
    np.testing.assert_array_equal(follow(svmtune("export tuned.svm").stdout), predictions("ours"))


@pytest.mark.parametrize("task", ["two"], indirect=True)
def test_the_range_file_follows_feature_weights_even_of_zero(svmtune, task):
    X, y = sample(task, 120, seed=0)
    write("test", X + 3, y)
    model = SVC(scale="standard", sharpness=1.0).fit(X + 3, y)
    model.feature_weights_[2] = 0
    save(model, "tuned.svm")
    ours = load("tuned.svm").predict(X + 3)
    np.testing.assert_array_equal(follow(svmtune("export tuned.svm").stdout), ours)
    assert " 3:" not in Path("test.scaled").read_text()


def test_cross_validation_with_probabilities_takes_the_most_probable_class(svmtune):
    rng = np.random.default_rng(0)
    write("train", rng.normal(size=(200, 4)), np.where(np.arange(200) < 29, 1, -1))
    flags = "-q -v 5 -b 1 -w1 10 train"
    printed, said = svmtune(f"libsvm train {flags}").stdout, run(f"svm-train {flags}")
    assert printed == said == "Cross Validation Accuracy = 85.5%\n"


@pytest.mark.parametrize("sizes", [(40, 1), (40, 40, 1), (40, 1, 1)])
@pytest.mark.parametrize("kind", ["-s 0", "-s 1 -n 0.02"])
def test_a_class_of_one_row_gets_probabilities(svmtune, sizes, kind):
    y = np.arange(len(sizes)).repeat(sizes)
    write("train", np.random.default_rng(0).normal(size=(len(y), 2)) + 6 * y[:, None], y)
    run(f"svm-train {kind} -b 1 train their.model")
    svmtune(f"libsvm train {kind} -b 1 train our.model")
    run("svm-predict -b 1 train their.model theirs")
    run("svm-predict -b 1 train our.model ours")
    is_common = np.array(sizes)[y] > 1
    ours, theirs = predictions("ours")[is_common], predictions("theirs")[is_common]
    np.testing.assert_allclose(ours, theirs, atol=0.15)


@pytest.mark.parametrize("task", ["two"], indirect=True)
@pytest.mark.parametrize(
    "flags", ["-n 0 -p -1 -d -2", "-s 1 -c 0 -n 0.61", "-t 0 -g -1 -n 2", "-s 3 -n 0 -w1 0"]
)
def test_a_flag_that_the_model_does_not_use_may_be_any_number(svmtune, task, flags):
    assert_trains_as_svm_train_does(svmtune, flags)


@pytest.mark.parametrize("task", ["two"], indirect=True)
@pytest.mark.parametrize("kernel", ["-t 0", "-t 2"])
def test_a_one_class_model_with_an_infinite_rho_flags_every_row(svmtune, task, kernel):
    run(f"svm-train -s 2 -n 1 {kernel} train")
    assert "rho inf" in Path("train.model").read_text()
    said = run("svm-predict test train.model theirs")
    assert svmtune("libsvm predict test train.model ours").stdout == said
    save(load("train.model"), "saved.svm")
    assert svmtune("predict saved.svm test").stdout == "-1\n" * 400
    assert Path("ours").read_text() == Path("theirs").read_text()


@pytest.mark.parametrize("task", ["several"], indirect=True)
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
@pytest.mark.parametrize("size", [None, 12])
def test_classes_against_the_rest_and_shared_vectors_become_pairs(
    svmtune, task, size, scheme, probability
):
    (X, y), (X_test, _) = read_data("train"), read_data("test")
    model = SVC(multi_class=scheme, probability=probability).fit(X, y)
    save(model := compress(model, X, max_vectors=size) if size else model, "m.svm")
    found = follow(svmtune("export m.svm").stdout)
    if probability:
        np.testing.assert_allclose(found[:, 1:], model.predict_proba(X_test), atol=0.005)
    else:
        np.testing.assert_array_equal(found, model.predict(X_test))
