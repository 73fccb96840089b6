"""Our models as LIBSVM's, with svm-scale's range file, and LIBSVM's models as ours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
from scipy.sparse import csr_matrix, vstack

from svmtune.data.cells import is_number, plain_spelling
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.export.libsvm_format import (
    KERNEL_TYPES,
    LABEL_RANGE,
    SVM_TYPES,
    LibsvmModel,
    renumbered,
    serial_numbers,
)
from svmtune.export.record import Fitted
from svmtune.model.function import DecisionFunction, pairs_of
from svmtune.model.model import Model, SolveReport, Status
from svmtune.model.output import BestClass, Calibration, Classes, Inliers, Output, Values
from svmtune.model.transforms import transformed
from svmtune.model.transforms.scaling import Fences, UsedColumns
from svmtune.runtime.arrays import Indices, Labels
from svmtune.runtime.messages import warn

# So far beyond any offset that the offset's rounding cannot disturb the slope measured there.
_FAR = 2.0**300
_DIGITS_OF_SVM_SCALE = 1e-6
# A few roundings, as a share of a model's own numbers.
_NEGLIGIBLE = 2.0**-46

_REMEDY = (
    'Tune with effort="standard" for a model that it can hold, or export this one with --onnx.'
)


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


def as_libsvm_model(
    kind: str, ours: Model, labels: Sequence[int], first_index: int, serials: Indices | None = None
) -> LibsvmModel:
    """A model of the scaled features, in which `labels` stand for the classes.

    `serials` number the training rows of a precomputed kernel, and by default count from 1.
    """
    if ours.function.kernel.is_precomputed:
        numbers = ours.support + 1 if serials is None else serials[ours.support]
        vectors = csr_matrix(numbers[:, None].astype(np.float64))
    else:
        vectors = csr_matrix(ours.function.vectors, copy=True)
        for step in ours.transforms:
            vectors = step.widened_rows(vectors) if isinstance(step, UsedColumns) else vectors
        vectors.eliminate_zeros()
        vectors = renumbered(vectors, first_index)
    svm_type = next(name for name in SVM_TYPES if SVM_TYPES[name] == kind)
    function, output = replace(ours.function, vectors=vectors), ours.output
    calibration = output.calibration if isinstance(output, Classes) else None
    if isinstance(output, BestClass):
        function, (first, second) = _differences_in_pairs(function), pairs_of(len(labels))
        if calibration:  # Coupling these pairs gives the softmax back.
            offsets = calibration.offsets[second] - calibration.offsets[first]
            calibration = Calibration(calibration.slopes[first], offsets)
    elif len(function.group_sizes) < len(labels):
        function = grouped_by_class(function, len(labels))
    return LibsvmModel(svm_type, tuple(labels), function, calibration)


def _differences_in_pairs(function: DecisionFunction) -> DecisionFunction:
    """From a decision value for each class to their differences. The highest wins every pair."""
    count, (classes, vectors) = len(function.intercepts), np.nonzero(function.coefficients)
    signs = np.where(np.arange(count - 1)[:, None] < classes, 1.0, -1.0)
    first, second = pairs_of(count)
    return replace(
        function,
        vectors=function.vectors[vectors],
        group_sizes=np.bincount(classes, minlength=count),
        coefficients=signs * function.coefficients[classes, vectors],
        intercepts=function.intercepts[second] - function.intercepts[first],
    )


def grouped_by_class(function: DecisionFunction, n_classes: int) -> DecisionFunction:
    """From vectors that all pairs share to LIBSVM's layout. A pair's first class holds its own."""
    (pairs, vectors), (first, second) = np.nonzero(function.coefficients), pairs_of(n_classes)
    size = function.vectors.shape[0]
    held, places = np.unique(first[pairs] * size + vectors, return_inverse=True)
    coefficients = np.zeros((n_classes - 1, len(held)))
    coefficients[second[pairs] - 1, places] = function.coefficients[pairs, vectors]
    sizes, own = np.bincount(held // size, minlength=n_classes), function.vectors[held % size]
    return replace(function, vectors=own, group_sizes=sizes, coefficients=coefficients)


def _check_expressible(model: Model) -> None:
    function, kernel = model.function, model.function.kernel.name
    if model.n_outputs > 1:
        raise ValueError("it has several outputs, and a LIBSVM model has one.")
    if kernel not in KERNEL_TYPES:
        raise ValueError(f"LIBSVM has no {kernel} kernel. {_REMEDY}")
    votes = not (model.has_probabilities or isinstance(model.output, BestClass))
    if model.breaks_ties and votes and len(function.intercepts) > 1:
        raise ValueError(
            "it settles tied votes by the decision values, and LIBSVM by the order of the labels. "
            "Train it with break_ties=False."
        )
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
    """svm-scale's range file. It has the two values of each feature that become -1 and 1."""
    transforms = [step for step in model.transforms if not isinstance(step, Fences | UsedColumns)]
    if not transforms:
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
    first, width = model.transforms[0], model.function.vectors.shape[1]
    with np.errstate(all="ignore"):
        images = np.asarray(transformed(np.outer([0, _FAR], np.ones(width)), transforms))
        at_zero, far = first.widened(images) if isinstance(first, UsedColumns) else images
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


