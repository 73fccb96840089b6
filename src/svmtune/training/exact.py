"""The exact backend: a fit on all rows, and cross-validations that reuse earlier work.

A search solves every fold on one shared kernel matrix, and starts from the nearest earlier point.
A fit uses float64 kernel values.

Many small classes are fitted in bands. A band is a run of classes with a few hundred rows in all.
Two bands' rows hold every pair between them, so one small matrix and one compiled call serve all
of those pairs.
"""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np

from svmtune.model.function import DecisionFunction, pair_number
from svmtune.model.kernels import Gaussian, GivenKernel, Kernel
from svmtune.model.model import SolveReport, Status
from svmtune.runtime.arrays import Features, Floats, Indices
from svmtune.runtime.clock import working_clock
from svmtune.runtime.memory import largest_block
from svmtune.runtime.messages import tell
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.ascent import HeldOut
from svmtune.solver.batch import Batch, BatchSolution, solve_batch
from svmtune.solver.evaluator import kernel_product, kernel_values
from svmtune.solver.matrices import Matrix, SharedKernels, StreamedMatrix, given_matrix
from svmtune.solver.points import PointLayout
from svmtune.solver.problem import Expansion, Problem, start_near
from svmtune.solver.solve import WHOLE_BLOCK, is_far_from_rounding, solve
from svmtune.training.backend import Assembly, Backend, Fold, WarmStart
from svmtune.training.classes import margin_problem
from svmtune.training.data import Data
from svmtune.training.params import ClassWeight, Params
from svmtune.training.task import Task

# A solution from more octaves away than this is a worse start than none.
_TOO_FAR = 12
_REMEMBERED_POINTS = 24
_REMEMBERED_VARIABLES = 4_000_000
_BYTES_PER_REMEMBERED = 128  # A variable takes 32, and so they get a quarter of the limit.

_TIMED_ROWS = 256
# A final fit computes each support vector's kernel row about this many times.
_PASSES = 4

_CLASSES_PER_BAND = 40
_MANY_CLASSES = 8

_FEWEST_VARIABLES_FOR_THREADS = 200


def entries_of_a_fit(n_rows: int, sv_rate: float) -> float:
    """The kernel values that a fit computes."""
    return _PASSES * sv_rate * n_rows**2


