"""`svmtune predict`."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from svmtune.cli import options
from svmtune.cli import options as table_options
from svmtune.cli.console import print_json, tell
from svmtune.cli.options import Columns, FileFormat, with_option_groups
from svmtune.cli.paths import check_outputs
from svmtune.reports.wording import counted, printable, score_text

_SMALL_FILE = 2**20
_SMALL_WORK = 2**40
"""The model's bytes times the data's, which the kernel's work is about in proportion to."""
_PACKED = (".gz", ".bz2", ".xz", ".zip")


@with_option_groups
def predict(
    model_path: options.ModelInput,
    data: options.Data,
    file_format: FileFormat,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write here: .csv, .tsv, .xlsx, .parquet, or else plain lines.",
        ),
    ] = None,
    as_json: options.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Write CSV with a header.")] = False,
    probability: Annotated[
        bool, Option("--probability", help="Add each class's probability, as CSV.")
    ] = False,
    decision_values: Annotated[
        bool, Option("--decision-values", help="Add the decision values, as CSV.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Copy these columns, such as an id, in front, as CSV."),
    ] = None,
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", help="The predictions' column, as CSV.  [default: prediction]"
        ),
    ] = None,
    target: Annotated[
        str | None,
        options.under(options.COLUMNS)("COLUMN", "The true labels, if named otherwise here."),
    ] = None,
    drop: table_options.Drop = None,
    numeric: table_options.Numeric = None,
) -> None:
    """Print a prediction for each row, with labels spelled as in the training file.

    If the file has the true answers, the accuracy or R2 goes to stderr. A model of outliers
    prints -1 for an outlier and 1 for an inlier.
    """
    from svmtune.data.cells import Options
    from svmtune.data.writing import (
        SUFFIXES,
        UNWRITTEN_SUFFIXES,
        stored_value,
        table_bytes,
        write_atomically,
    )

    check_outputs([output], [model_path, data])
    if (suffix := output.suffix.lower() if output else "") in UNWRITTEN_SUFFIXES:
        raise ValueError(f"Predictions cannot be written as {suffix}. Use {', '.join(SUFFIXES)}.")
    model = _model_for(model_path, data)
    if model._model.n_outputs > 1:
        raise ValueError("A model with several outputs predicts only in Python. Use svmtune.load.")
    _check_offers(model, probability=probability, decision_values=decision_values)
    given = Columns(target, drop, numeric=numeric).for_reading() | file_format.for_reading()
    encoding = given.pop("encoding")
    reading = Options(**given, keep=table_options.names_in(keep or ()))
    rows = _rows(data, reading, model, encoding)
    with warnings.catch_warnings():  # The reader has matched the names already.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        predictions = model.predict(rows.X)
        probabilities = model.predict_proba(rows.X) if probability else None
        decisions = _decision_values(model, rows.X) if decision_values else None
    scoring, score = _score(model, rows, predictions)

    spelled = _spelled(model, rows.layout, predictions)
    if as_csv or probability or decision_values or keep or name or suffix in SUFFIXES:
        scores = _score_columns(model, rows.layout, probabilities, decisions)
        content = table_bytes(
            _table(rows, name or "prediction", predictions, spelled, scores), suffix
        )
    else:
        content = "".join(f"{line}\n" for line in spelled).encode()
    if output is not None:
        with write_atomically(output) as file:
            file.write(content)
    if as_json:
        kept = {title: list(map(stored_value, cells)) for title, cells in _kept(rows).items()}
        print_json(
            {
                "rows": len(predictions),
                "scoring": scoring,
                "score": score,
                "classes": getattr(model, "classes_", None),
                "kept": kept or None,
                "predictions": predictions,
                "probabilities": probabilities,
                "decision_values": decisions,
            }
        )
        return
    if output is None:
        print(content.decode(), end="")
    if _finds_outliers(model):
        outliers = counted(int((predictions < 0).sum()), "outlier")
        tell(f"{outliers} (-1) in {counted(len(predictions), 'row')}")
    elif scoring and score is not None:
        labelled = counted(int(rows.has_label.sum()), "row")
        tell(f"{scoring.capitalize()} {score_text(scoring, score)} on {labelled}")


def _model_for(path: Path, data: Path) -> Any:
    """NumPy alone, where the solver's code would take longer to load than it could save."""
    from svmtune.model.archive import SIGNATURE

    with suppress(OSError), path.open("rb") if path.is_file() else nullcontext() as file:
        is_ours = file is not None and file.read(len(SIGNATURE)) == SIGNATURE
        if is_ours and _is_small(data) and path.stat().st_size * data.stat().st_size < _SMALL_WORK:
            from svmtune import serve

            if not (model := serve.load(path))._takes_any_width:
                return model
    from svmtune.estimators.model_file import load

    model = load(path)
    return getattr(model, "best_estimator_", model)


def _is_small(data: Path) -> bool:
    return data.is_file() and data.stat().st_size < _SMALL_FILE and data.suffix not in _PACKED


