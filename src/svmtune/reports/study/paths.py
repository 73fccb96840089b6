"""Solving the experiment's SVMs along a path of rising C at one gamma.

This is apart from `ExactBackend`, for three reasons. A path never starts from another gamma, so no
value depends on what was run before. Equal rows become one variable, which makes the count of
support vectors well defined. And where all features are 0 or one other value, a byte holds the
number in which two rows differ, and a table of 256 values gives the kernel at any gamma.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmtune.model.kernels import Gaussian
from svmtune.model.model import Status
from svmtune.runtime.arrays import Features, Floats, Indices, even_slices
from svmtune.runtime.compiled import fused
from svmtune.runtime.memory import largest_block
from svmtune.runtime.threads import Resources
from svmtune.solver.ascent import INSIDE, SPARE, Ascent, Variables, ascend
from svmtune.solver.evaluator import kernel_product
from svmtune.solver.formulas import apply_formula
from svmtune.solver.matrices import Matrix, SharedKernels, StoredMatrix, StreamedMatrix
from svmtune.solver.points import PointLayout
from svmtune.solver.problem import Copies, Problem, Solution, Start
from svmtune.solver.solve import DEFAULT_MAX_STEPS, solve
from svmtune.training.backend import Fold
from svmtune.training.params import Params
from svmtune.training.task import Task

_TOLERANCE = Params().tol
# Bounds the coefficients and decisions of one test product, which many classes would swell.
_VALUES_PER_PRODUCT = 2**22

Counts = NDArray[np.uint8]

_TABLE_SIZE = 256
# In float64, exp(-x) - 1 is exactly -1 from here on.
_VANISHING_EXPONENT = 40.0
_TILE_HEIGHT, _TILE_WIDTH = 128, 1024
_SUMS_PER_TASK, _SMALL_BLOCK = 8192, 512
# A larger C would magnify a float32 kernel's rounding past the tolerance.
_LARGEST_STORED = 2.0**10
_STORED_BYTES_PER_PAIR = 8  # A distance and a kernel value, in float32.
# From this gamma times the nearest rows' squared distance, few rows affect one another.
_NEARLY_DIAGONAL = 0.3


class Kernels:
    """The kernel values of distinct training rows, computed from their features."""

    unit = 0.0
    """No two different rows have a smaller squared distance."""

    def __init__(self, X: Features, X_test: Features, resources: Resources) -> None:
        layout = PointLayout.around(X, centred=True)
        self._points, self._test_points = layout.place(X), layout.place(X_test)
        self._X, self._resources, self._workers = X, resources, resources.workers
        # With this many bytes a kernel is stored. The extra byte is for a huge C's blocks.
        self.memory_to_store = (_STORED_BYTES_PER_PAIR + 1) * X.shape[0] ** 2

    def least_equivalent(self, gamma: float) -> float:
        """Once the nearest rows' kernel has vanished, a larger gamma gives the same values."""
        return _VANISHING_EXPONENT / self.unit if gamma * self.unit > _VANISHING_EXPONENT else gamma

    def matrix(self, kernel: Gaussian, Cs: Sequence[float]) -> Matrix:
        """Stored in float32 if that fits and is precise enough, and else streamed in float64."""
        memory = self._resources.memory
        if self.memory_to_store <= memory:
            if max(*Cs, kernel.gamma) <= _LARGEST_STORED:
                return self._shared.matrix(kernel)
            memory -= _STORED_BYTES_PER_PAIR * len(self._points) ** 2
        return StreamedMatrix(kernel, self._points, self._workers, largest_block(memory))

    def test_product(self, kernel: Gaussian, sources: Indices, coefficients: Floats) -> Floats:
        """K[test rows, sources] @ coefficients, which are of shape (sources, models)."""
        vectors = self._points.take(sources)
        return kernel_product(kernel, self._test_points, vectors, coefficients, self._workers)

    @cached_property
    def _shared(self) -> SharedKernels:
        """The largest gamma so far sets the distances' precision, so the largest comes first."""
        shared = SharedKernels(self._X, self._resources)
        shared.matrix(Gaussian(_LARGEST_STORED))
        return shared


