"""What `fit` was given, checked and turned into the `Data` that training works on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from typing import Any

import numpy as np

from svmtune.data.inputs import (
    encode_gaps,
    encode_table,
    has_codes,
    table_unless_numbers,
    with_distinct_names,
)
from svmtune.data.layout import EncodedTable
from svmtune.data.limits import MAX_CLASSES
from svmtune.estimators.parameters import Parameters, check_class_weight, is_precomputed
from svmtune.estimators.partitions import Partitioned, Survey
from svmtune.model.kernels import kernel_of
from svmtune.model.model import canonical, has_gaps
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import Floats, Indices, Labels, as_dense, deferred, is_frame, is_sparse
from svmtune.runtime.memory import free_memory
from svmtune.training.classes import (
    NO_AND_YES,
    Classification,
    MultiLabel,
    MultiTarget,
    NuClassification,
    NuRegression,
    OneClass,
)
from svmtune.training.data import Data, sampled
from svmtune.training.params import TARGET_FLAGS, ClassWeight
from svmtune.training.task import Regression, Task, deviation

_checks, _targets = deferred("sklearn.utils"), deferred("sklearn.utils.multiclass")

_BYTES_PER_FEATURE = 160
# The solver steps on float32 residuals, which are in the target's units.
_WIDEST_SPREAD = 1e30
_ROUNDING = 1e-12

_FOR_SEVERAL_OUTPUTS = {"TunedSVC": "MultiLabelSVC", "TunedSVR": "MultiTargetSVR"}

Check = Callable[[Any, Any, bool, bool], tuple[Any, Any, Any]]
"""From X, y, whether X is a table and whether y has several columns, to X, y and X's names."""


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `fit` or, for a Dask collection, those of its sample."""

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None
    check: Check | None = None
    """scikit-learn's checks of X and y. Rows from `read_data` need none."""
    survey: Survey | None = None

    @property
    def is_partitioned(self) -> bool:
        return Partitioned.is_one(self.X)

    @property
    def has_several_outputs(self) -> bool:
        shape = self.y.shape if hasattr(self.y, "shape") else np.asarray(self.y, object).shape
        return len(shape) == 2 and shape[1] > 1

    def svm_for(self, tuner: str) -> str:
        """The kind of SVM that this kind of tuner fits to these targets."""
        is_several = self.has_several_outputs
        return _FOR_SEVERAL_OUTPUTS[tuner] if is_several else tuner.removeprefix("Tuned")

    def surveyed(self, kind: str, client: Any) -> "FitInputs":
        """Replace a Dask collection by its sample. The client must stay open for the fit."""
        if not self.is_partitioned:
            return self
        partitioned = Partitioned.of(self.X, self.y, self.weights, self.groups)
        survey = partitioned.survey(client, has_classes=kind.endswith("SVC"))
        return FitInputs(*survey.sample, self.check, survey)

    def for_training(self, data: Data, *, may_sample: bool) -> Data:
        """The `training_data` of these inputs, in float64 or as a sample of all rows."""
        if self.survey:
            return self.survey.with_all_rows(data.in_float64())
        return sampled(data) if may_sample else data.in_float64()


def training_data(kind: str, params: Parameters, inputs: FitInputs) -> Data:
    """The features and the task for an SVM of this kind, without the rows of weight zero."""
    is_square, is_several = is_precomputed(params), kind in _FOR_SEVERAL_OUTPUTS.values()
    if is_several:
        _check_suits_several(kind, params, inputs)
    encoded = inputs.X if isinstance(inputs.X, EncodedTable) else None
    X, y, names = encoded.X if encoded else inputs.X, inputs.y, None
    X = X if is_square else with_distinct_names(X)
    finds_codes = is_frame(X) and not is_square  # An array may be features that are made already.
    table = None if is_square else table_unless_numbers(X, y)
    if inputs.check:
        X, y, names = inputs.check(X, y, table is not None, is_several)
    if is_square and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel matrix must be square; got the shape {X.shape}.")

    task, kept = _task(kind, params, y, inputs.weights)
    if len(kept) < (n_given := y.shape[0]):
        X = X[np.ix_(kept, kept)] if is_square else X[kept]
    columns = None
    if table is not None:
        labels = task.y if task.n_outputs == 1 and kind != "OneClassSVM" else None
        encoded, columns = encode_table(table, np.isin(np.arange(n_given), kept), labels)
    elif has_gaps(X) or (finds_codes and has_codes(X, () if names is None else names)):
        encoded, columns = encode_gaps(canonical(X), names, finds_codes=finds_codes)
    if encoded and columns is not None:
        X, encoded = encoded.X, _with_all_rows(encoded, kept, n_given)

    # The low-rank solver reads a dense array in parts, so it is not converted until that is known.
    can_wait = params.get("solver", "exact") != "exact" and not is_sparse(X)
    X, narrowing, kernel = X if can_wait else canonical(X), None, params.get("kernel")
    kernels = kernel if isinstance(kernel, list | tuple) else [kernel]
    if UsedColumns.pays_for(X) and not any(map(callable, kernels)):
        narrowing = UsedColumns.fit(X, 2)
        X = narrowing.apply(X)
    _check_width(X)
    data = Data(X, task, kept, n_given, is_square, narrowing=narrowing, names=names)
    if not encoded:
        return data
    layout, terms, subjects = encoded.layout, encoded.terms, encoded.subjects
    return replace(
        data,
        layout=layout,
        names=layout.feature_names,
        columns=columns,
        terms=terms,
        subjects=subjects,
    )


