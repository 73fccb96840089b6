import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmtune.model.kernels import Gaussian, kernel_of
from svmtune.model.model import Status
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.ascent import HeldOut
from svmtune.solver.batch import Batch, BatchSolution, solve_batch
from svmtune.solver.matrices import SharedKernels, StreamedMatrix
from svmtune.solver.points import PointLayout
from svmtune.solver.problem import Problem, start_near
from svmtune.solver.solve import solve
from tests.reference import kernel_matrix, kkt_gap

kernels = st.builds(
    lambda name, **params: kernel_of(name, params),
    name=st.sampled_from(["rbf", "rbf", "laplacian", "matern", "linear", "poly", "sigmoid"]),
    gamma=st.floats(-12, 3).map(lambda exponent: 2.0**exponent),
    degree=st.integers(1, 3),
    coef0=st.sampled_from([0.0, 1.0]),
)
prices = st.floats(-6, 15).map(lambda exponent: 2.0**exponent)
tolerances = st.sampled_from([1e-2, 1e-3, 1e-6])


def warm_start(problem, earlier, *, same_kernel):
    """As `solve_batch` starts each of its problems."""
    return BatchSolution.of(earlier).rescaled(problem, same_kernel=same_kernel)


@st.composite
def labelled_rows(draw):
    """Noisy and unbalanced, sometimes with repeated rows that disagree."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    n_rows = draw(st.integers(2, 200))
    X = rng.normal(size=(n_rows, draw(st.integers(1, 8))))
    if draw(st.booleans()):
        X = X.round()
    noise, offset = draw(st.sampled_from([0, 0.5, 10])), draw(st.sampled_from([0, 1]))
    target = np.where(X[:, 0] + noise * rng.normal(size=n_rows) > offset, 1.0, -1.0)
    target[:2] = 1, -1
    weights = rng.uniform(0.1, 3, n_rows) if draw(st.booleans()) else np.ones(n_rows)
    return X, target, weights


def classifier(target, box):
    return Problem(
        np.arange(len(target)),
        target,
        np.where(target > 0, 0.0, -box),
        np.where(target > 0, box, 0.0),
    )


def streamed(X, kernel, largest_block=4096):
    points = PointLayout.around(X, centred=kernel.allows_centring).place(X)
    return StreamedMatrix(kernel, points, Workers(), largest_block)


def true_gap(X, kernel, solution):
    K = kernel_matrix(X, X, kernel.name, **kernel.params)
    problem = solution.problem
    return kkt_gap(K, solution.beta, problem.target, problem.lower, problem.upper)


def assert_honest(X, kernel, solution, tol):
    gap = true_gap(X, kernel, solution)
    if solution.status is Status.SOLVED:
        assert gap <= tol
    else:  # Only terms too large for float64 to resolve `tol` excuse a failure.
        largest_term = streamed(X, kernel).bound * np.abs(solution.beta).max()
        assert largest_term * 1e-13 > tol


@settings(max_examples=150)
@given(labelled_rows(), kernels, prices, tolerances)
def test_solved_means_within_tolerance_from_a_cold_start(rows, kernel, C, tol):
    X, target, weights = rows
    solution = solve(classifier(target, C * weights), streamed(X, kernel), tol=tol)
    assert_honest(X, kernel, solution, tol)


@settings(max_examples=150)
@given(labelled_rows(), kernels, kernels, prices, prices, st.booleans(), tolerances)
def test_solved_means_within_tolerance_from_a_warm_start(rows, kernel, other, C, new_C, same, tol):
    X, target, weights = rows
    earlier = solve(
        classifier(target, C * weights), streamed(X, kernel if same else other), tol=1e-3
    )
    problem = classifier(target, new_C * weights)
    start = warm_start(problem, earlier, same_kernel=same)
    assert_honest(X, kernel, solve(problem, streamed(X, kernel), tol=tol, start=start), tol)


@settings(max_examples=40)
@given(labelled_rows(), st.integers(0, 100))
def test_any_guess_at_the_coefficients_becomes_a_feasible_start(rows, seed):
    X, target, weights = rows
    problem, kernel = classifier(target, weights), Gaussian(0.5)
    start = start_near(problem, (problem.rows, np.random.default_rng(seed).normal(size=len(X))))
    assert true_gap(X, kernel, solve(problem, streamed(X, kernel), tol=1e-3, start=start)) <= 1e-3


@pytest.fixture
def noisy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 4))
    return X, np.where(X[:, 0] * X[:, 1] + rng.normal(size=1200) / 2 > 0, 1.0, -1.0)


def test_blocks_smaller_than_the_free_set_reach_the_same_optimum(noisy):
    X, target = noisy
    problem, kernel = classifier(target, 4.0), Gaussian(1.0)
    roomy = solve(problem, streamed(X, kernel), tol=1e-4)
    cramped = solve(problem, streamed(X, kernel, largest_block=64), tol=1e-4)
    assert np.count_nonzero((roomy.beta != 0) & (np.abs(roomy.beta) < 4)) > 64
    assert true_gap(X, kernel, cramped) <= 1e-4
    duals = [BatchSolution.of(each).objectives()[2] for each in (cramped, roomy)]
    assert duals[0] == pytest.approx(duals[1], rel=1e-7)


def test_newton_steps_keep_a_large_C_from_taking_millions_of_steps(noisy):
    X, target = noisy
    kernel = Gaussian(0.1)
    solution = solve(classifier(target, 2.0**15), streamed(X, kernel), tol=1e-3)
    assert true_gap(X, kernel, solution) <= 1e-3
    assert solution.steps < 200_000


def test_a_warm_start_in_C_saves_steps(noisy):
    X, target = noisy
    matrix = streamed(X, Gaussian(0.2))
    earlier, problem = solve(classifier(target, 1.0), matrix, tol=1e-3), classifier(target, 1.2)
    warm = solve(problem, matrix, tol=1e-3, start=warm_start(problem, earlier, same_kernel=True))
    assert warm.steps < solve(problem, matrix, tol=1e-3).steps / 2


def test_a_solve_cut_short_says_so_and_stays_feasible(noisy):
    X, target = noisy
    solution = solve(classifier(target, 1.0), streamed(X, Gaussian()), tol=1e-3, max_steps=10)
    assert (solution.status, solution.steps) == (Status.WORK_LIMIT, 10)
    assert solution.gap == pytest.approx(true_gap(X, Gaussian(), solution))


def test_a_tolerance_below_the_rounding_is_not_claimed(noisy):
    X, target = noisy
    solution = solve(classifier(target, 100.0), streamed(X, Gaussian()), tol=1e-17)
    assert solution.status is Status.PRECISION_LIMIT
    assert true_gap(X, Gaussian(), solution) < 1e-9


@pytest.mark.parametrize("label", [-1.0, 1.0])
def test_one_class_alone_gets_its_own_label_as_the_bias(label):
    problem = classifier(np.full(3, label), 1.0)
    assert solve(problem, streamed(np.eye(3), Gaussian()), tol=1e-3).bias == label


@pytest.mark.parametrize("warm", [False, True])
def test_copied_rows_are_solved_as_one_and_shared_out_again(noisy, warm):
    X, target = noisy[0][:, :2].round(), noisy[1]
    box, kernel = np.random.default_rng(1).uniform(0.5, 2, len(X)), Gaussian(0.5)
    problem, matrix = classifier(target, box), streamed(X, kernel)
    start = (
        warm_start(problem, solve(classifier(target, box / 3), matrix, tol=1e-3), same_kernel=True)
        if warm
        else None
    )
    solution = solve(problem, matrix, tol=1e-3, start=start)
    assert true_gap(X, kernel, solution) <= 1e-3
    is_free = (solution.beta != 0) & (np.abs(solution.beta) < box)
    assert np.count_nonzero(is_free) <= len(np.unique(X, axis=0)) * 2


@settings(max_examples=100)
@given(labelled_rows(), kernels, kernels, prices, prices, st.booleans(), st.booleans())
def test_a_batch_solves_each_of_its_problems(rows, kernel, other, C, new_C, same, stored):
    X, target, weights = rows
    whole, everything = classifier(target, weights), np.arange(len(X))
    parts = [everything, everything[:0], everything[::2], everything[1:]]
    batch = Batch.of(
        [Problem(part, target[part], whole.lower[part], whole.upper[part]) for part in parts]
    )

    tests = HeldOut(everything, np.zeros(len(parts), int), np.full(len(parts), len(X)))

    def solved(kernel, price, earlier):
        matrix = (
            streamed(X, kernel).block(everything, np.float64) if stored else streamed(X, kernel)
        )
        problems = batch.with_C(price)
        start = earlier and earlier.rescaled(problems.joined, same_kernel=same)
        options = {"tol": 1e-3, "workers": Workers(), "tests": tests}
        return solve_batch(problems, matrix, start, **options), matrix

    solution, matrix = solved(kernel, new_C, solved(kernel if same else other, C, None)[0])
    if solution.status is not Status.SOLVED:
        assert matrix.bound * max(C, new_C) * 1e-13 > 1e-3
        return
    K = kernel_matrix(X, X, kernel.name, **kernel.params)
    decisions = solution.decisions.reshape(len(parts), -1).T
    for k, part in enumerate(parts):
        problem, beta = solution.batch.problem(k), solution.beta[batch.part(k)]
        assert (
            kkt_gap(K[np.ix_(part, part)], beta, problem.target, problem.lower, problem.upper)
            <= 1e-3
        )
        # Rounding may leave a variable one last digit short of its bound.
        is_free = (beta != 0) & (np.abs(beta) < (problem.upper - problem.lower) * (1 - 1e-14))
        np.testing.assert_allclose(decisions[part, k][is_free], problem.target[is_free], atol=1e-3)


@pytest.mark.parametrize("C", [2.0, 2.0**12])
def test_a_fold_with_mostly_free_variables_is_solved_on_the_shared_matrix(noisy, C):
    X, target = noisy
    whole, kernel, rows = classifier(target, C), Gaussian(4.0), np.arange(200, len(X))
    fold = Problem(rows, target[rows], whole.lower[rows], whole.upper[rows])
    matrix = SharedKernels(X, Resources(Workers(), 2**26)).matrix(kernel)
    tests = HeldOut(np.arange(200), np.array([0]), np.array([200]))
    found = solve_batch(Batch.of([fold]), matrix, None, tol=1e-2, workers=Workers(), tests=tests)
    assert np.count_nonzero((found.beta != 0) & (np.abs(found.beta) < C)) > 500
    K = kernel_matrix(X, X[rows], "rbf", gamma=4.0)
    assert kkt_gap(K[rows], found.beta, fold.target, fold.lower, fold.upper) <= 1e-2
    np.testing.assert_allclose(found.decisions, K[:200] @ found.beta + found.biases, atol=1e-3)


def test_a_start_that_breaks_the_equality_is_refused():
    problem = classifier(np.array([1.0, -1.0, 1.0]), 1.0)
    start = start_near(problem, (np.arange(3), np.zeros(3)))
    start.beta[0] = 0.5
    with pytest.raises(ValueError, match="sums to zero"):
        solve(problem, streamed(np.eye(3), Gaussian()), tol=1e-3, start=start)
