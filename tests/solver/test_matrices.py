import numpy as np
import pytest
from scipy import sparse

from svmtune.model.kernels import Gaussian, Laplacian, Linear, Matern, Polynomial, Sigmoid
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.evaluator import kernel_product, kernel_values
from svmtune.solver.formulas import apply_formula
from svmtune.solver.matrices import SharedKernels, StoredMatrix, StreamedMatrix
from svmtune.solver.points import PointLayout
from tests.reference import kernel_matrix

KERNELS = [
    Gaussian(0.05),
    Laplacian(0.05),
    Matern(0.05),
    Linear(),
    Polynomial(0.1, 5, 1.0),
    Polynomial(0.1, 0, 1.0),
    Sigmoid(0.1, coef0=-0.5),
]


def mixed_rows(n_rows, seed=0):
    """Columns from nearly empty to full, so that both parts of a point are used."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 30)) * (rng.random((n_rows, 30)) < np.linspace(0, 1, 30) ** 2)


def expected(A, B, kernel):
    values = kernel_matrix(A, B, kernel.name, **kernel.params)
    return values - kernel.offset


def values_of(matrix):
    rows = np.arange(len(matrix))
    return np.array([matrix.product(rows, rows[k : k + 1], np.ones(1)) for k in rows])


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_products_over_many_tiles_match_the_formula(kernel, container):
    A, B = mixed_rows(300), mixed_rows(1100, seed=1)
    coefficients = np.random.default_rng(2).normal(size=(1100, 3))
    layout = PointLayout.around(container(B), centred=kernel.distance_power > 0)
    points = layout.place(container(A)), layout.place(container(B))
    product = kernel_product(kernel, *points, coefficients, Workers())
    np.testing.assert_allclose(
        product, expected(A, B, kernel) @ coefficients, rtol=1e-9, atol=1e-10
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-14), (np.float32, 5e-7)])
def test_the_exponential_keeps_its_relative_precision_from_tiny_to_huge(dtype, tolerance):
    distances = (
        np.r_[0, np.geomspace(1e-30, 1e30, 142**2 - 2), np.inf].astype(dtype).reshape(142, 142)
    )
    values = distances.copy()
    if dtype is np.float64:
        apply_formula(Gaussian(1.0), values)
    else:
        values = values_of(StoredMatrix.on_demand(distances, Gaussian.decay, 1.0, values, 1.0))
    np.testing.assert_allclose(values, np.expm1(-distances.astype(float)), rtol=tolerance)


def test_close_rows_stay_apart_in_far_flung_clusters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2)) + np.repeat([[0], [1e9]], 20, axis=0)
    kernel = Gaussian(1.0)
    matrix = StreamedMatrix(kernel, PointLayout.around(X, centred=True).place(X), Workers(), 64)
    block = matrix.block(np.arange(40), np.float64)
    np.testing.assert_allclose(values_of(block), expected(X, X, kernel), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_shared_kernels_follow_each_change_of_kernel_in_any_units(unit):
    X = mixed_rows(50) * unit
    shared = SharedKernels(X, Resources(Workers(), 2**20))
    gaussian, wider = Gaussian(0.1 / unit**2), Gaussian(0.01 / unit**2)
    for kernel in [
        gaussian,
        wider,
        Laplacian(0.1 / unit),
        Polynomial(0.1 / unit**2, 2, 1.0),
        gaussian,
    ]:
        np.testing.assert_allclose(
            values_of(shared.matrix(kernel)), expected(X, X, kernel), atol=1e-6
        )


@pytest.mark.parametrize(("n_rows", "width"), [(16, 16), (17, 16), (530, 1), (40, 5), (40, 17)])
def test_few_features_give_the_same_matrix_with_or_without_stored_distances(n_rows, width):
    X = np.random.default_rng(0).normal(1000, size=(n_rows, width))
    X[1::2] += 1e4  # Too far for float32 features at the larger gamma.
    X[-1] = X[0] + 1e-3
    shared = SharedKernels(X, Resources(Workers(), 2**24))
    for kernel in Gaussian(1e-8), Matern(1e-7), Gaussian(0.5):
        values = values_of(shared.matrix(kernel))
        np.testing.assert_allclose(values, expected(X, X, kernel), atol=1e-6)


def test_only_the_rows_that_are_read_are_made():
    X, kernel = mixed_rows(50), Gaussian(0.1)
    shared, sources, weights = (
        SharedKernels(X, Resources(Workers(), 2**20)),
        np.array([3, 40]),
        np.ones(2),
    )
    values_of(shared.matrix(Gaussian(5.0)))  # Leaves another gamma's values in every row.
    matrix = shared.matrix(kernel)
    product = matrix.product(np.arange(50), sources, weights)
    np.testing.assert_allclose(product, expected(X, X[sources], kernel) @ weights, atol=1e-6)
    assert np.flatnonzero(matrix.entries.is_filled).tolist() == [3, 40]


def test_kernels_are_streamed_when_they_do_not_fit_in_memory():
    X = mixed_rows(400)
    assert isinstance(
        SharedKernels(X, Resources(Workers(), 2**21)).matrix(Gaussian()), StoredMatrix
    )
    assert isinstance(
        SharedKernels(X, Resources(Workers(), 2**20)).matrix(Gaussian()), StreamedMatrix
    )


def test_a_stored_product_takes_targets_in_any_order():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 500))
    values += values.T
    targets, sources = np.array([3, 4, 4, 30, 400, 499, 0, 1]), np.array([7, 7, 2, 499, 250])
    weights = rng.normal(size=5)
    product = StoredMatrix.filled(values, 10.0).product(targets, sources, weights)
    np.testing.assert_allclose(product, values[np.ix_(targets, sources)] @ weights)


@pytest.mark.parametrize("n_points", [1, 47, 49, 2100])
@pytest.mark.parametrize("fills", [[1.0], [0.02] * 30, [1.0, 0.3, 0.1, 0.02, 0.02]], ids=str)
def test_narrow_rows_give_the_same_values_and_sums_at_any_edge_of_a_strip(n_points, fills):
    rng, kernel = np.random.default_rng(0), Gaussian(0.3)
    X = rng.normal(size=(2200, len(fills))) * (rng.random((2200, len(fills))) < fills)
    rows, others, weights = X[:70], X[-n_points:], rng.normal(size=(n_points, 2))
    left, right = map(PointLayout.for_kernel(kernel, X).place, (rows, others))
    expected = kernel_matrix(rows, others, "rbf", gamma=0.3) - 1
    np.testing.assert_allclose(kernel_values(kernel, left, right, Workers()), expected, atol=1e-13)
    sums = kernel_product(kernel, left, right, weights, Workers())
    np.testing.assert_allclose(sums, expected @ weights, atol=1e-11)
    rough = kernel_values(kernel, left.in_float32(), right.in_float32(), Workers())
    np.testing.assert_allclose(rough, expected, atol=1e-5)
