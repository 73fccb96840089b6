import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

from svmtune.model.kernels import Gaussian
from svmtune.reports.study.paths import OneHotKernels, kernels_of
from svmtune.runtime.threads import Resources, Workers

AMPLE = 2**30


def tabulated(X, X_test, memory=AMPLE):
    kernels = kernels_of(X, X_test, Resources(Workers(), memory))
    return kernels if isinstance(kernels, OneHotKernels) else None


@pytest.mark.parametrize(("Cs", "rtol"), [([1.0], 1e-11), ([1.0, 2.0], 1e-6)])
def test_products_are_the_gaussian_kernels_less_one(one_hot, Cs, rtol):
    problem, kernel = one_hot(150, value=-0.5), Gaussian(0.7)
    kernels = kernels_of(problem.X, problem.X_test, Resources(Workers(), AMPLE))
    sources, weights = np.arange(149, 0, -1), np.random.default_rng(0).random(149)
    for X, found in (
        (problem.X, kernels.matrix(kernel, Cs).product(np.arange(150), sources, weights)),
        (problem.X_test, kernels.test_product(kernel, sources, weights[:, None])[:, 0]),
    ):
        assert_allclose(found, (rbf_kernel(X, problem.X[sources], 0.7) - 1) @ weights, rtol=rtol)


def test_counts_are_right_up_to_the_fullest_rows_that_a_byte_allows():
    X = np.kron(np.eye(2), np.ones(127))
    assert_array_equal(tabulated(X, X[:1]).counts, [[0, 254], [254, 0]])
    assert tabulated(X, np.ones((1, 254))) is None


def test_other_values_or_too_little_memory_give_no_counts():
    X = np.eye(4)
    assert tabulated(X, X).unit == 1
    assert tabulated(X, 2 * X) is None
    assert tabulated(0 * X, 0 * X) is None
    assert tabulated(X, X, 16) is None


def test_a_gamma_is_replaced_only_by_one_with_the_same_table():
    distances = tabulated(np.eye(3) / 2, np.eye(3) / 2)
    gammas = [2.0**power for power in range(5, 11)]
    equivalents = list(map(distances.least_equivalent, gammas))
    assert equivalents == [32, 64, 128, 160, 160, 160]
    for gamma, equivalent in zip(gammas, equivalents, strict=True):
        assert_array_equal(distances.table(Gaussian(gamma)), distances.table(Gaussian(equivalent)))
