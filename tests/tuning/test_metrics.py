import numpy as np
import pytest
from sklearn import metrics as theirs

from svmtune.estimators.base_search import replayed
from svmtune.training.classes import Classification
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression
from svmtune.tuning import metrics
from svmtune.tuning.metrics import best_threshold

ROWS = 60


def labelled(classes, seed):
    """Unequal classes and weights, and decision values with ties."""
    rng, count = np.random.default_rng(seed), len(classes)
    y = np.r_[np.arange(count), rng.choice(count, ROWS - count, p=rng.dirichlet([2] * count))]
    task = Classification(y, rng.uniform(0.1, 3, ROWS), np.array(classes))
    decisions = rng.normal(size=(ROWS, count * (count - 1) // 2)).round(1) + y[:, None] - 0.5
    return Predictions(task, task.predict(decisions), decisions)


def numeric(seed):
    rng = np.random.default_rng(seed)
    y, errors = rng.normal(5, 2, ROWS), rng.normal(size=ROWS)
    return Predictions(Regression(y, rng.uniform(0.1, 3, ROWS)), y + errors, (y + errors)[:, None])


def scikit_learns(name, held_out):
    return replayed(theirs.get_scorer(name))(held_out)


@pytest.mark.parametrize("classes", [[0, 1], [-1, 1], [1, 2], [False, True]], ids=str)
@pytest.mark.parametrize("name", [*metrics.FOR_CLASSES, *metrics.FOR_TWO_CLASSES])
def test_scores_of_two_classes_are_scikit_learns(name, classes):
    metric = (metrics.FOR_CLASSES | metrics.FOR_TWO_CLASSES)[name]
    held_out = labelled(classes, 0)
    for each in held_out, held_out.above(99), held_out.above(-99):
        assert metric(each) == pytest.approx(scikit_learns(name, each), abs=1e-12)


@pytest.mark.parametrize("name", metrics.FOR_CLASSES)
def test_scores_of_many_classes_are_scikit_learns(name):
    for seed in range(4):
        held_out = labelled(list("abcd"), seed)
        assert metrics.FOR_CLASSES[name](held_out) == pytest.approx(
            scikit_learns(name, held_out), abs=1e-12
        )


@pytest.mark.parametrize("name", metrics.FOR_NUMBERS)
def test_scores_of_numbers_are_scikit_learns(name):
    varied = numeric(0)
    constant = Predictions(Regression(np.ones(ROWS), varied.task.weights), varied.predicted, None)
    for held_out in varied, constant:
        assert metrics.FOR_NUMBERS[name](held_out) == pytest.approx(
            scikit_learns(name, held_out), abs=1e-12
        )


def test_a_replayed_scorer_sees_the_labels_the_answers_and_the_weights():
    held_out = labelled([3, 7], 0)
    y, decisions, weights = held_out.task.y, held_out.decisions[:, 0], held_out.task.weights
    assert scikit_learns("roc_auc", held_out) == theirs.roc_auc_score(
        y, decisions, sample_weight=weights
    )
    assert scikit_learns("accuracy", held_out) == np.average(y == (decisions > 0), weights=weights)


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy", "matthews_corrcoef"])
def test_no_threshold_beats_the_chosen_one(name):
    metric = (metrics.FOR_CLASSES | metrics.FOR_TWO_CLASSES)[name]
    for seed in range(4):
        held_out = labelled([0, 1], seed)
        best = max(metric(held_out.above(level)) for level in held_out.decisions[1:, 0] + 0.01)
        assert metric(held_out.above(best_threshold(held_out, metric))) >= best - 1e-12


def test_a_score_that_ignores_the_threshold_leaves_it_at_zero():
    for seed in range(4):
        assert best_threshold(labelled([0, 1], seed), metrics.FOR_TWO_CLASSES["roc_auc"]) == 0
