"""Users' arrays, checked and put into the one form that the rest of the package works on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.inputs import (
    by_name,
    column_names,
    encode_gaps,
    encode_table,
    encoded_for,
    has_missing_codes,
    table_unless_numbers,
    with_distinct_names,
    with_gaps_filled,
)
from svmtune.data.layout import TableLayout
from svmtune.data.limits import MAX_CLASSES
from svmtune.estimators.parameters import check_class_weight
from svmtune.model.model import Model
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, deferred, is_frame
from svmtune.runtime.memory import free_memory
from svmtune.training.classes import Classification
from svmtune.training.data import Data
from svmtune.training.task import Regression, Task, deviation

_checks, _targets = deferred("sklearn.utils"), deferred("sklearn.utils.multiclass")

_BYTES_PER_FEATURE = 160
# An array of any other type becomes float64 at once.
_KEPT_TYPES = [np.float64, np.float32, np.float16, np.int64, np.int32, np.int16, np.uint8]
# The solver steps on float32 residuals, which are in the target's units.
_WIDEST_SPREAD = 1e30


def training_data(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    task_of_columns: Callable[[Labels], tuple[Task, Indices]] | None = None,
) -> Data:
    """It also tells the estimator the number and the names of its features.

    For a `y` with several columns, `task_of_columns` gives the task and the rows that it keeps.
    """
    y_rules = {"multi_output": task_of_columns is not None}
    forget_fit(estimator)
    is_square = is_precomputed(estimator)
    X = X if is_square else with_distinct_names(X)
    finds_codes = is_frame(X) and not is_square  # An array may be features that are made already.
    if (table := None if is_square else table_unless_numbers(X)) is not None:
        estimator._checked_training(X, y, skip_check_array=True)
        X, y = _checks.check_X_y(np.zeros((len(X), 1)), y, estimator=estimator, **y_rules)
    else:
        X, y = estimator._checked_training(
            X, y, dtype=_KEPT_TYPES, **y_rules, **_array_rules(estimator, X)
        )
    if is_square and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel matrix must be square; got the shape {X.shape}.")
    if task_of_columns:
        task, kept = task_of_columns(y)
    elif estimator._TASK == "classification":
        task, kept = _classification(y, sample_weight, estimator.class_weight)
    else:
        task, kept = regression_task(y, sample_weight)
    if len(kept) < (n_given := y.shape[0]):
        X = X[np.ix_(kept, kept)] if is_square else X[kept]
    layout = columns = None
    if table is not None:
        layout, columns, X = encode_table(table, np.isin(np.arange(n_given), kept))
    elif _has_gaps(X) or (finds_codes and has_missing_codes(X)):
        given_names = getattr(estimator, "feature_names_in_", None)
        layout, columns, X = encode_gaps(canonical(X), given_names, finds_codes=finds_codes)
    # The low-rank solver reads a dense array in parts, so it is not converted until that is known.
    can_wait = getattr(estimator, "solver", "exact") != "exact" and not sparse.issparse(X)
    X, narrowing = X if can_wait else canonical(X), None
    kernels = estimator.kernel if isinstance(estimator.kernel, list | tuple) else [estimator.kernel]
    if UsedColumns.pays_for(X) and not any(map(callable, kernels)):
        narrowing = UsedColumns.fit(X, 2)
        X = narrowing.apply(X)
    _check_width(X)
    names = layout.feature_names if layout else getattr(estimator, "feature_names_in_", None)
    return Data(X, task, kept, n_given, is_square, (), layout, columns, narrowing, names)


def _classification(y: Labels, sample_weight: Any, class_weight: Any) -> tuple[Task, Indices]:
    """The task of the rows whose weight is not zero, and which rows those are."""
    labels, codes = _classes(typed_labels(y))
    check_class_weight(class_weight, labels)
    weights = checked_weights(sample_weight, len(y))

    counts = weights > 0
    if isinstance(class_weight, Mapping):
        counts &= np.array([class_weight.get(label, 1) > 0 for label in labels.tolist()])[codes]
    kept = np.flatnonzero(counts)
    present, codes = np.unique(codes[kept], return_inverse=True)
    if len(present) < 2:
        weighted = " whose weight is not zero" if len(labels) > 1 else ""
        found = f"one class, {labels[present].tolist()[0]!r}" if len(present) else "no class"
        raise ValueError(
            f"A classifier needs two classes or more, but the rows{weighted} have {found}."
        )
    return Classification(codes, weights[kept], labels[present]), kept


def regression_task(y: Labels, sample_weight: Any) -> tuple[Task, Indices]:
    try:
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regression needs numbers as its target: {error}.") from None
    if not np.isfinite(y).all():
        _checks.assert_all_finite(y, input_name="y")
    weights = checked_weights(sample_weight, len(y))
    kept = np.flatnonzero(weights)
    task = Regression(y[kept], weights[kept])
    spread = deviation(task.y)
    if task.y.min() < task.y.max() and not 1 / _WIDEST_SPREAD <= spread <= _WIDEST_SPREAD:
        raise ValueError(
            f"The target's standard deviation is {spread:.3g}, and must be between "
            f"{1 / _WIDEST_SPREAD:g} and {_WIDEST_SPREAD:g}. Give it in other units."
        )
    return task, kept


def is_precomputed(estimator: Any) -> bool:
    return isinstance(estimator.kernel, str) and estimator.kernel == "precomputed"


def _array_rules(estimator: Any, X: Any) -> dict[str, Any]:
    """A sparse matrix and a kernel matrix have no gaps."""
    is_square = is_precomputed(estimator)
    finite = is_square or sparse.issparse(X) or "allow-nan"
    return {"accept_sparse": not is_square and "csr", "ensure_all_finite": finite}


def _has_gaps(X: Features) -> bool:
    return not sparse.issparse(X) and X.dtype.kind == "f" and bool(np.isnan(X.min()))


def forget_fit(estimator: Any) -> None:
    """So that a fit that fails cannot leave an old model beside the new data's width and names."""
    for name in ("_model", "_result", "best_estimator_", "layout_"):
        vars(estimator).pop(name, None)


