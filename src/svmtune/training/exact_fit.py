"""One exact fit on all rows, on float64 kernel values.

A band is a run of classes with a few hundred rows in all. Two bands' rows hold every pair between
them, so one small matrix and one compiled call serve all of those pairs.
"""

import functools
from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from svmtune.model.function import DecisionFunction, pair_number
from svmtune.model.kernels import GivenKernel, Kernel
from svmtune.model.model import SolveReport
from svmtune.runtime.arrays import Features, Floats, Indices
from svmtune.runtime.memory import largest_block
from svmtune.runtime.messages import tell
from svmtune.runtime.threads import Resources
from svmtune.solver.batch import Batch, BatchSolution, solve_batch
from svmtune.solver.points import PointLayout
from svmtune.solver.problem import Problem, start_near
from svmtune.solver.solve import WHOLE_BLOCK, Matrix, is_far_from_rounding, solve
from svmtune.solver.streamed import StreamedMatrix, given_matrix, kernel_values, linear_offsets
from svmtune.training.backend import Assembly, WarmStart
from svmtune.training.classes import margin_problem
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.task import Task

_CLASSES_PER_BAND = 40
_MANY_CLASSES = 8

_FEWEST_VARIABLES_FOR_THREADS = 200


def suits_bands(task: Task, params: Params) -> bool:
    if not task.is_paired or task.n_groups == 2 or params.max_iter != -1:
        return False
    sizes = np.sort(np.bincount(task.groups))
    return bool(sizes[len(sizes) // 2 if task.n_groups > _MANY_CLASSES else -1] <= WHOLE_BLOCK // 2)


def solve_in_bands(
    task: Task,
    params: Params,
    matrix: StreamedMatrix,
    memory: int,
    use: Callable[[Indices, BatchSolution, Indices], None],
) -> None:
    """`use` gets some pairs' numbers, their solution, and each variable's row in the matrix."""
    workers, by_class = matrix.workers, np.argsort(task.groups, kind="stable")
    sizes = np.bincount(task.groups, minlength=task.n_groups)
    boxes = params.C * task.row_weights(params.class_weight, np.arange(len(task.y)))
    largest = min(WHOLE_BLOCK, matrix.largest_block)
    bands, ends = _bands(sizes, largest // 3), np.r_[0, sizes.cumsum()]
    rows_of = [by_class[ends[band[0]] : ends[band[-1] + 1]] for band in bands]

    def between(one: int, other: int) -> Floats:
        left, right = (matrix.points.take(rows_of[band]) for band in (one, other))
        return kernel_values(matrix.kernel, left, right, workers)

    within = functools.lru_cache(memory // (8 * largest**2))(between)

    def block(one: int, other: int) -> Floats:
        if one == other:
            return within(one, one)
        across, split = between(one, other), len(rows_of[one])
        values = np.empty((sum(across.shape),) * 2)
        values[:split, :split], values[:split, split:] = within(one, one), across
        values[split:, :split], values[split:, split:] = across.T, within(other, other)
        return values

    def solve_block(chosen: tuple[int, int]) -> None:
        members = sorted({*chosen})
        classes = np.concatenate([bands[band] for band in members])
        rows = np.concatenate([rows_of[band] for band in members])
        first, second = np.triu_indices(len(classes), 1)
        if len(members) == 2:
            is_across = (first < len(bands[chosen[0]])) & (second >= len(bands[chosen[0]]))
            first, second = first[is_across], second[is_across]
        batch = _pairs(first, second, sizes[classes], boxes[rows])
        own: Matrix = matrix.in_order(rows)
        # Near the limit of precision a pair needs a matrix of its own, with its own rounding.
        if len(rows) <= largest and is_far_from_rounding(batch.joined, matrix, params.tol):
            own = matrix.stored(rows, block(*chosen))
        found = solve_batch(
            batch,
            own,
            None,
            same_kernel=False,
            tol=params.tol,
            workers=workers,
        )
        numbers = pair_number(classes[first], classes[second], task.n_groups)
        tell(f"the pairs of class {classes[0] + 1:,} of {task.n_groups:,}")
        use(numbers, found, rows[batch.joined.rows])

    blocks = combinations_with_replacement(range(len(bands)), 2)
    workers.map(solve_block, [(a, b) for a, b in blocks if a != b or len(bands[a]) > 1])


def _bands(sizes: Indices, most_rows: int) -> list[Indices]:
    """A class with more rows than that is a band of its own."""
    starts, filled = [0], 0
    for number, size in enumerate(sizes.tolist()):
        if number and (filled + size > most_rows or number - starts[-1] == _CLASSES_PER_BAND):
            starts.append(number)
            filled = 0
        filled += size
    return np.split(np.arange(len(sizes)), starts[1:])


def _pairs(first: Indices, second: Indices, sizes: Indices, boxes: Floats) -> Batch:
    """Of rows that are sorted by class, where the classes have these sizes."""
    sides = np.column_stack([first, second]).ravel()
    lengths = sizes[sides]
    ends = lengths.cumsum()
    rows = np.arange(ends[-1]) + (sizes.cumsum()[sides] - ends).repeat(lengths)
    is_second = (np.arange(len(sides)) % 2 == 1).repeat(lengths)
    return Batch(margin_problem(rows, is_second, boxes[rows]), np.r_[0, ends[1::2]])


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
        return given_matrix(kernel, X, resources.memory), np.zeros(X.shape[0])
    layout = PointLayout.for_kernel(kernel, X, sums_to_zero=not first.net)
    points, side = layout.place(X), largest_block(resources.memory, n_problems)
    offsets = linear_offsets(kernel, layout, points)
    return StreamedMatrix(kernel, points, resources.workers, side), offsets


def _stored_if_it_pays(matrix: Matrix, typical: Problem, tol: float, memory: int) -> Matrix:
    """Several problems on all rows together need most of them, and many more than once."""
    if not isinstance(matrix, StreamedMatrix) or len(matrix) > largest_block(memory):
        return matrix
    if matrix.keeps_weights or not is_far_from_rounding(typical, matrix, tol):
        return matrix
    return matrix.block(np.arange(len(matrix)), np.float64)
