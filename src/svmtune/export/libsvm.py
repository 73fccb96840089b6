"""A fitted estimator as what LIBSVM needs to give its answers, or the reason why it cannot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.data.cells import is_number, plain_spelling
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.estimators.svm import BaseSVM
from svmtune.export.libsvm_format import (
    KERNEL_TYPES,
    LABEL_RANGE,
    SVM_TYPES,
    LibsvmModel,
    as_vectors,
    renumbered,
)
from svmtune.model.output import BestClass
from svmtune.model.transforms import Transform, transformed
from svmtune.model.transforms.fences import Fences
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.runtime.arrays import Floats, Labels
from svmtune.runtime.messages import warn

# So far beyond any offset that the offset's rounding cannot disturb the slope measured there.
_FAR = 2.0**300
_DIGITS_OF_SVM_SCALE = 1e-6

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


def export_model(fitted: Any) -> Export:
    """Raises a `ValueError` whose message is the reason, if LIBSVM cannot express the model."""
    svm, layout = getattr(fitted, "best_estimator_", fitted), getattr(fitted, "layout_", None)
    first_index = layout.first_index if isinstance(layout, LibsvmLayout) else 1
    if svm._model.n_outputs > 1:
        raise ValueError("it has several outputs, and a LIBSVM model has one.")
    if isinstance(svm._model.output, BestClass):
        raise ValueError(f"its classes are each set against the rest. {_REMEDY}")
    _check_kernel(svm._model.function.kernel.name)
    _check_votes(svm)
    if (
        len(svm._model.function.group_sizes) == 1 < len(svm._model.function.intercepts)
        and svm._model.compression
    ):
        raise ValueError("its classes share compressed vectors. Export it with --onnx.")
    if getattr(svm, "log_target", False):
        raise ValueError(f"LIBSVM cannot undo the logarithm of its target. {_REMEDY}")
    feature_names = dict(enumerate(_feature_names(svm, layout), first_index))
    ranges = _ranges(svm, first_index)
    labels, label_names = libsvm_labels(getattr(svm, "classes_", None), layout)
    model = as_libsvm_model(svm, labels, first_index)
    for difference in _differences(svm):
        warn(difference)
    # Then a positive decision means the same class as ours does, and so does a zero.
    return Export(
        model.swapped() if len(labels) == 2 else model, ranges, label_names, feature_names
    )


def as_libsvm_model(svm: BaseSVM, labels: Sequence[int], first_index: int) -> LibsvmModel:
    """A model of the scaled features, in which `labels` stand for the estimator's classes."""
    function, sign = svm._model.function, -1.0 if labels else 1.0
    vectors = csr_matrix(function.vectors, copy=True)
    for step in svm._model.transforms:
        vectors = step.widened_rows(vectors) if isinstance(step, UsedColumns) else vectors
    vectors.eliminate_zeros()
    is_precomputed = function.kernel.is_precomputed
    names = {kind: name for name, kind in SVM_TYPES.items()}
    model = LibsvmModel(
        next(names[kind] for kind in type(svm).__mro__ if kind in names),
        function.kernel,
        tuple(labels),
        function.group_sizes,
        as_vectors(svm._model.support + 1) if is_precomputed else renumbered(vectors, first_index),
        sign * function.coefficients,
        -sign * function.intercepts,
    )
    model = replace(model, rho=model.rho + function.kernel.offset * model.coefficient_sums())
    if calibration := getattr(svm._model.output, "calibration", None):
        model = replace(model, prob_a=-calibration.slopes, prob_b=calibration.offsets)
    return model


def _check_kernel(name: str) -> None:
    if name == "learned":
        raise ValueError(f"LIBSVM has no learned kernel. {_REMEDY}")
    if name not in KERNEL_TYPES:
        raise ValueError(
            f"LIBSVM has no {name} kernel. Train it with one of {', '.join(KERNEL_TYPES)}."
        )


def _check_votes(svm: Any) -> None:
    if getattr(svm, "break_ties", False) and len(svm.classes_) > 2 and not svm.probability:
        raise ValueError(
            "it settles tied votes by the decision values, and LIBSVM by the order of the labels. "
            "Train it with break_ties=False."
        )


def _differences(svm: BaseSVM) -> Iterator[str]:
    if any(isinstance(step, Fences) for step in svm._model.transforms):
        yield (
            "The model holds wild values back and svm-scale does not, so LIBSVM's answer may "
            "differ for a row that has one."
        )
    if getattr(svm._model.output, "preferences", None) is not None:
        yield (
            "svm-predict -b 1 gives this model's probabilities, but it then chooses the most "
            "probable class, whatever the class weights or the threshold."
        )


def _ranges(svm: BaseSVM, first_index: int) -> str | None:
    transforms = [step for step in svm._model.transforms if not isinstance(step, Fences)]
    if all(isinstance(step, UsedColumns) for step in transforms):
        return None
    if not all(step.is_affine for step in transforms):
        raise ValueError(
            "it uses quantile scaling, and svm-scale can only shift and stretch. Train it with "
            "--scale auto, standard or range."
        )
    if first_index == 0:
        raise ValueError(
            "its training file counts features from 0, and svm-scale does not scale index 0 "
            "properly. Number the features from 1, or train with --scale none."
        )
    return range_file(transforms, svm._model.n_features)


def _feature_names(svm: BaseSVM, layout: Layout | None) -> Sequence[str]:
    if not isinstance(layout, TableLayout):
        return list(getattr(svm, "feature_names_in_", ()))
    return layout.feature_names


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
