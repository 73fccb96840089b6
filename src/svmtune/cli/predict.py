"""`svmtune predict`: apply a saved model to a file, and write or print its answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from svmtune import serve
from svmtune.cli.console import print_json, tell
from svmtune.cli.files import check_outputs, name_of, read_rows, table_options, write_file
from svmtune.cli.options import Predict
from svmtune.data.cells import StoredNumber, is_number
from svmtune.data.dataset import Dataset, Training, dataset_like
from svmtune.data.layout import LibsvmLayout, TableLayout
from svmtune.data.table import Cells, Column, NoRows, Origin, Table
from svmtune.data.writing import SUFFIXES, UNWRITTEN_SUFFIXES, stored_value, table_bytes
from svmtune.model.function import Evaluator
from svmtune.model.model import Model
from svmtune.reports.wording import counted, printable, score_text
from svmtune.runtime.arrays import Labels

_SMALL_FILE = 2**20
_SMALL_WORK = 2**40
"""The model's bytes times the data's, which the kernel's work is about in proportion to."""
_MOST_WORDS = 5
_PACKED = (".gz", ".bz2", ".xz", ".zip")

Columns = dict[str, list[Any]]
"""Part of the output table, by the columns' titles."""


def predict(options: Predict) -> None:
    output, coverage = options.output, options.coverage
    check_outputs([output], [options.model, options.data])
    if (suffix := output.suffix.lower() if output else "") in UNWRITTEN_SUFFIXES:
        raise ValueError(f"Predictions cannot be written as {suffix}. Use {', '.join(SUFFIXES)}.")
    with _opened(options) as (model, evaluator):
        _check_offers(model, options)
        rows = _read(options, model)
        X, region = rows.X, model.predict_interval if model.classes is None else model.predict_set
        predictions = model.predict(X, evaluator)
        chances = np.exp(model.log_probabilities(X, evaluator)) if options.probability else None
        decisions = model.decision_function(X, evaluator) if options.decision_values else None
        regions = None if coverage is None else region(X, evaluator, coverage=coverage)
        explained = _explained(model, rows, predictions, evaluator) if options.explain else {}

    labels = [] if model.classes is None else _spelled(model, rows, model.classes)
    names = model.output_names if model.n_outputs > 1 else []
    kept = {
        title: [cells.distinct[code] for code in cells.codes.tolist()]
        for title, cells in rows._carried.items()
    }
    answers = _titled(options.name or "prediction", predictions, names)
    answers = {key: _spelled(model, rows, answers[key], k) for k, key in enumerate(answers)}
    added = [
        kept,
        _titled("probability", chances, names or labels),
        _titled("decision", decisions, names or labels),
        _region_columns(regions, labels),
        explained,
    ]
    if options.csv or options.name or names or any(added) or suffix in SUFFIXES:
        if predictions.dtype.kind in "iuf":
            answers = {title: list(map(_as_number, cells)) for title, cells in answers.items()}
        content = table_bytes(_joined(kept, answers, *added[1:]), suffix)
    else:
        content = "".join(f"{line}\n" for line in answers["prediction"]).encode()
    if output is not None:
        write_file(output, content)

    (scoring, score), covered = _score(model, rows, predictions), _covered(model, rows, regions)
    kind = "interval" if model.classes is None else "set"
    if options.json:
        facts = {
            "rows": len(predictions),
            "scoring": scoring,
            "score": score,
            "classes": model.classes,
            "kept": {title: list(map(stored_value, kept[title])) for title in kept} or None,
            "predictions": predictions,
            "probabilities": chances,
            "decision_values": decisions,
        }
        facts |= {"explanation": explained} if options.explain else {}
        print_json(facts if regions is None else facts | {f"{kind}s": regions, "covered": covered})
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


@contextmanager
def _opened(options: Predict) -> Iterator[tuple[Model, Evaluator | None]]:
    """A small job gets no evaluator, as compiled code would take longer to load than it saves."""
    path, data, model = options.model, options.data, None
    is_small = path.is_file() and _is_small(data) and not options.explain
    if is_small and path.stat().st_size * data.stat().st_size < _SMALL_WORK:
        with suppress(ValueError):  # It is LIBSVM's, or else the reader below says what is wrong.
            model = serve.load(path).model
    if model and not model.takes_any_width:  # Such a model's rows may be too wide to be dense.
        yield model, None
        return
    from svmtune.export.model_file import read_fitted
    from svmtune.runtime.threads import start_workers
    from svmtune.solver.evaluator import CompiledEvaluator

    fitted = read_fitted(path)
    with start_workers(fitted.params.get("n_jobs")) as workers:
        yield fitted.model, CompiledEvaluator(workers)


def _is_small(data: Path) -> bool:
    return data.is_file() and data.stat().st_size < _SMALL_FILE and data.suffix not in _PACKED


def _check_offers(model: Model, options: Predict) -> None:
    if options.probability and model.task == "outliers":
        raise ValueError("A model of outliers has no probabilities. Ask for --decision-values.")
    if (options.probability or options.decision_values) and model.task == "regression":
        raise ValueError("A regression model has neither probabilities nor decision values.")
    if options.probability and not model.has_probabilities:
        raise ValueError(
            "This model has no probabilities. Tune or train it with --probability, or ask for "
            "--decision-values."
        )
    if options.coverage is not None:
        model.check_coverage(options.coverage, model.task)


