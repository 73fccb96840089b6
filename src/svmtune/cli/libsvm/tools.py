"""What svm-train and svm-predict do: cross-validate, write a model, or predict with one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from svmtune.cli.libsvm.flags import TrainFlags
from svmtune.cli.libsvm.text import (
    accuracy,
    laplace_lines,
    laplace_scale,
    read_rows,
    solve_lines,
    squared_correlation,
    squared_error,
    targets,
)
from svmtune.data.cells import is_number
from svmtune.data.source import read_source
from svmtune.data.table import NoRows
from svmtune.data.writing import write_atomically
from svmtune.estimators.fitting import params_of, warn_of_solve
from svmtune.estimators.inputs import FitInputs, check_nu_is_feasible, training_data
from svmtune.export.libsvm import as_libsvm_model, import_model, is_libsvm_label
from svmtune.export.libsvm_format import (
    SVM_TYPES,
    LibsvmModel,
    as_vectors,
    is_libsvm_model,
    read_libsvm_model,
    training_matrix,
    write_libsvm_model,
)
from svmtune.export.record import Fitted
from svmtune.model.model import Status
from svmtune.runtime.arrays import Features, Floats, Indices, Labels
from svmtune.runtime.messages import warn
from svmtune.runtime.threads import start_resources, start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.classes import NuClassification
from svmtune.training.data import Data, Split
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.training.trainer import Trainer, train

_FOLDS_FOR_PROBABILITIES = 5
_NOT_A_VALUE = "is not a number, which this type of SVM needs"
_NOT_A_CLASS = (
    "is not a 32-bit whole number, as LIBSVM's classes are; for a regression add -s 3, and for "
    "other labels use svmtune train"
)


@dataclass(frozen=True)
class TrainingSet:
    """A training file and svm-train's flags, as an SVM's parameters and the arrays to fit."""

    kind: str
    params: dict[str, Any]
    X: Features
    """Column j holds index j, unless it is a precomputed kernel's square matrix."""
    y: Labels
    """Numbers, or each row's position in `labels`, so that the classes keep LIBSVM's order."""
    labels: list[int]
    """Empty unless it is a classifier."""
    serial_numbers: Indices | None
    """Of the rows of a precomputed kernel."""

    @classmethod
    def read(cls, path: Path, recipe: TrainFlags) -> Self:
        rows = read_rows(path)
        if not rows.entries.nnz:
            raise ValueError(f"{rows.text.name}: no row has an index:value entry")
        kind, highest_index = SVM_TYPES[recipe.svm_type], max(rows.entries.shape[1] - 1, 1)
        params = recipe.params | {"gamma": recipe.params["gamma"] or 1 / highest_index}
        if recipe.svm_type != "epsilon_svr":
            del params["epsilon"]
        X, serial_numbers = rows.entries, None
        if recipe.params["kernel"] == "precomputed":
            X, serial_numbers = training_matrix(rows.entries, rows.text.name)
        if not kind.endswith("SVC"):
            if recipe.probability and not recipe.is_regression:
                raise ValueError("A one-class SVM has no probabilities. Leave out -b 1.")
            _warn_of_unused_weights(recipe, [])
            is_labelled = recipe.is_regression or rows.spellings
            y = targets(rows, is_number, _NOT_A_VALUE) if is_labelled else np.ones(X.shape[0])
            return cls(kind, params, X, y, [], serial_numbers)

        y = targets(rows, is_libsvm_label, _NOT_A_CLASS)
        labels = _in_libsvm_order(y)
        if len(labels) < 2:
            raise ValueError(f"{rows.text.name} has only the class {labels[0]}, and needs two.")
        _warn_of_unused_weights(recipe, labels)
        places = np.argsort(labels)[np.searchsorted(sorted(labels), y)]
        params["probability"] = recipe.probability
        if recipe.svm_type == "nu_svc":
            # Checked here, where the classes still have the file's labels.
            task = NuClassification(places, np.ones(len(y)), np.array(labels))
            check_nu_is_feasible(recipe.params["nu"], task, None)
        else:
            weights = [recipe.weights.get(label, 1.0) for label in labels]
            params["class_weight"] = dict(enumerate(weights))
        return cls(kind, params, X, places, labels, serial_numbers)

    def data(self) -> Data:
        return training_data(self.kind, self.params, FitInputs(self.X, self.y))


def _in_libsvm_order(y: Floats) -> list[int]:
    labels = list(map(int, dict.fromkeys(y.tolist())))
    return [1, -1] if labels == [-1, 1] else labels


def _warn_of_unused_weights(recipe: TrainFlags, labels: list[int]) -> None:
    for label in sorted(recipe.weights):
        if label not in labels or recipe.svm_type == "nu_svc":
            reason = "nu-SVC has no C" if label in labels else f"there is no class {label}"
            warn(f"-w{label} has no effect, since {reason}.")


def print_cross_validation(training: TrainingSet, recipe: TrainFlags) -> None:
    with cross_validation(training, recipe.n_folds) as validate:
        held_out = validate({})
    both = held_out.predicted, held_out.task.y
    if not recipe.is_regression:
        print(f"Cross Validation Accuracy = {accuracy(*both):g}%")
    else:
        print(f"Cross Validation Mean squared error = {squared_error(*both):g}")
        print(f"Cross Validation Squared correlation coefficient = {squared_correlation(*both):g}")


