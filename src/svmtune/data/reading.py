"""`read_data`: any data file as a matrix and labels, in its own columns or a training file's."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from svmtune.data import source as sources
from svmtune.data.cells import Options, column_names, name_key
from svmtune.data.dataset import Dataset, FittedModel, Training, dataset_like, training_dataset
from svmtune.data.delimited import delimited_rows
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.rows import Expectation, table_of
from svmtune.data.source import (
    ARFF,
    ZIP,
    FilePath,
    Source,
    Text,
    decode,
    encoding_of,
    is_table,
    read_source,
    typed_format,
    zip_format,
)
from svmtune.data.table import Origin, Table
from svmtune.data.workbook import workbook_rows
from svmtune.runtime.arrays import is_frame
from svmtune.runtime.messages import warn

__all__ = ["Dataset", "LibsvmLayout", "read_data"]


def read_data(
    path: FilePath | Any,
    target: str | None = None,
    *,
    like: Dataset | Layout | FittedModel | None = None,
    drop: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    verbatim: str | Iterable[str] = (),
    groups: str | None = None,
    weights: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    skip: int = 0,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
) -> Dataset:
    """Read a table (CSV, a workbook, ARFF, Parquet, Feather or NumPy) or a LIBSVM file.

    The format is found from the content. Every option but `like` and `encoding` is for tables.

    Parameters
    ----------
    path : str, path, or a pandas, polars or Arrow frame
        The file, or "-" for standard input; plain, or compressed with gzip, bzip2, xz or zip.
    target : str, optional
        The column that holds the labels; by default the last. Rows without one are skipped.
    like : Dataset, layout or fitted model, optional
        Give it for a file to test or predict, so that its features and labels are the training
        file's. Every row is then kept, with a label or without.
    drop : names of columns
        Columns to leave out.
    categorical, numeric : names of columns
        Columns to read as categories, or as numbers in which any word is a missing value.
    verbatim : names of columns
        Columns of categories or labels in which every spelling is a different one.
    groups, weights : str, optional
        The columns that hold each row's group and its weight. They are not features.
    sheet, encoding, separator, skip, header, decimal, dates : optional
        What a file leaves open: the sheet's name, the text encoding, the character between
        fields, the number of lines above the table, whether its first row holds names, the
        decimal mark, and the order in 01/02/2024. An error says when one is needed.

    Raises
    ------
    ValueError
        If the content is at fault or ambiguous. The message gives the place and the remedy.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> train = read_data("patients.csv", target="outcome")
    >>> X_test, y_test = read_data("new-patients.xlsx", like=train).labelled()
    """
    options = Options(
        target=target,
        drop=column_names(drop),
        categorical=column_names(categorical),
        numeric=column_names(numeric),
        verbatim=column_names(verbatim),
        groups=groups,
        weights=weights,
        sheet=sheet,
        separator=separator,
        skip=skip,
        header=header,
        decimal=decimal,
        dates=dates,
    )
    return read_with(path, options, like, encoding)


def read_with(
    path: Any,
    options: Options,
    like: Any,
    encoding: str | None,
    *,
    has_target: bool = True,
    frame_name: str = "the DataFrame",
) -> Dataset:
    training = None if like is None else Training.of(like)
    content: Table | Text
    if isinstance(path, str | os.PathLike):
        content = read_table(read_source(path), encoding, options, training)
    elif is_frame(path):
        from svmtune.data.frames import frame_table

        options.refuse(TEXT_OPTIONS, "a DataFrame is not a file")
        content = frame_table(path, Origin(frame_name), options)
    else:
        raise TypeError(
            f"expected a path or a pandas, polars or Arrow frame, not {type(path).__name__}"
        )

    if isinstance(content, Text):
        from svmtune.data.libsvm import libsvm_dataset, parse_libsvm

        rows = parse_libsvm(content)
        reason = f"{content.name}: a LIBSVM file has no named columns, and needs no options"
        options.refuse(options.given(), reason)
        return libsvm_dataset(rows, training)
    dataset = dataset_like(content, training) if training else training_dataset(content, has_target)
    for message in content.origin.remarks.warnings:
        warn(message)
    return dataset


SAMPLE_LINES = 300
TEXT_OPTIONS = ["sheet", "separator", "skip", "header"]


def read_table(
    source: Source, encoding: str | None, options: Options, training: Training | None
) -> Table | Text:
    expected = _expectation(options, training)
    kind = zip_format(source) if source.head.startswith(ZIP) else typed_format(source.head)
    if kind == "workbook":
        options.refuse(["separator"], f"{source.name}: a workbook")
        origin, rows = workbook_rows(source, options.sheet, expected.names)
        return table_of([row for row in rows if row.line > options.skip], origin, options, expected)
    if kind:
        from svmtune.data.frames import binary_table

        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is {kind}")
        return binary_table(source, kind, options)

    def is_delimited(content: bytes) -> bool:
        expects_one = bool(options.given()) or isinstance(training and training.layout, TableLayout)
        return not ARFF.match(content) and bool(
            options.separator or is_table(content, expected=expects_one)
        )

    def in_bulk(plain: Source) -> Table | None:
        """Only the rows' own reader words a fault, so any fault is left to it."""
        head = b"".join(plain.head.splitlines(keepends=True)[:-1][:SAMPLE_LINES])
        is_long = len(plain.head) == sources.HEAD_BYTES
        if is_long and is_delimited(head) and encoding_of(head).upper() == "UTF-8":
            from svmtune.data.delimited import bulk_table

            with suppress(ValueError):
                return bulk_table(plain, parsed(decode(Source(plain.name, head), "utf-8"), False))
        return None

    def parsed(text: Text, is_whole: bool) -> Table:
        options.refuse(["sheet"], f"{text.name}: not a workbook")
        origin, rows = delimited_rows(text.name, text.content.decode(), options)
        return table_of(rows, origin, options, expected, is_whole=is_whole)

    if encoding is None and (table := in_bulk(source)):
        return table
    text = decode(source, encoding)
    if ARFF.match(text.content):
        from svmtune.data.arff import arff_table

        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is ARFF")
        return arff_table(text, options, is_training=training is None)
    if not is_delimited(text.content):
        return text
    is_recoded = (
        encoding is not None or text.content[:-1] != source.content[: len(text.content) - 1]
    )
    return (is_recoded and in_bulk(Source(text.name, text.content))) or parsed(text, True)


def _expectation(options: Options, training: Training | None) -> Expectation:
    # A number in an option may be a position, and would match a row of data.
    names = [name for _, name in options.named_columns() if not name.isdecimal()]
    names += training.names if training else ()
    has_header, layout = options.header, training and training.layout
    if isinstance(layout, TableLayout):
        names += [feature.name for feature in layout.features]
        has_header = layout.has_header if has_header is None else has_header
    is_certain = options.header is not None
    return Expectation(set(map(name_key, names)), is_certain, has_header, training is not None)