class ExactBackend(Backend):
    """All folds and class pairs share one kernel matrix, and start from the nearest solution."""

    def __init__(self, data: Data, resources: Resources) -> None:
        super().__init__(data, resources)
        per_row = data.task.n_groups * data.task.n_outputs
        variables = sum(len(split.train) for split in data.splits) * per_row
        room = min(_REMEMBERED_VARIABLES, resources.memory // _BYTES_PER_REMEMBERED)
        self._most_remembered = min(_REMEMBERED_POINTS, room // max(variables, 1) + 1)
        self._solved: dict[_Place, BatchSolution] = {}
        self._C_in_units = float(data.task.weights.mean()) / data.task.unit
        self._unit_batch: tuple[tuple[float, ClassWeight], Batch] | None = None

    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        return _fit(self.data, params, self.resources, start)

    def cross_predict(self, params: Params) -> list[Fold]:
        can_share = self.data.task.folds_share_matrix
        return self.solve_together(params) if can_share else super().cross_predict(params)

    def solve_together(self, params: Params) -> list[Fold]:
        matrix, began, workers = self._matrix(params), working_clock(), self.resources.workers
        batch, start = self._batch_at_unit_C(params).with_C(params.C), None
        if nearest := self._nearest(place := _Place.of(params)):
            same_kernel = nearest.kernel == params.formula
            start = self._solved[nearest].rescaled(batch.joined, same_kernel=same_kernel)
        solution = solve_batch(
            batch, matrix, start, tol=params.tol, workers=workers, tests=self._tests
        )
        if solution.status is Status.SOLVED:
            self._solved[place] = solution
            if len(self._solved) > self._most_remembered:
                del self._solved[next(iter(self._solved))]
        return self._folds(solution, min(workers.count, len(batch)) * (working_clock() - began))

    def warm_start(self, params: Params) -> WarmStart | None:
        """Solve on all of these rows while their matrix is at hand."""
        nearest = self._nearest(_Place.of(params))
        if nearest is None or _suits_bands(self.data.task, params):
            return None
        matrix, data, workers = self._matrix(params), self._sorted_data, self.resources.workers
        problems = data.task.problems(np.arange(len(data)), params)

        def solve_pair(pair: int) -> Expansion:
            rows, values = solve(
                problems[pair],
                matrix,
                tol=params.tol / 2,  # Leaves room for float64 values to differ from the stored.
                start=start_near(problems[pair], self._solved[nearest].expansion(pair)),
                check=workers.check,
            ).expansion
            return data.rows[rows], values

        return workers.map(solve_pair, range(len(problems)), serial=_is_tiny(problems[0]))

    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        n_all = self.data.n_all
        entries = entries_of_a_fit(n_all, sv_rate) * self.data.task.n_outputs
        solving = 2 * seconds * (n_all / n_rows) ** 2
        return float(entries * self._seconds_per_entry / self.resources.workers.count + solving)

    @cached_property
    def _sorted_data(self) -> Data:
        """The data by class and fold, so that each problem's rows lie in a few long runs."""
        return self.data.take(np.lexsort((self.data.fold_of_row(), self.data.task.groups)))

    @cached_property
    def _tests(self) -> HeldOut:
        tests = [np.sort(split.test) for split in self._sorted_data.splits]
        ends, each = np.cumsum([0, *map(len, tests)]), self.data.task.n_problems
        return HeldOut(np.concatenate(tests), ends[:-1].repeat(each), ends[1:].repeat(each))

    @cached_property
    def _unsorting(self) -> list[Indices]:
        return [split.test.argsort().argsort() for split in self._sorted_data.splits]

    @cached_property
    def _kernels(self) -> SharedKernels:
        return SharedKernels(self._sorted_data.X, self.resources, len(self.data.splits))

    @cached_property
    def _seconds_per_entry(self) -> float:
        rows = self.data.X[:: max(len(self.data) // _TIMED_ROWS, 1)]
        points, seconds = PointLayout.around(rows, centred=False).place(rows), []
        for _ in range(2):  # The first call may have to load compiled code.
            began = time.perf_counter()
            with np.errstate(all="ignore"):
                kernel_product(Gaussian(gamma=0.0), points, points, np.ones(len(points)), Workers())
            seconds.append(time.perf_counter() - began)
        return min(seconds) / len(points) ** 2

    def _matrix(self, params: Params) -> Matrix:
        return self._kernels.matrix(params.formula, params.C * self._C_in_units)

    def _batch_at_unit_C(self, params: Params) -> Batch:
        """Each fold's problems in turn. A change of C or of the kernel leaves them as they are."""
        setting = params.epsilon, params.class_weight
        if self._unit_batch is None or self._unit_batch[0] != setting:
            unit = Params(epsilon=params.epsilon, class_weight=params.class_weight)
            task, splits = self._sorted_data.task, self._sorted_data.splits
            problems = [each for split in splits for each in task.problems(split.train, unit)]
            self._unit_batch = setting, Batch.of(problems)
        return self._unit_batch[1]

    def _nearest(self, own: "_Place") -> "_Place | None":
        nearest = min(reversed(self._solved), key=own.distance, default=None)
        return nearest if nearest and own.distance(nearest) < _TOO_FAR else None

    def _folds(self, solution: BatchSolution, seconds: float) -> list[Fold]:
        """The batch's results by split. Each gets an equal share of the threads' `seconds`."""
        assert solution.decisions is not None
        splits, each, batch = self._sorted_data.splits, self.data.task.n_problems, solution.batch
        rows = batch.joined.rows[solution.support]
        runs = pairwise(solution.support.searchsorted(batch.ends[::each]).tolist())
        decisions, folds = solution.decisions, []
        for split, order, (first, stop) in zip(splits, self._unsorting, runs, strict=True):
            own, decisions = decisions[: each * len(order)], decisions[each * len(order) :]
            n_vectors = int(np.count_nonzero(np.bincount(rows[first:stop])))
            by_row = own.reshape(each, len(order)).take(order, axis=1).T
            sv_rate = n_vectors / len(split.train)
            folds.append(Fold(by_row, sv_rate, solution.status, seconds / len(splits)))
        return folds


@dataclass(frozen=True, eq=False)
class _Place:
    """A point of a search, as far as it decides which solution is the best start for another."""

    kernel: Kernel
    family: object
    """All of the kernel but the parameters that move a solution only a little."""
    C: float
    gamma: float
    coef0: float
    epsilon: float
    class_weight: ClassWeight

    @classmethod
    def of(cls, params: Params) -> "_Place":
        kernel, rough = params.formula, dict(vars(params.formula))
        gamma, coef0 = rough.pop("gamma", 1.0), rough.pop("coef0", 0.0)
        numbers = params.C, gamma, coef0, params.epsilon
        return cls(kernel, (type(kernel), rough), *numbers, params.class_weight)

    def distance(self, other: "_Place") -> float:
        """How unlike the two solutions should be, in octaves of C."""
        if self.family != other.family:
            return math.inf
        in_gamma, in_coef0 = _octaves(self.gamma, other.gamma), self.coef0 - other.coef0
        # A larger gamma bends the boundary as a larger C does, so one can make up for the other.
        distance = (
            abs(_octaves(self.C, other.C) + 2 * in_gamma)
            + abs(in_gamma)
            + abs(in_coef0)
            + abs(_octaves(self.epsilon, other.epsilon))
            + (self.class_weight != other.class_weight)
            + bool(in_gamma or in_coef0) / 2
        )
        return math.inf if math.isnan(distance) else distance


def _octaves(first: float, second: float) -> float:
    if first == second:
        return 0.0
    return math.log2(first) - math.log2(second) if first and second else math.inf


def _fit(
    data: Data, params: Params, resources: Resources, start: WarmStart | None
) -> tuple[DecisionFunction, Indices, SolveReport]:
    task, kernel, every_row = data.task, params.formula, np.arange(len(data))
    workers, first = resources.workers, task.problem(0, every_row, params)
    matrix, offsets = _exact_matrix(kernel, data.X, resources, task.n_problems, first)
    assembly = Assembly(data, kernel)

    @np.errstate(over="ignore", invalid="ignore")  # The assembly refuses what has run off.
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
        near = None
        if nearby:
            near = start_near(problem, (data.rows.searchsorted(nearby[0]), nearby[1]))
        solution = solve(
            problem,
            matrix,
            tol=params.tol,
            start=near,
            max_steps=None if params.max_iter == -1 else params.max_iter,
            check=workers.check,
        )
        add(np.array([number]), BatchSolution.of(solution), problem.rows)

    if _suits_bands(task, params) and first.total is None and isinstance(matrix, StreamedMatrix):
        _solve_in_bands(task, params, matrix, resources.memory, add)
    else:
        if task.n_problems > 1 and not task.is_paired:
            matrix = _stored_if_it_pays(matrix, first, params.tol, resources.memory)
        workers.map(solve_one, range(task.n_problems), serial=_is_tiny(first))
    return assembly.finish(params.C)


def _is_tiny(typical: Problem) -> bool:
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
    offsets = layout.offsets(kernel, points)
    return StreamedMatrix(kernel, points, resources.workers, side), offsets


def _stored_if_it_pays(matrix: Matrix, typical: Problem, tol: float, memory: int) -> Matrix:
    """The whole matrix, stored, since several problems on all rows read most rows repeatedly."""
    if not isinstance(matrix, StreamedMatrix) or len(matrix) > largest_block(memory):
        return matrix
    if matrix.keeps_weights or not is_far_from_rounding(typical, matrix, tol):
        return matrix
    return matrix.block(np.arange(len(matrix)), np.float64)


def _suits_bands(task: Task, params: Params) -> bool:
    if not task.is_paired or task.n_groups == 2 or params.max_iter != -1:
        return False
    sizes = np.sort(np.bincount(task.groups))
    return bool(sizes[len(sizes) // 2 if task.n_groups > _MANY_CLASSES else -1] <= WHOLE_BLOCK // 2)


def _solve_in_bands(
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
        found = solve_batch(batch, own, None, tol=params.tol, workers=workers)
        numbers = pair_number(classes[first], classes[second], task.n_groups)
        tell(f"the pairs of class {classes[0] + 1:,} of {task.n_groups:,}")
        use(numbers, found, rows[batch.joined.rows])

    blocks = combinations_with_replacement(range(len(bands)), 2)
    workers.map(solve_block, [(a, b) for a, b in blocks if a != b or len(bands[a]) > 1])


def _bands(sizes: Indices, most_rows: int) -> list[Indices]:
    """The classes of each band. One with more than `most_rows` is a band of its own."""
    starts, filled = [0], 0
    for number, size in enumerate(sizes.tolist()):
        if number and (filled + size > most_rows or number - starts[-1] == _CLASSES_PER_BAND):
            starts.append(number)
            filled = 0
        filled += size
    return np.split(np.arange(len(sizes)), starts[1:])


def _pairs(first: Indices, second: Indices, sizes: Indices, boxes: Floats) -> Batch:
    """These pairs' problems, on rows that are sorted by class. The classes have these sizes."""
    sides = np.column_stack([first, second]).ravel()
    lengths = sizes[sides]
    ends = lengths.cumsum()
    rows = np.arange(ends[-1]) + (sizes.cumsum()[sides] - ends).repeat(lengths)
    is_second = (np.arange(len(sides)) % 2 == 1).repeat(lengths)
    return Batch(margin_problem(rows, is_second, boxes[rows]), np.r_[0, ends[1::2]])
