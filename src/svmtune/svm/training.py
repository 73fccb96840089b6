"""Training one SVM exactly: from rows and settings to a machine and a report on the solve."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.features.recipe import fit_transforms, recipe_for, transformed
from svmtune.features.transform import Examples
from svmtune.kernels.given import GivenKernel
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.points import Frame
from svmtune.kernels.streamed import StreamedMatrix, kernel_product
from svmtune.memory import largest_block
from svmtune.solver.problem import Expansion, Problem, Solution, Status
from svmtune.solver.solve import WHOLE_BLOCK, Matrix, is_far_from_rounding, solve
from svmtune.solver.warm_start import start_near
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import Model, SolveReport
from svmtune.svm.output import Values
from svmtune.svm.regression import Regression
from svmtune.svm.settings import Settings
from svmtune.svm.task import Task
from svmtune.workers import Workers

_FEWEST_VARIABLES_FOR_THREADS = 200
_MOST_ROWS_TO_STORE = 4096


@dataclass(frozen=True)
class Resources:
    workers: Workers
    memory: int


def train(
    X: Features,
    task: Task,
    params: Mapping[str, Any],
    resources: Resources,
    guesses: Sequence[Expansion] | None = None,
    deadline: float = math.inf,
) -> Model:
    """Solve on float64 kernel values, starting from a guess for each problem if there is one."""
    recipe = recipe_for(params["scale"], params["sharpness"])
    transforms, scaled = fit_transforms(recipe, X, Examples(X, task, resources.workers))
    settings = Settings.of(params, scaled)
    problems = task.problems(np.arange(X.shape[0]), settings)
    matrix, bias_shift = _exact_matrix(settings.kernel, scaled, resources, len(problems))
    if guesses is None and isinstance(matrix, StreamedMatrix):
        matrix = _stored_if_shared(matrix, problems, resources.memory, params["tol"])

    def solve_one(place: int) -> Solution:
        solution = solve(
            problems[place],
            matrix,
            tol=params["tol"],
            start=None if guesses is None else start_near(problems[place], guesses[place]),
            max_steps=None if params["max_iter"] == -1 else params["max_iter"],
            deadline=deadline,
            check=resources.workers.check,
        )
        if solution.status is Status.UNBOUNDED:
            raise ValueError(unbounded_reason(task, settings.kernel))
        return solution

    solutions = resources.workers.map(solve_one, range(len(problems)), serial=are_tiny(problems))
    intercepts = np.array(
        [solution.bias + bias_shift(solution.expansion) for solution in solutions]
    )
    support, coefficients = _shared_layout(task, [solution.expansion for solution in solutions])
    if not (np.isfinite(coefficients).all() and np.isfinite(intercepts).all()):
        raise ValueError(
            f"The solve overflowed at C = {settings.C:g}. Scale the features, or lower C."
        )
    vectors = np.empty((len(support), 0)) if settings.kernel.is_precomputed else X[support]
    sizes = np.bincount(task.groups[support], minlength=task.n_groups)
    function = DecisionFunction(
        settings.kernel, transformed(vectors, transforms), sizes, coefficients, intercepts
    )
    report = _report(solutions, settings.kernel.may_be_indefinite)
    return Model(transforms, function, Values(), support, vectors, report)


def are_tiny(problems: Sequence[Problem]) -> bool:
    """Whether solving them is mostly Python, so that threads would only queue for the GIL."""
    return sum(len(problem.rows) for problem in problems) < _FEWEST_VARIABLES_FOR_THREADS * len(
        problems
    )


def unbounded_reason(task: Task, kernel: Kernel) -> str:
    if isinstance(task, Regression):
        return (
            f"No function of the {kernel.name} kernel is within epsilon of every row. Use a "
            "finite C."
        )
    return (
        f"The classes are not separable with the {kernel.name} kernel, so there is no hard "
        "margin. Use a finite C, or scale the features if the margin is only too thin to compute."
    )


def _exact_matrix(
    kernel: Kernel, scaled: Features, resources: Resources, n_problems: int
) -> tuple[Matrix, Callable[[Expansion], float]]:
    """The matrix, and what to add to a bias because the linear kernel's origin was moved."""
    if isinstance(kernel, GivenKernel):
        return kernel.matrix(scaled, resources.memory), lambda _: 0.0
    frame = Frame.around(scaled, centred=kernel.allows_centring)
    points, workers = frame.place(scaled), resources.workers

    def bias_shift(expansion: Expansion) -> float:
        if not kernel.is_linear:
            return 0.0
        rows, coefficients = expansion
        return float(
            kernel_product(
                kernel, frame.origin(scaled.shape[1]), points.take(rows), coefficients, workers
            )[0]
        )

    side = largest_block(resources.memory, n_problems)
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


def _shared_layout(task: Task, expansions: Sequence[Expansion]) -> tuple[Indices, Floats]:
    """The support vectors of all pairs, each once, and their coefficients as `Machine` has them."""
    support = np.unique(np.concatenate([rows for rows, _ in expansions]))
    support = support[np.argsort(task.groups[support], kind="stable")]
    column = np.zeros(len(task.y), dtype=np.intp)
    column[support] = np.arange(len(support))

    pairs = list(combinations(range(task.n_groups), 2)) or [(0, 1)]
    coefficients = np.zeros((max(task.n_groups - 1, 1), len(support)))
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
