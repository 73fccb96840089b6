import io

import numpy as np
import pandas as pd
import pytest

from svmtune import TunedSVR, load, read_data, save

QUICK = "--kernel rbf --C 8 --gamma 0.3"


@pytest.fixture
def table(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 120))
    frame = pd.DataFrame({"a": a, "wet": np.where(a > 0, "Yes", "No"), "b": b, "hot": 1 * (b > 0)})
    frame.to_csv(tmp_path / "labels.csv", index=False)
    frame.assign(wet=a + b, hot=100 * b).to_csv(tmp_path / "values.csv", index=False)
    return frame


def test_targets_come_in_the_order_given_and_a_row_needs_them_all(table):
    table.loc[3, "wet"] = None
    rows = read_data(table, ["hot", "wet"])
    expected = np.c_[table["hot"], table["wet"] == "Yes"]
    np.testing.assert_array_equal(rows.y, np.delete(expected, 3, axis=0))
    assert (rows.feature_names, rows.n_skipped) == (("a", "b"), 1)
    later = read_data(table[["hot", "b", "a", "wet"]], like=rows)
    assert later.X.shape[0] == 120
    np.testing.assert_array_equal(later.labelled().y, rows.y)
    renamed = read_data(table.rename(columns={"hot": "warm"}), ["warm", "wet"], like=rows)
    np.testing.assert_array_equal(renamed.labelled().y, rows.y)
    assert read_data(table.drop(columns="hot"), like=rows).y is None


def test_labels_go_through_tune_predict_and_inspect(svmtune, facts_of, table):
    summary = svmtune("tune labels.csv --target hot --target wet --probability -o m.svm", QUICK)
    assert "2 labels" in summary.stdout
    facts = facts_of("inspect m.svm")
    assert (facts["target"], facts["outputs"], facts["threshold"]) == (["hot", "wet"], 2, None)
    assert "hot, wet" in svmtune("inspect m.svm").stdout
    result = svmtune("predict m.svm labels.csv --probability --keep a")
    found = pd.read_csv(io.StringIO(result.stdout))
    kinds = "prediction", "probability"
    assert list(found) == ["a", *(f"{kind}_{name}" for kind in kinds for name in ("hot", "wet"))]
    assert (found["prediction_wet"] == table["wet"]).mean() > 0.95
    assert (found["prediction_hot"] == table["hot"]).mean() > 0.95
    np.testing.assert_allclose(found.iloc[:, 3:], load("m.svm").predict_proba(table[["a", "b"]]))
    assert "F1_micro" in result.stderr
    table[:0].to_csv("none.csv", index=False)
    assert svmtune("predict m.svm none.csv").stdout.split() == ["prediction_hot,prediction_wet"]


def test_numbers_are_a_regression(svmtune, facts_of, table):
    facts = facts_of("tune values.csv --target wet --target hot --epsilon 0.05 -o m.svm", QUICK)
    assert (facts["task"], facts["scoring"]) == ("regression", "r2")
    found = facts_of("predict m.svm values.csv")
    assert found["score"] > 0.95
    np.testing.assert_allclose(found["predictions"], load("m.svm").predict(table[["a", "b"]]))


def test_a_model_from_python_numbers_its_outputs(svmtune, table):
    X = table[["a", "b"]]
    save(TunedSVR("linear", max_evals=2).fit(X, X * 2), "m.svm")
    assert svmtune("predict m.svm labels.csv").stdout.startswith("prediction_0,prediction_1")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train labels.csv --target hot", "Only tune"),
        ("convert labels.csv -o out --target hot", "has one target"),
        ("tune labels.csv --target 2", "more than once"),
        ("tune labels.csv --target hot --test labels.csv", "--test needs one target"),
        ("tune labels.csv --target hot --report r.html", "--report needs one target"),
        ("tune words.csv --target hot", "numbers, or yes and no"),
    ],
)
def test_what_needs_one_target_says_so(svmtune, table, command, message):
    table.assign(hot=["red", "blue"] * 60).to_csv("words.csv", index=False)
    assert message in svmtune(command, "--target wet", status=2).stderr
