"""Writes files atomically, and formats a table of predictions as CSV, TSV, Excel or Parquet.

A failure or an interruption leaves an existing file as it was.
"""

import csv
import errno
import io
import math
import os
import secrets
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from svmtune.data.cells import StoredNumber, StoredValue, as_inert_text, is_number
from svmtune.data.source import FilePath, access_error, printable_name, system_error

STDOUT, STDERR = 1, 2

Columns = Mapping[str, Sequence[Any]]
"""A cell is a float, text, or a `StoredNumber` or `StoredValue`, which keeps its spelling."""

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
UNWRITTEN_SUFFIXES = (".xls", ".xlsb", ".xlsm", ".ods", ".feather", ".npy", ".npz", ".gz", ".zip")
SHEET_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
SHEET_FIRST_YEAR = 1901
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_UTF16_UNITS, SHEET_DIGITS = 2**20, 2**14, 2**15 - 1, 15


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an exception.

    A symbolic link is followed, and an existing file keeps its mode. What cannot be replaced, such
    as a device, a pipe or standard output, is written directly.
    """
    block_error = None
    try:
        existing = _existing_target(path)
        is_stream = existing is not None and _is_stream(existing)
        with _stream(path) if is_stream else _replacement(path, existing) as file:
            try:
                yield file
            except OSError as error:
                block_error = error
                raise
    except OSError as error:
        # A failed write comes from the system and names no file; the block's other errors stand.
        if error is block_error and (error.filename or not error.strerror):
            raise
        raise access_error(error, "write", printable_name(path)) from None


def check_writable(path: FilePath) -> None:
    """Raise the `OSError` that `write_atomically(path)` would raise on entry. Change nothing."""
    try:
        existing = _existing_target(path)
        if existing is None or not _is_stream(existing):
            trial = _temporary_beside(Path(os.path.realpath(path)))
            trial.touch(exist_ok=False)
            trial.unlink()
    except OSError as error:
        raise access_error(error, "write", printable_name(path)) from None


def _existing_target(path: FilePath) -> os.stat_result | None:
    """The status of what is at the path, if anything. Raises if that must not be overwritten."""
    if os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir():
        raise system_error(errno.EISDIR)
    try:
        existing = Path(path).stat()
    except FileNotFoundError:
        return None
    # A rename asks only the folder's permission, and would replace a read-only file.
    if _standard_descriptor(existing) is None and not os.access(path, os.W_OK):
        raise system_error(errno.EACCES)
    return existing


def _is_stream(status: os.stat_result) -> bool:
    return not stat.S_ISREG(status.st_mode) or _standard_descriptor(status) is not None


def _standard_descriptor(status: os.stat_result) -> int | None:
    """Which of stdout and stderr this is, if either. Redirected, they pass for regular files."""
    for descriptor in (STDOUT, STDERR):
        with suppress(OSError):
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _stream(path: FilePath) -> BinaryIO:
    descriptor = _standard_descriptor(Path(path).stat())
    return Path(path).open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")


@contextmanager
def _replacement(path: FilePath, existing: os.stat_result | None) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    temporary = _temporary_beside(target)
    try:
        with temporary.open("xb") as file:
            if existing is not None:
                temporary.chmod(stat.S_IMODE(existing.st_mode))
            # A second handle, since a wrapper such as TextIOWrapper closes the one it is given.
            with os.fdopen(os.dup(file.fileno()), "wb") as lent:
                yield lent
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".svmtune-{secrets.token_hex(8)}.tmp")


def table_bytes(columns: Columns, suffix: str) -> bytes:
    """The content of a file with this suffix. No text in it can be taken for a formula."""
    if suffix == ".xlsx":
        return _workbook(columns)
    if suffix == ".parquet":
        return _parquet(columns)
    # The writer quotes a carriage return in a cell only if its own lines end in one.
    lines: list[str] = []
    file = SimpleNamespace(write=lambda line: lines.append(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in zip(*columns.values(), strict=True))
    return "".join(lines).encode()


def _inert(cell: Any) -> Any:
    return cell if isinstance(cell, float) or is_number(cell) else as_inert_text(cell)


def stored_value(cell: Any) -> Any:
    """The cell as text, unless its file held it as something else."""
    if isinstance(cell, StoredValue):
        return cell.value
    if not isinstance(cell, StoredNumber):
        return cell
    return int(cell) if cell.lstrip("+-").isdecimal() else float(cell)


def _sheet_time_type(value: Any) -> type | None:
    """Its key in `SHEET_FORMATS`. None for a time zone or an early date, which a sheet lacks."""
    year = getattr(value, "year", SHEET_FIRST_YEAR)
    if getattr(value, "tzinfo", None) or year < SHEET_FIRST_YEAR:
        return None
    return next((kind for kind in SHEET_FORMATS if isinstance(value, kind)), None)


def _workbook(columns: Columns) -> bytes:
    import xlsxwriter

    if len(columns) > SHEET_COLUMNS or any(len(cells) >= SHEET_ROWS for cells in columns.values()):
        raise ValueError("The predictions do not fit on one sheet. Write .csv or .parquet instead.")
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("predictions")
        formats = {kind: book.add_format({"num_format": f}) for kind, f in SHEET_FORMATS.items()}
        for place, (name, cells) in enumerate(columns.items()):
            for row, value in enumerate(map(stored_value, [name, *cells])):
                if isinstance(value, bool):
                    sheet.write_boolean(row, place, value)
                elif kind := _sheet_time_type(value):
                    sheet.write_datetime(row, place, value, formats[kind])
                # A sheet has no infinity, and would round a long identifier.
                elif (isinstance(value, float) and math.isfinite(value)) or (
                    isinstance(value, int) and abs(value) < 10**SHEET_DIGITS
                ):
                    sheet.write_number(row, place, value)
                elif len((text := str(value)).encode("utf-16-le")) > 2 * SHEET_CELL_UTF16_UNITS:
                    raise ValueError(
                        f"A cell of {name!r} is too long for a sheet. Write .csv instead."
                    )
                elif text:
                    sheet.write_string(row, place, text)
    return content.getvalue()


def _parquet(columns: Columns) -> bytes:
    import pyarrow as pa
    from pyarrow import parquet

    def array(cells: Sequence[Any]) -> Any:
        values = [None if cell == "" else stored_value(cell) for cell in cells]
        if any(isinstance(value, datetime) for value in values):  # Arrow would cut off the times.
            values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
        kinds = {float if type(v) is int else type(v) for v in values if v is not None}
        if len(kinds) <= 1:
            with suppress(pa.ArrowException, OverflowError):
                return pa.array(values)
        return pa.array([str(cell) or None for cell in cells])  # Mixed types are text.

    table = pa.table({name: array(cells) for name, cells in columns.items()})
    parquet.write_table(table, content := io.BytesIO())
    return content.getvalue()
