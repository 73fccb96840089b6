import numpy as np
import pytest

from svmtune.search import GPS, MADS, Coordinate, Grid, Range
from svmtune.search.loop import Record
from svmtune.search.space import Space

DOMAIN = Space({"x": Range(-4, 4), "n": Range(-9, 9, integer=True), "kind": ["a", "b"]}).domain()


def history(method, look_ahead=None):
    record = Record(lambda x: float(((x - [1.3, 2, 1]) ** 2).sum()), look_ahead=look_ahead)
    method.run(record, DOMAIN, np.zeros(3), min_step=0.01, seed=0)
    return list(map(tuple, record.points))


@pytest.mark.parametrize("method", [Coordinate(), GPS(), MADS(), Grid(points=3)], ids=repr)
def test_looking_ahead_changes_no_step(method):
    assert history(method, look_ahead=list) == history(method)


@pytest.mark.parametrize(
    "method", [Coordinate(), MADS(model_search=False, speculative_search=False), Grid()], ids=repr
)
def test_every_polled_point_is_foreseen(method):
    foreseen = set()
    _, *polled = history(method, lambda points: foreseen.update(map(tuple, points)))
    assert set(polled) <= foreseen
