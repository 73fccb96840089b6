"""The commands that start from a saved model: `inspect`, `compress`, `export` and `convert`."""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Option

from svmtune.cli import options
from svmtune.cli.console import in_words, print_json, print_rows, progress_bar, wrapped
from svmtune.cli.options import Columns, FileFormat, with_option_groups
from svmtune.cli.paths import check_outputs
from svmtune.reports.wording import listed

if TYPE_CHECKING:
    from svmtune.model.model import Model


def inspect(model_path: options.ModelInput, as_json: options.Json = False) -> None:
    """Print what a saved model was trained on, what was chosen, and how it scored."""
    from svmtune.cli.summary import data_rows, result_rows
    from svmtune.export.model_file import read_fitted
    from svmtune.reports.facts import column_facts, model_facts

    fitted = read_fitted(model_path)
    facts = model_facts(fitted) | column_facts(fitted.model.layout)
    if as_json:
        print_json(facts)
        return
    rows = list(data_rows(facts))
    if facts["labels"] and not facts["target"]:
        rows.append(("Labels", listed(facts["labels"])))
    warnings = [("Warning", in_words(note["message"])) for note in facts.get("diagnostics", ())]
    print_rows(wrapped([*rows, *result_rows(facts), *warnings]))


@with_option_groups
def compress(
    model_path: options.ModelInput,
    data: options.Data,
    file_format: FileFormat,
    output: Annotated[
        Path, Option("--output", "-o", metavar="SMALL", help="Save the smaller model here.")
    ],
    max_vectors: options.MaxVectors = None,
    as_json: options.Json = False,
) -> None:
    """Make a model with far fewer vectors, and nearly the same answers.

    DATA has rows like those that the model will get, such as its training rows.
    """
    from svmtune.cli.summary import compression_rows
    from svmtune.data.reading import read_data
    from svmtune.estimators.fitting import compressed
    from svmtune.export.model_file import read_fitted, write_model_file
    from svmtune.reports.facts import compression_facts
    from svmtune.serve import Predictor

    check_outputs([output], [model_path, data])
    fitted = replace(read_fitted(model_path), search=None)
    rows = read_data(data, like=Predictor(fitted.model), **file_format.for_reading())
    with progress_bar("Compressing"):
        small = compressed(fitted, rows.X, rows.y if rows.has_label.all() else None, max_vectors)
    write_model_file(small, output)
    facts = {"compression": compression_facts(small.model), "model": str(output)}
    if as_json:
        print_json(facts)
    else:
        print_rows([*wrapped(compression_rows(facts)), ("Model", f"saved to {output}")])


def export(
    model_path: options.ModelInput,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The LIBSVM model.  [default: NAME.model, for NAME.svm]",
        ),
    ] = None,
    range_path: Annotated[
        Path | None,
        Option(
            "--range",
            metavar="FILE",
            help="The range file of a scaled model.  [default: NAME.range, for NAME.model]",
        ),
    ] = None,
    onnx: Annotated[
        Path | None, Option(metavar="FILE", help="Write an ONNX model instead, with its encoding.")
    ] = None,
) -> None:
    """Write a model in LIBSVM's format, for svm-scale and svm-predict, or as ONNX.

    Labels that are not whole numbers are numbered, and NAME.labels says how. NAME.features gives
    the index of each of a table's features, and `svmtune convert` writes a table in them.
    """
    from svmtune.export.libsvm import export_model
    from svmtune.export.libsvm_format import write_libsvm_model
    from svmtune.export.model_file import read_fitted

    if onnx is not None and (output or range_path):
        raise ValueError("--onnx writes one file of its own, so it takes no --output or --range.")
    fitted = read_fitted(model_path)
    if onnx is not None:
        _export_onnx(fitted.model, onnx, model_path)
        return
    try:
        exported = export_model(fitted)
    except ValueError as reason:
        raise ValueError(f"{model_path} cannot be a LIBSVM model: {reason}") from None
    if range_path is not None and exported.ranges is None:
        raise ValueError(f"{model_path} has no scaling, so it needs no --range.")

    output = output or Path(str(model_path).removesuffix(".svm") + ".model")
    stem = str(output).removesuffix(".model")
    range_path = range_path or Path(f"{stem}.range")
    files = {
        "Model": (output, partial(write_libsvm_model, exported.model)),
        "Range file": (range_path, exported.ranges),
    }
    _write_with_legends(files, stem, exported.label_names, exported.feature_names, [model_path])

    calibrated = exported.model.prob_b is not None
    commands = _commands(output, range_path if exported.ranges else None, calibrated=calibrated)
    if exported.feature_names:
        commands.insert(0, f"svmtune convert TABLE --model {shlex.quote(str(model_path))} -o DATA")
    print_rows(zip(("To predict", "", ""), commands, strict=False))


