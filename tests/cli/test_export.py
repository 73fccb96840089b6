from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris

from svmtune import SVC, load, read_data, save

X, Y = load_iris(return_X_y=True)
SPECIES = np.array(["setosa", "versi color", "virginica"])[Y]


def files():
    return {path.name for path in Path().iterdir()}


def save_from_file(name):
    data = read_data(name)
    save(SVC(scale="auto").fit(*data), "iris.svm", layout=data.layout)


def write_table(second_column):
    rows = zip(X[:, 2], second_column, SPECIES, strict=True)
    lines = ["length,other,species", *(",".join(map(str, row)) for row in rows)]
    Path("iris.csv").write_text("\n".join(lines) + "\n")


def test_only_a_scaled_model_gets_a_range_file(svmtune):
    save(SVC().fit(X, Y), "plain.svm")
    save(SVC(scale="auto").fit(X, Y), "scaled.svm")
    assert "svm-scale" not in svmtune("export plain.svm").stdout
    assert "svm-scale -r scaled.range" in svmtune("export scaled.svm").stdout
    assert files() == {"plain.svm", "plain.model", "scaled.svm", "scaled.model", "scaled.range"}
    assert "no scaling" in svmtune("export plain.svm --range ranges", status=2).stderr


def test_an_unscaled_model_reads_back_with_the_same_decisions(svmtune):
    model = SVC(threshold=0.3).fit(X, Y == 1)
    save(model, "iris.svm")
    svmtune("export iris.svm -o out")
    np.testing.assert_allclose(
        load("out").decision_function(X), model.decision_function(X), atol=1e-12
    )


@pytest.mark.parametrize(
    "labels", [SPECIES, (Y > 0) + 0.5, Y * 2**40], ids=["text", "real", "large"]
)
def test_labels_that_libsvm_cannot_hold_are_numbered(svmtune, labels):
    model = SVC().fit(X, labels)
    save(model, "iris.svm")
    svmtune("export iris.svm")
    names = dict(line.split(" ", 1) for line in Path("iris.labels").read_text().splitlines())
    named = [names[str(number)] for number in load("iris.model").predict(X)]
    assert named == list(map(str, model.predict(X)))


def test_whole_numbers_stay_labels_whatever_their_type(svmtune):
    for labels in Y * 2.0, (Y * 2).astype(str):
        save(SVC().fit(X, labels), "iris.svm")
        svmtune("export iris.svm")
        assert "\nlabel 0 2 4\n" in Path("iris.model").read_text()
        assert "iris.labels" not in files()


def test_a_table_of_numbers_gets_a_list_of_its_features(svmtune):
    write_table(X[:, 3])
    save_from_file("iris.csv")
    svmtune("export iris.svm")
    assert Path("iris.features").read_text() == "1 length\n2 other\n"


@pytest.mark.parametrize(
    ("column", "held"),
    [(["red", "blue", "green"] * 50, "other=red"), ([*X[:100, 3], *["NA"] * 50], "missing")],
    ids=["category", "missing"],
)
def test_an_encoded_column_is_exported_with_the_command_that_encodes_it(svmtune, column, held):
    write_table(column)
    save_from_file("iris.csv")
    assert "svmtune convert TABLE --model iris.svm -o DATA" in svmtune("export iris.svm").stdout
    assert held in Path("iris.features").read_text()
    assert "iris.model (replaced the older file)" in svmtune("export iris.svm").stdout


def test_a_scaled_model_of_a_zero_based_file_is_refused(svmtune):
    dump_svmlight_file(X, Y, "iris", zero_based=True)
    save_from_file("iris")
    assert "counts features from 0" in svmtune("export iris.svm", status=2).stderr


@pytest.mark.parametrize(
    ("model", "rows", "reason"),
    [
        (SVC(kernel="laplacian"), X, "no laplacian kernel"),
        (SVC(scale="quantile"), X, "quantile scaling"),
        (SVC(break_ties=True), X, "break_ties"),
        (SVC(scale="standard"), np.column_stack([X, np.full(len(X), 1e18)]), "feature 5"),
    ],
)
def test_what_libsvm_cannot_express_is_refused_and_nothing_is_written(svmtune, model, rows, reason):
    save(model.fit(rows, Y), "iris.svm")
    assert reason in svmtune("export iris.svm", status=2).stderr
    assert files() == {"iris.svm"}


@pytest.mark.parametrize("options", ["-o iris.svm", "-o same --range same", "--range no/folder"])
def test_a_bad_output_stops_the_export_before_any_file_is_written(svmtune, options):
    save(SVC(scale="auto").fit(X, Y), "iris.svm")
    before = Path("iris.svm").read_bytes()
    svmtune("export iris.svm", options, status=2)
    assert files() == {"iris.svm"}
    assert Path("iris.svm").read_bytes() == before
