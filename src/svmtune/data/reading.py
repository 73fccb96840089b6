"""`read_data`: finds a file's format, and reads it as a matrix of features and its labels."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from svmtune.data.cells import listed, name_key
from svmtune.data.dataset import Dataset, FittedModel, Training, dataset_like, training_dataset
from svmtune.data.frames import frame_table
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.libsvm import libsvm_dataset, parse_libsvm
from svmtune.data.rows import Expectation
from svmtune.data.source import (
    DAMAGE,
    SAMPLE_BYTES,
    FilePath,
    Source,
    Text,
    decode,
    read_source,
    text_lookalike,
    typed_format,
)
from svmtune.data.table import Options, Origin, Table, plain_table
from svmtune.runtime.arrays import is_frame
from svmtune.runtime.messages import warn

__all__ = ["Dataset", "LibsvmLayout", "read_data"]

TEXT_OPTIONS = ["sheet", "separator", "skip", "header"]
ARFF = re.compile(rb"(?i)(\s*(%.*)?\n)*+\s*@relation\b")
PANDAS_INDEX = re.compile(r"__index_level_\d+__")
INT96_UNIT = "us"  # In Arrow's default, nanoseconds, dates outside 1677 to 2262 wrap round.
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
        return _typed_table(source.content, kind, origin)

    text = decode(source, encoding)
    if ARFF.match(text.content):
        from svmtune.data.arff import arff_table

        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is ARFF")
        return arff_table(text, options, is_training=training is None)
    expects_table = bool(options.given()) or isinstance(training and training.layout, TableLayout)
    if not (options.separator or _is_table(text.content, expected=expects_table)):
        return text
    options.refuse(["sheet"], f"{text.name}: not a workbook")
    from svmtune.data.delimited import delimited_table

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


def _typed_table(content: bytes, kind: str, origin: Origin) -> Table:
    """The table in a Parquet, Feather, npy or npz file. No pickle is ever loaded."""
    if kind in ("npy", "npz"):
        with _reworded_failures(origin, kind):
            names, columns = _numpy_columns(content)
        return plain_table(names, columns, origin)
    import pyarrow as pa
    from pyarrow import feather, parquet

    stream = pa.BufferReader(content)
    if kind == "Parquet":
        with _reworded_failures(origin, kind, pa.ArrowException):
            file = parquet.ParquetFile(stream, coerce_int96_timestamp_unit=INT96_UNIT)
        # A small file can unpack to any size.
        origin.check_size(0, file.metadata.num_rows * file.metadata.num_columns)
    with _reworded_failures(origin, kind, pa.ArrowException):
        frame = as_pandas_meant(file.read() if kind == "Parquet" else feather.read_table(stream))
    table = frame_table(frame, origin)
    return replace(table, has_header=any(column.is_named for column in table.columns))


@contextmanager
def _reworded_failures(origin: Origin, kind: str, *others: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (ValueError, MemoryError, *DAMAGE, *others)
    try:
        yield
    except failures as error:
        if "pickle" in str(error):
            raise origin.error(
                "holds Python objects, and loading those could run code; "
                "save the array with a type of numbers or text, or as CSV or Parquet"
            ) from None
        raise origin.error(f"cannot be read as a table in {kind} format ({error})") from None


def as_pandas_meant(table: Any) -> Any:
    """Apply what pandas says of a table that it saved.

    Its index moves from the end, where it would be taken for the target. Its categorical columns
    become categories again, which in Parquet only those of text stay.
    """
    about, names = table.schema.pandas_metadata or {}, table.column_names
    declared = {one.get("field_name"): one.get("pandas_type") for one in about.get("columns", [])}
    for place, name in enumerate(names):
        if declared.get(name) == "categorical":
            table = table.set_column(place, name, table[place].dictionary_encode())
    index = about.get("index_columns", [])
    places = [place for place, name in enumerate(names) if not PANDAS_INDEX.fullmatch(name)]
    return table.select(sorted(places, key=lambda place: names[place] not in index))


def _numpy_columns(content: bytes) -> tuple[Sequence[str] | None, list[NDArray[Any]]]:
    """The names and the columns of one matrix; a matrix and its labels; or named columns."""
    loaded = np.load(io.BytesIO(content), allow_pickle=False)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    order = sorted(arrays, key=lambda name: (-arrays[name].ndim, -arrays[name].size, name == "y"))
    first, *others = (arrays[name] for name in order)
    if first.dtype.names and first.ndim == 1 and not others:
        arrays = {name: first[name] for name in first.dtype.names}
    if all(array.shape == first.shape[:1] for array in arrays.values()) and first.ndim:
        return list(arrays) if any(arrays) else None, list(arrays.values())
    if first.ndim == 2 and [array.size for array in others] in ([], [len(first)]):
        return None, [*first.T, *(array.ravel() for array in others)]
    shapes = [f"{name} {array.shape}".strip() for name, array in arrays.items()]
    raise ValueError(f"it holds {listed(shapes)}; save one matrix, or a matrix and its labels")
