from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_digits, make_classification

from svmtune import TunedSVC, load, read_data


@pytest.fixture
def uneven(write_rows):
    """Two classes, of which the first is rare, as the files `train` and `test`."""
    X, y = make_classification(300, 6, weights=[0.25], flip_y=0.1, random_state=0)

    def write(labels=(0, 1)):
        named = np.array(labels)[y]
        write_rows("train", X[:200], named[:200])
        write_rows("test", X[200:], named[200:])
        return X[200:], named[200:]

    return write


@pytest.mark.parametrize(("labels", "positive"), [((-1, 1), 1), ((1, 2), 1), ((2, 4), 4)])
def test_test_scores_are_scikit_learns_with_the_positive_class_named(
    svmtune, facts_of, uneven, labels, positive
):
    X, y = uneven(labels)
    command = "tune train --test test --scoring f1,roc_auc,neg_log_loss --probability -o m"
    facts, model = facts_of(command), load("m")
    assert facts["test_scores"] == pytest.approx(
        {
            "f1": metrics.f1_score(y, model.predict(X), pos_label=positive),
            "roc_auc": metrics.roc_auc_score(y, model.decision_function(X)),
            "neg_log_loss": -metrics.log_loss(y, model.predict_proba(X)),
        }
    )
    assert facts["test_score"] == facts["test_scores"]["f1"]
    assert facts["cv_score"] == facts["cv_scores"]["f1"] == model.best_score_
    majority = np.full(len(y), labels[1])
    assert facts["test_baseline"] == metrics.f1_score(y, majority, pos_label=positive)
    assert f"f1 of class {positive}: {facts['test_score']:.4g} on" in svmtune(command).stdout


def test_the_confusion_matrix_has_true_classes_down_the_side(svmtune, facts_of, uneven):
    X, y = uneven()
    facts = facts_of("train train --test test -o m")
    counts = metrics.confusion_matrix(y, load("m").predict(X))
    assert counts[0, 1] != counts[1, 0]
    assert facts["test_confusion"]["counts"] == counts.tolist()
    lines = [line.split() for line in svmtune("train train --test test").stdout.splitlines()]
    assert ["0", *map(str, counts[0]), f"{counts[0, 0] / counts[0].sum():.1%}"] in lines


def test_a_test_file_may_lack_classes_and_have_new_ones(svmtune, facts_of):
    Path("train").write_text("a 1:0\na 1:1\nb 1:8\nb 1:9\n")
    Path("test").write_text("a 1:0\nc 1:9\n")
    facts = facts_of("train train --test test --scoring accuracy,roc_auc,f1")
    assert facts["test_confusion"] == {
        "labels": ["a", "b", "c"],
        "counts": [[1, 0], [0, 0], [0, 1]],
        "recall": [1, None, 0],
    }
    assert facts["test_scores"] == {"accuracy": 0.5, "roc_auc": None, "f1": None}
    assert "f1 of class b: undefined" in svmtune("train train --test test --scoring f1").stdout


def test_many_classes_leave_the_summary_short(svmtune, write_rows):
    X, y = load_digits(return_X_y=True)
    write_rows("train", X[:200], y[:200])
    write_rows("test", X[200:400], y[200:400])
    summary = svmtune("train train --test test").stdout
    assert "Lowest recall" in summary
    assert len(summary.splitlines()) <= 10


def test_testing_on_the_training_rows_is_warned_of(svmtune, uneven):
    uneven()
    assert "are the training rows" in svmtune("train train --test train").stderr
    assert svmtune("train train --test test").stderr == ""


def test_the_nested_score_is_the_librarys(svmtune, facts_of, uneven):
    uneven()
    nested = TunedSVC(cv=3, max_evals=4).nested_score(*read_data("train"))
    command = "tune train --cv 3 --max-evals 4"
    facts = facts_of(command, "--nested")
    assert (facts["nested_score"], facts["nested_params"]) == (nested.score, nested.params)
    assert f"Nested score     accuracy {nested.score:.2%}" in svmtune(command, "--nested").stdout


