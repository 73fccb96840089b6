"""The exact steps of each method, and what they share."""

import pickle

import numpy as np
import pytest

from svmtune.search import GPS, MADS, Coordinate, Grid, Range, StopReason, minimize
from svmtune.search.loop import Record
from svmtune.search.methods import resolve_method
from svmtune.search.space import Space

NAMES = ["mads", "coordinate", "gps", "grid"]
PLANE = Space({"a": Range(None, None), "b": Range(None, None)}).domain({"a": 10, "b": 10})


def path(fun, x0, method, **options):
    return minimize(fun, x0, method, **options).history.x.tolist()


def test_coordinate_search_takes_the_papers_steps():
    record = Record(lambda x: abs(x[0]) + abs(x[1] - 10))
    reason = Coordinate().run(record, PLANE, np.zeros(2), min_step=0.05, seed=0)

    assert reason is StopReason.MIN_STEP
    moving = [[0, 0], [10, 0], [0, 10]]
    failing = [[10, 10], [0, 20], [-10, 10]]  # the fourth is the start, which is known
    for t in (5, 2.5, 1.25, 0.625):
        failing += [[t, 10], [0, 10 + t], [-t, 10], [0, 10 - t]]
    assert record.points.tolist() == moving + failing


def test_coordinate_search_doubles_its_step_only_if_asked():
    options = {"step": 1, "max_evals": 4}
    assert path(lambda x: -x[0], [0], Coordinate(), **options) == [[0], [1], [2], [3]]
    assert path(lambda x: -x[0], [0], Coordinate(expand=True), **options) == [[0], [1], [3], [7]]


def test_stepping_back_in_floating_point_is_no_new_evaluation():
    points = np.array(path(lambda x: abs(x[0] - 3), [0.1], "coordinate", step=0.7, min_step=1e-3))
    assert np.diff(np.sort(points[:, 0])).min() > 1e-4


def test_gps_expands_and_contracts_by_the_given_factors():
    method = GPS(expansion=3, contraction=0.25)
    points = path(lambda x: abs(x[0] - 1), [0], method, step=1, max_evals=5)
    assert points == [[0], [1], [4], [-2], [1.75]]


def test_gps_takes_a_family_of_sets_in_turn():
    family = [[[1, 0], [0, 1], [-1, -1]], [[2, 2], [2, -2], [-2, 2], [-2, -2]]]
    points = path(lambda x: x @ x, [0, 0], GPS(directions=family), step=8, min_step=0.5)
    assert points[1:] == [[8, 0], [0, 8], [-8, -8], [8, 8], [8, -8], [-8, 8]]


def test_gps_rounds_the_users_search_points_onto_the_mesh_and_skips_the_poll():
    calls = []

    def search(x, poll_size):
        calls.append((x.tolist(), poll_size.tolist()))
        return [x + np.array([20.9, -3.1])]

    points = path(lambda x: -x[0], [0, 0], GPS(search=search), step=[2, 1], max_evals=3)
    assert points == [[0, 0], [20, -3], [40, -7]]
    assert calls[:2] == [([0, 0], [2, 1]), ([20, -3], [4, 2])]


def test_the_speculative_search_repeats_a_successful_move():
    method = MADS(model_search=False, expand=False)
    points = np.array(path(lambda x: x[0] + 2 * x[1], [0, 0], method, max_evals=10))
    moves = np.diff(points[-6:], axis=0)
    np.testing.assert_allclose(moves, [moves[0]] * 5)


def probed_bowl(max_evals):
    record = Record(lambda x: (x[0] - 5) ** 2 + 2 * (x[1] + 2.5) ** 2, max_evals=max_evals)
    for probe in [(0, 0), (10, 0), (0, 10), (-10, 0), (0, -10), (10, 10)]:
        record.evaluate(probe)
    return record


def test_the_model_search_uses_points_that_the_record_already_held():
    record = probed_bowl(max_evals=7)
    MADS().run(record, PLANE, np.zeros(2), min_step=0.05, seed=0)
    assert record.history[6].x.tolist() == [5, -2.5]