def _read(options: Predict, model: Model) -> Dataset:
    like = serve.Predictor(model)
    try:
        return read_rows(options.data, options, like, is_small=_is_small(options.data))
    except NoRows as empty:
        return _no_rows(empty.header, options, Training.of(like))


def _no_rows(header: Sequence[str], options: Predict, training: Training) -> Dataset:
    """A header must still suit the model, or a lone line of anything would pass for one."""
    no_cells, reading = Cells.of([]), table_options(options)
    layout = training.layout or LibsvmLayout(1, training.n_features)
    is_table = isinstance(layout, TableLayout)
    if len(header) == 1 and isinstance(layout, TableLayout) and layout.separator == " ":
        header = header[0].split()  # Only rows could have shown that spaces divide it.
    if any(header) and (is_table or training.names or len(header) < training.n_features):
        column = Column(Origin(name_of(options.data), reading), [], lambda: no_cells)
        return dataset_like(Table.of(header, [column] * len(header)), training)
    kept = dict.fromkeys(reading.keep, no_cells)
    return Dataset(np.empty((0, training.n_features)), None, layout, _carried=kept)


def _titled(kind: str, values: Labels | None, names: list[str]) -> Columns:
    """A column for each class or output. Two classes have one decision value, for the second."""
    if values is None:
        return {}
    columns = values.T.tolist() if values.ndim == 2 else [values.tolist()]
    titles = [f"{kind}_{name}" for name in names[-len(columns) :]] or [kind]
    return dict(zip(titles, columns, strict=True))


def _spelled(model: Model, rows: Dataset, values: Labels | list[Any], output: int = 0) -> list[str]:
    """A label as the training file had it, and a value with every digit that it takes."""
    if model.task != "classification":
        return list(map(repr, values))
    return list(map(printable, rows.layout.spell(values, output)))


def _as_number(cell: str) -> str:
    return StoredNumber(cell) if is_number(cell) else cell


def _joined(*parts: Columns) -> Columns:
    table = {title: cells for part in parts for title, cells in part.items()}
    if len(table) < sum(map(len, parts)):
        raise ValueError("Two columns of the output would have one name. See --name and --keep.")
    return table


def _region_columns(regions: Labels | None, labels: list[str]) -> Columns:
    if regions is None:
        return {}
    if not labels:
        return dict(zip(("low", "high"), regions.T.tolist(), strict=True))
    return {"set": ["|".join(compress(labels, members)) for members in regions.tolist()]}


def _explained(
    model: Model, rows: Dataset, predictions: Labels, evaluator: Evaluator | None
) -> Columns:
    """Of more than two classes, each row has the contributions to the one that it is given."""
    from svmtune.model.explanation import explanation_of, text_columns

    texts, every = text_columns(model), np.arange(len(predictions))
    found = explanation_of(model, rows.rows_for_models() if texts else rows.X, None, evaluator)
    views = {"": np.zeros_like(every)}  # By the titles' ending, the output that each row shows.
    if model.n_outputs > 1:
        views = {
            f"_for_{name}": np.full_like(every, k) for k, name in enumerate(model.output_names)
        }
    elif found.values.ndim == 3:
        views = {"": (predictions[:, None] == model.classes).argmax(axis=1)}
    words_of, columns = cache(found.words), Columns()

    def leading_words(row: int, name: str, output: int) -> str:
        effects = {word: np.ravel(own)[output] for word, own in words_of(row, name).items()}
        leading = sorted(effects, key=lambda word: -abs(effects[word]))[:_MOST_WORDS]
        return "; ".join(f"{word} {effects[word]:+.3g}" for word in leading)

    for ending, shown in views.items():
        columns[f"base{ending}"] = np.atleast_1d(found.base)[shown].tolist()
        values = np.atleast_3d(found.values)[every, :, shown]
        columns |= _titled("from", values, [name + ending for name in found.columns])
        for name in texts:
            words = [leading_words(row, name, k) for row, k in enumerate(shown.tolist())]
            columns[f"words_in_{name}{ending}"] = words
    return columns


def _score(model: Model, rows: Dataset, predictions: Labels) -> tuple[str | None, float | None]:
    """The usual score's name, and its value on the rows that have a label, if any do."""
    if model.task == "outliers":
        return None, None
    scoring = "r2" if model.task == "regression" else "accuracy"
    if model.n_outputs > 1 and scoring == "accuracy":
        scoring = "f1_micro"
    if rows.y is None or not rows.has_label.any() or rows.y.shape != predictions.shape:
        return scoring, None
    _, truth = rows.labelled()
    return scoring, model.score(predictions[rows.has_label], truth)


def _covered(model: Model, rows: Dataset, regions: Labels | None) -> float | None:
    """The share of the labelled rows whose interval or set has their label."""
    if regions is None or not rows.has_label.any():
        return None
    (_, truth), regions = rows.labelled(), regions[rows.has_label]
    if model.classes is None:
        return float(((regions[:, 0] <= truth) & (truth <= regions[:, 1])).mean())
    return float((regions & (truth[:, None] == model.classes)).any(axis=1).mean())