def _with_all_rows(encoded: EncodedTable, kept: Indices, n_given: int) -> EncodedTable:
    """Its terms and subjects at the rows' places in the user's arrays, as `Data` holds them."""
    terms = {name: each.spread(kept, n_given) for name, each in encoded.terms.items()}
    if subjects := encoded.subjects:
        groups = np.zeros(n_given, np.intp)
        groups[kept] = subjects.groups
        subjects = replace(subjects, groups=groups)
    return replace(encoded, terms=terms, subjects=subjects)


def _task(kind: str, params: Parameters, y: Any, weights: Any) -> tuple[Task, Indices]:
    """The task of the rows whose weight is not zero, and which rows those are."""
    class_weight = params.get("class_weight")
    match kind:
        case "SVC":
            return _classification(y, weights, class_weight)
        case "NuSVC":
            task, kept = _classification(y, weights, class_weight)
            by_nu = NuClassification(task.y, task.weights, task.classes)
            check_nu_is_feasible(params["nu"], by_nu, class_weight)
            return by_nu, kept
        case "NuSVR":
            if math.isinf(params["C"]):
                raise ValueError("C must be finite where nu is given, since nu is a share of it.")
            task, kept = _regression(y, weights)
            return NuRegression(task.y, task.weights), kept
        case "OneClassSVM":
            if kernel_of(params["kernel"]).is_learned:
                raise ValueError(
                    'kernel="learned" learns from labels, and a one-class SVM has none.'
                )
            task, kept = _regression(np.ones(len(y)), weights)
            return OneClass(task.y, task.weights), kept
        case "MultiLabelSVC":
            return _several_labels(typed_labels(as_dense(y)), weights, class_weight)
        case "MultiTargetSVR":
            return _several_targets(as_dense(y), weights)
    return _regression(y, weights)


def _classification(y: Labels, sample_weight: Any, class_weight: Any) -> tuple[Task, Indices]:
    labels, codes = _classes(typed_labels(y))
    check_class_weight(class_weight, labels)
    weights = _checked_weights(sample_weight, len(y))

    is_counted = weights > 0
    if isinstance(class_weight, Mapping):
        is_counted &= np.array([class_weight.get(label, 1) > 0 for label in labels.tolist()])[codes]
    kept = np.flatnonzero(is_counted)
    present, codes = np.unique(codes[kept], return_inverse=True)
    if len(present) < 2:
        weighted = " whose weight is not zero" if len(labels) > 1 else ""
        found = f"one class, {labels[present].tolist()[0]!r}" if len(present) else "no class"
        raise ValueError(
            f"A classifier needs two classes or more, but the rows{weighted} have {found}."
        )
    return Classification(codes, weights[kept], labels[present]), kept


def _regression(y: Labels, sample_weight: Any) -> tuple[Task, Indices]:
    try:
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regression needs numbers as its target: {error}.") from None
    if not np.isfinite(y).all():
        _checks.assert_all_finite(y, input_name="y")
    weights = _checked_weights(sample_weight, len(y))
    kept = np.flatnonzero(weights)
    task = Regression(y[kept], weights[kept])
    spread = deviation(task.y)
    if task.y.min() < task.y.max() and not 1 / _WIDEST_SPREAD <= spread <= _WIDEST_SPREAD:
        raise ValueError(
            f"The target's standard deviation is {spread:.3g}, and must be between "
            f"{1 / _WIDEST_SPREAD:g} and {_WIDEST_SPREAD:g}. Give it in other units."
        )
    return task, kept