@pytest.mark.parametrize("seed", range(5))
def test_model_ordering_polls_a_descent_direction_first(seed):
    record = probed_bowl(max_evals=8)
    MADS(model_search=False).run(record, PLANE, np.array([-30.0, 0]), min_step=0.05, seed=seed)
    assert record.history[7].value < record.history[6].value


def test_polling_starts_at_the_start_even_if_a_better_point_is_known():
    record = probed_bowl(max_evals=8)
    Coordinate().run(record, PLANE, np.array([50.0, 50]), min_step=0.05, seed=0)
    assert record.points[6:].tolist() == [[50, 50], [60, 50]]


def test_the_grid_varies_its_last_coordinate_fastest():
    points = path(np.sum, [0, 0], Grid(axes=[[3, 1], None], points=3), bounds=[None, (0, 1)])
    assert points == [[3, 0], [3, 0.5], [3, 1], [1, 0], [1, 0.5], [1, 1]]


def test_the_grid_reaches_one_step_from_the_start_where_there_is_no_bound():
    record = Record(np.sum)
    reason = Grid(points=41).run(record, PLANE, np.zeros(2), min_step=0.05, seed=0)
    assert reason is StopReason.GRID_COMPLETE
    assert len(record.history) == 1681
    assert np.unique(record.points).tolist() == np.arange(-10, 10.5, 0.5).tolist()


@pytest.mark.parametrize("name", NAMES)
def test_a_space_with_nothing_to_search_is_evaluated_once(name):
    record, space = Record(lambda x: 1.0), Space({"C": 3})
    resolve_method(name).run(record, space.domain(), space.encode({}), min_step=0.05, seed=0)
    assert len(record.history) == 1
    assert space.decode(record.best.x) == {"C": 3}


@pytest.mark.parametrize(
    "make", [MADS, Coordinate, lambda: GPS(directions=[[1], [-1]]), lambda: Grid([np.arange(3)])]
)
def test_methods_are_values(make):
    assert pickle.loads(pickle.dumps(make())) == make()
    assert len({make(), make()}) == 1


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (MADS, {"directions": "3n"}, 'must be "2n" or "n\\+1"'),
        (MADS, {"max_step": 0.5}, r"max_step must be a number in \[1, inf\]"),
        (MADS, {"mesh_divisions": 1.5}, "mesh_divisions must be a whole number"),
        (GPS, {"expansion": 0.9}, r"expansion must be a number in \[1, inf\)"),
        (GPS, {"contraction": 1}, r"contraction must be a number in \(0, 1\)"),
        (GPS, {"directions": "axes"}, "directions must be"),
        (GPS, {"directions": [[1, 0], [1]]}, "directions must be"),
        (GPS, {"directions": [[1], [np.nan]]}, "finite numbers"),
        (GPS, {"directions": np.eye(2)}, "do not positively span"),
        (GPS, {"directions": [[1, 0], [-1, 0], [0, 1]]}, "do not positively span"),
        (Grid, {"points": 1}, "points must be a whole number of at least 2"),
        (Grid, {"axes": [1, 2]}, "list of finite numbers"),
    ],
)
def test_bad_options_are_refused_at_once(method, options, message):
    with pytest.raises(ValueError, match=message):
        method(**options)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("simplex", "must be one of 'mads'"),
        (MADS, r"an object such as MADS\(\)"),
        (GPS(directions=[[1], [-1]]), "1 entries each, but there are 2 variables"),
        (GPS(search=lambda x, size: x), "points of 2 finite numbers"),
        (Grid([[0]]), "1 axes for 2 variables"),
        (Grid([[0], [2]]), "Axis 1 of the grid leaves its bounds"),
    ],
)
def test_a_method_that_does_not_fit_the_problem_is_refused(method, message):
    with pytest.raises(ValueError, match=message):
        minimize(np.sum, [0, 0], method, bounds=[(-1, 1)] * 2)


def test_a_search_does_not_move_for_less_than_the_least_gain():
    def history(least_gain):
        record = Record(lambda x: float(x[0]), max_evals=10, least_gain=least_gain)
        domain = Space({"x": Range(None, None)}).domain()
        Coordinate().run(record, domain, np.zeros(1), min_step=1, seed=0)
        return record.points.ravel().tolist()

    assert history(1.5) == [0, 1, -1]
    assert min(history(0.5)) == -8