def train_to_file(training: TrainingSet, recipe: TrainFlags, output: Path) -> None:
    scale, n_folds = None, min(_FOLDS_FOR_PROBABILITIES, len(training.y))
    if recipe.is_regression and recipe.probability:
        with cross_validation(training, n_folds) as validate:
            held_out = validate({})
        scale = laplace_scale(held_out.predicted, held_out.task.y)
    is_calibrated = training.labels and recipe.probability
    data = in_folds(training, n_folds) if is_calibrated else training.data()
    trained = train(data, params_of(training.params), None, training.params["memory_limit"])
    fitted = Fitted(training.kind, training.params, trained, len(data))
    warn_of_solve(fitted)

    model = as_libsvm_model(training.kind, trained, training.labels, first_index=0)
    if training.serial_numbers is not None:
        model = replace(model, vectors=as_vectors(training.serial_numbers[trained.support]))
    lines = list(solve_lines(fitted, model, training.y))
    if scale is not None:
        model = replace(model, prob_a=np.array([scale]))
        lines.append(laplace_lines(scale))
    with write_atomically(output) as file:
        write_libsvm_model(model, file)
    if not recipe.quiet:
        print(*lines, sep="\n")


Validate = Callable[[Mapping[str, float]], Predictions]


@contextmanager
def cross_validation(training: TrainingSet, n_folds: int) -> Iterator[Validate]:
    """Yields a function from parameters, which override the flags, to the held-out predictions.

    As with svm-train's `-v`, every row is predicted once, and all are pooled.
    """
    params = params_of(training.params)
    with start_resources(None, training.params["memory_limit"]) as resources:
        trainer = Trainer(in_folds(training, n_folds), resources)

        def validate(point: Mapping[str, float]) -> Predictions:
            held_out, folds = trainer.cross_predict(params.at(point))
            if any(fold.status is not Status.SOLVED for fold in folds):
                warn("The solver stopped short of its tolerance. Scale the features, or lower C.")
            if held_out.log_probabilities is None:
                return held_out
            # LIBSVM's calibrated model gives the most probable class, whatever the weights were.
            return replace(held_out, predicted=held_out.log_probabilities.argmax(axis=1))

        yield validate


def in_folds(training: TrainingSet, n_folds: int) -> Data:
    data = training.data()
    # A one-class SVM learns nothing from the file's labels, but it is scored against them.
    task = replace(data.task, y=training.y)
    return replace(data, task=task, splits=_splits(task, n_folds))


def _splits(task: Task, n_folds: int) -> list[Split]:
    """Shuffled rows, dealt out class by class. A class may have fewer rows than there are folds."""
    n_rows = len(task.y)
    if n_rows < 2:
        raise ValueError("Cannot cross-validate on one row.")
    if n_folds > n_rows:
        warn(f"There are only {n_rows:,} rows, so each is a fold of its own.")
        n_folds = n_rows
    order = np.lexsort((np.random.default_rng(0).random(n_rows), task.groups))
    fold_of_row = np.argsort(order) % n_folds
    return [
        Split(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(n_folds)
    ]


def predict_to_file(
    data: Path, model_path: Path, output: Path, *, probability: bool, quiet: bool
) -> None:
    model = _read_model(model_path, probability=probability)
    ours = import_model(model, first_index=0).model
    X, y = _read_rows(data, ours.n_inputs, is_precomputed=model.kernel.is_precomputed)
    with start_workers(None) as workers:
        fast = CompiledEvaluator(workers)
        predictions = ours.predict(X, fast)
        logs = ours.log_probabilities(X, fast) if ours.has_probabilities else None

    lines = [f"{prediction:.17g}" for prediction in predictions.tolist()]
    if logs is not None and ours.classes is not None:
        columns = list(map(ours.classes.tolist().index, model.labels))
        lines = list(_with_probabilities(lines, np.exp(logs)[:, columns], model.labels))
    with write_atomically(output) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
    if not quiet and model.prob_a is not None and model.is_regression:
        print(laplace_lines(model.prob_a[0]))
    if not quiet and y is not None:
        _print_scores(predictions, y, is_classifier=not model.is_regression)


def _read_model(path: Path, *, probability: bool) -> LibsvmModel:
    """Without its probabilities unless they are wanted, since it then predicts by votes."""
    source = read_source(path)
    if not is_libsvm_model(source.content):
        raise ValueError(
            f"{source.name} is not a LIBSVM model. For a model that svmtune tune or train saved, "
            "use svmtune predict or svmtune export."
        )
    model = read_libsvm_model(source)
    if probability and model.prob_a is None:
        raise ValueError(f"-b 1 needs a model that was trained with -b 1, and {path} was not.")
    return model if probability else replace(model, prob_a=None, prob_b=None)


def _read_rows(path: Path, width: int, *, is_precomputed: bool) -> tuple[Features, Labels | None]:
    """The rows, with at least this many columns, and their labels if they have any."""
    try:
        rows = read_rows(path)
    except NoRows:
        return np.empty((0, width)), None
    y = targets(rows, is_number, "is not a number, as a label must be") if rows.spellings else None
    X = rows.entries
    if is_precomputed and X.shape[1] < width:
        raise ValueError(
            f"{rows.text.name} has no index {width - 1}, which should hold each row's "
            "kernel value with one of the model's support vectors."
        )
    X.resize(X.shape[0], max(X.shape[1], width))
    return X, y


def _with_probabilities(lines: list[str], rows: Floats, labels: tuple[int, ...]) -> Iterator[str]:
    yield " ".join(["labels", *map(str, labels)])
    for line, probabilities in zip(lines, rows, strict=True):
        yield " ".join([line, *(f"{probability:g}" for probability in probabilities)])


def _print_scores(predictions: Labels, y: Labels, *, is_classifier: bool) -> None:
    if is_classifier:
        counts = f"{(predictions == y).sum()}/{len(y)}"
        print(f"Accuracy = {accuracy(predictions, y):g}% ({counts}) (classification)")
    else:
        correlation = squared_correlation(predictions, y)
        print(f"Mean squared error = {squared_error(predictions, y):g} (regression)")
        print(f"Squared correlation coefficient = {correlation:g} (regression)")
