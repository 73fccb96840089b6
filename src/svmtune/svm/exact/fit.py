"""One exact fit on all rows, on float64 kernel values."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.given import GivenKernel
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.streamed import StreamedMatrix, kernel_product
from svmtune.memory import largest_block
from svmtune.solver.problem import Expansion, Problem, Solution
from svmtune.solver.solve import WHOLE_BLOCK, Matrix, is_far_from_rounding, solve
from svmtune.solver.status import Status
from svmtune.solver.warm_start import start_near
from svmtune.svm.backend import SolveFailed, WarmStart
from svmtune.svm.data import Data
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import SolveReport
from svmtune.svm.params import Params
from svmtune.svm.task import Task
from svmtune.workers import Resources

_FEWEST_VARIABLES_FOR_THREADS = 200
_MOST_ROWS_TO_STORE = 4096


def fit_exactly(
    data: Data,
    params: Params,
    resources: Resources,
    start: WarmStart | None,
    out_of_time: Callable[[], bool],
) -> tuple[DecisionFunction, Indices, SolveReport]:
    task, kernel = data.task, params.formula
    problems = task.problems(np.arange(len(data)), params)
    matrix, bias_shift = _exact_matrix(kernel, data.X, resources, problems)
    if start is None and isinstance(matrix, StreamedMatrix):
        matrix = _stored_if_shared(matrix, problems, resources.memory, params.tol)
    if task.n_outputs > 1 and isinstance(matrix, StreamedMatrix):
        matrix = _stored_if_it_fits(matrix, resources.memory)
    nearby = [(np.searchsorted(data.rows, rows), values) for rows, values in start or ()]

    def solve_pair(pair: int) -> Solution:
        solution = solve(
            problems[pair],
            matrix,
            tol=params.tol,
            start=start_near(problems[pair], nearby[pair]) if nearby else None,
            max_steps=None if params.max_iter == -1 else params.max_iter,
            out_of_time=out_of_time,
            check=resources.workers.check,
        )
        if solution.status is Status.UNBOUNDED:
            raise SolveFailed(task.why_unbounded.format(kernel=kernel.name))
        return solution

    solutions = resources.workers.map(solve_pair, range(len(problems)), serial=are_tiny(problems))
    intercepts = np.array([each.bias + bias_shift(each.expansion) for each in solutions])
    support, coefficients = _shared_layout(task, [each.expansion for each in solutions])
    if not (np.isfinite(coefficients).all() and np.isfinite(intercepts).all()):
        raise SolveFailed(
            f"The solve overflowed at C = {params.C:g}. Scale the features, or lower C."
        )
    vectors = np.empty((len(support), 0)) if kernel.is_precomputed else data.X[support]
    sizes = np.bincount(task.groups[support], minlength=task.n_groups)
    function = DecisionFunction(kernel, vectors, sizes, coefficients, intercepts)
    solutions = [each.with_offset(kernel.offset) for each in solutions]
    return function, support, _report(solutions, kernel.may_be_indefinite)


def are_tiny(problems: Sequence[Problem]) -> bool:
    """Whether solving them is mostly Python, so that threads would only queue for the GIL."""
    return sum(len(problem.rows) for problem in problems) < _FEWEST_VARIABLES_FOR_THREADS * len(
        problems
    )


def _exact_matrix(
    kernel: Kernel, X: Features, resources: Resources, problems: Sequence[Problem]
) -> tuple[Matrix, Callable[[Expansion], float]]:
    """The matrix, and what to add to a bias because the linear kernel's origin was moved."""
    if isinstance(kernel, GivenKernel):
        return kernel.matrix(X, resources.memory), lambda _: 0.0
    frame = kernel.frame(X, sums_to_zero=not problems[0].net)
    points, workers = frame.place(X), resources.workers

    def bias_shift(expansion: Expansion) -> float:
        if not kernel.is_linear:
            return 0.0
        rows, coefficients = expansion
        return float(
            kernel_product(
                kernel, frame.origin(X.shape[1]), points.take(rows), coefficients, workers
            )[0]
        )

    side = largest_block(resources.memory, len(problems))
    return StreamedMatrix(kernel, points, workers, side), bias_shift


def _stored_if_shared(
    matrix: StreamedMatrix, problems: Sequence[Problem], memory: int, tol: float
) -> Matrix:
    """Small pairs would each compute all of their values, which together is more than the whole.

    Near the limit of precision a pair needs a matrix of its own, with its own bound on rounding.
    """
    if len(problems) == 1 or len(matrix) > min(_MOST_ROWS_TO_STORE, largest_block(memory)):
        return matrix
    can_share = all(
        len(pair.rows) <= WHOLE_BLOCK and is_far_from_rounding(pair, matrix, tol)
        for pair in problems
    )
    return matrix.block(np.arange(len(matrix)), np.float64) if can_share else matrix


def _stored_if_it_fits(matrix: StreamedMatrix, memory: int) -> Matrix:
    """Several outputs together need most of its rows, many of them more than once."""
    fits = len(matrix) <= largest_block(memory)
    return matrix.block(np.arange(len(matrix)), np.float64) if fits else matrix


def _shared_layout(task: Task, expansions: Sequence[Expansion]) -> tuple[Indices, Floats]:
    """The support vectors of all pairs, each once, and `DecisionFunction.coefficients`."""
    support = np.unique(np.concatenate([rows for rows, _ in expansions]))
    support = support[np.argsort(task.groups[support], kind="stable")]
    column = np.zeros(len(task.y), dtype=np.intp)
    column[support] = np.arange(len(support))

    # With one group, the pair (0, k + 1) puts an output's coefficients in row k.
    pairs = list(combinations(range(task.n_groups), 2))
    pairs = pairs or [(0, output + 1) for output in range(task.n_outputs)]
    coefficients = np.zeros((max(task.n_groups - 1, task.n_outputs), len(support)))
    groups = task.groups
    for (first, second), (rows, values) in zip(pairs, expansions, strict=True):
        np.add.at(
            coefficients, (np.where(groups[rows] == first, second - 1, first), column[rows]), values
        )
    return support, coefficients


def _report(solutions: Sequence[Solution], may_be_indefinite: bool) -> SolveReport:
    def each(figure: Callable[[Solution], float]) -> Floats:
        return np.array([figure(solution) for solution in solutions])

    not_convex = may_be_indefinite and any(
        solution.met_negative_curvature or solution.squared_norm < 0 for solution in solutions
    )
    return SolveReport(
        status=Status.worst([solution.status for solution in solutions]),
        met_negative_curvature=not_convex,
        steps=np.array([solution.steps for solution in solutions]),
        kkt_gaps=each(lambda solution: max(solution.gap, 0.0)),
        margins=each(lambda solution: math.nan if not_convex else _margin(solution)),
        primal_objectives=each(lambda solution: solution.primal_objective),
        dual_objectives=each(lambda solution: solution.dual_objective),
    )


def _margin(solution: Solution) -> float:
    return 1 / math.sqrt(solution.squared_norm) if solution.squared_norm > 0 else math.inf
