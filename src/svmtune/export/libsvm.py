"""Our models as LIBSVM's, with svm-scale's range file, and LIBSVM's models as ours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_matrix

from svmtune.data.cells import is_number, plain_spelling
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.export.libsvm_format import (
    KERNEL_TYPES,
    LABEL_RANGE,
    SVM_TYPES,
    LibsvmModel,
    as_vectors,
    renumbered,
    serial_numbers,
)
from svmtune.export.record import Fitted
from svmtune.model.function import DecisionFunction
from svmtune.model.model import Model, SolveReport, Status
from svmtune.model.output import BestClass, Calibration, Classes, Inliers, Output, Values
from svmtune.model.transforms import Transform, transformed
from svmtune.model.transforms.scaling import Fences, UsedColumns
from svmtune.runtime.arrays import Floats, Labels
from svmtune.runtime.messages import warn

# So far beyond any offset that the offset's rounding cannot disturb the slope measured there.
_FAR = 2.0**300
_DIGITS_OF_SVM_SCALE = 1e-6
# A few roundings, as a share of a model's own numbers.
_NEGLIGIBLE = 2.0**-46

_REMEDY = (
    'Tune with effort="standard" for a model that it can hold, or export this one with --onnx.'
)


def range_file(transforms: Sequence[Transform], n_features: int) -> str:
    """Each feature's line gives the two values that the affine `transforms` take to -1 and 1.

    Raises a `ValueError` if there are no such two among the floats.
    """
    with np.errstate(all="ignore"):
        at_zero, far = _at_zero_and_far(transforms, n_features)
        slopes = (far - at_zero) / _FAR
        # svm-scale leaves out a feature whose two values are equal.
        lows, highs = np.where(slopes == 0, 0.0, [(-1 - at_zero) / slopes, (1 - at_zero) / slopes])
        is_exact = (slopes == 0) | (np.abs((highs - lows) * slopes / 2 - 1) < _DIGITS_OF_SVM_SCALE)
    if not is_exact.all():
        raise ValueError(
            f"feature {is_exact.argmin() + 1} is too large, or varies too little for its size, for "
            "a range file to hold its scaling. Shift or rescale it, and train again."
        )
    ends = zip(map(plain_spelling, lows.tolist()), map(plain_spelling, highs.tolist()), strict=True)
    return "x\n-1 1\n" + "".join(f"{i} {low} {high}\n" for i, (low, high) in enumerate(ends, 1))


def _at_zero_and_far(transforms: Sequence[Transform], n_features: int) -> Floats:
    if isinstance(first := transforms[0], UsedColumns):
        return first.widened(_at_zero_and_far(transforms[1:], first.width_after(n_features)))
    return np.asarray(transformed(np.outer([0, _FAR], np.ones(n_features)), transforms))


@dataclass(frozen=True)
class Export:
    model: LibsvmModel
    ranges: str | None
    """The range file, if the model has a scaling."""
    label_names: dict[int, str]
    """What each of the model's labels stands for. Empty if they are the original ones."""
    feature_names: dict[int, str]
    """The column that each index stands for. Empty if the columns had no names."""


def export_model(fitted: Fitted) -> Export:
    """Raises a `ValueError` whose message is the reason, if LIBSVM cannot express the model."""
    model, layout = fitted.model, fitted.model.layout
    _check_expressible(model)
    first_index = layout.first_index if isinstance(layout, LibsvmLayout) else 1
    names = layout.feature_names if isinstance(layout, TableLayout) else model.names or ()
    ranges = _ranges(model, first_index)
    labels, label_names = libsvm_labels(model.classes, layout)
    theirs = as_libsvm_model(fitted.kind, model, labels, first_index)
    for difference in _differences(model):
        warn(difference)
    if len(labels) == 2:  # Then a positive decision means the same class as ours, as does a zero.
        theirs = theirs.swapped()
    return Export(theirs, ranges, label_names, dict(enumerate(names, first_index)))


