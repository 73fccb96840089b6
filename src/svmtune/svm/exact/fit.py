"""One exact fit on all rows, on float64 kernel values."""

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.given import GivenKernel
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.streamed import StreamedMatrix, linear_offsets
from svmtune.memory import largest_block
from svmtune.solver.batch import BatchSolution
from svmtune.solver.problem import Problem
from svmtune.solver.solve import Matrix, is_far_from_rounding, solve
from svmtune.solver.warm_start import start_near
from svmtune.svm.assembly import Assembly
from svmtune.svm.backend import WarmStart
from svmtune.svm.data import Data
from svmtune.svm.exact.bands import solve_in_bands, suits_bands
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import SolveReport
from svmtune.svm.params import Params
from svmtune.workers import Resources

_FEWEST_VARIABLES_FOR_THREADS = 200


def fit_exactly(
    data: Data,
    params: Params,
    resources: Resources,
    start: WarmStart | None,
) -> tuple[DecisionFunction, Indices, SolveReport]:
    task, kernel, every_row = data.task, params.formula, np.arange(len(data))
    workers, first = resources.workers, task.problem(0, every_row, params)
    matrix, offsets = _exact_matrix(kernel, data.X, resources, task.n_problems, first)
    assembly = Assembly(data, kernel)

    def add(numbers: Indices, found: BatchSolution, rows: Indices) -> None:
        """`rows` has each variable's row in the data."""
        owners = found.batch.owners
        assembly.add_terms(numbers[owners], rows, found.beta)
        assembly.add_outcome(
            numbers,
            found.status,
            intercepts=found.biases + np.bincount(owners, found.beta * offsets[rows], len(numbers)),
            steps=found.steps,
            gaps=found.gaps,
            objectives=found.objectives(kernel.offset),
            is_curved_down=found.met_negative_curvature,
        )

    def solve_one(number: int) -> None:
        problem, nearby = task.problem(number, every_row, params), start and start[number]
        solution = solve(
            problem,
            matrix,
            tol=params.tol,
            start=start_near(problem, (data.rows.searchsorted(nearby[0]), nearby[1]))
            if nearby
            else None,
            max_steps=None if params.max_iter == -1 else params.max_iter,
            check=workers.check,
        )
        add(np.array([number]), BatchSolution.of(solution), problem.rows)

    if suits_bands(task, params) and first.total is None and isinstance(matrix, StreamedMatrix):
        solve_in_bands(task, params, matrix, resources.memory, add)
    else:
        if task.n_problems > 1 and not task.is_paired:
            matrix = _stored_if_it_pays(matrix, first, params.tol, resources.memory)
        workers.map(solve_one, range(task.n_problems), serial=are_tiny(first))
    return assembly.finish(params.C)


def are_tiny(typical: Problem) -> bool:
    """Whether solving such problems is mostly Python, so that threads would queue for the GIL."""
    return len(typical.rows) < _FEWEST_VARIABLES_FOR_THREADS


def _exact_matrix(
    kernel: Kernel, X: Features, resources: Resources, n_problems: int, first: Problem
) -> tuple[Matrix, Floats]:
    """The matrix, and what a unit of each row's coefficient adds to the intercept."""
    if isinstance(kernel, GivenKernel):
        return kernel.matrix(X, resources.memory), np.zeros(X.shape[0])
    frame = kernel.frame(X, sums_to_zero=not first.net)
    points, side = frame.place(X), largest_block(resources.memory, n_problems)
    offsets = linear_offsets(kernel, frame, points)
    return StreamedMatrix(kernel, points, resources.workers, side), offsets


def _stored_if_it_pays(matrix: Matrix, typical: Problem, tol: float, memory: int) -> Matrix:
    """Several problems on all rows together need most of them, and many more than once."""
    if not isinstance(matrix, StreamedMatrix) or len(matrix) > largest_block(memory):
        return matrix
    if matrix.keeps_weights or not is_far_from_rounding(typical, matrix, tol):
        return matrix
    return matrix.block(np.arange(len(matrix)), np.float64)
