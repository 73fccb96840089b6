"""A fitted model as a Pipeline of scikit-learn's own classes.

Each step is fitted on a few made-up rows, and then given the model's own numbers.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils.extmath import safe_sparse_dot

from svmtune.data.layout import TableLayout
from svmtune.data.treatments import Category, Date, Feature, Number, Text
from svmtune.export.libsvm import grouped_by_class
from svmtune.model.function import DecisionFunction
from svmtune.model.kernels import Linear
from svmtune.model.model import Model
from svmtune.model.output import BestClass, Classes, Indicators, Inliers, Output, Targets, Values
from svmtune.model.transforms import Transform
from svmtune.model.transforms.ranks import Embedding, Ranks
from svmtune.model.transforms.scaling import Fences, Scaling, Weights
from svmtune.runtime.arrays import Floats, as_dense, is_sparse

_KERNELS_OF_LIBSVM = ("linear", "poly", "rbf", "sigmoid")


def as_pipeline(model: Model) -> Pipeline:
    """A fitted Pipeline with the same answers. A `ValueError` says why if there is none."""
    layout, width = model.layout, model.n_features
    try:
        steps = [_transformer(step, width) for step in model.transforms]
        if isinstance(layout, TableLayout):
            return make_pipeline(_encoder(layout), *steps, *_machine(model, takes_sparse=False))
        # A sparse model leaves sparse rows so, unless one of its steps needs them filled in.
        takes_sparse = is_sparse(model.function.vectors)
        stays_sparse = takes_sparse and model.function.kernel.name != "matern"
        stays_sparse &= all(isinstance(one, StandardScaler) and not one.with_mean for one in steps)
        steps += _machine(model, takes_sparse=stays_sparse)
    except ValueError as reason:
        plain = ' Tuning with effort="standard" gives a plain kernel.'
        raise ValueError(
            f"scikit-learn cannot express this model: {reason}. to_onnx can, or svmtune.serve."
            + plain * model.function.kernel.is_learned
        ) from None
    # A dense model goes without this step, which other converters, such as skl2onnx, refuse.
    if takes_sparse and not stays_sparse:  # Only a product makes any rows dense in scikit-learn.
        same = {"b": sparse.identity(width, format="csr"), "dense_output": True}
        dense = FunctionTransformer(
            safe_sparse_dot, validate=True, accept_sparse=True, kw_args=same
        )
        steps.insert(0, dense.fit(np.zeros((1, width))))
    if model.names is not None:
        steps[0].feature_names_in_ = np.array(model.names, dtype=object)
    return make_pipeline(*steps)


def _calling(function: Callable[..., object], **arguments: object) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=arguments)


def _encoder(layout: TableLayout) -> ColumnTransformer:
    import pandas as pd  # Whoever has named columns to give scikit-learn has it.

    # An array that the model was fitted on comes again with the columns that were left out.
    columns = layout.features if layout.has_header or layout.targets else layout.columns
    keys = [one.name if layout.has_header else place for place, one in enumerate(columns)]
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
    if isinstance(column, Text | Date) or (isinstance(column, Number) and column.words):
        what = {"text": "text", "date": "dates", "number": "words among the numbers"}[column.role]
        raise ValueError(f"it has no step that reads the {what} in {column.name!r} as we do")
    if isinstance(column, Number):
        if column.fill is None:
            return "passthrough"
        steps = [_calling(np.asarray, dtype=float)]
        for code in column.missing_codes:  # An imputer of the code would refuse the true gaps.
            steps.append(_calling(np.ma.masked_equal, value=code))
            steps.append(_calling(np.ma.filled, fill_value=np.nan))
        return make_pipeline(*steps, _filling(column.fill, add_indicator=column.flags_missing))
    steps = [
        _calling(np.asarray, dtype=object),
        _filling("", missing_values=missing),
        _calling(np.asarray, dtype=str),
        _calling(np.strings.strip),
    ]
    if all(category.lstrip("-").isdecimal() for category in column.categories):
        steps.append(_calling(np.strings.replace, old=".0", new=""))  # A gap makes floats.
    known = [[*column.categories, *[""] * column.flags_missing]]
    if column.width == len(known[0]):
        return make_pipeline(*steps, OneHotEncoder(categories=known, handle_unknown="warn"))
    codes = OrdinalEncoder(
        categories=known, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    return make_pipeline(*steps, codes, _filling(0.5))


def _filling(value: object, **options: object) -> SimpleImputer:
    return SimpleImputer(strategy="constant", fill_value=value, keep_empty_features=True, **options)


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
            return _calling(np.clip, a_min=ends[0], a_max=ends[1])
        case Ranks(columns, values, ranks):
            lines = dict(zip(columns.tolist(), zip(values, ranks, strict=True), strict=True))
            ranked = {k: _calling(np.interp, xp=x, fp=y) for k, (x, y) in lines.items()}
            parts = [(f"column {k}", ranked.get(k, "passthrough"), [k]) for k in range(width)]
            return ColumnTransformer(parts).fit(np.zeros((2, width)))
    lacking = "learned kernel" if isinstance(step, Embedding) else f"step for {step.kind}"
    raise ValueError(f"it has no {lacking}")


def _scaler(offset: Floats, spread: Floats) -> StandardScaler:
    scaler = StandardScaler(with_mean=bool(offset.any())).fit(np.zeros((2, len(offset))))
    scaler.mean_, scaler.scale_ = offset, spread
    return scaler


def _machine(model: Model, *, takes_sparse: bool) -> list[Any]:
    """LIBSVM's own estimator if that can be it. Otherwise the decision values, and then a head."""
    function, output = model.function, model.output
    if isinstance(output, Indicators):
        raise ValueError("it has no SVM of several labels")
    if isinstance(output, Targets):
        return _linear(LinearRegression(), function, output.units, 0.0)
    if isinstance(output, Classes) and (calibration := output.calibration):
        is_coupled = len(output.labels) > 2 and not isinstance(output, BestClass)
        if is_coupled or output.preferences is not None:
            raise ValueError("it has no classifier that chooses among probabilities as ours does")
        head = LogisticRegression()
        head.classes_ = output.labels
        return _linear(head, function, calibration.slopes, calibration.offsets)
    if isinstance(output, BestClass):
        head = libsvm.LinearSVC()
        head.classes_ = output.labels
        return _linear(head, function, np.ones(len(output.labels)), 0.0)

    steps, n_groups = [], 1 if model.classes is None else len(model.classes)
    is_plain = function.kernel.name in _KERNELS_OF_LIBSVM and len(function.group_sizes) == n_groups
    if takes_sparse or not (is_plain and len(model.support)):
        steps, function = [_decisions(function)], _passing_on(function, n_groups)
    head = _libsvm(function, output, model.breaks_ties)
    if isinstance(output, Values) and output.is_logarithm:
        head = _followed_by(head, np.exp)
    if isinstance(output, Values) and output.is_bounded:
        head = _followed_by(head, partial(np.clip, a_min=output.low, a_max=output.high))
    return [*steps, head]


