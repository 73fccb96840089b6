"""A fitted model as a Pipeline of scikit-learn's own classes.

Each step is fitted on a few made-up rows, and then given the model's own numbers.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import svm as libsvm
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from svmtune.data.layout import TableLayout
from svmtune.data.treatments import Category, Date, Feature, Number, Text
from svmtune.model.function import DecisionFunction
from svmtune.model.kernels import Linear
from svmtune.model.model import Model
from svmtune.model.output import BestClass, Classes, Inliers, Output, Targets, Values
from svmtune.model.transforms import Transform
from svmtune.model.transforms.scaling import Fences, Scaling, Weights
from svmtune.runtime.arrays import Floats, as_dense

_KERNELS_OF_LIBSVM = ("linear", "poly", "rbf", "sigmoid")


def as_pipeline(model: Model) -> Pipeline:
    """A fitted Pipeline with the same answers. A `ValueError` says why if there is none."""
    layout = model.layout
    try:
        steps = [_encoder(layout)] if isinstance(layout, TableLayout) else []
        width = model.n_features
        steps += [_transformer(step, width) for step in model.transforms]
        steps += _machine(model)
    except ValueError as reason:
        plain = ' Tuning with effort="standard" gives a plain kernel.'
        raise ValueError(
            f"scikit-learn cannot express this model: {reason}. to_onnx can, or svmtune.serve."
            + plain * model.function.kernel.is_learned
        ) from None
    if model.names is not None and not isinstance(layout, TableLayout):
        steps[0].feature_names_in_ = np.array(model.names, dtype=object)
    return make_pipeline(*steps)


def _encoder(layout: TableLayout) -> ColumnTransformer:
    import pandas as pd  # Whoever has named columns to give scikit-learn has it.

    # An array that the model was fitted on comes again with the columns that were left out.
    columns = layout.features if layout.has_header or layout.targets else layout.columns
    keys: list[Any] = (
        [one.name for one in columns] if layout.has_header else list(range(len(columns)))
    )
    parts, rows = list[Any](), {}
    for key, column in zip(keys, columns, strict=True):
        is_text = isinstance(column, Category)
        rows[key] = pd.Series([None, None], dtype=object) if is_text else pd.Series([np.nan, 0.0])
        if isinstance(column, Feature):
            parts.append((f"column {len(parts)}", _column_encoder(column, pd.NA), [key]))
    encoder = ColumnTransformer(parts, sparse_threshold=0)
    frame = pd.DataFrame(rows)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # These rows are all gaps.
        return encoder.fit(frame if layout.has_header else frame.to_numpy())


def _column_encoder(column: Feature, missing: Any) -> Any:
    if isinstance(column, Text):
        raise ValueError(
            f"it has no step that reads the text in {column.name!r} as this model does"
        )
    if isinstance(column, Date):
        raise ValueError(f"it has no step that turns the dates in {column.name!r} into days")
    if isinstance(column, Number):
        if column.words:
            raise ValueError(f"it has no step for the words among the numbers of {column.name!r}")
        if column.fill is None:
            return "passthrough"
        return make_pipeline(
            FunctionTransformer(np.asarray, kw_args={"dtype": float}),
            *(step for code in column.missing_codes for step in _code_as_gap(code)),
            SimpleImputer(
                strategy="constant", fill_value=column.fill, add_indicator=column.flags_missing
            ),
        )
    as_text = [
        FunctionTransformer(np.asarray, kw_args={"dtype": object}),
        SimpleImputer(
            missing_values=missing, strategy="constant", fill_value="", keep_empty_features=True
        ),
        FunctionTransformer(np.asarray, kw_args={"dtype": str}),
        FunctionTransformer(np.strings.strip),
    ]
    if all(
        category.lstrip("-").isdecimal() for category in column.categories
    ):  # A gap makes floats.
        as_text.append(FunctionTransformer(np.strings.replace, kw_args={"old": ".0", "new": ""}))
    known = [[*column.categories, *[""] * column.flags_missing]]
    if column.width == len(known[0]):
        return make_pipeline(*as_text, OneHotEncoder(categories=known, handle_unknown="warn"))
    return make_pipeline(
        *as_text,
        OrdinalEncoder(categories=known, handle_unknown="use_encoded_value", unknown_value=np.nan),
        SimpleImputer(strategy="constant", fill_value=0.5, keep_empty_features=True),
    )


def _code_as_gap(code: float) -> list[FunctionTransformer]:
    """An imputer of the code would refuse the true gaps."""
    return [
        FunctionTransformer(np.ma.masked_equal, kw_args={"value": code}),
        FunctionTransformer(np.ma.filled, kw_args={"fill_value": np.nan}),
    ]


def _transformer(step: Transform, width: int) -> Any:
    match step:
        case Scaling(offset, spread):
            return _scaler(offset, spread)
        case Weights(weights):
            with np.errstate(divide="ignore"):
                return _scaler(np.zeros(width), 1 / weights)
        case Fences(columns, low, high):
            ends = np.full((2, width), np.inf) * [[-1], [1]]
            ends[:, columns] = low, high
            clip = FunctionTransformer(
                np.clip, validate=True, kw_args={"a_min": ends[0], "a_max": ends[1]}
            )
            return clip.fit(np.zeros((2, width)))
    lacking = {"embedding": "learned kernel", "ranks": "scaler with these quantiles"}
    raise ValueError(f"it has no {lacking.get(step.kind, f'step for {step.kind}')}")


def _scaler(offset: Floats, spread: Floats) -> StandardScaler:
    scaler = StandardScaler(with_mean=bool(offset.any())).fit(np.zeros((2, len(offset))))
    scaler.mean_, scaler.scale_ = offset, spread
    return scaler


def _machine(model: Model) -> list[Any]:
    """LIBSVM's own estimator if that can be it. Otherwise the decision values, and then a head."""
    function, output = model.function, model.output
    is_classes = isinstance(output, Classes)
    is_shared = is_classes and len(function.group_sizes) == 1
    if isinstance(output, BestClass) and output.preferences is None:
        return [_decisions(function), _best_of(output, function.constants())]
    if isinstance(output, Classes) and output.calibration:
        if len(output.labels) > 2 or output.preferences is not None:
            raise ValueError(
                "it has no classifier that chooses among probabilities as this one does"
            )
        head = LogisticRegression().fit([[0], [1]], output.labels)
        head.coef_, head.intercept_ = (
            output.calibration.slopes[:, None],
            output.calibration.offsets + output.calibration.slopes * function.constants(),
        )
        return [_decisions(function), head]
    if isinstance(output, Targets):
        head = LinearRegression().fit(*[np.eye(len(output.units))] * 2)
        head.coef_, head.intercept_ = np.diag(output.units), output.units * function.constants()
        return [_decisions(function), head]
    if not isinstance(output, Classes | Values | Inliers):
        raise ValueError("it has no SVM of several labels")
    steps = []
    if function.kernel.name not in _KERNELS_OF_LIBSVM or is_shared or not len(model.support):
        steps, function = (
            [_decisions(function)],
            _passing_on(function, len(getattr(output, "labels", [0]))),
        )
    head = _libsvm(function, output, model.breaks_ties)
    if isinstance(output, Values) and output.is_logarithm:
        head = _followed_by(head, np.exp)
    if isinstance(output, Values) and output.is_bounded:
        head = _followed_by(head, partial(np.clip, a_min=output.low, a_max=output.high))
    return [*steps, head]


