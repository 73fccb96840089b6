"""A table of predictions as CSV, TSV, a workbook or Parquet, in which text stays text."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from svmtune.labels import is_number
from svmtune.spreadsheets import as_inert_text
from svmtune.tables.cells import StoredNumber

Columns = Mapping[str, Sequence[Any]]
"""A cell is a float, text, or a `StoredNumber`, which is a number that keeps its spelling."""

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_CHARACTERS, SHEET_DIGITS = 2**20, 2**14, 2**15 - 1, 15


def table_bytes(columns: Columns, suffix: str) -> bytes:
    if suffix == ".xlsx":
        return _workbook(columns)
    if suffix == ".parquet":
        return _parquet(columns)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue().encode()


def _inert(cell: Any) -> Any:
    return cell if isinstance(cell, float) or is_number(cell) else as_inert_text(cell)


def _value(cell: Any) -> Any:
    if not isinstance(cell, StoredNumber):
        return cell
    return int(cell) if cell.lstrip("+-").isdecimal() else float(cell)


def _workbook(columns: Columns) -> bytes:
    import xlsxwriter

    if len(columns) > SHEET_COLUMNS or any(len(cells) >= SHEET_ROWS for cells in columns.values()):
        raise ValueError("The predictions do not fit on one sheet. Write .csv or .parquet instead.")
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("predictions")
        for place, (name, cells) in enumerate(columns.items()):
            for row, value in enumerate(map(_value, [name, *cells])):
                # A sheet would round a long identifier.
                if isinstance(value, float) or (
                    isinstance(value, int) and abs(value) < 10**SHEET_DIGITS
                ):
                    sheet.write_number(row, place, value)
                elif len(text := str(value)) > SHEET_CELL_CHARACTERS:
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
        try:
            return pa.array([None if cell == "" else _value(cell) for cell in cells])
        except (pa.ArrowException, OverflowError):  # Numbers and text together are text.
            return pa.array([str(cell) or None for cell in cells])

    table = pa.table({name: array(cells) for name, cells in columns.items()})
    parquet.write_table(table, content := io.BytesIO())
    return content.getvalue()