class OneHotKernels(Kernels):
    """Read from a table, by the number of features in which two rows differ."""

    def __init__(self, X: Features, X_test: Features, resources: Resources, value: float) -> None:
        super().__init__(X, X_test, resources)
        self.unit, self.counts, self.test_counts = value * value, _counts(X, X), _counts(X, X_test)
        self._spare = resources.memory - self.counts.nbytes - self.test_counts.nbytes
        self.memory_to_store = 5 * self.counts.size + self.test_counts.size

    def table(self, kernel: Gaussian) -> Floats:
        values = self.unit * np.arange(_TABLE_SIZE, dtype=np.float64)
        apply_formula(kernel, values[None])
        return values

    def matrix(self, kernel: Gaussian, Cs: Sequence[float]) -> Matrix:
        """Storing it in float32 pays only for a path, which reads each row many times."""
        rows, table = np.arange(len(self._points)), self.table(kernel)
        side = 2 * _SMALL_BLOCK if kernel.gamma * self.unit >= _NEARLY_DIAGONAL else len(rows)
        side = min(side, largest_block(self._spare))
        matrix = _TabulatedMatrix(kernel, self._points, self._workers, side, self.counts, table)
        if (
            self.memory_to_store > self._resources.memory
            or len(Cs) == 1
            or max(Cs) > _LARGEST_STORED
        ):
            return matrix
        room, columns, table = self._room, rows.astype(np.uint32), table.astype(np.float32)

        def fill(part: slice) -> None:
            _fill(self.counts, table, rows[part], columns, room[part])

        self._workers.map(fill, even_slices(len(rows), _TILE_HEIGHT))
        return StoredMatrix.filled(room, matrix.bound)

    def test_product(self, kernel: Gaussian, sources: Indices, coefficients: Floats) -> Floats:
        table, n_rows = self.table(kernel), self.test_counts.shape[1]
        product = np.zeros((coefficients.shape[1], n_rows))

        def accumulate(part: slice) -> None:
            self._workers.check()
            columns = np.arange(part.start, part.stop)
            for some in even_slices(len(sources), _TILE_HEIGHT):
                tile = _look_up(self.test_counts, table, sources[some], columns)
                product[:, part] += coefficients[some].T @ tile

        self._workers.map(accumulate, even_slices(n_rows, _TILE_WIDTH))
        return product.T

    @cached_property
    def _room(self) -> Floats:
        """Each gamma writes over the last, as fresh memory would cost more than the values."""
        return np.empty(self.counts.shape, np.float32)


def kernels_of(X: Features, X_test: Features, resources: Resources) -> Kernels:
    """From a table if all features are zero or one other value, and the counts fit."""
    both = sparse.vstack([sparse.csr_array(X), sparse.csr_array(X_test)], "csr")
    values, most_per_row = np.unique(both.data[both.data != 0]), (both != 0).sum(axis=1).max()
    fits = sum(X.shape) * both.shape[0] <= resources.memory // 2
    if len(values) == 1 and 2 * most_per_row < _TABLE_SIZE and fits:
        return OneHotKernels(X, X_test, resources, float(values[0]))
    return Kernels(X, X_test, resources)


@dataclass(frozen=True)
class _TabulatedMatrix(StreamedMatrix):
    """The solver takes it as streamed: it stores one block at a time. The rows are distinct."""

    counts: Counts
    table: Floats

    @cached_property
    def first_copies(self) -> Indices:
        return np.arange(len(self))

    def on_rows(self, rows: Indices) -> tuple[StreamedMatrix, Indices]:
        return self, rows

    def product(self, targets: Indices, sources: Indices, coefficients: Floats) -> Floats:
        sums = np.zeros(len(self))

        def accumulate(part: slice) -> None:
            self.workers.check()
            _add_rows(self.counts, self.table, sources, coefficients, part.start, sums[part])

        self.workers.map(accumulate, even_slices(len(sums), _SUMS_PER_TASK))
        return sums[targets]

    def block(self, rows: Indices, dtype: type[np.floating]) -> StoredMatrix:
        values = _look_up(self.counts, self.table.astype(dtype), rows, rows)
        return StoredMatrix.filled(values, self.bound)