def _linear(
    head: Any, function: DecisionFunction, slopes: Floats, offsets: Floats | float
) -> list[Any]:
    """The decision values, and a linear `head` that stretches and shifts each of them."""
    head.coef_, head.intercept_ = np.diag(slopes), slopes * function.constants() + offsets
    head.n_features_in_ = len(slopes)
    return [_decisions(function), head]


def _followed_by(regressor: Any, function: Callable[[Floats], Floats]) -> Any:
    """A fitted regressor whose predictions pass through the function."""
    forward = np.log if function is np.exp else np.asarray
    outer = TransformedTargetRegressor(
        libsvm.SVR(), func=forward, inverse_func=function, check_inverse=False
    )
    outer.fit(np.zeros((2, regressor.n_features_in_)), [1, 2]).regressor_ = regressor
    return outer


def _decisions(function: DecisionFunction) -> Nystroem:
    """It multiplies the kernel's values at its components by a matrix."""
    kernel, vectors, coefficients = function.kernel, function.vectors, function.by_pair()
    options = {"kernel": kernel.name, **kernel.params}
    if kernel.name == "matern":
        length = (kernel.params["gamma"] or 1e-300) ** -0.5
        options, vectors = {"kernel": Matern(length_scale=length, nu=1.5)}, as_dense(vectors)
    elif kernel.name not in (*_KERNELS_OF_LIBSVM, "laplacian"):
        raise ValueError(f"it has no {kernel.name} kernel to put in a Pipeline")
    origin = np.zeros((1, vectors.shape[1]))
    step = Nystroem(n_components=1, **options).fit(origin)
    if not vectors.shape[0]:
        vectors, coefficients = origin, np.zeros((1, len(function.intercepts)))
    step.components_, step.normalization_ = vectors, coefficients.T
    return step


def _passing_on(function: DecisionFunction, n_classes: int) -> DecisionFunction:
    """A linear function of the decision values that only adds the intercepts."""
    eye = np.eye(len(function.intercepts))
    same = DecisionFunction(Linear(), eye, np.array([len(eye)]), eye, function.constants())
    return grouped_by_class(same, n_classes) if n_classes > 1 else same


def _libsvm(function: DecisionFunction, output: Output, break_ties: bool) -> Any:
    vectors = as_dense(function.vectors)
    options = {"kernel": function.kernel.name, **function.kernel.params}
    sign, sizes = 1.0, np.repeat(function.group_sizes, 2)
    if isinstance(output, Classes):
        sign, sizes = -1.0, function.group_sizes
        step = libsvm.SVC(break_ties=break_ties, **options)
        step.fit(np.zeros((len(sizes), vectors.shape[1])), np.arange(len(sizes)))
        step.classes_ = output.labels
    else:
        step = (libsvm.OneClassSVM if isinstance(output, Inliers) else libsvm.SVR)(**options)
        step.fit(np.zeros((2, vectors.shape[1])), [0, 1])
    step.support_vectors_ = np.ascontiguousarray(vectors)
    step.support_, step._n_support = np.arange(len(vectors), dtype=np.int32), sizes.astype(np.int32)
    step._dual_coef_ = np.ascontiguousarray(sign * function.coefficients)
    step._intercept_ = sign * function.constants()
    shown = sign if len(function.intercepts) == 1 else 1.0
    step.dual_coef_, step.intercept_ = shown * step._dual_coef_, shown * step._intercept_
    if isinstance(output, Inliers):
        step.offset_ = -step.intercept_
    return step
