import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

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


@pytest.mark.parametrize("command", ["tune", "train"])
def test_labels_are_tested_and_reported_as_scikit_learn_scores_them(
    svmtune, facts_of, table, command
):
    table[:80].to_csv("train.csv", index=False)
    table[80:].assign(hot=np.roll(table["hot"][80:], 1)).to_csv("test.csv", index=False)
    names = "f1_micro", "accuracy", "roc_auc", "average_precision"
    line = f"{command} train.csv --target hot --target wet --test test.csv --probability {QUICK}"
    facts = facts_of(line, "-o m.svm --report r.html --scoring", ",".join(names))
    model = load("m.svm")
    X, y = read_data("test.csv", like=model)
    predicted, decisions = model.predict(X), model.decision_function(X)
    assert list(facts["test_scores"].values()) == pytest.approx(
        [
            metrics.f1_score(y, predicted, average="micro"),
            metrics.accuracy_score(y, predicted),
            metrics.roc_auc_score(y, decisions),
            metrics.average_precision_score(y, decisions),
        ]
    )
    hot, wet = facts["test_outputs"]
    assert hot["confusion"]["counts"] == metrics.confusion_matrix(y[:, 0], predicted[:, 0]).tolist()
    assert (wet["name"], wet["confusion"]["labels"]) == ("wet", ["No", "Yes"])
    assert Path("r.html").read_text().count("The ROC curve.") == 2
    assert f"hot: f1 {hot['scores']['f1']:.4g}" in svmtune(line).stdout


@pytest.mark.parametrize("command", ["tune", "train"])
def test_targets_are_tested_and_reported_in_their_own_units(svmtune, facts_of, table, command):
    pd.read_csv("values.csv")[:30].to_csv("test.csv", index=False)
    line = f"{command} values.csv --target wet --target hot --epsilon 0.05 {QUICK}"
    facts = facts_of(line, "--test test.csv -o m.svm")
    X, y = read_data("test.csv", like=load("m.svm"))
    predicted = load("m.svm").predict(X)
    assert facts["test_score"] == pytest.approx(metrics.r2_score(y, predicted))
    errors = [output["errors"]["mean_absolute"] for output in facts["test_outputs"]]
    assert errors == pytest.approx(np.abs(y - predicted).mean(axis=0))
    svmtune(line, "--report r.html")
    assert Path("r.html").read_text().count("The residuals.") == 2


def test_train_repeats_the_model_that_tune_chose(facts_of, table):
    line = "values.csv --target wet --target hot --scale auto -o"
    facts = facts_of("tune", line, "tuned.svm --effort standard --max-evals 3")
    facts_of("train", line, "again.svm", *(f"--{k} {v}" for k, v in facts["params"].items()))
    tuned, again = (facts_of("predict", m, "values.csv") for m in ("tuned.svm", "again.svm"))
    assert (abs(np.subtract(tuned["predictions"], again["predictions"])) < [0.01, 1]).all()


def test_each_targets_contributions_add_up_to_its_prediction(svmtune, table):
    svmtune("train values.csv --target wet --target hot -o m.svm", QUICK)
    found = pd.read_csv(io.StringIO(svmtune("predict m.svm values.csv --explain").stdout))
    for name in "wet", "hot":
        parts = found[[f"{kind}_for_{name}" for kind in ("base", "from_a", "from_b")]]
        np.testing.assert_allclose(parts.sum(axis=1), found[f"prediction_{name}"], atol=1e-6)


def test_a_folder_may_have_several_targets(facts_of, table):
    Path("parts").mkdir()
    table.to_parquet("parts/0.parquet")
    assert facts_of("train parts --target hot --target wet")["labels"] == ["hot", "wet"]


def test_a_model_from_python_numbers_its_outputs(svmtune, table):
    X = table[["a", "b"]]
    save(TunedSVR("linear", max_evals=2).fit(X, X * 2), "m.svm")
    assert svmtune("predict m.svm labels.csv").stdout.startswith("prediction_0,prediction_1")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train labels.csv --target hot --nu 0.5", "--nu cannot be given with several targets"),
        ("tune labels.csv --target hot --tune-threshold", "with several targets"),
        ("convert labels.csv -o out --target hot", "has one target"),
        ("tune labels.csv --target 2", "more than once"),
        ("tune words.csv --target hot", "numbers, or yes and no"),
    ],
)
def test_what_needs_one_target_says_so(svmtune, table, command, message):
    table.assign(hot=["red", "blue"] * 60).to_csv("words.csv", index=False)
    assert message in svmtune(command, "--target wet", status=2).stderr