def _counts(X: Features, Z: Features) -> Counts:
    """|x| + |z| - 2 x.z, in place. Bytes wrap around on the way, and the result fits."""
    left, right = ((sparse.csr_array(rows) != 0).astype(np.uint8) for rows in (X, Z))
    counts: Counts = left @ right.T.toarray(order="C")
    counts *= np.uint8(_TABLE_SIZE - 2)
    counts += np.diff(left.indptr).astype(np.uint8)[:, None]
    counts += np.diff(right.indptr).astype(np.uint8)
    return counts


def _look_up(counts: Counts, table: Floats, rows: Indices, columns: Indices) -> Floats:
    values = np.empty((len(rows), len(columns)), table.dtype)
    _fill(counts, table, rows, columns.astype(np.uint32), values)
    return values


@fused
def _fill(
    counts: Counts, table: Floats, rows: Indices, columns: NDArray[np.uint32], out: Floats
) -> None:
    for i in range(len(rows)):
        row = counts[rows[i]]
        for k in range(len(columns)):
            out[i, k] = table[row[columns[k]]]


@fused
def _add_rows(
    counts: Counts, table: Floats, rows: Indices, weights: Floats, start: int, sums: Floats
) -> None:
    last = len(rows) - 1
    # Four rows a pass, so that the sums are loaded and stored a quarter as often.
    for i in range(0, len(rows), 4):
        a, b = counts[rows[i], start:], counts[rows[min(i + 1, last)], start:]
        c, d = counts[rows[min(i + 2, last)], start:], counts[rows[min(i + 3, last)], start:]
        wa = weights[i]
        wb = weights[i + 1] if i + 1 <= last else 0.0
        wc = weights[i + 2] if i + 2 <= last else 0.0
        wd = weights[i + 3] if i + 3 <= last else 0.0
        for k in range(len(sums)):
            sums[k] += (wa * table[a[k]] + wb * table[b[k]]) + (wc * table[c[k]] + wd * table[d[k]])


def _start_from(earlier: Solution | None, problem: Problem) -> Start:
    """A smaller C's multipliers as they are or grown, whichever has the higher objective.

    `warm_start` decides by the share that are on a bound. Where a rare class is on its bounds and
    the other is free, that would have every multiplier move at every C.
    """
    if earlier is None:
        return Start(np.zeros(len(problem.rows)), problem.target.copy())
    old, beta = earlier.problem, earlier.beta
    growth = problem.upper.max() / old.upper.max()
    # A row that is in both classes adds to the objective at any C, and says nothing of the others.
    gain = np.abs(np.bincount(old.rows, beta)).sum()
    squared_norm = beta @ (old.target - earlier.residual)
    if (1 + growth) * squared_norm >= 2 * gain:
        return Start(beta.copy(), earlier.residual.copy())
    # One of a variable's two bounds is zero.
    grown = np.where(beta == old.lower + old.upper, problem.lower + problem.upper, growth * beta)
    residual = old.target - growth * (old.target - earlier.residual)
    return Start(grown.clip(problem.lower, problem.upper), residual)


@dataclass(frozen=True)
class _Pair:
    """Two classes' problem at C = 1, with equal rows as one variable."""

    merged: Problem
    """Its rows are places among the distinct rows."""
    rows: Indices
    """The two classes' rows, among all the training rows."""
    variables: Indices
    """For each of those, its variable."""
    ranks: Indices
    """For each, how many of its copies come before it."""

    @classmethod
    def of(cls, problem: Problem, places: Indices) -> "_Pair":
        copies, order = Copies.of(problem, places), np.arange(len(problem.rows))
        merged = copies.merged()
        variables = np.searchsorted(copies.starts, order, side="right") - 1
        return cls(
            replace(merged, rows=places[merged.rows]),
            problem.rows[copies.order],
            variables,
            order - copies.starts[variables],
        )

    def support(self, solution: Solution, C: float) -> Indices:
        """Copies are filled one after another, which makes the fewest support vectors."""
        return self.rows[np.abs(solution.beta[self.variables]) * INSIDE > C * self.ranks]


