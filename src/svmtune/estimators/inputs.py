"""What `fit` was given, checked and turned into the `Data` that training works on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from typing import Any

import numpy as np

from svmtune.data.frames import (
    encode_gaps,
    encode_table,
    has_codes,
    table_unless_numbers,
    with_distinct_names,
)
from svmtune.data.layout import EncodedTable
from svmtune.data.limits import MAX_CLASSES
from svmtune.estimators.partitions import Partitioned, Survey
from svmtune.model.kernels import kernel_of
from svmtune.model.model import canonical, has_gaps
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import Floats, Indices, Labels, as_dense, deferred, is_frame, is_sparse
from svmtune.runtime.memory import free_memory
from svmtune.training import classes
from svmtune.training.data import Data, sampled
from svmtune.training.params import TARGET_FLAGS, ClassWeight
from svmtune.training.task import Regression, Task, deviation

_checks, _targets = deferred("sklearn.utils"), deferred("sklearn.utils.multiclass")

Parameters = Mapping[str, Any]
"""An estimator's parameters by name."""

_BYTES_PER_FEATURE = 160
# The solver steps on float32 residuals, which are in the target's units.
_WIDEST_SPREAD = 1e30
_ROUNDING = 1e-12

_FOR_SEVERAL_OUTPUTS = {"TunedSVC": "MultiLabelSVC", "TunedSVR": "MultiTargetSVR"}


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `fit` or, for a Dask collection, those of its sample."""

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None
    check: Callable[[Any, Any, bool, bool], tuple[Any, Any, Any]] | None = None
    """scikit-learn's checks, as in `Estimator._check_training`. Rows from a file need none."""
    survey: Survey | None = None

    @property
    def is_partitioned(self) -> bool:
        return isinstance(self.X, Partitioned) or hasattr(self.X, "to_delayed")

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
        partitioned = Partitioned.of(self.X, self.y, self.weights, self.groups)
        survey = partitioned.survey(client, has_classes=kind.endswith("SVC"))
        return FitInputs(*survey.sample, self.check, survey)


def is_precomputed(kernel: object) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def training_data(
    kind: str, params: Parameters, inputs: FitInputs, *, may_sample: bool = False
) -> Data:
    """The features and the task for an SVM of this kind, without the rows of weight zero.

    If it `may_sample`, large data comes as a sample that knows its `all_rows`.
    """
    kernel, is_several = params.get("kernel"), kind in _FOR_SEVERAL_OUTPUTS.values()
    is_square = is_precomputed(kernel)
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

    # A dense array that may be sampled is read in parts, so it is not converted as a whole.
    X, narrowing = X if may_sample and not is_sparse(X) else canonical(X), None
    kernels = kernel if isinstance(kernel, list | tuple) else [kernel]
    if UsedColumns.pays_for(X) and not any(map(callable, kernels)):
        narrowing = UsedColumns.fit(X, 2)
        X = narrowing.apply(X)
    _check_width(X.shape[1])
    data = Data(X, task, kept, n_given, is_square, narrowing=narrowing, names=names)
    if encoded:
        data = replace(data, layout=encoded.layout, names=encoded.layout.feature_names)
        data = replace(data, columns=columns, terms=encoded.terms, subjects=encoded.subjects)
    if inputs.survey:
        return inputs.survey.with_all_rows(data.in_float64())
    return sampled(data) if may_sample else data


def _with_all_rows(encoded: EncodedTable, kept: Indices, n_given: int) -> EncodedTable:
    """Its terms and subjects at the rows' places in the user's arrays, as `Data` holds them."""
    terms = {name: each.spread(kept, n_given) for name, each in encoded.terms.items()}
    if subjects := encoded.subjects:
        groups = np.zeros(n_given, np.intp)
        groups[kept] = subjects.groups
        subjects = replace(subjects, groups=groups)
    return replace(encoded, terms=terms, subjects=subjects)


def _task(kind: str, params: Parameters, y: Any, sample_weight: Any) -> tuple[Task, Indices]:
    """The task of the rows whose weight is not zero, and which rows those are."""
    y, class_weight = as_dense(y), params.get("class_weight")
    weights = _checked_weights(sample_weight, len(y))
    kept: Indices = np.flatnonzero(weights)
    match kind:
        case "SVC":
            return _classification(y, weights, class_weight)
        case "NuSVC":
            by_C, kept = _classification(y, weights, class_weight)
            by_nu = classes.NuClassification(by_C.y, by_C.weights, by_C.classes)
            check_nu_is_feasible(params["nu"], by_nu, class_weight)
            return by_nu, kept
        case "MultiLabelSVC":
            check_class_weight(class_weight, classes.NO_AND_YES)
            return classes.MultiLabel(_indicators(y)[kept], weights[kept]), kept
        case "OneClassSVM":
            if kernel_of(params["kernel"]).is_learned:
                raise ValueError('kernel="learned" needs labels, and a one-class SVM has none.')
            return classes.OneClass(np.ones(len(kept)), weights[kept]), kept
        case "NuSVR":
            if math.isinf(params["C"]):
                raise ValueError("C must be finite where nu is given, since nu is a share of it.")
            return classes.NuRegression(_targets_in(y, kept), weights[kept]), kept
        case "MultiTargetSVR":
            targets, weights = _targets_in(y, kept), weights[kept]
            units = np.array([Regression(column.copy(), weights).unit for column in targets.T])
            return classes.MultiTarget(targets, weights, units=units), kept
    return Regression(_targets_in(y, kept), weights[kept]), kept


