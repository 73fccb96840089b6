"""`train --task outliers`, `train --nu`, and what `predict` makes of their models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from svmtune import NuSVC, NuSVR, OneClassSVM, load


@pytest.fixture
def readings(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)).round(3), columns=["heat", "load"])
    frame.to_csv(tmp_path / "readings.csv", index=False)
    (tmp_path / "new.csv").write_text("id,load,heat\na,0.1,0\nb,9,0\nc,0,-8\n")
    return frame


def test_every_column_is_a_feature_and_predict_flags_the_outliers(svmtune, facts_of, readings):
    facts = facts_of("train readings.csv --task outliers --nu 0.1 -g 0.1 -o model.svm")
    assert (facts["task"], facts["features"], facts["target"]) == ("outliers", 2, None)
    assert facts["params"] == {"nu": 0.1, "gamma": 0.1}
    result = svmtune("predict model.svm new.csv")
    assert result.stdout.split() == ["1", "-1", "-1"]
    assert "2 outliers (-1) in 3 rows" in result.stderr

    svmtune("predict model.svm new.csv --keep id --decision-values -o flags.csv")
    table, new = pd.read_csv("flags.csv"), pd.read_csv("new.csv")
    assert list(table) == ["id", "prediction", "decision"]
    expected = OneClassSVM(nu=0.1, gamma=0.1).fit(readings).decision_function(new[list(readings)])
    np.testing.assert_allclose(table["decision"], expected)
    assert "200 rows, 2 features, outliers" in svmtune("inspect model.svm").stdout
    assert "no probabilities" in svmtune("predict model.svm new.csv --probability", status=2).stderr


def test_tune_flags_the_outliers_among_its_own_rows(svmtune):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(0, 5, (15, 6)), rng.normal(size=(285, 6))])
    pd.DataFrame(rows).add_prefix("x").to_csv("mixed.csv", index=False)
    svmtune("tune mixed.csv --task outliers -o model.svm")
    is_flagged = np.array(svmtune("predict model.svm mixed.csv").stdout.split()) == "-1"
    assert is_flagged[:15].sum() >= 13
    assert is_flagged[15:].sum() <= 3


def test_a_libsvm_file_needs_no_labels(svmtune, readings):
    Path("rows").write_text("".join(f"1:{a} 2:{b}\n" for a, b in readings.to_numpy()))
    assert "--task outliers" in svmtune("train rows", status=2).stderr
    assert "nu = 0.2" in svmtune("train rows --task outliers --nu 0.2 -o model.svm").stdout
    assert 30 <= svmtune("predict model.svm rows").stdout.split().count("-1") <= 40


def test_nu_chooses_the_nu_machine_of_either_task(svmtune, readings, wine):
    svmtune("train wine --nu 0.3 --scale auto -o classes.svm")
    svmtune("train readings.csv --nu 0.3 -C 2 -o values.svm --report report.html")
    assert (type(load("classes.svm")), type(load("values.svm"))) == (NuSVC, NuSVR)
    assert (load("values.svm").nu, load("values.svm").C) == (0.3, 2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tune readings.csv --task outliers --cv 3", "--cv cannot be given with --task outliers"),
        ("tune readings.csv --task outliers --contamination 0", "--contamination must be"),
        ("tune readings.csv --contamination 0.1", "belongs to --task outliers"),
        ("train readings.csv --task outliers -C 2", "--C cannot be given with --task outliers"),
        ("train readings.csv --task outliers --target load", "use --drop"),
        ("train readings.csv --task outliers --test new.csv", "--test needs labels"),
        ("train readings.csv --task outliers --class-weight 1=2", "belongs to classification"),
        ("train readings.csv --nu 0.5 --epsilon 1", "--epsilon cannot be given with --nu"),
        ("train wine --nu 2", "--nu must be a number above 0"),
        ("train wine --nu 0.9", "largest feasible nu is 0.8067"),
        ("libsvm train -s 1 -n 0.9 wine", "classes 1 and 2 differ"),
    ],
)
def test_options_that_do_not_apply_are_refused(svmtune, readings, wine, command, message):
    assert message in svmtune(command, status=2).stderr
