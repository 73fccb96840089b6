"""`svmtune compress`."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

from svmtune.cli import options
from svmtune.cli.console import print_json, print_rows, wrapped
from svmtune.cli.options import FileFormat, with_option_groups
from svmtune.cli.paths import check_outputs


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
    from svmtune.cli.console import progress_bar
    from svmtune.cli.summary import compression_rows
    from svmtune.data.reading import read_data
    from svmtune.estimators import compressing
    from svmtune.estimators.model_file import load, save
    from svmtune.reports.facts import compression_facts

    check_outputs([output], [model_path, data])
    model = load(model_path)
    rows = read_data(data, like=model, **file_format.for_reading())
    with progress_bar("Compressing"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # They matched.
        y = rows.y if rows.has_label.all() else None
        small = compressing.compress(model, rows.X, y, max_vectors)
    save(small, output)
    facts = {"compression": compression_facts(small), "model": str(output)}
    if as_json:
        print_json(facts)
    else:
        print_rows([*wrapped(compression_rows(facts)), ("Model", f"saved to {output}")])
