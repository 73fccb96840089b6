"""The commands that start from a saved model: `inspect`, `compress`, `export` and `convert`."""

import shlex
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.cli.console import in_words, print_json, print_rows, progress_bar, wrapped
from svmtune.cli.files import check_outputs, read_rows
from svmtune.cli.options import Compress, Convert, Export, Inspect
from svmtune.cli.summary import compression_rows, data_rows, result_rows
from svmtune.data.cells import is_text
from svmtune.data.layout import LibsvmLayout
from svmtune.data.writing import write_atomically
from svmtune.export.libsvm import export_model, libsvm_labels
from svmtune.export.libsvm_format import model_lines, renumbered, sparse_lines
from svmtune.export.model_file import read_fitted, write_model_file
from svmtune.reports.facts import compression_facts, model_facts
from svmtune.reports.wording import listed
from svmtune.serve import Predictor

Files = dict[str, tuple[Path, Iterable[bytes] | None]]
"""By title, each file's path and its content, or None if there is no such file this time."""


def inspect(options: Inspect) -> None:
    facts = model_facts(read_fitted(options.model))
    if options.json:
        print_json(facts)
        return
    rows = list(data_rows(facts))
    if facts["labels"] and not facts["target"]:
        rows.append(("Labels", listed(facts["labels"])))
    warnings = [("Warning", in_words(note["message"])) for note in facts.get("diagnostics", ())]
    print_rows(wrapped([*rows, *result_rows(facts), *warnings]))


def compress(options: Compress) -> None:
    from svmtune.estimators.fitting import compressed

    check_outputs([options.output], [options.model, options.data])
    fitted = replace(read_fitted(options.model), search=None)
    rows = read_rows(options.data, options, Predictor(fitted.model))
    with progress_bar("Compressing"):
        y = rows.y if rows.has_label.all() else None
        small = compressed(fitted, rows.X, y, options.max_vectors)
    write_model_file(small, options.output)
    facts = {"compression": compression_facts(small.model), "model": str(options.output)}
    if options.json:
        print_json(facts)
    else:
        print_rows([*wrapped(compression_rows(facts)), ("Model", f"saved to {options.output}")])


def export(options: Export) -> None:
    path = options.model
    if options.onnx is not None:
        if options.output or options.range:
            raise ValueError("--onnx writes one file, so it takes no --output or --range.")
        _export_onnx(path, options.onnx)
        return
    fitted = read_fitted(path)
    try:
        exported = export_model(fitted)
    except ValueError as reason:
        raise ValueError(f"{path} cannot be a LIBSVM model: {reason}") from None
    if options.range is not None and exported.ranges is None:
        raise ValueError(f"{path} has no scaling, so it needs no --range.")

    output = options.output or Path(str(path).removesuffix(".svm") + ".model")
    stem = str(output).removesuffix(".model")
    ranges = options.range or Path(f"{stem}.range")
    files: Files = {
        "Model": (output, model_lines(exported.model)),
        "Range file": (ranges, [exported.ranges.encode()] if exported.ranges else None),
    }
    _write_all(files | _legends(stem, exported.label_names, exported.feature_names), [path])

    commands, data = [], "DATA.scaled" if exported.ranges else "DATA"
    if exported.feature_names:
        commands.append(f"svmtune convert TABLE --model {shlex.quote(str(path))} -o DATA")
    if exported.ranges:
        commands.append(f"svm-scale -r {shlex.quote(str(ranges))} DATA > {data}")
    # A calibrated model predicts the most probable class, and svm-predict does so only if asked.
    predict = "svm-predict" if exported.model.calibration is None else "svm-predict -b 1"
    commands.append(f"{predict} {data} {shlex.quote(str(output))} PREDICTIONS")
    print_rows(zip(("To predict", "", ""), commands, strict=False))


def _export_onnx(model: Path, output: Path) -> None:
    try:
        from svmtune.export.onnx import as_onnx
    except ImportError as missing:
        raise ValueError(str(missing)) from None
    exported = as_onnx(read_fitted(model).model)
    _write_all({"Model": (output, [exported.SerializeToString()])}, [model])
    ends = {"Inputs": exported.graph.input, "Outputs": exported.graph.output}
    print_rows(wrapped((title, listed([end.name for end in ends[title]], 12)) for title in ends))


def convert(options: Convert) -> None:
    inputs = [options.data, options.model]
    check_outputs([options.output], inputs)
    model = read_fitted(options.model).model if options.model else None
    rows = read_rows(options.data, options, model and Predictor(model))
    y = np.full(rows.X.shape[0], None) if rows.y is None else rows.y
    if y.ndim > 1:
        raise ValueError("LIBSVM data has one target, and this table is read with several.")
    classes = model.classes if model else np.unique(y) if is_text(y) else None
    numbers, names = libsvm_labels(classes, rows.layout)
    number_of = dict(zip(() if classes is None else classes.tolist(), numbers, strict=True))
    labels = [[number_of.get(label, 0 if names else label or 0)] for label in y.tolist()]

    own = model.layout if model and model.layout else rows.layout
    first = own.first_index if isinstance(own, LibsvmLayout) else 1
    files: Files = {
        "Data": (options.output, sparse_lines(labels, renumbered(csr_matrix(rows.X), first)))
    }
    features = dict(enumerate(rows.feature_names or (), first))
    _write_all(files | _legends(str(options.output), names, features), inputs)


def _legends(stem: str, labels: dict[int, str], features: dict[int, str]) -> Files:
    """The files that say what LIBSVM's numbers stand for."""

    def lines(names: dict[int, str]) -> list[bytes] | None:
        return [
            f"{k} {' '.join(name.splitlines())}\n".encode() for k, name in names.items()
        ] or None

    return {
        "Labels": (Path(f"{stem}.labels"), lines(labels)),
        "Features": (Path(f"{stem}.features"), lines(features)),
    }


def _write_all(files: Files, inputs: list[Path | None]) -> None:
    """Write and list the files. They belong together, so none replaces another until all can."""
    check_outputs([path for path, content in files.values() if content], inputs)
    listing, stale = [], []
    with ExitStack() as stack:
        for title, (path, content) in files.items():
            if content:
                listing.append((title, f"{path}{' (replaced the older file)' * path.is_file()}"))
                stack.enter_context(write_atomically(path)).writelines(content)
            elif path.is_file():
                stale.append(("Out of date", f"{path} (does not apply)"))
    print_rows([*listing, *stale])
