"""What holds for any problem, method and seed."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmtune.search import GPS, MADS, Coordinate, Grid, Range, minimize
from svmtune.search.loop import Record
from svmtune.search.methods import cells_per_poll
from svmtune.search.space import Domain, Kind

seeds = st.integers(0, 2**32)
mads = st.builds(
    MADS,
    directions=st.sampled_from(["2n", "n+1"]),
    speculative_search=st.booleans(),
    model_search=st.booleans(),
    model_ordering=st.booleans(),
    expand=st.booleans(),
    max_step=st.sampled_from([1, 3, math.inf]),
    mesh_divisions=st.sampled_from([1, 3, 16]),
)
methods = mads | st.sampled_from(
    [Coordinate(), GPS(), GPS(directions="n+1", contraction=0.3), Grid(points=3)]
)
# Each is a bound, a start, and the test that a value must pass.
variables = st.sampled_from(
    [
        (None, 0.1, math.isfinite),
        ((-0.3, 0.7), 5.0, lambda v: -0.3 <= v <= 0.7),
        ((2, 2), 2, lambda v: v == 2),
        (Range(0.1, 30, log=True), 1.0, lambda v: 0.1 <= v <= 30),
        (Range(-3, 11, integer=True), 0, lambda v: v in range(-3, 12)),
        (Range(2, 50, log=True, integer=True), 7, lambda v: v in range(2, 51)),
        ([0.5, 8, -1], 8, lambda v: v in (0.5, 8, -1)),
    ]
)


def rugged(x):
    value = np.sum(np.abs(x - 0.4) + np.sin(5 * x))
    return np.nan if np.sin(7 * value) > 0.9 else value


@settings(max_examples=150)
@given(methods, st.lists(variables, min_size=1, max_size=4), st.booleans(), seeds)
def test_each_point_is_permitted_and_tried_once(method, variables, constrained, seed):
    bounds, x0, permitted = zip(*variables, strict=True)
    constraints = [lambda x: 70 - x @ x, lambda x: np.cos(x[0])] if constrained else []
    result = minimize(rugged, x0, method, bounds, constraints, max_evals=40, seed=seed)

    points = result.history.x
    assert len(np.unique(points.round(12), axis=0)) == len(points) == result.nfev <= 40
    assert all(allows(v) for x in points for allows, v in zip(permitted, x, strict=True))
    assert result.fun == np.nanmin([*result.history.fun, np.inf])


@settings(max_examples=15)
@given(methods, seeds)
def test_one_seed_gives_one_history(method, seed):
    first, second = (minimize(rugged, [1, 2], method, max_evals=30, seed=seed) for _ in range(2))
    np.testing.assert_array_equal(first.history.x, second.history.x)


def test_another_seed_gives_mads_other_directions():
    first, second = (minimize(rugged, [1, 2], max_evals=5, seed=seed) for seed in (0, 1))
    assert not np.array_equal(first.history.x, second.history.x)


def iterations(method, n, seed):
    """Each iteration's state, and the evaluations that it added."""
    states, counts = [], []

    class Watched(MADS):
        def _iterate(self, state, trials):
            states.append(state)
            counts.append(len(state.record.history))
            return super()._iterate(state, trials)

    record = Record(lambda x: np.abs(x - 5.4).max() + np.sum((x - 5) ** 2), max_evals=60)
    domain = Domain([-np.inf] * n, [np.inf] * n, np.linspace(0.7, 1.3, n), [Kind.REAL] * n)
    Watched(**vars(method)).run(record, domain, np.full(n, 0.1), min_step=1e-3, seed=seed)
    spans = zip(counts, [*counts[1:], None], strict=True)
    return [(state, record.history[a:b]) for state, (a, b) in zip(states, spans, strict=True)]


@settings(max_examples=40)
@given(mads, st.integers(1, 4), seeds)
def test_every_mads_trial_lies_on_the_mesh(method, n, seed):
    for state, trials in iterations(method, n, seed):
        mesh_size = min(state.poll_size, state.poll_size**2) / method.mesh_divisions
        for trial in trials:
            cells = (trial.x - state.centre.x) / (mesh_size * state.domain.step)
            np.testing.assert_allclose(cells, np.rint(cells), atol=1e-6)


@settings(max_examples=40)
@given(mads, st.integers(1, 4), seeds)
def test_the_poll_size_shrinks_on_failure_only_and_keeps_to_its_cap(method, n, seed):
    states = [state for state, _ in iterations(method, n, seed)]
    for before, after in pairwise(states):
        ratio = after.poll_size / before.poll_size
        if after.centre is before.centre:
            assert ratio == 0.5
        else:
            assert after.centre.value < before.centre.value
            assert ratio in ((1, 2) if method.expand else (1,))
        assert after.poll_size <= method.max_step


@pytest.mark.parametrize("divisions", [1, 16])
def test_the_mesh_is_never_coarser_than_the_poll_and_shrinks_faster(divisions):
    cells = [cells_per_poll(2.0**-k, divisions) for k in range(-5, 30)]
    assert all(count >= 1 and count == int(count) for count in cells)
    assert cells == sorted(cells)
    assert cells[-1] > 1e8