def _classification(y: Labels, weights: Floats, class_weight: Any) -> tuple[Task, Indices]:
    labels, codes = _classes(typed_labels(y))
    check_class_weight(class_weight, labels)
    is_counted = weights > 0
    if isinstance(class_weight, Mapping):
        is_counted &= np.array([class_weight.get(label, 1) > 0 for label in labels.tolist()])[codes]
    kept = np.flatnonzero(is_counted)
    present = np.flatnonzero(np.bincount(codes[kept]))
    if len(present) < 2:
        weighted = " whose weight is not zero" if len(labels) > 1 else ""
        found = f"one class, {labels[present].tolist()[0]!r}" if len(present) else "no class"
        raise ValueError(
            f"A classifier needs two classes or more, but the rows{weighted} have {found}."
        )
    codes = present.searchsorted(codes[kept])
    return classes.Classification(codes, weights[kept], labels[present]), kept


def _classes(y: Labels) -> tuple[Labels, Indices]:
    """The sorted labels, and each row's place among them."""
    try:  # Sorting all rows would be slow if they are Python's objects.
        labels = np.unique(np.fromiter(set(y), object) if y.dtype == object else y)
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
    return labels, labels.searchsorted(y)


def _targets_in(y: Labels, kept: Indices) -> Floats:
    try:
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regression needs numbers as its target: {error}.") from None
    if not np.isfinite(y).all():
        _checks.assert_all_finite(y, input_name="y")
    for column in np.atleast_2d(y[kept].T):
        if np.ptp(column) and not 1 / _WIDEST_SPREAD <= deviation(column) <= _WIDEST_SPREAD:
            raise ValueError(
                f"The target's standard deviation is {deviation(column):.3g}, and must be between "
                f"{1 / _WIDEST_SPREAD:g} and {_WIDEST_SPREAD:g}. Give it in other units."
            )
    return y[kept]


def _indicators(y: Labels) -> Indices:
    if strangers := y[~np.isin(typed_labels(y), classes.NO_AND_YES)][:1].tolist():
        raise ValueError(
            f"With several columns, y must hold only 0 and 1, and it has {strangers[0]!r}. "
            "For several columns of classes, use scikit-learn's MultiOutputClassifier."
        )
    return y.astype(np.intp)


def typed_labels(y: Any) -> Any:
    """scikit-learn's scores refuse numbers or booleans that come as an array of objects."""
    if getattr(y, "dtype", None) != np.dtype(object):
        return y
    values = np.asarray(y)
    are_numbers = all(isinstance(each, int | float | np.number | np.bool_) for each in values.flat)
    return np.array(values.tolist()) if are_numbers else y


def _check_suits_several(kind: str, params: Parameters, inputs: FitInputs) -> None:
    if not inputs.has_several_outputs:
        raise ValueError(f"{kind} needs a y with several columns.")
    if params.get("least_squares") and params.get("class_weight"):
        raise ValueError(
            "With least_squares=True several labels share one system, and so no class_weight."
        )
    for name in filter(params.get, ("tune_threshold", *TARGET_FLAGS)):
        raise ValueError(
            f"{name}=True needs a y with one column. For a model of each column, use "
            "scikit-learn's MultiOutputClassifier or MultiOutputRegressor."
        )


def check_class_weight(class_weight: Any, labels: Labels) -> None:
    """Refuse weights that are negative, or that are meant for a class spelled in another way."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be None, "balanced" or a dict; got {class_weight!r}.')
    known = labels.tolist()
    strangers = [label for label in class_weight if label not in known]
    if strangers and any(label not in class_weight for label in known):
        raise ValueError(f"class_weight names {strangers}, but the classes are {known}.")
    for label, value in class_weight.items():
        if not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
            raise ValueError(f"The class_weight of {label!r} must be a number >= 0; got {value!r}.")


def check_nu_is_feasible(
    nu: float, task: classes.NuClassification, class_weight: ClassWeight
) -> None:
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
    weights = _column("sample_weight", weights, n_rows, np.float64)
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight must not be negative; row {weights.argmin()} has {weights.min():g}."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero, which leaves no rows to train on.")
    return weights


def checked_groups(groups: Any, n_rows: int) -> Labels | None:
    return None if groups is None else _column("groups", groups, n_rows, None)


def _column(name: str, values: Any, n_rows: int, dtype: type | None) -> Labels:
    # The commands' weights are finite floats already, and must not wait for scikit-learn.
    if not (type(values) is np.ndarray and values.dtype == float and np.isfinite(values).all()):
        values = _checks.check_array(values, ensure_2d=False, dtype=dtype, input_name=name)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {n_rows} rows.")
    return np.asarray(values)


def _check_width(n_features: int) -> None:
    """A sparse matrix can claim more columns than there is memory to keep a few numbers for."""
    needed = _BYTES_PER_FEATURE * n_features
    if needed > 2**27 and needed > free_memory():
        raise ValueError(
            f"{n_features:,} features need about {needed / 2**30:.1f} GB, which is more than is "
            "free. Drop the columns that are never used."
        )
