"""`svmtune predict`: apply a saved model to a file, and write or print its answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from svmtune.cli import options
from svmtune.cli.console import print_json, tell
from svmtune.cli.options import Columns, FileFormat, with_option_groups
from svmtune.cli.paths import check_outputs
from svmtune.reports.wording import counted, printable, score_text

if TYPE_CHECKING:
    from svmtune.data.dataset import Dataset, Training
    from svmtune.data.layout import Layout
    from svmtune.data.table import Options
    from svmtune.model.function import Evaluator
    from svmtune.model.model import Model
    from svmtune.runtime.arrays import Floats, Labels

_SMALL_FILE = 2**20
_SMALL_WORK = 2**40
"""The model's bytes times the data's, which the kernel's work is about in proportion to."""
_MOST_WORDS = 5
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
    coverage: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Add an interval or a set of classes, such as for 0.9, as CSV."
        ),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's contribution, as CSV.")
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
        list[str] | None,
        options.under(options.COLUMNS)("COLUMN", "The true labels, if named otherwise here."),
    ] = None,
    drop: options.Drop = None,
    numeric: options.Numeric = None,
) -> None:
    """Print a prediction for each row, with labels spelled as in the training file.

    If the file has the true answers, the accuracy or R2 goes to stderr. A model of outliers
    prints -1 for an outlier and 1 for an inlier.
    """
    import numpy as np

    from svmtune.data.table import Options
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
    model, evaluating = _open_model(model_path, data, may_be_small=not explain)
    if explain and model.n_outputs > 1:
        raise ValueError(
            "--explain needs a model of one target. For several, explain it in Python."
        )
    _check_offers(model, probability=probability, decision_values=decision_values)
    if coverage is not None:
        model.check_coverage(coverage, model.task)
    given = Columns(target, drop, numeric=numeric).for_reading() | file_format.for_reading()
    encoding = given.pop("encoding")
    reading = Options(**given, keep=options.names_in(keep or ()))
    rows = _rows(data, reading, model, encoding)
    with evaluating as evaluator:
        predictions = model.predict(rows.X, evaluator)
        probabilities = np.exp(model.log_probabilities(rows.X, evaluator)) if probability else None
        decisions = model.decision_function(rows.X, evaluator) if decision_values else None
        answer = model.predict_interval if model.classes is None else model.predict_set
        regions = None if coverage is None else answer(rows.X, evaluator, coverage=coverage)
        explained = _explained(model, rows, predictions, evaluator) if explain else {}
    added = _region_columns(model, rows.layout, regions) | explained
    covered = _covered(model, rows, regions)
    scoring, score = _score(model, rows, predictions)

    spelled = _spelled(model, rows.layout, predictions)
    as_csv |= model.n_outputs > 1
    if as_csv or probability or decision_values or added or keep or name or suffix in SUFFIXES:
        scores = _score_columns(model, rows.layout, probabilities, decisions) | added
        content = table_bytes(
            _table(rows, _titles(model, name or "prediction"), predictions, spelled, scores), suffix
        )
    else:
        content = "".join(f"{line}\n" for line in spelled).encode()
    if output is not None:
        with write_atomically(output) as file:
            file.write(content)
    kind = "interval" if model.classes is None else "set"
    if as_json:
        kept = {title: list(map(stored_value, cells)) for title, cells in _kept(rows).items()}
        print_json(
            {
                "rows": len(predictions),
                "scoring": scoring,
                "score": score,
                "classes": model.classes,
                "kept": kept or None,
                "predictions": predictions,
                "probabilities": probabilities,
                "decision_values": decisions,
            }
            | ({"explanation": explained} if explain else {})
            | ({} if regions is None else {f"{kind}s": regions, "covered": covered})
        )
        return
    if output is None:
        print(content.decode(), end="")
    if model.task == "outliers":
        outliers = counted(int((predictions < 0).sum()), "outlier")
        tell(f"{outliers} (-1) in {counted(len(predictions), 'row')}")
    elif scoring and score is not None:
        labelled = counted(int(rows.has_label.sum()), "row")
        tell(f"{scoring.capitalize()} {score_text(scoring, score)} on {labelled}")
    if covered is not None:
        tell(f"The {kind}s hold the true answer for {covered:.1%} of them")


