"""What svm-predict does: write a LIBSVM model's prediction for each row, and print the score."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from svmtune.cli.libsvm.text import (
    accuracy,
    laplace_lines,
    read_rows,
    squared_correlation,
    squared_error,
    targets,
)
from svmtune.data.cells import is_number
from svmtune.data.source import read_source
from svmtune.data.table import NoRows
from svmtune.data.writing import write_atomically
from svmtune.export.libsvm import import_model
from svmtune.export.libsvm_format import LibsvmModel, is_libsvm_model, read_libsvm_model
from svmtune.runtime.arrays import Features, Floats, Labels
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator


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
