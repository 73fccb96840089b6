"""The least-squares SVM (Suykens and Vandewalle 1999), on all rows or on landmarks.

It minimises `(|w|^2 + C * sum(weight * error^2)) / 2`, so training is one linear system. All
classes and outputs share that system, and each is one more right-hand side.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from svmtune.model.function import DecisionFunction
from svmtune.model.model import SolveReport, Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.clock import working_clock
from svmtune.runtime.messages import tell
from svmtune.runtime.threads import Workers
from svmtune.solver.cholesky import Cholesky
from svmtune.solver.evaluator import kernel_product, kernel_values
from svmtune.solver.matrices import checked_bound
from svmtune.solver.points import WIDEST_PANEL, PointLayout, Points
from svmtune.training.backend import Assembly, Backend, Fold, SolveFailed, WarmStart
from svmtune.training.data import Data, InMemory, Split, row_hash
from svmtune.training.landmarks import Basis, Landmarks, coefficients_of
from svmtune.training.params import Params
from svmtune.training.task import Task

# With a larger C, float32's rounding of the matrix would rival the 1 / C on its diagonal.
_LARGEST_C_IN_FLOAT32 = 2.0**12
_MOST_REFINEMENTS, _ROUGHEST_REFINEMENT = 5, 0.03
MOST_ROWS_EXACTLY = 20_000
_ROWS_PER_LANDMARK, _FEWEST_LANDMARKS = 4, 100
_MATRICES_AT_ONCE = 16


def fits_exactly(data: Data, memory: int) -> bool:
    """Whether all rows are so few that an exact fit takes under half a minute, and this memory."""
    most = min(MOST_ROWS_EXACTLY, math.isqrt(memory // 4))  # Half a matrix of float64.
    return data.is_in_memory and data.n_to_fit <= most


class _Squares(Backend):
    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        """A target counts up to a range's width beyond the others, or it would outweigh them."""
        believed = self.data.task.take(~self.data.task.wild).targets
        low, high = believed.min(axis=0), believed.max(axis=0)
        width = np.maximum(high - low, 2 * self.data.task.unit)
        return low - width, high + width

    def _assembled(
        self,
        params: Params,
        rows: Indices,
        coefficients: Floats,
        intercepts: Floats,
        objectives: tuple[Floats, Floats],
        gaps: Floats,
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        """`coefficients` has a column for each problem. `objectives` are |w|^2 and the primal."""
        assembly, numbers = Assembly(self.data, params.formula), np.arange(len(intercepts))
        for number in numbers:
            assembly.add_terms(np.full(len(rows), number), rows, coefficients[:, number])
        assembly.add_outcome(
            numbers,
            Status.SOLVED if gaps.max() <= params.tol else Status.PRECISION_LIMIT,
            intercepts=intercepts,
            steps=np.ones(len(numbers)),
            gaps=gaps,
            objectives=(*objectives, objectives[1]),
        )
        return assembly.finish(params.C)


@dataclass
class ExactSquares(_Squares):
    """Every row is a vector. It takes the cube of the rows in time, and their square in memory."""

    _latest: tuple[Params, list[Fold]] | None = None
    """A race asks for the same point in a pilot, and then again for all splits."""

    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        kernel, workers = params.formula, self.resources.workers
        layout, points = self._placed(params)
        targets, prices = _examples(self.data.task, params, self._limits)
        solve = self._solver(params, points, prices)
        coefficients, intercepts = solve(targets)
        for step in range(_MOST_REFINEMENTS + 1):  # Mends float32's rounding, with float64 values.
            fitted = kernel_product(kernel, points, points, coefficients, workers)
            errors = targets - fitted - intercepts
            residuals = errors - coefficients * _ridge(prices)[:, None]
            if (gaps := np.abs(residuals).max(axis=0)).max() <= params.tol:
                break
            if step < _MOST_REFINEMENTS:
                change, shift = solve(residuals, is_refinement=True)
                coefficients, intercepts = coefficients + change, intercepts + shift
        norms = (coefficients * fitted).sum(axis=0)
        objectives = norms, (norms + (coefficients * errors).sum(axis=0)) / 2
        intercepts = intercepts + layout.offsets(kernel, points) @ coefficients
        return self._assembled(
            params, np.arange(len(points)), coefficients, intercepts, objectives, gaps
        )

    def cross_predict(self, params: Params) -> list[Fold]:
        workers, points = self.resources.workers, self._placed(params)[1]

        def predict(split: Split) -> Fold:
            began, train = working_clock(), points.take(split.train)
            targets, prices = _examples(self.data.task.take(split.train), params, self._limits)
            coefficients, intercepts = self._solver(params, train, prices)(targets)
            test = _rounded(points.take(split.test), params, prices)
            train = _rounded(train, params, prices)
            sums = kernel_product(params.formula, test, train, coefficients, workers)
            return Fold(sums + intercepts, 1.0, Status.SOLVED, working_clock() - began)

        if self._latest is None or self._latest[0] != params:
            self._latest = params, workers.map(predict, self.data.splits)
        return self._latest[1]

    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        return float(
            2 * seconds * (self.data.n_to_fit / n_rows) ** 3 / self.resources.workers.count
        )

    def _placed(self, params: Params) -> tuple[PointLayout, Points]:
        layout = PointLayout.for_kernel(params.formula, self.data.X)
        checked_bound(params.formula, points := layout.place(self.data.X))
        return layout, points

    def _solver(
        self, params: Params, points: Points, prices: Floats
    ) -> Callable[..., tuple[Floats, Floats]]:
        """From targets to coefficients that sum to zero, and intercepts."""
        kernel, workers, size = params.formula, self.resources.workers, len(points)
        order = np.argsort(row_hash(np.arange(size)))
        points, ridge = _rounded(points, params, prices).take(order), _ridge(prices)[order]
        if (needed := points.dense.itemsize * size**2 / 2) > self.resources.memory:
            raise SolveFailed(
                f"An exact least-squares fit of {size:,} rows needs {needed / 2**20:,.0f} MB, "
                'which is over the memory limit. Use solver="low-rank", or raise memory_limit.'
            )

        def panel(run: slice) -> Floats:
            onwards = points.take(slice(run.start, size))
            values = kernel_values(kernel, points.take(run), onwards, workers)
            values += kernel.offset
            np.fill_diagonal(values, values.diagonal() + ridge[run])
            return values

        system = Cholesky(size, panel, points.dense.dtype, workers)
        # Float64 is for other kernels or a huge C, which iterations do not suit.
        tol = params.tol / 2 if points.dense.dtype == np.float32 else 0.0

        def solve(targets: Floats, is_refinement: bool = False) -> tuple[Floats, Floats]:
            centred = targets[order] - (means := targets.mean(axis=0))
            unit = np.abs(centred).max() or 1.0  # One `tol` then suits the side of ones too.
            sides = np.column_stack([np.ones(size), centred / unit])
            aim = min(tol / unit, _ROUGHEST_REFINEMENT) if is_refinement else tol / max(unit, 1)
            sides[order] = _solved(system, sides, params, aim)
            of_ones, found = sides[:, :1], unit * sides[:, 1:]
            shifts = found.sum(axis=0) / of_ones.sum()
            return found - of_ones * shifts, means + shifts

        return solve


@dataclass
class LowRankSquares(_Squares):
    """One pass over all rows sums the normal equations of the landmarks' coefficients."""

    _latest: tuple[Params, Basis, Floats] | None = None
    """The latest pass, which serves any C."""
    _of_splits: dict[int, Backend] = field(default_factory=dict)
    _seconds: float = 0.0

    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        basis, sums = self._sums_at_unit_C(params)
        size, sums = len(basis.gram) + 1, params.C * sums
        normal, sides = sums[:size, :size], sums[:size, size:]
        normal[:-1, :-1] += basis.gram
        workers = self.resources.workers
        system = Cholesky(size, lambda run: normal[run, run.start :], normal.dtype, workers)
        point = _solved(system, sides, params)
        norms = (point[:-1] * (basis.gram @ point[:-1])).sum(axis=0)
        primal = (sums.diagonal()[size:] - (point * sides).sum(axis=0)) / 2
        coefficients = coefficients_of(point)
        intercepts = self._means + point[-1] + basis.landmarks.offsets() @ coefficients
        return self._assembled(
            params, basis.landmarks.rows, coefficients, intercepts, (norms, primal), 0 * norms
        )

    def cross_predict(self, params: Params) -> list[Fold]:
        """A fold that reuses a pass reports the time with it, since a final fit must make one."""
        folds = super().cross_predict(params)
        self._seconds = max(self._seconds, *(fold.seconds for fold in folds))
        return [replace(fold, seconds=self._seconds) for fold in folds]

    def on_training_rows(self, split: Split) -> Backend:
        if id(split) not in self._of_splits:
            self._of_splits[id(split)] = super().on_training_rows(split)
        return self._of_splits[id(split)]

    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        growth = self._n_landmarks(self.data.n_to_fit) / self._n_landmarks(n_rows)
        return 1.5 * seconds * self.data.n_to_fit / n_rows * growth**2

    def _n_landmarks(self, n_rows: float) -> int:
        most = min(WIDEST_PANEL, math.isqrt(self.resources.memory // (8 * _MATRICES_AT_ONCE)))
        return min(max(int(n_rows / _ROWS_PER_LANDMARK), _FEWEST_LANDMARKS), most)

    @cached_property
    def _means(self) -> Floats:
        return np.asarray(self.data.task.targets.clip(*self._limits).mean(axis=0))

    def _sums_at_unit_C(self, params: Params) -> tuple[Basis, Floats]:
        data, workers = self.data, self.resources.workers
        key = replace(params, C=1.0)
        if self._latest is None or self._latest[0] != key:
            all_rows = data.all_rows or InMemory.of(data)
            n_rows = data.n_to_fit * all_rows.share
            rows = np.argsort(row_hash(np.arange(len(data))))[: self._n_landmarks(n_rows)]
            basis = Basis.of(Landmarks(params.formula, rows, data.X[rows]), workers)
            rounded = replace(basis.landmarks, in_float32=params.formula.is_learned)
            basis = replace(basis, landmarks=rounded)
            tell(f"one pass over {n_rows:,.0f} rows")
            # Each part of the rows would balance its own classes.
            fixed = data.task.with_fixed_weights(key)
            sums = all_rows.total(
                partial(_products, fixed, basis, self._limits, self._means), workers
            )
            self._latest = key, basis, sums
        return self._latest[1:]


def _products(
    params: Params, basis: Basis, limits: tuple[Floats, Floats], means: Floats, part: Data
) -> Floats:
    """The weighted inner products between the features' and the targets' columns.

    They square the kernel's condition number, so they are float64 even if its values are not.
    """
    targets, prices = _examples(part.task, params, limits)
    roots, size = np.sqrt(prices), len(basis.gram) + 1
    columns = np.empty((len(part), size + len(means)))
    basis.features(part.X, roots, columns[:, :size], Workers())
    columns[:, size:] = roots[:, None] * (targets - means)
    return np.asarray(columns.T @ columns)


def _examples(task: Task, params: Params, limits: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """The targets, of shape (rows, problems), and the price of each row's squared error."""
    weights, given = task.row_weights(params.class_weight, np.arange(len(task.y))), task.targets
    targets = given.clip(*limits)
    return targets, params.C * weights * (targets == given).all(axis=1)


def _ridge(prices: Floats) -> Floats:
    """What each row adds to the matrix's diagonal."""
    return np.asarray(1 / prices.clip(1e-30))


def _rounded(points: Points, params: Params, prices: Floats) -> Points:
    """In float32, where that is precise enough. The learned kernel's features are bounded."""
    is_safe = params.formula.is_learned and prices.max() <= _LARGEST_C_IN_FLOAT32
    return points.in_float32() if is_safe else points


def _solved(system: Cholesky, sides: Floats, params: Params, tol: float = 0.0) -> Floats:
    try:
        return system.solve(sides, tol)
    except np.linalg.LinAlgError:
        raise SolveFailed(
            f"Least squares have no stable solution with the {params.formula.name} kernel at "
            f"C = {params.C:g}. Lower C, or scale the features."
        ) from None
