"""A long CSV file, parsed and typed by Arrow in the way that its first rows suggest."""

import io
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from svmtune.data.formats.body import SUMMARY_WORD
from svmtune.data.frames import arrow_cells, typed
from svmtune.data.labels import is_number
from svmtune.data.numbers import DecimalMarks, shown_mark
from svmtune.data.source import Source
from svmtune.data.table import Cells, Column, Table
from svmtune.data.text import in_plain_forms

GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?"]
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
MISREAD = re.compile(r'^\s+"|[\t\r\n\0\x1a]')
TEXT = pa.dictionary(pa.int32(), pa.string())
# With it, floats are whole numbers only. Arrow's own integers would take 0x1F too.
NO_MARK = "\x01"
FEW_SPELLINGS = 100
TAIL_BYTES = 2**16
# Arrow does not tell whether the spaces around a cell were inside quotes.
MISREAD_IF_KEPT = re.compile(rf"{MISREAD.pattern}|^\s|\s$")


def bulk_table(source: Source, sample: Table) -> Table | None:
    """None if the file has rows that need a closer look, such as comments, blanks or totals."""
    origin, first_line = sample.origin, sample.columns[0].lines[0]
    offset = sum(map(len, source.head.splitlines(keepends=True)[: first_line - 1]))
    shown = {shown_mark(column) for column in sample.columns}
    mark = DecimalMarks(sample).of_table or (
        "." if origin.separator == "," and "," not in shown else None
    )
    types = {column.name: _type_of(column, sample, mark) for column in sample.columns}

    def parse(types: dict[str, Any]) -> Any:
        with source.open() as stream:
            stream.seek(offset)
            return csv.read_csv(
                stream,
                csv.ReadOptions(
                    column_names=[column.name for column in sample.columns],
                    block_size=max(2**20, 2**12 * len(sample.columns)),
                ),
                csv.ParseOptions(delimiter=origin.separator, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=GAPS,
                    decimal_point=mark or NO_MARK,
                ),
                pa.system_memory_pool(),  # Arrow's own would hold on to what is freed.
            )

    def read_cells(name: str, parsed: Any = None) -> Cells:
        cells = arrow_cells((parse({name: TEXT})[0] if parsed is None else parsed)[:n_rows])
        return Cells.coded([in_plain_forms(cell).strip() for cell in cells.distinct], cells.codes)

    try:
        arrays = parse(types).columns
    except pa.ArrowInvalid:
        return None
    n_rows = len(arrays[0]) - _n_padding_rows(source, origin.separator or "")
    origin.check_size(len(arrays), len(arrays) * n_rows)
    lines, columns = range(first_line, first_line + n_rows), []
    for column in sample.columns:
        array = arrays.pop(0)
        if array.type == TEXT:
            spellings = (cell for chunk in array.chunks for cell in chunk.dictionary.to_pylist())
            misread = MISREAD_IF_KEPT if "keep" in sample.roles[column.name] else MISREAD
            if any(map(misread.search, spellings)):
                return None
            column = replace(column, read_cells=partial(read_cells, "", array))
        else:
            kind, values = typed(array[:n_rows])
            again, own_mark = partial(read_cells, column.name), mark and shown_mark(column)
            column = replace(column, read_cells=again, kind=kind, values=values, mark=own_mark)
        columns.append(replace(column, lines=lines))
    return replace(sample, columns=columns) if _is_all_data(columns) else None


def _n_padding_rows(source: Source, separator: str) -> int:
    """Counted in the text, since Arrow does not tell a last row of NA from an empty one."""
    with source.open() as stream:
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - TAIL_BYTES))
        tail = stream.read()
    return len(tail.splitlines()) - len(tail.rstrip(f"\r\n{separator}".encode()).splitlines())


def _type_of(column: Column, sample: Table, mark: str | None) -> Any:
    cells, roles = column.counts.keys() - GAPS, sample.roles[column.name]
    may_be_labels = "target" in roles or column is sample.columns[-1]
    if not cells or roles - {"target", "drop", "numeric", "weights"}:
        return TEXT
    if all(map(ISO_DATE.fullmatch, cells)):
        return pa.timestamp("us")
    if may_be_labels and len(cells) <= min(FEW_SPELLINGS, len(column.lines) // 2):
        return TEXT
    if mark is None:
        return pa.float64() if all(cell.lstrip("-").isdecimal() for cell in cells) else TEXT
    as_points = str.maketrans(",.", ".,") if mark == "," else {}
    return pa.float64() if all(is_number(cell.translate(as_points)) for cell in cells) else TEXT


def _is_all_data(columns: list[Column]) -> bool:
    first, n_filled = columns[0], np.zeros(len(columns[0].lines), np.int32)
    for column in columns:
        if column.values is not None and np.isinf(column.values).any():
            return False
        n_filled += column.by_row(bool, bool) if column.values is None else ~np.isnan(column.values)
    texts = [column.cells for column in columns if column.values is None]
    last_cells = (cells.distinct[cells.codes[-1]].rstrip(": ") for cells in texts)
    return bool(
        n_filled.all()
        and n_filled[-1] >= min(len(columns), 2)
        and not any(map(SUMMARY_WORD.fullmatch, last_cells))
        and not (
            first.values is None
            and any(cell == first.name or cell.startswith(("# ", "```")) for cell in first.counts)
        )
    )
