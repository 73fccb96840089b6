"""`svmtune export`."""

import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from svmtune.cli.console import print_rows, wrapped
from svmtune.cli.paths import check_outputs
from svmtune.reports.wording import listed


def export(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A file saved by tune or train.")],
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
    from svmtune.estimators.model_file import load
    from svmtune.export.libsvm import export_model
    from svmtune.export.libsvm_format import write_libsvm_model

    if onnx is not None and (output or range_path):
        raise ValueError("--onnx writes one file of its own, so it takes no --output or --range.")
    model = load(model_path)
    if onnx is not None:
        _export_onnx(model, onnx, model_path)
        return
    try:
        exported = export_model(model)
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
    write_with_legends(files, stem, exported.label_names, exported.feature_names, [model_path])

    calibrated = exported.model.prob_b is not None
    commands = _commands(output, range_path if exported.ranges else None, calibrated=calibrated)
    if exported.feature_names:
        commands.insert(0, f"svmtune convert TABLE --model {shlex.quote(str(model_path))} -o DATA")
    print_rows(zip(("To predict", "", ""), commands, strict=False))


def _export_onnx(model: Any, path: Path, model_path: Path) -> None:
    from svmtune.data.writing import write_atomically
    from svmtune.export.onnx import to_onnx

    check_outputs([path], [model_path])
    try:
        exported = to_onnx(model)
    except ImportError as missing:
        raise ValueError(str(missing)) from None
    print_rows([("Model", f"{path}{' (replaced the older file)' * path.is_file()}")])
    with write_atomically(path) as file:
        file.write(exported.SerializeToString())
    ends = {"Inputs": exported.graph.input, "Outputs": exported.graph.output}
    print_rows(wrapped((title, listed([end.name for end in ends[title]], 12)) for title in ends))


def write_with_legends(
    files: dict[str, tuple[Path, Any]],
    stem: str,
    labels: dict[int, str],
    features: dict[int, str],
    inputs: list[Path | None],
) -> None:
    """`files` has, by title, a path and its text or a function that writes it. Lists them all."""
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
