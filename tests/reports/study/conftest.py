import numpy as np
import pytest
from sklearn.datasets import make_blobs

from svmtune.reports.study.problem import HeldOutProblem


@pytest.fixture(scope="session")
def blobs():
    """Makes a problem of overlapping classes, with as many test rows as training rows."""

    def make(rows=40, classes=2):
        X, y = make_blobs(2 * rows, 3, centers=classes, center_box=(-2, 2), random_state=1)
        return HeldOutProblem.of("blobs", X[:rows], y[:rows], (X[rows:], y[rows:]), seed=0)

    return make


@pytest.fixture(scope="session")
def one_hot():
    """Makes a noisy problem whose features are 0 or `value`, and whose rows repeat."""

    def make(rows, value=1.0):
        rng = np.random.default_rng(0)
        X = rng.random((2 * rows, 14)) < 0.3
        y = X[:, :4].sum(axis=1) + rng.normal(size=2 * rows) > 1.5
        X = value * X
        return HeldOutProblem.of("one-hot", X[:rows], y[:rows], (X[rows:], y[rows:]), seed=0)

    return make
