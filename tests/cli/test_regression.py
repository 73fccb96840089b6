import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_friedman1

from svmtune import load
from svmtune.cli.inputs import choose_task

AGES = np.random.default_rng(0).normal(40, 6, 300).round().astype(int)


@pytest.fixture
def curved(write_rows):
    X, y = make_friedman1(200, 5, noise=0.5, random_state=0)
    write_rows("train", X[:150], y[:150])
    write_rows("test", X[150:], y[150:])
    return X[150:], y[150:]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([0.5, 1.0, 1.5] * 20, "regression"),
        (AGES, "regression"),
        (list(range(60)) * 5, "regression"),
        ([0.5, 1.5] * 20, "classification"),
        ([3, 4, 5, 6, 7, 8] * 20 + [9], "classification"),
        (list(range(26)) * 5, "classification"),
        ([f"word {number}" for number in range(60)], "classification"),
    ],
)
def test_a_target_is_a_quantity_only_if_it_is_plainly_continuous(y, task):
    assert choose_task("auto", np.array(y)) == task


def test_a_continuous_target_is_regressed_and_the_summary_says_so(svmtune, facts_of, curved):
    X, y = curved
    facts = facts_of("tune train --test test -o m")
    predicted = load("m").predict(X)
    assert facts["test_score"] == pytest.approx(metrics.r2_score(y, predicted))
    assert facts["test_errors"] == pytest.approx(
        {
            "root_mean_squared": metrics.root_mean_squared_error(y, predicted),
            "mean_absolute": metrics.mean_absolute_error(y, predicted),
            "largest": metrics.max_error(y, predicted),
        }
    )
    summary = svmtune("tune train --test test").stdout
    assert "regression, as the target is continuous" in summary
    assert f"mean absolute {facts['test_errors']['mean_absolute']:.4g}" in summary


def test_the_task_can_be_overridden(svmtune, facts_of, wine, curved):
    assert facts_of("train wine --task regression")["task"] == "regression"
    assert "continuous" in svmtune("train train --task classification", status=2).stderr


def test_epsilon_is_fixed_or_searched_as_given(facts_of, curved):
    assert facts_of("train train --epsilon 0")["params"]["epsilon"] == 0
    assert 2 <= facts_of("tune train --epsilon 2:8")["best_params"]["epsilon"] <= 8


def test_predicted_values_read_back_exactly(svmtune, facts_of, curved):
    svmtune("train train -o m")
    printed = svmtune("predict m test")
    assert list(map(float, printed.stdout.split())) == facts_of("predict m test")["predictions"]
    assert printed.stderr.startswith("R2 ")
    assert "regression" in svmtune("predict m test --probability", status=2).stderr
