"""A fitted SVM, and the one way in which estimators, commands and `serve` predict with it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from enum import StrEnum
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from svmtune.data.dataset import Dataset
from svmtune.data.frames import (
    by_name,
    column_names,
    encoded_for,
    table_unless_numbers,
    with_distinct_names,
    with_gaps_filled,
)
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.limits import MAX_FEATURE_INDEX
from svmtune.data.table import Origin, Table, plain_table
from svmtune.model.conformal import Intervals, Sets, worst_margins
from svmtune.model.function import DecisionFunction, Evaluator
from svmtune.model.output import Classes, Indicators, Inliers, Output, Values
from svmtune.model.transforms import Plane, Transform, transformed
from svmtune.model.transforms.scaling import UsedColumns, Weights
from svmtune.runtime.arrays import (
    Features,
    Floats,
    Indices,
    Labels,
    Mask,
    as_dense,
    has_no_rows,
    is_sparse,
    sparse,
)

Check = Callable[[Any], Features]
"""Turns rows that need no encoding into a matrix, or refuses them. Estimators have their own."""

Result = TypeVar("Result", covariant=True)

_VALUES_PER_CHUNK, _MOST_VALUES_HELD = 2**18, 2**18


class Lazy(Generic[Result]):
    """A result that most fits never need, and so is computed when it is first read or pickled."""

    def __init__(self, compute: Callable[[], Result], values_held: int) -> None:
        """If `compute` holds on to many values, it is called now, so that they can be freed."""
        self._compute: Callable[[], Result] | None = compute
        if values_held > _MOST_VALUES_HELD:
            self._value, self._compute = compute(), None

    @classmethod
    def of(cls, value: Any) -> Lazy[Result]:
        return cls(lambda: value, 0)

    @property
    def value(self) -> Result:
        if compute := self._compute:
            self._value, self._compute = compute(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy.of, (self.value,)


class Status(StrEnum):
    """How a solve ended, from best to worst."""

    SOLVED = "solved"
    PRECISION_LIMIT = "precision limit"
    WORK_LIMIT = "work limit"
    TIME_LIMIT = "time limit"  # Only in the model files of earlier releases.
    UNBOUNDED = "unbounded"

    @classmethod
    def worst(cls, statuses: list[Status]) -> Status:
        return max(statuses, key=list(cls).index)


@dataclass(frozen=True)
class SolveReport:
    """The worst status, and the other figures once for each pair of classes."""

    status: Status
    met_negative_curvature: bool
    steps: Indices
    kkt_gaps: Floats
    margins: Floats
    primal_objectives: Floats
    dual_objectives: Floats


@dataclass(frozen=True)
class Size:
    """A compressed model beside its original, on points that it was not fitted to."""

    vectors: int
    agreement: float
    """The share of equal answers or, for a regression, R2 against the original's."""
    loss: float
    """The accuracy or R2 that it is expected to lose."""


@dataclass(frozen=True)
class Compression(Size):
    original_vectors: int
    sizes: tuple[Size, ...]
    """Every size that was tried."""
    score: float | None = None
    original_score: float | None = None
    """On the rows that were given, if they came with their targets."""


