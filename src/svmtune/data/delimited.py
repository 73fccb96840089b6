"""The rows of CSV text, with the separator found from the content."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from svmtune.data.cells import Options, is_missing, is_number, trimmed
from svmtune.data.dates import DATE_AND_TIME
from svmtune.data.numbers import DecimalMarks, is_quantity, shown_mark
from svmtune.data.rows import SUMMARY_WORD, Row
from svmtune.data.source import Source, in_plain_forms
from svmtune.data.table import Cells, Column, Origin, Table

SEPARATORS = "\t;|,"  # The least likely to be part of a value comes first.
SPACES = " "
SAMPLE_CHARACTERS = 2**18
SAMPLE_ROWS = SAMPLE_COLUMNS = 100
EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


def delimited_rows(name: str, text: str, options: Options) -> tuple[Origin, list[Row]]:
    """The rows below the lines that are to be skipped."""
    separator, skip = options.separator, options.skip
    if hint := EXCEL_HINT.match(text):
        separator, skip = separator or hint[1], max(skip, 1)
    text = text.split("\n", skip)[-1]
    separator = separator or _likeliest_separator(text[:SAMPLE_CHARACTERS].split("\n"))
    origin = Origin(name, separator)
    origin.check_size(0, text.count("\n") + (0 if separator == SPACES else text.count(separator)))
    lines = text.split("\n")
    origin.check_size(max(line.count(separator) for line in lines) + 1, 0)
    return origin, list(_rows(lines, separator, origin, skip))


def _rows(lines: list[str], separator: str, origin: Origin, n_above: int) -> Iterator[Row]:
    records = _records(lines, separator)
    start = 0
    try:
        for end, cells in records:
            if end - start > 1:
                # Only a quoted line break can swallow rows, so only there must quotes be exact.
                list(_records(lines[start:end], separator, strict=True))
            if cells:
                yield Row(n_above + start + 1, cells)
            start = end
    except csv.Error:
        raise ValueError(
            f"{origin.place(n_above + start + 1)}: a quotation mark is not closed where its cell "
            f"ends, or a cell is longer than the limit of {csv.field_size_limit():,} characters"
        ) from None


def _records(
    lines: list[str], separator: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, after the number of the line on which it ends."""
    if separator == SPACES:
        lines = [line.replace("\t", SPACES).strip() for line in lines]
    ended, start = (f"{line}\n" for line in lines), 0
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    for fields in reader:
        if (cells := list(map(str.strip, fields))) != fields:  # Only quoted spaces are no padding.
            record = "\n".join(lines[start : reader.line_num]).replace('""', '"')
            cells = [trimmed(one) if f'"{one}"' in record else one.strip() for one in fields]
        yield (start := reader.line_num), cells


class _Split(NamedTuple):
    """How well a separator divides the first rows."""

    separator: str
    width: int  # The commonest number of fields, of two or more.
    n_rows: int  # How many have that width.
    n_numbers: int
    n_runs: int  # The rows that have several fields in one.

    @classmethod
    def of(cls, lines: list[str], separator: str) -> Self:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            records = (cells for _, cells in _records(lines, separator) if any(cells))
            rows.extend(islice(records, SAMPLE_ROWS))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        width, n_rows = widths.most_common(1)[0] if widths else (1, 0)
        regular = [cells[:SAMPLE_COLUMNS] for cells in rows if len(cells) == width]
        n_numbers = sum(sum(map(is_quantity, row)) for row in regular)
        n_runs = sum(any(map(_is_run, row)) for row in regular)
        return cls(separator, width, n_rows, n_numbers, n_runs)


def _is_run(cell: str) -> bool:
    """Several fields in one: numbers side by side, or a number that is padded off from a word."""
    parts = cell.split()
    are_numbers = [is_number(part) or is_missing(part) for part in parts]
    if "  " in cell:
        return any(are_numbers)
    is_one_value = is_quantity(cell) or DATE_AND_TIME.fullmatch(cell)
    return not is_one_value and any(map(all, pairwise(are_numbers)))


def _likeliest_separator(lines: list[str]) -> str:
    """Of those that give rows of one width, the one that frees the most numbers."""
    splits = [_Split.of(lines, separator) for separator in SEPARATORS]
    most_rows = max(split.n_rows for split in splits)
    spaced = _Split.of(lines, SPACES)
    if spaced.n_rows > 2 * most_rows and spaced.n_numbers > 0:
        return SPACES
    if spaced.n_rows >= most_rows and 2 * splits[0].n_runs > most_rows:  # Spaces and tabs.
        return SPACES
    if most_rows == 0:
        return ","
    regular = (split for split in splits if split.n_rows >= 0.6 * most_rows)
    return max(regular, key=lambda split: (split.n_numbers, split.width)).separator


GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?"]
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
MISREAD = re.compile(r'^\s+"|[\t\r\n\0\x1a]')
# With it, floats are whole numbers only. Arrow's own integers would take 0x1F too.
NO_MARK = "\x01"
FEW_SPELLINGS = 100
TAIL_BYTES = 2**16
# Arrow does not tell whether the spaces around a cell were inside quotes.
MISREAD_IF_KEPT = re.compile(rf"{MISREAD.pattern}|^\s|\s$")


def bulk_table(source: Source, sample: Table) -> Table | None:
    """None if the file has rows that need a closer look, such as comments, blanks or totals."""
    import pyarrow as pa
    from pyarrow import csv

    from svmtune.data.frames import arrow_cells, typed

    TEXT = pa.dictionary(pa.int32(), pa.string())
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
    import pyarrow as pa

    TEXT = pa.dictionary(pa.int32(), pa.string())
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
