"""Constraints in each form, and starts that are infeasible."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array

from svmtune.search import MADS, StopReason, minimize
from svmtune.search.loop import Record
from svmtune.search.space import Range, Space

DIRECT_SEARCHES = ["mads", "coordinate", "gps"]


def bowl(x):
    return x @ x


@pytest.mark.parametrize(
    "constraints",
    [
        lambda x: x[0] + x[1] - 2,
        [lambda x: [x[0] + x[1] - 2, 9 - x[0]], lambda x: x[1] > -5],
        {"type": "ineq", "fun": lambda x, total: x[0] + x[1] - total, "args": (2,)},
        LinearConstraint([1, 1], lb=2),
        LinearConstraint(csr_array([[1, 1], [1, 0]]), [2, -np.inf], [50, 9]),
        NonlinearConstraint(lambda x: -x[0] - x[1], -np.inf, -2),
    ],
)
def test_each_form_of_a_constraint_means_the_same(constraints):
    result = minimize(bowl, [3, 2], constraints=constraints, min_step=1e-5)
    assert result.x == pytest.approx([1, 1], abs=1e-3)
    assert result.x.sum() >= 2


def test_the_function_is_never_called_at_an_infeasible_point():
    def root(x):
        assert x[0] >= 1
        return np.sqrt(x[0] - 1)

    result = minimize(root, [-3], constraints=lambda x: x[0] - 1)
    assert result.x == pytest.approx([1])
    assert result.history.violation[0] == 4


@pytest.mark.parametrize("method", DIRECT_SEARCHES)
def test_the_violation_leads_from_an_infeasible_start_to_a_small_far_region(method):
    centre = np.array([7.3, -4.1, 2.2])
    result = minimize(
        bowl, [0, 0, 0], method, constraints=lambda x: 1e-4 - bowl(x - centre), min_step=1e-4
    )
    assert result.success
    assert bowl(result.x - centre) <= 1e-4


@pytest.mark.parametrize("method", DIRECT_SEARCHES)
@pytest.mark.parametrize(
    "works",
    [lambda x: min(x) > 20, lambda x: 0.01 < x[0] < 0.1 and abs(x[1]) < 0.1],
    ids=["far", "near"],
)
def test_a_start_that_gives_nan_makes_the_search_look_around(method, works):
    result = minimize(lambda x: bowl(x) if works(x) else np.nan, [0, 0], method, min_step=1e-3)
    assert result.success
    assert works(result.x)


def test_looking_around_includes_other_categories():
    result = minimize(lambda x: 1.0 if x[0] == "c" else np.nan, ["a"], bounds=[list("abcd")])
    assert result.x.tolist() == ["c"]


def test_a_failed_start_gives_way_to_a_point_that_is_known_to_work():
    record = Record(lambda x: abs(x[0] - 777.5) if 777 < x[0] < 778 else np.nan)
    record.evaluate([777.25])
    domain = Space({"v": Range(None, None)}).domain()
    MADS().run(record, domain, np.zeros(1), min_step=1e-3, seed=0)
    assert record.best.value < 1e-2


@pytest.mark.parametrize("method", [*DIRECT_SEARCHES, "grid"])
@pytest.mark.parametrize("constraint", [lambda x: False, lambda x: -1 - bowl(x)])
def test_a_problem_with_no_feasible_point_ends_and_says_so(method, constraint):
    result = minimize(bowl, [1, 1], method, constraints=constraint, min_step=1e-2)
    assert result.stop_reason is StopReason.NO_FEASIBLE_POINT
    assert (result.success, result.fun) == (False, np.inf)
    assert "signs" in result.message


def test_a_budget_that_ends_before_any_usable_point_says_so():
    result = minimize(lambda x: np.nan, [1], max_evals=3)
    assert result.stop_reason is StopReason.MAX_EVALS
    assert "No point so far was usable" in result.message
