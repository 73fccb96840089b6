"""Sums in vector registers, against NumPy's."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from svmtune.solver.sums import add_pairwise
from tests.inner import callable_form


@pytest.mark.parametrize("by_distance", [False, True])
@pytest.mark.parametrize(("depth", "height", "width"), [(1, 1, 32), (5, 7, 96), (0, 4, 32)])
def test_each_pair_gets_its_sum_and_no_other_row_is_touched(depth, height, width, by_distance):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(depth, height)), rng.normal(size=(depth + 2, width))
    out = np.ones((height + 3, width))
    callable_form(add_pairwise)(left, right, out[:height], by_distance)
    shared = right[:depth]
    sums = cdist(left.T, shared.T, "cityblock") if by_distance else left.T @ shared
    np.testing.assert_allclose(out, 1 + np.pad(sums, [(0, 3), (0, 0)]))
