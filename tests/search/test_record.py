import numpy as np
import pytest

from svmtune.search.loop import Record, Stop, StopReason


def test_no_point_is_evaluated_twice():
    calls = []
    record = Record(lambda x: calls.append(x) or 1.0)
    assert record.evaluate([0.0, 1.0]) is record.evaluate(np.array([-0.0, 1]))
    assert len(calls) == len(record.history) == 1


def test_the_best_is_the_first_of_the_lowest_finite_values():
    values = [np.nan, np.inf, -np.inf, 2.0, 1.0, 1.0, np.nan]
    record = Record(lambda x: values[int(x[0])])
    for i in range(3):
        record.evaluate([i])
    assert record.best is None
    for i in range(3, 7):
        record.evaluate([i])
    assert record.best is record.history[4]
    np.testing.assert_array_equal(record.values, values)


def test_the_tables_follow_the_history_as_it_grows():
    record = Record(np.sum, constraints=[lambda x: [x[0], 2]])
    points = np.random.default_rng(0).normal(size=(150, 3))
    for point in points:
        record.evaluate(point)
    np.testing.assert_array_equal(record.points, points)
    np.testing.assert_array_equal(record.values, np.where(points[:, 0] < 0, np.inf, points.sum(1)))
    np.testing.assert_array_equal(record.margins, [[x[0], 2] for x in points])


def test_a_spent_budget_refuses_new_points_only():
    record = Record(np.sum, max_evals=1)
    record.evaluate([1])
    with pytest.raises(Stop) as stop:
        record.evaluate([2])
    assert stop.value.reason is StopReason.MAX_EVALS
    assert record.evaluate([1]).value == 1


def test_the_time_budget_allows_a_first_point_and_none_after_the_deadline(monkeypatch):
    now = 0.0
    monkeypatch.setattr("time.monotonic", lambda: now)
    record = Record(np.sum, time_budget=5)
    now = 6.0
    record.evaluate([1])
    with pytest.raises(Stop) as stop:
        record.evaluate([2])
    assert stop.value.reason is StopReason.TIME_BUDGET


def test_neither_the_function_nor_the_caller_can_change_a_recorded_point():
    point = np.array([1.0, 2.0])
    evaluation = Record(lambda x: x.fill(0) or 0.0).evaluate(point)
    point[0] = 9
    assert evaluation.x.tolist() == [1, 2]
    assert not evaluation.x.flags.writeable


@pytest.mark.parametrize(
    ("returned", "violation"),
    [(0, 0), (True, 0), ([1, -2, -0.5], 2.5), (False, np.inf), (np.nan, np.inf), ([], 0)],
)
def test_a_constraint_holds_at_true_and_from_zero_upwards(returned, violation):
    evaluation = Record(np.sum, constraints=[lambda x: returned]).evaluate([1])
    assert evaluation.violation == violation
    assert evaluation.usable == (violation == 0)


def test_a_constraint_may_not_change_its_length():
    record = Record(np.sum, constraints=[lambda x: np.ones(int(x[0]))])
    record.evaluate([1])
    with pytest.raises(ValueError, match="same number of values"):
        record.evaluate([2])