@dataclass(frozen=True)
class Model:
    """Rows become features, which pass through the transforms, the function and the output.

    The predicting methods take an array, a sparse matrix, a frame, a dict of columns or a list of
    dicts. They use NumPy alone, unless they are given a faster `evaluator`.
    """

    transforms: tuple[Transform, ...]
    function: DecisionFunction
    output: Output

    support: Indices
    """The training row that each of the function's vectors came from."""
    support_vectors: Features
    """Those rows, before the transforms."""
    report: SolveReport
    layout: Layout | None = None
    """How a table's columns, or a LIBSVM file's indices, become the features."""
    columns: Mapping[str, str] | None = None
    """What became of each column, if `fit` itself encoded a table."""
    compression: Compression | None = None
    """If there is one, the function's vectors have moved away from the `support_vectors`."""
    effects: Floats | None = None
    medians: Floats | None = None
    """A compressed model keeps the original's importances and gap values, for each feature."""

    _: KW_ONLY
    trend: Floats | None = None
    """A slope for each feature, whose straight trend is added to a regression's decisions."""
    n_inputs: int
    """The number of columns that `fit` was given."""
    names: tuple[str, ...] | None = None
    """Their names, if they were a frame's."""
    breaks_ties: bool = False
    """Whether tied votes go by the decision values, and not to the earlier class."""
    takes_any_width: bool = False
    """True for a model from LIBSVM, which shows only the features that its vectors use."""
    conformal: Lazy[Intervals | Sets] | None = None
    """A tuner's calibration of prediction intervals or sets."""

    def predict(
        self, rows: Any, evaluator: Evaluator | None = None, check: Check | None = None
    ) -> Labels:
        """The label or the value of each row."""
        finish: Callable[[Floats], Labels] = self.output.predict
        if isinstance(self.output, Classes):
            finish = partial(self.output.predict, break_ties=self.breaks_ties)
        return self._answer(rows, finish, evaluator, check)

    def decision_function(
        self,
        rows: Any,
        evaluator: Evaluator | None = None,
        check: Check | None = None,
        *,
        by_pair: bool = False,
    ) -> Floats:
        """One value for each row or, with more than two classes, for each class or each pair."""
        if self.task == "regression":
            raise ValueError("A regression model has no decision values.")
        if isinstance(output := self.output, Indicators):
            return self._answer(rows, output.scores, evaluator, check)
        if not isinstance(output, Classes):
            return self._answer(rows, np.asarray, evaluator, check)[:, 0]
        finish = output.pair_scores if by_pair and len(output.labels) > 2 else output.scores
        return self._answer(rows, finish, evaluator, check)

    def log_probabilities(
        self, rows: Any, evaluator: Evaluator | None = None, check: Check | None = None
    ) -> Floats:
        """Of shape (rows, classes), or (rows, labels) for several labels."""
        if not (isinstance(output := self.output, Classes | Indicators) and output.calibration):
            raise ValueError("This model has no probabilities. Fit it with probability=True.")
        n_classes = len(output.labels) if isinstance(output, Classes) else 2
        finish = partial(output.calibration.log_probabilities, n_classes=n_classes)
        return self._answer(rows, finish, evaluator, check)

    def predict_interval(
        self,
        rows: Any,
        evaluator: Evaluator | None = None,
        check: Check | None = None,
        *,
        coverage: float,
    ) -> Floats:
        """The low and the high end for each row, of shape (rows, 2)."""
        intervals, output = self.check_coverage(coverage, "regression"), self.output
        assert isinstance(intervals, Intervals)
        assert isinstance(output, Values)
        X = np.empty((0, self.width)) if _is_empty(rows) else self.features(rows, check)
        ends = intervals.around(X, self.predict(X, evaluator), coverage)
        return ends.clip(max(output.low, 0) if output.is_logarithm else output.low, output.high)

    def predict_set(
        self,
        rows: Any,
        evaluator: Evaluator | None = None,
        check: Check | None = None,
        *,
        coverage: float,
    ) -> Mask:
        """Whether each class is in each row's set, of shape (rows, classes)."""
        sets, output = self.check_coverage(coverage, "classification"), self.output
        assert isinstance(sets, Sets)
        assert isinstance(output, Classes)
        margins = partial(worst_margins, n_classes=len(output.labels))
        finish = margins if sets.by_margins else output.scores
        return sets.around(self._answer(rows, finish, evaluator, check), coverage)

    def check_coverage(self, coverage: float, task: str) -> Intervals | Sets:
        """Its intervals or sets, or a `ValueError` if it has none of this coverage and task."""
        if self.task == "outliers" or self.n_outputs > 1:
            raise ValueError("Intervals and sets need a model of one target or one label.")
        if self.task != task:
            method = "predict_set" if task == "regression" else "predict_interval"
            raise ValueError(f"This is a {self.task} model, so use {method}.")
        if self.conformal is None:
            raise ValueError(
                "This model holds no calibration for intervals or sets. Only a tuner makes one, "
                "compressing drops it, and files of formats 1 and 2 have none. Tune it again."
            )
        self.conformal.value.threshold(coverage)
        return self.conformal.value

    def score(self, predicted: Labels, truth: Labels) -> float:
        """The usual score of its predictions: accuracy, F1 for several labels, or the mean R2."""
        truth = truth.reshape(predicted.shape)
        if isinstance(self.output, Classes):
            return float(np.mean(predicted == truth))
        if isinstance(self.output, Indicators):
            return float(2 * np.sum(predicted * truth) / max(predicted.sum() + truth.sum(), 1))
        if len(truth) < 2:
            return math.nan
        truth = truth.astype(np.float64)
        errors, spread = np.mean((predicted - truth) ** 2, axis=0), truth.var(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.mean(np.where(spread > 0, 1 - errors / spread, errors == 0)))

    def features(self, rows: Any, check: Check | None = None) -> Features:
        """The rows as a checked matrix of `width` columns, which is not copied if they are one."""
        layout = self.layout if isinstance(self.layout, TableLayout) else None
        rows = as_table(rows)
        if isinstance(rows, Dataset):
            rows = rows.rows_for_models() if layout else rows.X
        if not self.function.kernel.is_precomputed:
            rows = with_distinct_names(rows)
        if layout is not None and (encoded := encoded_for(layout, rows)) is not None:
            return with_gaps_filled(encoded, self.typical_rows) if has_gaps(encoded) else encoded
        if isinstance(rows, Table) or (layout is None and self._needs_matching(rows)):
            X = _as_matrix(by_name(rows, self.names or column_names(rows)))
        else:
            X = (check or _as_matrix)(rows)

        if self.takes_any_width and X.shape[1] < self.width:
            raise ValueError(
                f"X has {X.shape[1]:,} features, but this model's support vectors have "
                f"{self.width:,}."
            )
        if not self.takes_any_width and X.shape[1] != self.width:
            raise ValueError(f"X has {X.shape[1]:,} features, and the model {self.width:,}.")
        if not has_gaps(X):
            return X
        if self.takes_any_width or X.shape[1] != self.n_features:
            raise ValueError("X contains NaN, and this model has no value to fill a gap with.")
        return with_gaps_filled(X, self.typical_rows)

    def decide(self, X: Features, evaluator: Evaluator | None = None) -> Floats:
        """From features, (rows, features), to decision values, (rows, pairs)."""
        if self.function.kernel.is_precomputed:
            X = as_dense(X[:, self.support]) if is_sparse(X) else X.take(self.support, axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            decisions = self.function.decide(transformed(X, self.transforms), evaluator)
        return decisions if self.trend is None else decisions + X @ self.trend[:, None]

    @property
    def task(self) -> str:
        """One of "classification", "regression" and "outliers"."""
        if isinstance(self.output, Inliers):
            return "outliers"
        return "classification" if isinstance(self.output, Classes | Indicators) else "regression"

    @property
    def classes(self) -> Labels | None:
        return self.output.labels if isinstance(self.output, Classes) else None

    @property
    def has_probabilities(self) -> bool:
        return isinstance(self.output, Classes | Indicators) and self.output.calibration is not None

    @property
    def width(self) -> int:
        """The number of features: the columns that `fit` was given, after a table's encoding."""
        return self.layout.n_features if isinstance(self.layout, TableLayout) else self.n_inputs

    @property
    def n_features(self) -> int:
        """The width of the `support_vectors`, which is 0 for a precomputed kernel."""
        return int(self.support_vectors.shape[1])

    @property
    def n_outputs(self) -> int:
        """The number of labels or targets that it predicts for each row."""
        return 1 if isinstance(self.output, Classes) else len(self.function.intercepts)

    @property
    def output_names(self) -> list[str]:
        """Of several outputs: the training table's names for them, or else their numbers."""
        targets = self.layout.targets if isinstance(self.layout, TableLayout) else []
        names = [target.name for target in targets]
        return names if len(names) == self.n_outputs else list(map(str, range(self.n_outputs)))

    @property
    def typical_rows(self) -> Features:
        """Their medians fill a gap in a new row."""
        return self.support_vectors if self.medians is None else self.medians[None]

    def plane(self) -> Plane | None:
        """The decision values as a linear function of the raw features, if they are one."""
        if not (self.function.kernel.is_linear and all(step.is_affine for step in self.transforms)):
            return None
        plane = self.function.weights(), self.function.intercepts
        for transform in reversed(self.transforms):
            plane = transform.plane_before(plane)
        return plane if self.trend is None else (plane[0] + self.trend, plane[1])

    def feature_weights(self) -> Floats | None:
        """What each scaled feature is multiplied by, if the features are weighted."""
        steps = self.transforms
        weights = next((step.weights for step in steps if isinstance(step, Weights)), None)
        if weights is not None and isinstance(steps[0], UsedColumns):
            return steps[0].widened(weights)
        return weights

    def of_any_width(self) -> Model:
        """As a model from LIBSVM, whose layout lets every index of a data file through."""
        if self.transforms or not isinstance(self.layout, LibsvmLayout):
            raise ValueError("only a model that came from LIBSVM takes rows of any width")
        widest = MAX_FEATURE_INDEX + 1 - self.layout.first_index
        return replace(self, layout=replace(self.layout, n_features=widest), takes_any_width=True)

    def of_fixed_width(self) -> Model:
        """The inverse of `of_any_width`. Any other model comes back as it is."""
        if not (self.takes_any_width and isinstance(self.layout, LibsvmLayout)):
            return self
        layout = replace(self.layout, n_features=self.n_inputs)
        return replace(self, layout=layout, takes_any_width=False)

    def _answer(
        self,
        rows: Any,
        finish: Callable[[Floats], Labels],
        evaluator: Evaluator | None,
        check: Check | None,
    ) -> Labels:
        """`finish` of the decision values, a chunk at a time so that only the result grows."""
        if _is_empty(rows):
            return finish(np.empty((0, len(self.function.intercepts))))
        model, X = self, self.features(rows, check)
        if self.takes_any_width and not self.function.kernel.is_precomputed:
            used, model = self._folded
            is_dense = not is_sparse(model.function.vectors)
            X = canonical(X if is_dense else sparse.csr_matrix(X))
            X = UsedColumns(used, X.shape[1], 2).apply(X)

        chunks: Iterable[Features]
        if evaluator is None:
            stays_sparse = is_sparse(model.function.vectors)
            like_vectors, width = (sparse.csr_matrix, 1) if stays_sparse else (as_dense, X.shape[1])
            size = max(_VALUES_PER_CHUNK // max(len(self.support), width), 1)
            chunks = (like_vectors(X[first : first + size]) for first in range(0, X.shape[0], size))
        else:
            chunks = (X[chunk] for chunk in model.function.chunks(X))
        return np.concatenate([finish(model.decide(canonical(each), evaluator)) for each in chunks])

    def _needs_matching(self, rows: Any) -> bool:
        """Whether a frame's columns must be found by name, or read from text."""
        own = column_names(rows)
        if self.names is None or self.function.kernel.is_precomputed:
            return False
        is_named = any(isinstance(name, str) for name in own)
        return is_named and (tuple(own) != self.names or table_unless_numbers(rows) is not None)

    @cached_property
    def _folded(self) -> tuple[Indices, Model]:
        """The columns that the vectors use, and the model of those and of a row's other length.

        A row's other features still count in a Gaussian distance, but only by their length.
        """
        vectors = self.function.vectors
        used = np.unique(vectors.nonzero()[1])
        folded = UsedColumns(used, vectors.shape[1], 2).apply(vectors)
        return used, replace(self, function=replace(self.function, vectors=folded))


def canonical(X: Any) -> Features:
    """Float64 and, if sparse, a copy with sorted indices and no repeats or stored zeros."""
    if not is_sparse(X):
        return np.ascontiguousarray(X, dtype=np.float64)
    X = sparse.csr_matrix(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def has_gaps(X: Features) -> bool:
    return not is_sparse(X) and X.dtype.kind == "f" and bool(np.isnan(X.min()))


def as_table(rows: Any) -> Any:
    """A list of dicts or a dict of columns becomes a `Table`. Other rows come back as they are."""
    if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
        names = dict.fromkeys(name for row in rows for name in row)
        rows = {name: [row.get(name) for row in rows] for name in names}
    if _is_columns(rows):
        return plain_table(list(map(str, rows)), list(rows.values()), Origin("X"))
    return rows


def _as_matrix(rows: Any) -> Features:
    """The `Check` that needs no scikit-learn."""
    if any(isinstance(name, str) for name in column_names(rows)):
        rows = by_name(rows, column_names(rows))
    X = rows.tocsr().astype(np.float64) if is_sparse(rows) else np.asarray(rows, np.float64)
    if X.ndim != 2:
        raise ValueError(f"The rows must form a matrix; got the shape {X.shape}.")
    if (~np.isfinite(X.data) if is_sparse(X) else np.isinf(X)).any():
        raise ValueError("The rows contain infinity or NaN.")
    return X


def _is_empty(rows: Any) -> bool:
    return all(map(has_no_rows, rows.values() if _is_columns(rows) else [rows]))


def _is_columns(rows: Any) -> bool:
    return isinstance(rows, Mapping) and not is_sparse(rows)  # SciPy's DOK matrix is a dict.
