"""`svmtune libsvm predict`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Context

from svmtune.cli.libsvm.flags import ON_OR_OFF, Flags
from svmtune.cli.paths import check_outputs

if TYPE_CHECKING:
    from svmtune.export.libsvm_format import LibsvmModel
    from svmtune.runtime.arrays import Features, Labels

FILES = "DATA MODEL OUTPUT"


def predict(context: Context) -> None:
    """Stand in for svm-predict.

    \b
    -b 0|1  1 writes the most probable label and each label's probability (0)
    -q      print no score
    """
    flags = Flags.of(context.args, switches=["-q"])
    probability, quiet = flags.take("-b", ON_OR_OFF, False), bool(flags.take_all("-q"))
    data, model_path, output = flags.files(FILES)
    check_outputs([output], [data, model_path])

    from svmtune.cli.libsvm.figures import laplace_lines
    from svmtune.data.writing import write_atomically
    from svmtune.estimators.imported import import_model

    model = _read_model(model_path, probability=probability)
    svm = import_model(model, first_index=0)
    X, y = _read_rows(data, svm.n_features_in_, is_precomputed=model.kernel.is_precomputed)
    predictions = svm.predict(X)

    lines = [f"{prediction:.17g}" for prediction in predictions.tolist()]
    if model.prob_b is not None:
        lines = list(_with_probabilities(lines, svm, X, model.labels))
    with write_atomically(output) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
    if not quiet and model.prob_a is not None and model.is_regression:
        print(laplace_lines(model.prob_a[0]))
    if not quiet and y is not None:
        _print_scores(predictions, y, is_classifier=not model.is_regression)


def _read_model(path: Path, *, probability: bool) -> "LibsvmModel":
    """Without its probabilities unless they are wanted, since it then predicts by votes."""
    from svmtune.data.source import read_source
    from svmtune.export.libsvm_format import is_libsvm_model, read_libsvm_model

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


def _read_rows(
    path: Path, width: int, *, is_precomputed: bool
) -> tuple["Features", "Labels | None"]:
    """With at least this many columns."""
    import numpy as np

    from svmtune.cli.libsvm.rows import read_rows, targets
    from svmtune.data.cells import is_number
    from svmtune.data.table import NoRows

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


def _with_probabilities(
    lines: list[str], svm: Any, X: "Features", labels: tuple[int, ...]
) -> Iterator[str]:
    columns = list(map(svm.classes_.tolist().index, labels))
    yield " ".join(["labels", *map(str, labels)])
    for line, probabilities in zip(lines, svm.predict_proba(X)[:, columns], strict=True):
        yield " ".join([line, *(f"{probability:g}" for probability in probabilities)])


def _print_scores(predictions: "Labels", y: "Labels", *, is_classifier: bool) -> None:
    from svmtune.cli.libsvm.figures import accuracy, squared_correlation, squared_error

    if is_classifier:
        counts = f"{(predictions == y).sum()}/{len(y)}"
        print(f"Accuracy = {accuracy(predictions, y):g}% ({counts}) (classification)")
    else:
        correlation = squared_correlation(predictions, y)
        print(f"Mean squared error = {squared_error(predictions, y):g} (regression)")
        print(f"Squared correlation coefficient = {correlation:g} (regression)")
