"""What the fixed-parameter estimators share: training, chunked prediction and fitted attributes."""

import copy
from collections.abc import Callable
from dataclasses import fields
from typing import Any, Generic, TypeVar, cast

import numpy as np

from svmtune.data.layout import TableLayout
from svmtune.estimators.bare.estimator import Bare
from svmtune.estimators.inputs import canonical, is_precomputed, prediction_rows, training_data
from svmtune.estimators.large import Given
from svmtune.estimators.parameters import check_parameters
from svmtune.model.importance import feature_effects, shares_of
from svmtune.model.model import Compression, Model, SolveReport, Status
from svmtune.model.output import BestClass
from svmtune.model.transforms.scaling import Weights
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, deferred, has_no_rows
from svmtune.runtime.messages import warn
from svmtune.runtime.threads import start_resources, start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.trainer import Trainer

_estimator = deferred("svmtune.estimators.estimator")

Value = TypeVar("Value")


class assignable(Generic[Value]):
    """A property that gives way to an assigned value, as subclasses of an estimator expect."""

    def __init__(self, getter: Callable[[Any], Value]) -> None:
        self._getter, self.__doc__ = getter, getter.__doc__

    def __get__(self, estimator: Any, owner: Any = None) -> Value:
        return cast(Value, self) if estimator is None else self._getter(estimator)


