import numpy as np
import pytest

from svmtune import SvmtuneWarning
from svmtune.reports.study.problem import HeldOutProblem

X = np.arange(1.0, 101.0)[:, None]
y = np.repeat([2, 4], [70, 30])


def test_a_fifth_of_each_class_is_held_out_and_no_row_is_on_both_sides():
    problem = HeldOutProblem.of("p", X, y, None, seed=0)
    assert np.bincount(problem.y_test).tolist() == [14, 6]
    assert sorted([*problem.X.data, *problem.X_test.data]) == X.ravel().tolist()
    assert np.array_equal(problem.y_test, problem.X_test.data > 70)


def test_a_test_file_of_one_class_gives_way_to_the_split():
    with pytest.warns(SvmtuneWarning, match="one class only"):
        problem = HeldOutProblem.of("p", X, y, (X[:5], y[:5]), seed=0)
    assert problem.fingerprint() == HeldOutProblem.of("p", X, y, None, seed=0).fingerprint()


def test_a_label_that_training_lacks_can_never_be_predicted():
    with pytest.warns(SvmtuneWarning, match="1 of the test rows"):
        problem = HeldOutProblem.of("p", X, y, (X[:3], np.array([4, 3, 2])), seed=0)
    assert problem.y_test.tolist() == [1, -1, 0]


def test_the_fingerprint_follows_the_data_and_the_split_but_not_the_name():
    def fingerprint(name="p", X=X, y=y, test=None, seed=0):
        return HeldOutProblem.of(name, X, y, test, seed).fingerprint()

    assert fingerprint(name="q") == fingerprint()
    changes = [
        {},
        {"seed": 1},
        {"X": np.where(X == 50, 50.001, X)},
        {"test": (X, y)},
        {"test": (X, y[::-1])},
        {"test": (X + 1, y)},
        {"test": (X, y), "y": np.roll(y, 1)},
    ]
    assert len({fingerprint(**change) for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("labels", "test", "message"),
    [
        (np.ones(100), None, "one class only"),
        (y / 3, None, "labels with fractions"),
        (np.arange(100), None, "too few rows"),
        (y, (X, y + 1), "none of the training file's labels"),
    ],
)
def test_what_cannot_be_a_classification_problem_is_refused(labels, test, message):
    with pytest.raises(ValueError, match=message):
        HeldOutProblem.of("p", X, labels, test, seed=0)