@with_option_groups
def convert(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The LIBSVM data file.")],
    columns: Columns,
    file_format: FileFormat,
    model_path: Annotated[
        Path | None,
        Option(
            "--model", metavar="MODEL", help="Encode the columns and labels as this model does."
        ),
    ] = None,
) -> None:
    """Write a table as LIBSVM data, encoded and not scaled.

    Labels that are words are numbered, and FILE.labels says how. FILE.features names each index. A
    row without a label is left out, or with --model gets the label 0.
    """
    import numpy as np
    from scipy.sparse import csr_matrix

    from svmtune.data.cells import is_text
    from svmtune.data.reading import LibsvmLayout, read_data
    from svmtune.export.libsvm import libsvm_labels
    from svmtune.export.libsvm_format import renumbered, sparse_lines
    from svmtune.export.model_file import read_fitted
    from svmtune.serve import Predictor

    check_outputs([output], [data, model_path])
    model = read_fitted(model_path).model if model_path else None
    like = Predictor(model) if model else None
    rows = read_data(data, like=like, **columns.for_reading(), **file_format.for_reading())
    y: Any = np.full(rows.X.shape[0], None) if rows.y is None else rows.y
    if y.ndim > 1:
        raise ValueError("LIBSVM data has one target, and this table is read with several.")
    classes = model.classes if model else np.unique(y) if is_text(y) else None
    numbers, names = libsvm_labels(classes, rows.layout)
    number_of = dict(zip(() if classes is None else classes.tolist(), numbers, strict=True))
    labels = [[number_of.get(label, 0 if names else label or 0)] for label in y.tolist()]

    own = model.layout if model and model.layout else rows.layout
    first = own.first_index if isinstance(own, LibsvmLayout) else 1

    def write(file: IO[bytes]) -> None:
        lines = sparse_lines(labels, renumbered(csr_matrix(rows.X), first))
        file.writelines(f"{line}\n".encode() for line in lines)

    features = dict(enumerate(rows.feature_names or (), first))
    _write_with_legends({"Data": (output, write)}, str(output), names, features, [data, model_path])


def _export_onnx(model: "Model", path: Path, model_path: Path) -> None:
    from svmtune.data.writing import write_atomically
    from svmtune.export.onnx import as_onnx

    check_outputs([path], [model_path])
    try:
        exported = as_onnx(model)
    except ImportError as missing:
        raise ValueError(str(missing)) from None
    print_rows([("Model", f"{path}{' (replaced the older file)' * path.is_file()}")])
    with write_atomically(path) as file:
        file.write(exported.SerializeToString())
    ends = {"Inputs": exported.graph.input, "Outputs": exported.graph.output}
    print_rows(wrapped((title, listed([end.name for end in ends[title]], 12)) for title in ends))


def _write_with_legends(
    files: dict[str, tuple[Path, Any]],
    stem: str,
    labels: dict[int, str],
    features: dict[int, str],
    inputs: list[Path | None],
) -> None:
    """Write these files and the legends, and list them.

    `files` has, by title, a path and its text or a function that writes it.
    """
    from svmtune.data.writing import write_atomically

    files = files | {
        "Labels": (Path(f"{stem}.labels"), _numbered(labels)),
        "Features": (Path(f"{stem}.features"), _numbered(features)),
    }
    stale = [path for path, content in files.values() if not content and path.is_file()]
    files = {title: (path, content) for title, (path, content) in files.items() if content}
    check_outputs([path for path, _ in files.values()], inputs)
    listing = [
        (title, f"{path}{' (replaced the older file)' * path.is_file()}")
        for title, (path, _) in files.items()
    ]
    # None replaces an older file until all are written, as they only make sense together.
    with ExitStack() as stack:
        for path, content in files.values():
            file = stack.enter_context(write_atomically(path))
            content(file) if callable(content) else file.write(content.encode())
    print_rows([*listing, *(("Out of date", f"{path} (does not apply)") for path in stale)])


def _numbered(names: dict[int, str]) -> str:
    return "".join(f"{number} {' '.join(name.splitlines())}\n" for number, name in names.items())


def _commands(model: Path, ranges: Path | None, *, calibrated: bool) -> list[str]:
    # A calibrated model predicts the most probable class, and svm-predict does so only if asked.
    predict = "svm-predict -b 1" if calibrated else "svm-predict"
    if ranges is None:
        return [f"{predict} DATA {shlex.quote(str(model))} PREDICTIONS"]
    return [
        f"svm-scale -r {shlex.quote(str(ranges))} DATA > DATA.scaled",
        f"{predict} DATA.scaled {shlex.quote(str(model))} PREDICTIONS",
    ]
