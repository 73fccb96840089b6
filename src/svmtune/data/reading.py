"""`read_data`: finds a file's format, and reads it as a matrix of features and its labels."""

import os
import re
from collections.abc import Iterable
from typing import Any, Literal

from svmtune.data.cells import name_key
from svmtune.data.dataset import Dataset, FittedModel, Training, dataset_like, training_dataset
from svmtune.data.delimited import delimited_table
from svmtune.data.frames import binary_table, frame_table
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.libsvm import libsvm_dataset, parse_libsvm
from svmtune.data.rows import Expectation
from svmtune.data.source import (
    SAMPLE_BYTES,
    FilePath,
    Source,
    Text,
    decode,
    read_source,
    text_lookalike,
    typed_format,
)
from svmtune.data.table import Options, Origin, Table
from svmtune.runtime.arrays import is_frame
from svmtune.runtime.messages import warn

__all__ = ["Dataset", "LibsvmLayout", "read_data"]

TEXT_OPTIONS = ["sheet", "separator", "skip", "header"]
ARFF = re.compile(rb"(?i)(\s*(%.*)?\n)*+\s*@relation\b")
SAMPLE_LINES = 50
LIBSVM_ROW = rb"([^\s,;]+[ \t]+)?((\d+|qid):[^\s,;:]*([ \t]+|$))+\d*"  # The sample may cut it.
# Loose enough for a row with a bad label or value, but not for a CSV row with a time of day.
FAULTY_LIBSVM_ROW = rb"(([^\s,;]+|[+-]?[\d,]+)[ \t]+)?(\d+|qid):[^\s,;:]*(,\d*)?(\s|$)"
TABLE_HEADER = rb"[^:]*[,;\t][^:]*"


def read_data(
    path: FilePath | Any,
    target: str | list[str] | tuple[str, ...] | None = None,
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
    target : str or list of str, optional
        The column that holds the labels; by default the last. Rows without one are skipped.
        Several give `y` a column for each, in this order, and each holds numbers or yes and no.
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
    targets = (tuple(target) or None) if isinstance(target, list | tuple) else target
    drop, categorical, numeric, verbatim = (
        (names,) if isinstance(names, str) else tuple(names)
        for names in (drop, categorical, numeric, verbatim)
    )
    columns = targets, drop, categorical, numeric, verbatim, groups, weights
    options = Options(*columns, sheet, separator, skip, header, decimal, dates)
    return read_with(path, options, like, encoding)


def read_with(
    path: Any,
    options: Options,
    like: Any,
    encoding: str | None,
    *,
    has_target: bool = True,
    is_small: bool = False,
    frame_name: str = "the DataFrame",
) -> Dataset:
    """`read_data` with its options in one object, as the commands hold them.

    A LIBSVM file that `is_small` gives dense rows, and loads neither Numba nor SciPy.
    """
    training = None if like is None else Training.of(like)
    content: Table | Text
    if isinstance(path, str | os.PathLike):
        content = _table_or_text(read_source(path), encoding, options, training)
    elif is_frame(path):
        options.refuse(TEXT_OPTIONS, "a DataFrame is not a file")
        content = frame_table(path, Origin(frame_name, options))
    else:
        raise TypeError(
            f"expected a path or a pandas, polars or Arrow frame, not {type(path).__name__}"
        )

    if isinstance(content, Text):
        rows = parse_libsvm(content, avoids_numba=is_small)
        reason = f"{content.name}: a LIBSVM file has no named columns, and needs no options"
        options.refuse(options.given(), reason)
        return libsvm_dataset(rows, training, may_be_dense=is_small)
    dataset = dataset_like(content, training) if training else training_dataset(content, has_target)
    for message in dict.fromkeys(content.origin.warnings):
        warn(message)
    return dataset


def _table_or_text(
    source: Source, encoding: str | None, options: Options, training: Training | None
) -> Table | Text:
    """The file's table, or its text if that is for the LIBSVM reader."""
    origin, expected = Origin(source.name, options), _expectation(options, training)
    if (kind := typed_format(source)) == "workbook":
        from svmtune.data.workbook import workbook_table

        options.refuse(["separator"], f"{source.name}: a workbook")
        return workbook_table(source, options, expected)
    if kind:
        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is {kind}")
        return binary_table(source.content, kind, origin)

    text = decode(source, encoding)
    if ARFF.match(text.content):
        from svmtune.data.arff import arff_table

        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is ARFF")
        return arff_table(text, options, is_training=training is None)
    expects_table = bool(options.given()) or isinstance(training and training.layout, TableLayout)
    if not (options.separator or _is_table(text.content, expected=expects_table)):
        return text
    options.refuse(["sheet"], f"{text.name}: not a workbook")
    return delimited_table(text, options, expected)


def _is_table(content: bytes, *, expected: bool) -> bool:
    """Whether text is a table rather than LIBSVM data.

    Lines of one word each could be either a column or bare labels, and are what is `expected`.
    """
    uncommented = (line.partition(b"#")[0].strip() for line in content[:SAMPLE_BYTES].splitlines())
    lines = [line for line in uncommented if line][:SAMPLE_LINES]
    divided = [line for line in lines if re.search(rb"[,;|:\t ]", line)]
    if not divided:
        return expected and bool(lines)
    if text_lookalike(content):
        return False
    if 2 * sum(bool(re.fullmatch(LIBSVM_ROW, line)) for line in divided) >= len(divided):
        return False
    if re.fullmatch(TABLE_HEADER, divided[0]):
        return True
    if any(re.match(FAULTY_LIBSVM_ROW, line) for line in divided):
        return False
    return expected or 2 * len(divided) > len(lines)


def _expectation(options: Options, training: Training | None) -> Expectation:
    # A number in an option may be a position, and would match a row of data.
    names = [name for _, name in options.named_columns() if not name.isdecimal()]
    names += training.names if training else ()
    has_header, layout = options.header, training and training.layout
    if isinstance(layout, TableLayout):
        names += [feature.name for feature in layout.features]
        has_header = layout.has_header if has_header is None else has_header
    return Expectation(set(map(name_key, names)), has_header, training is not None)
