"""`read_data`: any data file as a matrix and labels, in its own columns or a training file's."""

import os
import warnings
from collections.abc import Iterable
from typing import Literal

from svmtune.diagnostics import SvmtuneWarning
from svmtune.files.access import FilePath
from svmtune.files.content import Dataset
from svmtune.files.layout import Layout, LibsvmLayout, TableLayout
from svmtune.files.libsvm_content import libsvm_dataset
from svmtune.files.libsvm_text import parse_libsvm
from svmtune.files.like import FittedModel, Training
from svmtune.files.lookalikes import is_table, is_workbook
from svmtune.files.source import read_source
from svmtune.files.tables.encodings import recoded
from svmtune.files.tables.frame import DataFrame
from svmtune.files.tables.options import Options, column_names
from svmtune.files.tables.reader import TableReader
from svmtune.files.text import decode

__all__ = ["Dataset", "LibsvmLayout", "read_data"]


def read_data(
    path: FilePath | DataFrame,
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
    """Read a table (CSV, TSV or an Excel workbook) or a file in LIBSVM's text format.

    The format is found from the content. Every option but `like` and `encoding` is for tables.

    Parameters
    ----------
    path : str, path or pandas.DataFrame
        The file, or "-" for standard input; plain, or compressed with gzip, bzip2 or xz.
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
    training = None if like is None else Training.of(like)
    reader = TableReader(options, training)
    if not isinstance(path, str | os.PathLike):
        return _with_warnings(reader.read_frame(path), reader)

    source = read_source(path)
    if is_workbook(source.content):
        return _with_warnings(reader.read_workbook(source), reader)
    text = decode(source if encoding is None else recoded(source, encoding))
    expects_table = training is not None and isinstance(training.layout, TableLayout)
    if separator or is_table(text.content, expected=expects_table or bool(options.given())):
        return _with_warnings(reader.read_text(text, source), reader)

    rows = parse_libsvm(text)
    options.refuse_all(f"{text.name}: a LIBSVM file has no named columns, and needs no options")
    return libsvm_dataset(rows, training)


def _with_warnings(dataset: Dataset, reader: TableReader) -> Dataset:
    for message in reader.remarks.warnings:
        warnings.warn(message, SvmtuneWarning, stacklevel=3)  # The line that called `read_data`.
    return dataset