def _several_labels(y: Labels, sample_weight: Any, class_weight: Any) -> tuple[Task, Indices]:
    if strangers := y[~np.isin(y, NO_AND_YES)][:1].tolist():
        raise ValueError(
            f"With several columns, y must hold only 0 and 1, and it has {strangers[0]!r}. "
            "For several columns of classes, use scikit-learn's MultiOutputClassifier."
        )
    check_class_weight(class_weight, NO_AND_YES)
    weights = _checked_weights(sample_weight, len(y))
    kept = np.flatnonzero(weights)
    return MultiLabel(y[kept].astype(np.intp), weights[kept]), kept


def _several_targets(y: Labels, sample_weight: Any) -> tuple[Task, Indices]:
    tasks, (kept, *_) = zip(*(_regression(column, sample_weight) for column in y.T), strict=True)
    targets, units = np.column_stack([task.y for task in tasks]), [task.unit for task in tasks]
    return MultiTarget(targets, tasks[0].weights, units=np.array(units)), kept


def _check_suits_several(kind: str, params: Parameters, inputs: FitInputs) -> None:
    if not inputs.has_several_outputs:
        raise ValueError(f"{kind} needs a y with several columns.")
    for name in "tune_threshold", *TARGET_FLAGS:
        if params.get(name):
            raise ValueError(
                f"{name}=True needs a y with one column. For a model of each column, use "
                "scikit-learn's MultiOutputClassifier or MultiOutputRegressor."
            )


def check_nu_is_feasible(nu: float, task: NuClassification, class_weight: ClassWeight) -> None:
    largest, pair = task.largest_nu(class_weight)
    if nu > (limit := largest + _ROUNDING):
        first, second = task.classes[pair].tolist()
        shown = Context(4, ROUND_DOWN).create_decimal(limit).normalize()
        raise ValueError(
            f"nu={nu:g} is infeasible, since the classes {first!r} and {second!r} differ too much "
            f"in size. The largest feasible nu is {shown:f}."
        )


def _checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    # The commands' weights are finite floats already, and must not wait for scikit-learn.
    if not (type(weights) is np.ndarray and weights.dtype == float and np.isfinite(weights).all()):
        weights = _checks.check_array(
            weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight must not be negative; row {weights.argmin()} has {weights.min():g}."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero, which leaves no rows to train on.")
    return np.asarray(weights)


def checked_groups(groups: Any, n_rows: int) -> Labels | None:
    if groups is None:
        return None
    checked: Labels = _checks.check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if checked.shape != (n_rows,):
        raise ValueError(f"groups has shape {checked.shape}, but there are {n_rows} rows.")
    return checked


def typed_labels(y: Any) -> Any:
    """scikit-learn's scores refuse numbers or booleans that come as an array of objects."""
    if getattr(y, "dtype", None) != np.dtype(object):
        return y
    values = np.asarray(y)
    if not all(isinstance(value, int | float | np.number | np.bool_) for value in values.flat):
        return y
    return np.array(values.tolist())


def _classes(y: Labels) -> tuple[Labels, Indices]:
    try:
        labels, codes = np.unique(y, return_inverse=True)
    except TypeError:
        raise ValueError(
            "The labels are of mixed types, or some are missing: make them all text or all numbers."
        ) from None
    if y.dtype == object and not isinstance(labels[0], str | bool | int):
        _targets.type_of_target(y, raise_unknown=True)
    # Two values can only be two classes, whatever they look like.
    if y.dtype.kind == "f" and len(labels) > 2 and (labels != np.round(labels)).any():
        raise ValueError(
            f"Unknown label type: continuous. The target has {len(labels):,} different values, not "
            "all whole numbers. For regression use SVR or TunedSVR (--task regression); if these "
            "are classes, give them as text."
        )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"The target has {len(labels):,} different values, and the limit is {MAX_CLASSES:,} "
            "classes. If it is a quantity, use regression."
        )
    return labels, codes


def _check_width(X: Any) -> None:
    """A sparse matrix can claim more columns than there is memory to keep a few numbers for."""
    needed = _BYTES_PER_FEATURE * X.shape[1]
    if needed > 2**27 and needed > free_memory():
        raise ValueError(
            f"{X.shape[1]:,} features need about {needed / 2**30:.1f} GB, which is more than is "
            "free. Drop the columns that are never used."
        )