def test_the_estimate_is_the_headline_and_the_librarys(svmtune, facts_of, uneven):
    uneven()
    found = TunedSVC(cv=3, max_evals=4).fit(*read_data("train")).estimate_
    command = "tune train --cv 3 --max-evals 4"
    assert facts_of(command)["estimate"] == vars(found)
    summary = svmtune(command).stdout
    assert f"Expected score   accuracy {found.score:.2%} on new rows" in summary
    assert f"{found.low:.2%} to {found.high:.2%}" in summary
    assert "add --nested" not in summary
    assert "add --nested" in svmtune("tune train --cv 2 --max-evals 2 --scoring jaccard").stdout


def test_a_search_on_subsamples_says_so_and_how_to_stop_it(svmtune, facts_of, uneven):
    uneven()
    small, whole = facts_of("tune train --subsample 100")["search_rows"]
    assert small < whole == 200
    said = f"samples of {small} and then 200 rows (--subsample none"
    assert said in svmtune("tune train --subsample 100").stdout
    assert "--subsample" not in svmtune("tune train --subsample none").stdout


def test_a_tuned_threshold_can_be_given_to_train(svmtune, facts_of, uneven):
    X, _ = uneven()
    tuned = facts_of("tune train --scoring balanced_accuracy --tune-threshold -o tuned")
    assert tuned["threshold"] != 0
    flags = [f"--{name}={value}" for name, value in tuned["best_params"].items()]
    svmtune("train train --scale auto -o plain", f"--threshold={tuned['threshold']}", *flags)
    values = [load(name).decision_function(X) for name in ("plain", "tuned")]
    np.testing.assert_allclose(*values, atol=0.01)


def test_the_start_is_tried_first(facts_of, wine):
    facts = facts_of("tune wine --start C=2^3,gamma=0.25 --max-evals 1")
    assert facts["best_params"] == {"C": 8, "gamma": 0.25}


def test_diagnostics_are_told_in_flags_and_kept_in_the_model(svmtune, facts_of, uneven):
    uneven()
    advice = "--class-weight balanced"
    assert advice in svmtune("tune train -C 1e-6 -o m").stderr
    assert advice in " ".join(svmtune("inspect m").stdout.split())
    assert "constant_predictor" in [note["code"] for note in facts_of("inspect m")["diagnostics"]]


def test_a_thorough_search_shows_the_features_that_it_favours(svmtune, facts_of, write_rows):
    X = np.random.default_rng(0).normal(size=(150, 30))
    write_rows("noisy", X, np.abs(X[:, 4]) > 0.7)
    facts = facts_of("tune noisy --effort thorough --cv 3 -o m")
    assert facts["kernel"] == facts["best_params"]["kernel"] == "learned"
    first = max(facts["feature_importances"], key=lambda entry: entry["importance"])
    assert first["name"] == "feature 5"
    assert "Matters most     feature 5 (" in svmtune("inspect m").stdout
    weights = facts_of("train noisy --sharpness 1")["feature_weights"]
    assert max(weights, key=lambda entry: entry["weight"])["name"] == "feature 5"


def test_folds_in_time_order_show_what_shuffled_ones_hide(svmtune, facts_of, write_rows):
    days = np.arange(200.0)
    write_rows("series", days[:, None] + 1, np.sin(days / 6))
    assert "--time-order" in svmtune("tune series").stderr
    assert (
        facts_of("tune series")["cv_score"] > 0.9 > facts_of("tune series --time-order")["cv_score"]
    )


def test_the_permutation_test_is_the_librarys(svmtune, facts_of, uneven):
    uneven()
    found = TunedSVC(max_evals=2).permutation_test(*read_data("train"), n_permutations=3)
    command = "tune train --max-evals 2 --permutations 3"
    facts = facts_of(command)
    assert facts["permutation_test"]["null_scores"] == found.null_scores.tolist()
    assert facts["permutation_test"]["score"] == facts["cv_score"]
    assert f"p = {found.pvalue:.3g}, from 3 permutations" in svmtune(command).stdout
    assert "at least 1" in svmtune("tune train --permutations 0", status=2).stderr