def _rows(data: Path, reading: Any, model: Any, encoding: str | None) -> Any:
    from svmtune.data.dataset import Training
    from svmtune.data.libsvm import quick_dataset

    is_plain = _is_small(data) and not (reading.given() or encoding)
    if is_plain and (rows := quick_dataset(data.read_bytes(), Training.of(model))):
        return rows
    from svmtune.data.reading import read_with
    from svmtune.data.table import NoRows

    try:
        return read_with(data, reading, model, encoding)
    except NoRows as empty:
        return _no_rows(
            "standard input" if str(data) == "-" else str(data), empty.header, reading, model
        )


def _no_rows(name: str, header: Sequence[str], reading: Any, model: Any) -> Any:
    """A header must still suit the model, or a lone line of anything would pass for one."""
    import numpy as np

    from svmtune.data.dataset import Dataset, Training, dataset_like
    from svmtune.data.layout import LibsvmLayout, TableLayout
    from svmtune.data.table import Cells, Column, Origin, Table

    training, no_cells = Training.of(model), Cells.of([])
    layout = training.layout or LibsvmLayout(1, training.n_features)
    is_table = isinstance(layout, TableLayout)
    if len(header) == 1 and getattr(layout, "separator", None) == " ":
        header = header[0].split()  # Only rows could have shown that spaces divide it.
    if any(header) and (is_table or training.names or len(header) < training.n_features):
        column = Column(Origin(name), [], lambda: no_cells)
        return dataset_like(Table.of(header, [column] * len(header), reading), training)
    kept = dict.fromkeys(reading.keep, no_cells)
    return Dataset(np.empty((0, training.n_features)), None, layout, _carried=kept)


def _table(
    rows: Any, name: str, predictions: Any, spelled: list[str], scores: dict[str, Any]
) -> dict[str, Any]:
    from svmtune.data.cells import StoredNumber, is_number

    if predictions.dtype.kind in "iuf":
        spelled = [StoredNumber(cell) if is_number(cell) else cell for cell in spelled]
    kept = _kept(rows)
    table = kept | {name: spelled} | scores
    if len(table) <= len(kept) + len(scores):
        raise ValueError("Two columns of the output would have one name. See --name and --keep.")
    return table


def _kept(rows: Any) -> dict[str, list[str]]:
    return {
        title: [cells.distinct[code] for code in cells.codes.tolist()]
        for title, cells in rows._carried.items()
    }


def _finds_outliers(model: Any) -> bool:
    from svmtune.model.output import Inliers

    return isinstance(model._model.output, Inliers)


def _check_offers(model: Any, *, probability: bool, decision_values: bool) -> None:
    if probability and _finds_outliers(model):
        raise ValueError("A model of outliers has no probabilities. Ask for --decision-values.")
    is_regression = not (hasattr(model, "classes_") or _finds_outliers(model))
    if (probability or decision_values) and is_regression:
        raise ValueError("A regression model has neither probabilities nor decision values.")
    if probability and model._model.output.calibration is None:
        raise ValueError(
            "This model has no probabilities. Tune or train it with --probability, or ask for "
            "--decision-values."
        )


def _decision_values(model: Any, X: Any) -> Any:
    """One for each class, even if the model was saved with one for each pair."""
    model.decision_function_shape = "ovr"
    return model.decision_function(X)


def _score(model: Any, rows: Any, predictions: Any) -> tuple[str | None, float | None]:
    """On the rows that have a label, if any do."""
    if _finds_outliers(model):
        return None, None
    scoring = "accuracy" if hasattr(model, "classes_") else "r2"
    if not rows.has_label.any():
        return scoring, None
    truth, predicted = rows.labelled().y, predictions[rows.has_label]
    if scoring == "accuracy":
        return scoring, float((predicted == truth).mean())
    errors, spread = ((predicted - truth) ** 2).sum(), ((truth - truth.mean()) ** 2).sum()
    if len(truth) < 2:
        return scoring, float("nan")
    return scoring, float(1 - errors / spread if spread else errors == 0)


def _spelled(model: Any, layout: Any, predictions: Any) -> list[str]:
    """A value has every digit that it takes to read it back exactly."""
    if not hasattr(model, "classes_"):
        return list(map(repr, predictions.tolist()))
    return list(map(printable, layout.spell(predictions)))


def _score_columns(model: Any, layout: Any, probabilities: Any, decisions: Any) -> dict[str, Any]:
    if _finds_outliers(model):
        return {} if decisions is None else {"decision": decisions.tolist()}
    columns: dict[str, Any] = {}
    for kind, values in {"probability": probabilities, "decision": decisions}.items():
        if values is not None:
            by_class = values.T if values.ndim == 2 else values[None]
            # Two classes have one decision value, which is positive for the second.
            labels = _spelled(model, layout, model.classes_)[-len(by_class) :]
            columns |= dict(
                zip((f"{kind}_{label}" for label in labels), by_class.tolist(), strict=True)
            )
    return columns