def as_libsvm_model(kind: str, ours: Model, labels: Sequence[int], first_index: int) -> LibsvmModel:
    """A model of the scaled features, in which `labels` stand for the classes."""
    function, sign = ours.function, -1.0 if labels else 1.0
    vectors = csr_matrix(function.vectors, copy=True)
    for step in ours.transforms:
        vectors = step.widened_rows(vectors) if isinstance(step, UsedColumns) else vectors
    vectors.eliminate_zeros()
    is_precomputed = function.kernel.is_precomputed
    model = LibsvmModel(
        next(name for name in SVM_TYPES if SVM_TYPES[name] == kind),
        function.kernel,
        tuple(labels),
        function.group_sizes,
        as_vectors(ours.support + 1) if is_precomputed else renumbered(vectors, first_index),
        sign * function.coefficients,
        -sign * function.intercepts,
    )
    model = replace(model, rho=model.rho + function.kernel.offset * model.coefficient_sums())
    if isinstance(ours.output, Classes) and (calibration := ours.output.calibration):
        model = replace(model, prob_a=-calibration.slopes, prob_b=calibration.offsets)
    return model


def _check_expressible(model: Model) -> None:
    function, kernel = model.function, model.function.kernel.name
    if model.n_outputs > 1:
        raise ValueError("it has several outputs, and a LIBSVM model has one.")
    if isinstance(model.output, BestClass):
        raise ValueError(f"its classes are each set against the rest. {_REMEDY}")
    if kernel == "learned":
        raise ValueError(f"LIBSVM has no learned kernel. {_REMEDY}")
    if kernel not in KERNEL_TYPES:
        raise ValueError(
            f"LIBSVM has no {kernel} kernel. Train it with one of {', '.join(KERNEL_TYPES)}."
        )
    if model.breaks_ties and len(function.intercepts) > 1 and not model.has_probabilities:
        raise ValueError(
            "it settles tied votes by the decision values, and LIBSVM by the order of the labels. "
            "Train it with break_ties=False."
        )
    if model.compression and len(function.group_sizes) == 1 < len(function.intercepts):
        raise ValueError("its classes share compressed vectors. Export it with --onnx.")
    if isinstance(model.output, Values) and model.output.is_logarithm:
        raise ValueError(f"LIBSVM cannot undo the logarithm of its target. {_REMEDY}")
    if model.trend is not None:
        raise ValueError(f"LIBSVM cannot add its trend. {_REMEDY}")


def _differences(model: Model) -> Iterator[str]:
    if isinstance(model.output, Values) and model.output.is_bounded:
        yield "The model keeps its predictions within the target's bounds, and LIBSVM does not."
    if any(isinstance(step, Fences) for step in model.transforms):
        yield (
            "The model holds wild values back and svm-scale does not, so LIBSVM's answer may "
            "differ for a row that has one."
        )
    if isinstance(model.output, Classes) and model.output.preferences is not None:
        yield (
            "svm-predict -b 1 gives this model's probabilities, but it then chooses the most "
            "probable class, whatever the class weights or the threshold."
        )


def _ranges(model: Model, first_index: int) -> str | None:
    transforms = [step for step in model.transforms if not isinstance(step, Fences)]
    if all(isinstance(step, UsedColumns) for step in transforms):
        return None
    if other := next((step.kind for step in transforms if not step.is_affine), None):
        name = "quantile scaling" if other == "ranks" else other
        raise ValueError(
            f"it uses {name}, and svm-scale can only shift and stretch. Train it with "
            "--scale auto, standard or range."
        )
    if first_index == 0:
        raise ValueError(
            "its training file counts features from 0, and svm-scale does not scale index 0 "
            "properly. Number the features from 1, or train with --scale none."
        )
    return range_file(transforms, model.n_features)


def libsvm_labels(
    classes: Labels | None, layout: Layout | None
) -> tuple[list[int], dict[int, str]]:
    """LIBSVM's labels are C integers. Classes of any other kind are numbered from 1, and named."""
    plain = [] if classes is None else list(map(plain_spelling, classes.tolist()))
    if all(map(is_libsvm_label, plain)):
        labels = [int(Decimal(spelling)) for spelling in plain]
        if len(set(labels)) == len(labels):
            return labels, {}
    names = dict(
        enumerate(plain if layout is None or classes is None else layout.spell(classes), 1)
    )
    return list(names), names


def is_libsvm_label(spelling: str) -> bool:
    if not is_number(spelling):
        return False
    number = Decimal(spelling)
    return LABEL_RANGE[0] <= number <= LABEL_RANGE[-1] and number == number.to_integral_value()


