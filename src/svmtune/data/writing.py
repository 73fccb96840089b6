"""A table of predictions as CSV, TSV, a workbook or Parquet, in which text stays text."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from types import SimpleNamespace
from typing import Any

from svmtune.data.cells import StoredNumber, StoredValue
from svmtune.data.labels import as_inert_text, is_number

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


def table_bytes(columns: Columns, suffix: str) -> bytes:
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
    """A sheet has no time zones, and no early dates."""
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
                # A sheet would round a long identifier.
                elif isinstance(value, float) or (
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