def libsvm_labels(
    classes: Labels | None, layout: Layout | None
) -> tuple[list[int], dict[int, str]]:
    """LIBSVM's labels are C integers. Classes of any other kind are numbered from 1, and named."""
    plain = [] if classes is None else list(map(plain_spelling, classes.tolist()))
    if all(map(is_libsvm_label, plain)):
        labels = [int(Decimal(spelling)) for spelling in plain]
        if len(set(labels)) == len(labels):
            return labels, {}
    spelled = plain if layout is None or classes is None else layout.spell(classes)
    names = dict(enumerate(spelled, 1))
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
    kernel, coefficients = model.function.kernel, model.function.coefficients
    C = float(np.abs(coefficients).max(initial=0)) or 1.0
    if first_index is None:
        first_index = 0 if 0 in model.function.vectors.indices and not kernel.is_precomputed else 1
    if kernel.is_linear and (model.labels or not (coefficients > 0).all()):
        model = replace(model, function=_with_zero_sums(model.function))
    if not model.is_regression:  # LIBSVM gives a decision of zero to the second label, or to -1.
        nudge = model.sign * _NEGLIGIBLE * np.maximum(np.abs(model.rho), C)
        model = model.with_function(intercepts=model.function.intercepts - nudge)
    # scikit-learn expects sorted classes, but among more than two the order settles tied votes.
    if len(model.labels) == 2 and model.labels[0] > model.labels[1]:
        model = model.swapped()

    if kernel.is_precomputed:
        support = serial_numbers(model.function.vectors).astype(np.intp) - first_index
        vectors, width = np.empty((len(support), 0)), int(support.max(initial=0)) + 1
    else:
        vectors = renumbered(model.function.vectors, -first_index)
        support, width = np.arange(vectors.shape[0]), vectors.shape[1]
    # The file does not give nu, and a nu machine's solution is also an ordinary one's.
    kind, params = (
        SVM_TYPES[model.svm_type].removeprefix("Nu"),
        {"kernel": kernel.name, **kernel.params},
    )
    output: Output = Values() if model.is_regression else Inliers()
    params |= {} if kind == "OneClassSVM" else {"C": C}
    if model.labels:
        output = Classes(np.array(model.labels), np.ones(len(model.labels)), model.calibration)
        params["probability"] = model.calibration is not None
    function, unknown = replace(model.function, vectors=vectors), np.full(len(model.rho), math.nan)
    report = SolveReport(Status.SOLVED, False, np.zeros(len(unknown), np.int64), *[unknown] * 4)
    layout = LibsvmLayout(first_index, width)
    ours = Model((), function, output, support, vectors, report, layout, n_inputs=width)
    return Fitted(kind, params, ours.of_any_width(), max(len(support), 1))


def _with_zero_sums(function: DecisionFunction) -> DecisionFunction:
    """The same linear function, with coefficients that sum to zero, as a moved origin needs.

    A file's rounding leaves a remainder that would tilt the plane, so no intercept can take it. A
    support vector at the origin can, since its kernel values are all zero. Each group gets one.
    """
    sums, sizes, (n_vectors, width) = function.sums(), function.group_sizes, function.vectors.shape
    if np.abs(sums).max() <= _NEGLIGIBLE * np.abs(function.coefficients).sum(axis=1).max():
        return function
    added = np.zeros((len(function.coefficients), len(sizes)))
    first, second = np.triu_indices(max(len(sizes), 2), 1)
    added[second - 1, first] = -sums
    order = np.insert(np.arange(n_vectors), np.cumsum(sizes), n_vectors + np.arange(len(sizes)))
    return replace(
        function,
        group_sizes=sizes + 1,
        vectors=vstack([function.vectors, csr_matrix((len(sizes), width))], "csr")[order],
        coefficients=np.hstack([function.coefficients, added])[:, order],
    )