def _open_model(
    path: Path, data: Path, *, may_be_small: bool
) -> tuple[Model, AbstractContextManager[Evaluator | None]]:
    """A small job gets no evaluator, as compiled code would take longer to load than it saves."""
    from svmtune import serve
    from svmtune.model.file import SIGNATURE

    with suppress(OSError), path.open("rb") if path.is_file() else nullcontext() as file:
        is_ours = file is not None and file.read(len(SIGNATURE)) == SIGNATURE
        is_small = may_be_small and _is_small(data)
        if is_ours and is_small and path.stat().st_size * data.stat().st_size < _SMALL_WORK:
            model = serve.load(path).model
            if not model.takes_any_width:  # Its rows may be too wide to be dense.
                return model, nullcontext()
    from svmtune.export.model_file import read_fitted

    fitted = read_fitted(path)
    return fitted.model, _compiled(fitted.params.get("n_jobs"))


@contextmanager
def _compiled(n_jobs: int | None) -> Iterator[Evaluator]:
    from svmtune.runtime.threads import start_workers
    from svmtune.solver.evaluator import CompiledEvaluator

    with start_workers(n_jobs) as workers:
        yield CompiledEvaluator(workers)


def _is_small(data: Path) -> bool:
    return data.is_file() and data.stat().st_size < _SMALL_FILE and data.suffix not in _PACKED


def _rows(data: Path, reading: Options, model: Model, encoding: str | None) -> Dataset:
    from svmtune.data.dataset import Training
    from svmtune.data.reading import read_with
    from svmtune.data.table import NoRows
    from svmtune.serve import Predictor

    like = Predictor(model)
    try:
        return read_with(data, reading, like, encoding, is_small=_is_small(data))
    except NoRows as empty:
        name = "standard input" if str(data) == "-" else str(data)
        return _no_rows(name, empty.header, reading, Training.of(like))


def _no_rows(name: str, header: Sequence[str], reading: Options, training: Training) -> Dataset:
    """A header must still suit the model, or a lone line of anything would pass for one."""
    import numpy as np

    from svmtune.data.dataset import Dataset, dataset_like
    from svmtune.data.layout import LibsvmLayout, TableLayout
    from svmtune.data.table import Cells, Column, Origin, Table

    no_cells = Cells.of([])
    layout = training.layout or LibsvmLayout(1, training.n_features)
    is_table = isinstance(layout, TableLayout)
    if len(header) == 1 and getattr(layout, "separator", None) == " ":
        header = header[0].split()  # Only rows could have shown that spaces divide it.
    if any(header) and (is_table or training.names or len(header) < training.n_features):
        column = Column(Origin(name), [], lambda: no_cells)
        return dataset_like(Table.of(header, [column] * len(header), reading), training)
    kept = dict.fromkeys(reading.keep, no_cells)
    return Dataset(np.empty((0, training.n_features)), None, layout, _carried=kept)


def _titles(model: Model, kind: str) -> list[str]:
    return [f"{kind}_{name}" for name in model.output_names] if model.n_outputs > 1 else [kind]


def _table(
    rows: Dataset,
    titles: list[str],
    predictions: Labels,
    spelled: list[str],
    scores: dict[str, Any],
) -> dict[str, Any]:
    from svmtune.data.cells import StoredNumber, is_number

    if predictions.dtype.kind in "iuf":
        spelled = [StoredNumber(cell) if is_number(cell) else cell for cell in spelled]
    kept = _kept(rows)
    table = kept | {title: spelled[k :: len(titles)] for k, title in enumerate(titles)} | scores
    if len(table) < len(kept) + len(titles) + len(scores):
        raise ValueError("Two columns of the output would have one name. See --name and --keep.")
    return table


def _kept(rows: Dataset) -> dict[str, list[str]]:
    return {
        title: [cells.distinct[code] for code in cells.codes.tolist()]
        for title, cells in rows._carried.items()
    }


def _region_columns(model: Model, layout: Layout, regions: Labels | None) -> dict[str, Any]:
    if regions is None:
        return {}
    if model.classes is None:
        return dict(zip(("low", "high"), regions.T.tolist(), strict=True))
    labels = _spelled(model, layout, model.classes)
    return {"set": ["|".join(compress(labels, members)) for members in regions.tolist()]}


