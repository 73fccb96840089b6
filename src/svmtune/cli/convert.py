"""`svmtune convert`."""

from pathlib import Path
from typing import IO, Annotated, Any

from typer import Option

from svmtune.cli import options
from svmtune.cli.export import write_with_legends
from svmtune.cli.options import Columns, FileFormat, with_option_groups
from svmtune.cli.paths import check_outputs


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
    from svmtune.estimators.model_file import load
    from svmtune.export.libsvm import libsvm_labels
    from svmtune.export.libsvm_format import renumbered, sparse_lines

    check_outputs([output], [data, model_path])
    model = load(model_path) if model_path else None
    rows = read_data(data, like=model, **columns.for_reading(), **file_format.for_reading())
    y: Any = np.full(rows.X.shape[0], None) if rows.y is None else rows.y
    classes = getattr(model, "classes_", None if model or not is_text(y) else np.unique(y))
    numbers, names = libsvm_labels(classes, rows.layout)
    number_of = dict(zip(() if classes is None else classes.tolist(), numbers, strict=True))
    labels = [[number_of.get(label, 0 if names else label or 0)] for label in y.tolist()]

    own = getattr(model, "layout_", rows.layout)
    first = own.first_index if isinstance(own, LibsvmLayout) else 1

    def write(file: IO[bytes]) -> None:
        lines = sparse_lines(labels, renumbered(csr_matrix(rows.X), first))
        file.writelines(f"{line}\n".encode() for line in lines)

    features = dict(enumerate(rows.feature_names or (), first))
    write_with_legends({"Data": (output, write)}, str(output), names, features, [data, model_path])