class BareSVM(Bare):
    tol: float
    max_iter: int
    scale: str | None
    sharpness: float
    memory_limit: float | str | None
    n_jobs: int | None
    _model: Model
    _EASIER = "lower C"
    """What makes this estimator's problem easier to solve, besides scaling."""
    _TAKES_ANY_WIDTH = False

    def _checked_params(self) -> Params:
        given = self.get_params(deep=False)
        check_parameters(given)
        if (self.scale is not None or self.sharpness) and is_precomputed(self):
            raise ValueError(
                "A precomputed kernel has no features to scale, so scale must be None and "
                "sharpness 0."
            )
        return Params(
            **{each.name: given[each.name] for each in fields(Params) if each.name in given}
        )

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return training_data(self, X, y, sample_weight)

    def _rows_to_fit(self, X: Any, y: Any, sample_weight: Any) -> Data:
        given = Given(X, y, sample_weight, None)
        if getattr(self, "solver", "exact") == "exact":
            return given.data(self._training_data, may_sample=False)
        return given.surveyed(self, None).data(self._training_data, may_sample=True)

    def _train(self, data: Data, params: Params) -> Model:
        with start_resources(self.n_jobs, self.memory_limit) as resources:
            return Trainer(data, resources).fit(params)

    def _adopt(self, model: Model, data: Data) -> None:
        self._model, self.shape_fit_ = model, (data.n_all, data.n_features)
        for name in "classes_", "class_weight_":
            self.__dict__.pop(name, None)
        is_cut_short = model.report.status is Status.WORK_LIMIT and self.max_iter != -1
        _warn_about(model.report, self.tol, "raise max_iter" if is_cut_short else self._EASIER)

    def _from_decisions(self, X: Any, finish: Callable[[Floats], Labels]) -> Labels:
        """`finish` of the model's decisions, a chunk at a time so that only the result grows."""
        model = self._fitted
        if has_no_rows(X):
            return finish(model.no_decisions())
        X = prediction_rows(self, model, X)
        chunks = model.function.chunks(X)
        with start_workers(self.n_jobs) as workers:
            return np.concatenate(
                [
                    finish(model.decide(canonical(X[rows]), CompiledEvaluator(workers)))
                    for rows in chunks
                ]
            )

    def _plain_copy(self) -> "BareSVM":
        """Fitted, and free to be given another model."""
        return copy.copy(self)

    @property
    def _fitted(self) -> Model:
        self._require_fit()
        return self._model

    @property
    def _sign(self) -> float:
        """With more than two classes, scikit-learn's positive side is a pair's first class."""
        model = self._fitted
        is_by_pair = len(model.function.intercepts) > 1 and not isinstance(model.output, BestClass)
        return -1.0 if is_by_pair else 1.0

    @property
    def support_(self) -> Indices:
        """The support vectors' row numbers, grouped by class."""
        return self._fitted.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Features:
        """The support vectors as they were given: `X[support_]`."""
        return self._fitted.support_vectors

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors of each class."""
        return self._fitted.function.group_sizes.astype(np.int32)

    @property
    def dual_coef_(self) -> Floats:
        """The support vectors' coefficients, laid out as in scikit-learn."""
        return self._sign * self._fitted.function.coefficients

    @property
    def intercept_(self) -> Floats:
        """The constant in each decision function. For the linear kernel it goes with `coef_`."""
        plane = self._fitted.plane()
        return self._sign * (plane[1] if plane else self._model.function.constants())

    @property
    def compression_(self) -> Compression:
        """For a model that `compress` made: its size, and how it compares with the original."""
        if self._fitted.compression is None:
            raise AttributeError("This model was not compressed.")
        return self._fitted.compression

    @property
    def coef_(self) -> Floats:
        """The linear kernel's weights, in the units of the features as they were given."""
        if plane := self._fitted.plane():
            return self._sign * plane[0]
        ranks = ", and not on the features' ranks" * self._model.function.kernel.is_linear
        raise AttributeError(f"coef_ is only available when using a linear kernel{ranks}")

    @assignable
    def layout_(self) -> Any:
        """How a table or a file becomes this model's features, if it was trained on one."""
        if self._fitted.layout is None:
            raise AttributeError("This model was trained on plain numbers, and has no layout.")
        return self._model.layout

    @property
    def columns_(self) -> dict[str, str]:
        """What was done with each column of the training table, in words."""
        model = self._fitted
        if model.columns is not None:
            return dict(model.columns)
        if isinstance(model.layout, TableLayout):
            used = {column.name: column.description[0] for column in model.layout.features}
            others = (
                column for column in model.layout.columns if column is not model.layout.target
            )
            return {column.name: used.get(column.name, "left out") for column in others}
        numbered = (f"column {place + 1}" for place in range(self.n_features_in_))
        return dict.fromkeys(getattr(self, "feature_names_in_", numbered), "numbers")

    @property
    def feature_weights_(self) -> Floats | None:
        """What each scaled feature is multiplied by, or None if `sharpness` is 0."""
        steps = self._fitted.transforms
        weights = next((step.weights for step in steps if isinstance(step, Weights)), None)
        if weights is not None and isinstance(steps[0], UsedColumns):
            return steps[0].widened(weights)
        return weights

    @property
    def feature_importances_(self) -> Floats:
        """For each of `columns_`, its share of the effect on the decisions. They sum to 1."""
        if (effects := feature_effects(self._fitted)) is None:
            raise AttributeError("feature_importances_ needs a kernel that svmtune computes.")
        if isinstance(layout := self._model.layout, TableLayout):
            by_column = layout.summed_by_column(effects)
            effects = np.array([by_column.get(name, 0.0) for name in self.columns_])
        return shares_of(effects)

    @property
    def n_iter_(self) -> Indices:
        """The SMO steps taken for each pair of classes."""
        return self._fitted.report.steps

    @property
    def status_(self) -> str:
        """One of "solved", "work limit" and "precision limit"."""
        return self._fitted.report.status.value

    @property
    def fit_status_(self) -> int:
        """0 if solved and 1 if not, as in scikit-learn."""
        return int(self._fitted.report.status is not Status.SOLVED)

    @property
    def kkt_gap_(self) -> float:
        """The largest violation of the optimality conditions, on float64 kernel values."""
        return float(self._fitted.report.kkt_gaps.max())

    @property
    def margin_(self) -> float | Floats:
        """1 / |w|, from the boundary to the margin's edge. Between the classes it is twice this."""
        return _one_or_each(self._fitted.report.margins)

    @property
    def primal_objective_(self) -> float | Floats:
        """|w|^2 / 2 + C * sum(slacks)."""
        return _one_or_each(self._fitted.report.primal_objectives)

    @property
    def dual_objective_(self) -> float | Floats:
        """sum(a) - a'Qa / 2, which meets the primal objective at the optimum."""
        return _one_or_each(self._fitted.report.dual_objectives)


def _one_or_each(figures: Floats) -> float | Floats:
    return float(figures[0]) if len(figures) == 1 else figures


def _warn_about(report: SolveReport, tol: float, easier: str) -> None:
    if report.status is not Status.SOLVED:
        rounding = (
            ", which rounding may understate" if report.status is Status.PRECISION_LIMIT else ""
        )
        warn(
            f"The solver stopped at its {report.status} with a KKT gap of "
            f"{report.kkt_gaps.max():.2g}{rounding}, "
            f"and cannot vouch for tol={tol:g}. "
            f'Scale the features (scale="auto") or {easier}.',
            _estimator.ConvergenceWarning,
        )
    if report.met_negative_curvature:
        warn(
            "This kernel is not positive semidefinite on these rows (Mercer's condition fails), so "
            'the solution may be a local one and margin_ is NaN. kernel="rbf" is always safe.'
        )
