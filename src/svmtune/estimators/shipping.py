"""The public functions that save, load, explain, compress and export a fitted estimator.

Each turns the estimator into its record, or back, and leaves the work to `svmtune.export`.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from svmtune.data.layout import Layout
from svmtune.data.source import FilePath
from svmtune.estimators.fitting import compressed
from svmtune.estimators.inputs import typed_labels
from svmtune.estimators.svms import SVMS, BaseSVM, Estimator
from svmtune.estimators.tuners import TUNERS, TunedOneClassSVM, estimator_from
from svmtune.export.model_file import read_model_file, write_model_file
from svmtune.export.record import Fitted
from svmtune.model.explanation import Explanation, explanation_of
from svmtune.model.output import Classes
from svmtune.runtime.arrays import as_dense
from svmtune.runtime.threads import start_workers
from svmtune.serve import Predictor
from svmtune.solver.evaluator import CompiledEvaluator


def record_of(estimator: Any, caller: str) -> Fitted:
    """The record of a fitted estimator that a user gave to the function named `caller`."""
    if hasattr(estimator, "fit"):
        check_is_fitted(estimator)
    if not isinstance(estimator, Estimator):  # Such as a grid search around one of ours.
        estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Estimator):
        found = type(estimator).__name__
        raise TypeError(f"{caller} takes one of svmtune's SVMs or tuners; got {found}.")
    return estimator._record()


def save(model: Any, path: FilePath, *, layout: Layout | None = None) -> None:
    """Write a fitted estimator of this package to one file, which replaces `path` only when whole.

    `layout` is that of the `Dataset` that the model was trained on. With it, the command line
    reads other files into the same columns, and spells labels as the training file did.
    """
    if isinstance(model, str | Path):
        raise TypeError("save takes the model first and then the path.")
    known = SVMS | TUNERS | {"TunedOneClassSVM": TunedOneClassSVM}
    if type(model) not in known.values():  # A subclass would lose its code.
        kinds = ", ".join(known)
        raise TypeError(f"save takes one of svmtune's {kinds}; got {type(model)}.")
    fitted = record_of(model, "save")
    write_model_file(fitted if layout is None else fitted.with_layout(layout), path)


def load(path: FilePath) -> Any:
    """Read the estimator that `save` wrote, or a model of LIBSVM's svm-train.

    Either file holds only data, so no code is run.
    """
    return read_model_file(path, estimator_from)


def explain(model: Any, X: Any, background: Any = None) -> Explanation:
    """Each row's contributions by the columns of `X`, which add up to its prediction.

    They measure the row against the mean over `background`, which is rows like those of `X`, and by
    default 32 of the support vectors. `model` is a fitted estimator, or what `serve.load` gives.
    """
    if isinstance(model, Predictor):
        return explanation_of(model.model, X, background, CompiledEvaluator())
    own = record_of(model, "explain").model
    while not isinstance(model, BaseSVM):
        model = model.best_estimator_
    with start_workers(model.n_jobs) as workers:
        check = partial(model._check_rows, own)
        return explanation_of(own, X, background, CompiledEvaluator(workers), check)


def compress(model: Any, X: Any, y: Any = None, max_vectors: int | None = None) -> BaseSVM:
    """A copy of a fitted estimator, or of a tuner's best one, with fewer `support_vectors_`.

    `X` has rows like those that the model will get, such as its training rows. Their targets `y`
    give both models' scores, and let a noisy regression shrink further. By default the copy has
    the fewest vectors whose measured loss is negligible. Its `compression_` has its size, and its
    agreement with the original.
    """
    fitted = record_of(model, "compress")
    fitted = replace(fitted, model=fitted.model.of_fixed_width())
    while not isinstance(model, BaseSVM):
        model = model.best_estimator_
    svm: BaseSVM = clone(model)._adopt(fitted)
    X = fitted.model.features(X, partial(svm._check_rows, fitted.model))
    if y is not None and fitted.model.task != "outliers":
        y = np.asarray(typed_labels(as_dense(y)))
        check_consistent_length(X, y)
        if isinstance(output := fitted.model.output, Classes):
            unique_labels(typed_labels(output.labels), y)  # Refuses a mix of text and numbers.
    return svm._adopt(compressed(fitted, X, y, max_vectors))


def to_sklearn(model: Any) -> Pipeline:
    """A fitted Pipeline with the same answers. A `ValueError` says why if there is none."""
    from svmtune.export.sklearn import as_pipeline

    return as_pipeline(record_of(model, "to_sklearn").model)


def to_onnx(model: Any) -> Any:
    """A fitted estimator as an `onnx.ModelProto`. docs/shipping.md lists its inputs and outputs."""
    from svmtune.export.onnx import as_onnx

    return as_onnx(record_of(model, "to_onnx").model)