def prediction_rows(estimator: Any, model: Model, X: Any) -> Any:
    """Checked and in the model's features, but not yet copied or converted if they were so."""
    names, rules = getattr(estimator, "feature_names_in_", None), _array_rules(estimator, X)
    X = X if is_precomputed(estimator) else with_distinct_names(X)
    if isinstance(model.layout, TableLayout):
        if (encoded := encoded_for(model.layout, X)) is not None:
            return encoded
        X = _checks.check_array(X, dtype="numeric", input_name="X", **rules)
        if X.shape[1] != model.n_features:
            raise ValueError(f"X has {X.shape[1]} features, and the model {model.n_features}.")
    elif names is not None and _needs_matching(X, names) and not is_precomputed(estimator):
        X = by_name(X, names)
    else:
        X = estimator._checked_queries(X, dtype="numeric", **rules)
    return with_gaps_filled(X, model.typical_rows) if _has_gaps(X) else X


def _needs_matching(X: Any, names: Labels) -> bool:
    own = column_names(X)
    is_named = any(isinstance(name, str) for name in own)
    return is_named and (own != list(names) or table_unless_numbers(X) is not None)


def checked_groups(groups: Any, n_rows: int) -> Labels | None:
    if groups is None:
        return None
    checked: Labels = _checks.check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if checked.shape != (n_rows,):
        raise ValueError(f"groups has shape {checked.shape}, but there are {n_rows} rows.")
    return checked


def canonical(X: Any) -> Features:
    """Float64 and, if sparse, a copy with sorted indices and no repeats or stored zeros."""
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype=np.float64)
    X = sparse.csr_matrix(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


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


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Floats = _checks.check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight must not be negative; row {weights.argmin()} has {weights.min():g}."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero, which leaves no rows to train on.")
    return weights


def _check_width(X: Any) -> None:
    """A sparse matrix can claim more columns than there is memory to keep a few numbers for."""
    needed = _BYTES_PER_FEATURE * X.shape[1]
    if needed > 2**27 and needed > free_memory():
        raise ValueError(
            f"{X.shape[1]:,} features need about {needed / 2**30:.1f} GB, which is more than is "
            "free. Drop the columns that are never used."
        )