class Paths:
    """Holds one kernel matrix at a time, so threads that work on different gammas need one each."""

    def __init__(self, X: Features, task: Task, X_test: Features, resources: Resources) -> None:
        by_class = np.argsort(task.groups, kind="stable")  # A pair's rows then lie in two runs.
        rows, places = _distinct(X[by_class])
        test_rows, self._test_places = _distinct(X_test)
        problems = task.take(by_class).problems(np.arange(len(places)), Params(C=1.0))
        self._pairs = [_Pair.of(problem, places) for problem in problems]
        self._n_rows, self._check = len(places), resources.workers.check
        self.kernels = kernels_of(rows, test_rows, resources)

    def predict(
        self, Cs: Sequence[float], gamma: float, max_steps: int | None = None
    ) -> Iterator[Fold]:
        """The Cs ascend. The first starts from nothing, and each other from the one before."""
        kernel = Gaussian(gamma)
        values_per_model = (self._n_rows + len(self._test_places)) * len(self._pairs)
        models = zip(Cs, self._solve_along(Cs, kernel, max_steps), strict=True)
        while batch := dict(islice(models, max(_VALUES_PER_PRODUCT // values_per_model, 1))):
            by_model = self._decide(kernel, list(batch.values()))
            for (C, model), decisions in zip(batch.items(), by_model, strict=True):
                status = Status.worst([solution.status for solution in model])
                yield Fold(decisions, self._sv_rate(model, C), status)

    def _solve_along(
        self, Cs: Sequence[float], kernel: Gaussian, max_steps: int | None
    ) -> Iterator[list[Solution]]:
        matrix, latest = self.kernels.matrix(kernel, Cs), dict[int, Solution]()
        for C in Cs:
            for place, pair in enumerate(self._pairs):
                problem, limit = pair.merged.with_C(C), max_steps
                start = _start_from(latest.get(place), problem)
                is_nearly_diagonal = kernel.gamma * self.kernels.unit >= _NEARLY_DIAGONAL
                if is_nearly_diagonal and isinstance(matrix, StoredMatrix):
                    limit = max_steps or DEFAULT_MAX_STEPS
                    limit -= self._ascend_in_small_blocks(problem, matrix, start, limit)
                latest[place] = solve(
                    problem, matrix, tol=_TOLERANCE, start=start, max_steps=limit, check=self._check
                )
            yield list(latest.values())

    def _ascend_in_small_blocks(
        self, problem: Problem, matrix: StoredMatrix, start: Start, max_steps: int
    ) -> int:
        """Improve the start in place, and return the steps that it took.

        Variables that hardly interact move about once each, so the solver's large blocks would cost
        more to gather than they save.
        """
        assert start.residual is not None
        variables = problem.rows, start.beta, start.residual, problem.lower, problem.upper
        ascent = Ascent.of(Variables(*variables))
        steps, before = ascent.steps, -1
        limits = (1 - SPARE) * _TOLERANCE, max_steps, _SMALL_BLOCK
        while before < steps[0] < max_steps:
            before = steps[0]
            self._check()
            ascend(matrix.entries, ascent, 0, 1, False, *limits, None)
        return int(steps[0])

    def _sv_rate(self, model: list[Solution], C: float) -> float:
        by_pair = [pair.support(own, C) for pair, own in zip(self._pairs, model, strict=True)]
        return len(np.unique(np.concatenate(by_pair))) / self._n_rows

    def _decide(self, kernel: Gaussian, models: list[list[Solution]]) -> list[Floats]:
        """Each model's decisions, (test rows, pairs), from one pass over the test rows' kernel."""
        solutions = [solution for model in models for solution in model]
        expansions = [solution.expansion for solution in solutions]
        support = np.unique(np.concatenate([rows for rows, _ in expansions]))
        coefficients = np.zeros((len(support), len(solutions)))
        for column, (rows, values) in enumerate(expansions):
            # A row that occurs in both classes is two variables.
            np.add.at(coefficients[:, column], np.searchsorted(support, rows), values)
        decisions = self.kernels.test_product(kernel, support, coefficients)
        decisions += [solution.bias for solution in solutions]
        return np.hsplit(decisions[self._test_places], len(models))


def _distinct(X: Features) -> tuple[Features, Indices]:
    """The distinct rows in their order, and each row's place among them."""
    first_copies = PointLayout.around(X, centred=False).place(X).first_copies()
    firsts, places = np.unique(first_copies, return_inverse=True)
    return X[firsts], places