def import_model(model: LibsvmModel, first_index: int | None = None) -> Fitted:
    """A model that gives svm-predict's answers.

    Column 0 of a row is `first_index`. By default that is 1, unless a vector has a feature at 0.
    """
    if first_index is None:
        first_index = 0 if 0 in model.vectors.indices and not model.kernel.is_precomputed else 1
    if model.kernel.is_linear and (model.labels or not (model.coefficients > 0).all()):
        model = _with_zero_sums(model)
    if not model.is_regression:
        model = _with_ties_to_second(model)
    # scikit-learn expects sorted classes, but among more than two the order settles tied votes.
    if len(model.labels) == 2 and model.labels[0] > model.labels[1]:
        model = model.swapped()

    function = _function(model, first_index)
    support, n_features = np.arange(model.vectors.shape[0]), function.vectors.shape[1]
    if model.kernel.is_precomputed:
        support = serial_numbers(model.vectors).astype(np.intp) - first_index
        n_features = int(support.max(initial=0)) + 1
    # The file does not give nu, and a nu machine's solution is also an ordinary one's.
    params: dict[str, Any] = {"kernel": model.kernel.name, **model.kernel.params}
    C = _largest_coefficient(model) or 1.0
    output: Output
    if model.labels:
        kind, output = "SVC", _classes(model)
        params |= {"C": C, "probability": output.calibration is not None}
    elif model.is_regression:
        kind, output, params = "SVR", Values(), params | {"C": C}
    else:
        kind, output = "OneClassSVM", Inliers()
    report, layout = _unknown_solve(len(model.rho)), LibsvmLayout(first_index, n_features)
    ours = Model(
        (), function, output, support, function.vectors, report, layout, n_inputs=n_features
    )
    return Fitted(kind, params, ours.of_any_width(), max(len(support), 1))


def _classes(model: LibsvmModel) -> Classes:
    classes = Classes(np.array(model.labels), np.ones(len(model.labels)))
    if model.prob_a is None or model.prob_b is None:
        return classes
    return replace(classes, calibration=Calibration(-model.prob_a, model.prob_b))


def _function(model: LibsvmModel, first_index: int) -> DecisionFunction:
    constants = model.kernel.offset * model.coefficient_sums() - model.rho
    sign = -1.0 if model.labels else 1.0
    if model.kernel.is_precomputed:
        vectors = np.empty((model.vectors.shape[0], 0))
    else:
        vectors = renumbered(model.vectors, -first_index)
    return DecisionFunction(
        model.kernel, vectors, model.group_sizes, sign * model.coefficients, sign * constants
    )


def _with_zero_sums(model: LibsvmModel) -> LibsvmModel:
    """The same linear model, with coefficients that sum to zero, as a moved origin needs.

    A remainder would tilt the plane, so no intercept can take it. A support vector at the origin
    can, since its kernel values are all zero. Each group gets one.
    """
    sums = model.coefficient_sums()
    if np.abs(sums).max() <= _NEGLIGIBLE * np.abs(model.coefficients).sum(axis=1).max():
        return model
    n_groups, (n_vectors, width) = len(model.group_sizes), model.vectors.shape
    added = np.zeros((len(model.coefficients), n_groups))
    first, second = np.triu_indices(max(n_groups, 2), 1)
    added[second - 1, first] = -sums
    order = np.insert(
        np.arange(n_vectors), np.cumsum(model.group_sizes), n_vectors + np.arange(n_groups)
    )
    return replace(
        model,
        group_sizes=model.group_sizes + 1,
        vectors=sparse.vstack([model.vectors, sparse.csr_matrix((n_groups, width))], "csr")[order],
        coefficients=np.hstack([model.coefficients, added])[:, order],
    )


def _with_ties_to_second(model: LibsvmModel) -> LibsvmModel:
    """LIBSVM gives a decision of exactly zero to the second label, or -1, and we to the other."""
    size: Floats = np.maximum(np.abs(model.rho), _largest_coefficient(model) or 1.0)
    return replace(model, rho=model.rho + _NEGLIGIBLE * size)


def _largest_coefficient(model: LibsvmModel) -> float:
    return float(np.abs(model.coefficients).max(initial=0))


def _unknown_solve(n_pairs: int) -> SolveReport:
    unknown = np.full(n_pairs, math.nan)
    return SolveReport(
        status=Status.SOLVED,
        met_negative_curvature=False,
        steps=np.zeros(n_pairs, np.int64),
        kkt_gaps=unknown,
        margins=unknown,
        primal_objectives=unknown,
        dual_objectives=unknown,
    )