def _followed_by(regressor: Any, function: Callable[[Floats], Floats]) -> Any:
    """A fitted regressor whose predictions pass through the function."""
    forward = np.log if function is np.exp else np.asarray
    outer = TransformedTargetRegressor(
        libsvm.SVR(), func=forward, inverse_func=function, check_inverse=False
    )
    outer.fit(np.zeros((2, regressor.n_features_in_)), [1, 2]).regressor_ = regressor
    return outer


def _best_of(output: BestClass, intercepts: Floats) -> Any:
    """A linear classifier of the decision values."""
    eye, calibration = np.eye(len(intercepts)), output.calibration
    head = (LogisticRegression if calibration else libsvm.LinearSVC)()
    head.classes_, head.n_features_in_ = output.labels, len(eye)
    slopes, offsets = (calibration.slopes, calibration.offsets) if calibration else (1.0, 0.0)
    head.coef_, head.intercept_ = slopes * eye, slopes * intercepts + offsets
    return head


def _decisions(function: DecisionFunction) -> Nystroem:
    """It multiplies the kernel's values at its components by a matrix."""
    kernel, vectors, coefficients = function.kernel, as_dense(function.vectors), function.by_pair()
    options = {"kernel": kernel.name, **kernel.params}
    if kernel.name == "matern":
        options = {
            "kernel": Matern(length_scale=(kernel.params["gamma"] or 1e-300) ** -0.5, nu=1.5)
        }
    elif kernel.name not in (*_KERNELS_OF_LIBSVM, "laplacian"):
        raise ValueError(f"it has no {kernel.name} kernel to put in a Pipeline")
    origin = np.zeros((1, vectors.shape[1]))
    step = Nystroem(n_components=1, **options).fit(origin)
    if not len(vectors):
        vectors, coefficients = origin, np.zeros((1, len(function.intercepts)))
    step.components_, step.normalization_ = vectors, coefficients.T
    return step


def _passing_on(function: DecisionFunction, n_groups: int) -> DecisionFunction:
    """A linear function of the decision values that only adds the intercepts."""
    first, second = np.triu_indices(max(n_groups, 2), 1)
    coefficients = np.eye(max(n_groups - 1, 1))[:, second - 1]
    sizes = np.bincount(first, minlength=n_groups)
    return DecisionFunction(Linear(), np.eye(len(first)), sizes, coefficients, function.constants())


def _libsvm(function: DecisionFunction, output: Output, break_ties: bool) -> Any:
    vectors, options = (
        as_dense(function.vectors),
        {"kernel": function.kernel.name, **function.kernel.params},
    )
    sign, sizes = 1.0, np.repeat(function.group_sizes, 2)
    if isinstance(output, Classes):
        sign, sizes = -1.0, function.group_sizes
        step = libsvm.SVC(break_ties=break_ties, **options)
        step.fit(
            np.zeros((len(sizes), vectors.shape[1])), np.arange(len(sizes))
        ).classes_ = output.labels
    else:
        step = (libsvm.OneClassSVM if isinstance(output, Inliers) else libsvm.SVR)(**options)
        step.fit(np.zeros((2, vectors.shape[1])), [0, 1])
    step.support_vectors_ = np.ascontiguousarray(vectors)
    step.support_, step._n_support = np.arange(len(vectors), dtype=np.int32), sizes.astype(np.int32)
    step._dual_coef_, step._intercept_ = (
        np.ascontiguousarray(sign * function.coefficients),
        sign * function.constants(),
    )
    shown = sign if len(function.intercepts) == 1 else 1.0
    step.dual_coef_, step.intercept_ = shown * step._dual_coef_, shown * step._intercept_
    if isinstance(output, Inliers):
        step.offset_ = -step.intercept_
    return step