def _covered(model: Model, rows: Dataset, regions: Labels | None) -> float | None:
    """The share of the labelled rows whose interval or set has their label."""
    if regions is None or not rows.has_label.any():
        return None
    (_, truth), regions = rows.labelled(), regions[rows.has_label]
    if model.classes is None:
        return float(((regions[:, 0] <= truth) & (truth <= regions[:, 1])).mean())
    return float((regions & (truth[:, None] == model.classes)).any(axis=1).mean())


def _explained(
    model: Model, rows: Dataset, predictions: Labels, evaluator: Evaluator | None
) -> dict[str, Any]:
    """Of more than two classes, each row has the contributions to the one that it is given."""
    import numpy as np

    from svmtune.model.explanation import explanation_of, text_columns

    given = rows.rows_for_models() if text_columns(model) else rows.X
    found = explanation_of(model, given, None, evaluator)
    every, shown = np.arange(len(predictions)), np.zeros(len(predictions), int)
    if found.values.ndim == 3:
        shown = (predictions[:, None] == model.classes).argmax(axis=1)
    values = np.atleast_3d(found.values)[every, :, shown]
    columns = {"base": np.atleast_1d(found.base)[shown].tolist()}
    columns |= {f"from_{name}": values[:, k].tolist() for k, name in enumerate(found.columns)}

    def leading_words(row: int, name: str) -> str:
        effects = [
            (word, np.ravel(own)[shown[row]]) for word, own in found.words(row, name).items()
        ]
        effects.sort(key=lambda pair: -abs(pair[1]))
        return "; ".join(f"{word} {effect:+.3g}" for word, effect in effects[:_MOST_WORDS])

    for name in text_columns(model):
        columns[f"words_in_{name}"] = [leading_words(row, name) for row in every.tolist()]
    return columns


def _check_offers(model: Model, *, probability: bool, decision_values: bool) -> None:
    if probability and model.task == "outliers":
        raise ValueError("A model of outliers has no probabilities. Ask for --decision-values.")
    if (probability or decision_values) and model.task == "regression":
        raise ValueError("A regression model has neither probabilities nor decision values.")
    if probability and not model.has_probabilities:
        raise ValueError(
            "This model has no probabilities. Tune or train it with --probability, or ask for "
            "--decision-values."
        )


def _score(model: Model, rows: Dataset, predictions: Labels) -> tuple[str | None, float | None]:
    """On the rows that have a label, if any do."""
    if model.task == "outliers":
        return None, None
    scoring = "r2" if model.task == "regression" else "accuracy"
    if model.n_outputs > 1 and scoring == "accuracy":
        scoring = "f1_micro"
    if not rows.has_label.any() or getattr(rows.y, "shape", None) != predictions.shape:
        return scoring, None
    _, truth = rows.labelled()
    return scoring, model.score(predictions[rows.has_label], truth)


def _spelled(model: Model, layout: Layout, predictions: Labels) -> list[str]:
    """A value has every digit that it takes to read it back exactly. Several go row by row."""
    if model.n_outputs > 1:
        targets = getattr(model.layout, "targets", ()) if model.task == "classification" else ()
        known = [dict(zip(one.labels, one.spellings, strict=True)) for one in targets]
        return [
            printable(own.get(value, repr(value)))
            for row in predictions.tolist()
            for value, own in zip(row, known if len(known) > 1 else [{}] * len(row), strict=True)
        ]
    if model.classes is None:
        return list(map(repr, predictions.tolist()))
    return list(map(printable, layout.spell(predictions)))


def _score_columns(
    model: Model, layout: Layout, probabilities: Floats | None, decisions: Floats | None
) -> dict[str, Any]:
    if model.n_outputs > 1:
        return {
            title: column
            for kind, values in {"probability": probabilities, "decision": decisions}.items()
            if values is not None
            for title, column in zip(_titles(model, kind), values.T.tolist(), strict=True)
        }
    if model.classes is None:
        return {} if decisions is None else {"decision": decisions.tolist()}
    columns: dict[str, Any] = {}
    for kind, values in {"probability": probabilities, "decision": decisions}.items():
        if values is not None:
            by_class = values.T if values.ndim == 2 else values[None]
            # Two classes have one decision value, which is positive for the second.
            labels = _spelled(model, layout, model.classes)[-len(by_class) :]
            columns |= dict(
                zip((f"{kind}_{label}" for label in labels), by_class.tolist(), strict=True)
            )
    return columns
