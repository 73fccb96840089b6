"""Reads CSV text as a table.

The `csv` module reads the first rows, which show the separator and the header. For a short file
that is all, which spares loading Arrow. Arrow splits the rest of a long file, and each column is
then typed as a whole. The few rows that may not be data, such as comments and the last rows, go to
`rows.table_of` with the first ones, so a long file follows the rules of a short one.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, repeat
from statistics import mode
from typing import Any, NamedTuple, Self

import numpy as np

from svmtune.data.cells import is_missing, is_number
from svmtune.data.frames import Array, arrow_cells, to_numpy, typed
from svmtune.data.rows import Expectation, Row, table_of
from svmtune.data.source import Text
from svmtune.data.table import Cells, Column, Kind, Options, Origin, Table
from svmtune.data.values import DATE_AND_TIME, DecimalMarks, is_quantity, shown_mark
from svmtune.runtime.arrays import Floats, Indices, Mask, deferred

pa, pc, arrow_csv = map(deferred, ("pyarrow", "pyarrow.compute", "pyarrow.csv"))

SEPARATORS = "\t;|,"  # The least likely to be part of a value comes first.
SPACES = " "  # As a separator, it stands for any run of spaces and tabs.
EXCEL_HINT = re.compile(rb'"?sep=(.[\x80-\xbf]*)"?\n', re.IGNORECASE)
SAMPLE_BYTES = 2**18
SAMPLE_ROWS = SAMPLE_COLUMNS = 100

LONG_BYTES = 2**20  # A shorter file is read in less time than Arrow takes to load.
BLOCK_BYTES = 2**19
HEAD_ROWS, MIN_HEAD_ROWS, TAIL_ROWS = 200, 20, 20
GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "-", "#N/A"]
MAX_CLASS_SPELLINGS = 100
BLANK = r"^\s*$"


def delimited_table(text: Text, options: Options, expected: Expectation) -> Table:
    separator, skip = options.separator, options.skip
    if hint := EXCEL_HINT.match(text.content):
        separator, skip = separator or hint[1].decode(), max(skip, 1)
    stream = io.BytesIO(text.content)
    start = sum(map(len, islice(stream, skip)))
    separator = separator or _likeliest_separator(text.content[start : start + SAMPLE_BYTES])
    origin = Origin(text.name, options, separator)

    rows: list[Row] = []
    is_long, n_filled = len(text.content) > LONG_BYTES and separator.isascii(), 0
    for row in _rows(enumerate(stream, skip + 1), origin):
        n_filled += row.n_filled > 0
        if is_long and n_filled > (HEAD_ROWS if stream.tell() < LONG_BYTES else MIN_HEAD_ROWS):
            return table_of(rows, origin, expected, ArrowRows(text.content, row.line, rows, origin))
        rows.append(row)
    return table_of(rows, origin, expected)


def _rows(lines: Iterable[tuple[int, bytes]], origin: Origin) -> Iterator[Row]:
    """The rows of numbered lines. A row has several lines if a quoted cell has line breaks."""
    separator, first_line, n_cells = origin.separator or ",", 0, 0
    record: list[str] = []

    def recorded_lines() -> Iterator[str]:
        nonlocal first_line
        for number, content in lines:
            line = content.decode()
            if separator == SPACES:
                line = line.replace("\t", SPACES).strip() + "\n"
            origin.check_size(line.count(separator) + 1, n_cells)
            first_line = first_line if record else number
            record.append(line)
            yield line

    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    try:
        for fields in reader(recorded_lines()):
            if len(record) > 1:  # A stray quote can swallow rows only here, so be strict only here.
                list(reader(record, strict=True))
            if (cells := list(map(str.strip, fields))) != fields:  # Spaces in quotes are kept.
                written = "".join(record).replace('""', '"')
                fields = [one if f'"{one}"' in written else one.strip() for one in fields]
            record.clear()
            origin.check_size(0, n_cells := n_cells + len(cells))
            if cells:
                yield Row(first_line, cells, fields)
    except csv.Error:
        limit = f"a cell is longer than the limit of {csv.field_size_limit():,} characters"
        problem = f"a quotation mark is not closed where its cell ends, or {limit}"
        raise origin.error(problem, first_line) from None


class _Split(NamedTuple):
    """How well a separator divides the first rows."""

    separator: str
    width: int  # The commonest number of fields, of two or more.
    rows: list[list[str]]  # The first cells of the rows that have that width.

    @classmethod
    def of(cls, sample: bytes, separator: str) -> Self:
        rows: list[list[str]] = []
        with suppress(ValueError):
            read = _rows(enumerate(io.BytesIO(sample)), Origin("", separator=separator))
            rows.extend(islice((row.cells for row in read if row.n_filled), SAMPLE_ROWS))
        width = mode([len(cells) for cells in rows if len(cells) > 1] or [0])
        return cls(separator, width, [row[:SAMPLE_COLUMNS] for row in rows if len(row) == width])

    @property
    def n_numbers(self) -> int:
        return sum(sum(map(is_quantity, row)) for row in self.rows)


def _likeliest_separator(sample: bytes) -> str:
    """Of the separators that give rows of one width, the one that gives the most numbers."""
    splits = [_Split.of(sample, separator) for separator in SEPARATORS]
    most_rows = max(len(split.rows) for split in splits)
    spaced = _Split.of(sample, SPACES)
    if len(spaced.rows) > 2 * most_rows and spaced.n_numbers > 0:
        return SPACES
    n_mixed = sum(any(map(_holds_several_fields, row)) for row in splits[0].rows)
    if len(spaced.rows) >= most_rows and 2 * n_mixed > most_rows:  # Both tabs and spaces divide.
        return SPACES
    if most_rows == 0:
        return ","
    regular = (split for split in splits if len(split.rows) >= 0.6 * most_rows)
    return max(regular, key=lambda split: (split.n_numbers, split.width)).separator


def _holds_several_fields(cell: str) -> bool:
    """Whether it has numbers side by side, or a number that padding sets off from a word."""
    are_numbers = [is_number(part) or is_missing(part) for part in cell.split()]
    if "  " in cell:
        return any(are_numbers)
    is_one_value = is_quantity(cell) or DATE_AND_TIME.fullmatch(cell)
    return not is_one_value and any(map(all, pairwise(are_numbers)))


class ArrowRows:
    """The rows of a long file from `first_line` on, as an Arrow array of text for each column."""

    def __init__(self, content: bytes, first_line: int, head: list[Row], origin: Origin) -> None:
        head = [row for row in head if row.n_filled]
        self._origin, self._first_line = origin, first_line
        self._width = mode(len(row.cells) for row in head[len(head) // 2 :])
        usual = [row.cells for row in head if len(row.cells) == self._width]
        self._n_used = max(place for row in usual[-2:] for place, one in enumerate(row, 1) if one)
        if origin.separator == SPACES and (b"  " in content or b"\t" in content):
            lines = content.split(b"\n")
            content = b"\n".join(one if b'"' in one else b" ".join(one.split()) for one in lines)
        self._content, self._has_quotes = content, b'"' in content
        self._starts = _line_starts(content)[first_line - 1 :]  # The last is the end of the text.
        self._n_lines = len(self._starts) - 1
        origin.check_size(self._width, self._width * self._n_lines)
        self._arrays: list[Array] = []
        self._lines: Indices = np.empty(0, np.intp)  # For each of their rows, from `first_line`.

    def set_aside(self, header: Row | None) -> list[Row]:
        """Split the text, keep the plain rows of data, and return all the others."""
        # Arrow gives up on a row that is longer than its block, as an unclosed quote makes one.
        with suppress(pa.ArrowInvalid):
            arrays, lines, heights = self._split()
            is_plain = (heights == 1) & ~self._odd_lines(header)[lines]
            n_named = max(self._n_used, len(header.cells)) if header else self._width
            for place, array in enumerate(arrays):
                if place >= n_named:  # A cell past the last name is a fault.
                    is_plain &= _matches(array, BLANK)
                elif self._origin.separator == SPACES and array.null_count:  # So is a lost one.
                    is_plain &= ~_matches(array, BLANK)
            is_plain[np.flatnonzero(is_plain)[-TAIL_ROWS:]] = False
            self._lines = lines[is_plain]
            while arrays:  # One at a time, to hold a second copy of only one.
                self._arrays.append(_only(arrays.pop(0), is_plain))
        is_aside = np.ones(self._n_lines, bool)
        is_aside[self._lines] = False
        aside = (
            (self._first_line + k, self._content[self._starts[k] : self._starts[k + 1]])
            for k in np.flatnonzero(is_aside).tolist()
        )
        return list(_rows(aside, self._origin))

    def _split(self) -> tuple[list[Array], Indices, Indices]:
        """The columns of the rows of the usual width, their first lines and numbers of lines."""
        names, others = list(map(str, range(self._width))), dict[int, int]()

        def skip(row: Any) -> str:
            others[row.number - 1] = 1 + row.text.count("\n")
            return "skip"

        def read(handler: Callable[[Any], str] | None) -> list[Array]:
            block_size = max(BLOCK_BYTES, 2**12 * self._width)
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(self._content)[self._starts[0] :]),
                arrow_csv.ReadOptions(
                    column_names=names, use_threads=not handler, block_size=block_size
                ),
                arrow_csv.ParseOptions(
                    delimiter=self._origin.separator,
                    newlines_in_values=self._has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
            return list(table.columns)

        try:
            arrays = read(None)
        except pa.ArrowInvalid:  # Only on one thread does Arrow know which row has another width.
            arrays = read(skip)
        heights = np.ones(len(arrays[0]) + len(others), np.intp)
        is_split = np.ones(len(heights), bool)
        heights[list(others)], is_split[list(others)] = list(others.values()), False
        for array in arrays if heights.sum() < self._n_lines else ():
            heights[is_split] += to_numpy(pc.count_substring(array, "\n"), np.int32(0))
        return arrays, (heights.cumsum() - heights)[is_split], heights[is_split]

    def _odd_lines(self, header: Row | None) -> Mask:
        """Blank lines, comments, repeats of the header, and padding that Arrow would keep."""
        separator = rf"\x{ord(self._origin.separator or ','):02x}"
        blank = rf'[\s"{separator}]*'
        openings = ["$", "# ", "```", rf'#([^{separator}]*|[^"]*"){blank}$']
        if header:
            words = re.findall(r'[^\s"]+', " ".join(header.cells))
            openings.append(blank.join(map(re.escape, words[:4])))
        patterns = [f"^{blank}({'|'.join(openings)})"]
        if self._origin.separator == SPACES:
            patterns += [r"\t"] * self._has_quotes
        elif self._has_quotes and b' "' in self._content:
            patterns.append(f'(^|{separator}) +"')
        if self._origin.options.keep:
            padding = rf"[^\S\n{separator}]"
            patterns.append(rf"(^|{separator}){padding}|{padding}({separator}|\n)")
        buffers = [None, pa.py_buffer(self._starts), pa.py_buffer(self._content)]
        lines = pa.Array.from_buffers(pa.large_string(), self._n_lines, buffers)
        return np.asarray(np.any([_matches(lines, pattern) for pattern in patterns], axis=0))

    def joined(self, sample: Table) -> Table:
        """The table of the rows that were set aside or came first, with the plain rows put back."""
        if not len(self._lines):
            return sample
        own_lines, mark = np.array(sample.columns[0].lines), _decimal_mark(sample)
        n_above = np.searchsorted(own_lines, self._first_line + self._lines[0])
        lines = np.insert(own_lines, n_above, self._first_line + self._lines)
        order = np.argsort(lines, kind="stable") if (np.diff(lines) < 0).any() else slice(None)
        lines, no_cells = lines[order], pa.chunked_array([pa.nulls(len(self._lines), pa.string())])

        def whole(column: Column, others: Array) -> Column:
            cells = column.read_cells()
            own = _text_array([cells.distinct[code] for code in cells.codes.tolist()])
            array = pa.chunked_array([own[:n_above], *others.chunks, own[n_above:]])
            read_cells = partial(_cells, array, order)
            # The first rows rule out most columns of words at no cost.
            likely = not _needs_spellings(column, sample) and _typed(own, mark, ["number", "date"])
            if likely and (found := _typed(array, mark, [likely[0]])):
                shown = mark and shown_mark(column)
                column = replace(column, kind=found[0], values=found[1][order], mark=shown)
                return replace(column, lines=lines, read_cells=read_cells)
            cells = read_cells()  # Now, while the other columns keep the other threads busy.
            return replace(column, lines=lines, read_cells=lambda: cells)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = pool.map(whole, sample.columns, chain(self._arrays, repeat(no_cells)))
            return replace(sample, columns=list(columns))


def _line_starts(content: bytes) -> Indices:
    text = np.frombuffer(content, np.uint8)
    blocks = range(0, len(text), BLOCK_BYTES)  # Blocks stay in the processor's cache.
    ends = [k + np.flatnonzero(text[k : k + BLOCK_BYTES] == ord("\n")) for k in blocks]
    return np.concatenate([[-1], *ends], dtype=np.int64) + 1


def _decimal_mark(sample: Table) -> str | None:
    """The table's decimal mark, or None if its first rows leave that open."""
    if mark := DecimalMarks(sample).of_table:
        return mark
    is_plain = sample.origin.separator == "," and "," not in map(shown_mark, sample.columns)
    return "." if is_plain else None


def _needs_spellings(column: Column, sample: Table) -> bool:
    """Whether the column holds categories, groups or classes, which are read as text anyway."""
    roles = column.roles
    may_be_labels = "target" in roles or column is sample.columns[-1]
    are_few = len(column.present) <= min(MAX_CLASS_SPELLINGS, len(column.lines) // 2)
    return bool(roles - {"target", "drop", "numeric", "weights"}) or (may_be_labels and are_few)


def _typed(array: Array, mark: str | None, kinds: list[Kind]) -> tuple[Kind, Floats] | None:
    """The kind and the values of text that, gaps apart, is all plain numbers or all ISO dates."""
    for kind in kinds:
        text, arrow_type = array, pa.timestamp("us") if kind == "date" else pa.float64()
        if kind == "number" and mark != ".":
            if pc.any(pc.match_substring(array, ".")).as_py():  # It may mark thousands.
                continue
            text = pc.replace_substring(array, ",", ".") if mark else array
        for is_tidy in (True, False):
            with suppress(pa.ArrowInvalid):
                values = typed((text if is_tidy else _tidied(text)).cast(arrow_type))[1]
                return None if values is None or np.isinf(values).any() else (kind, values)
    return None


def _tidied(array: Array) -> Array:
    """Without padding, and with a null for each gap."""
    array = pc.ascii_trim_whitespace(array)
    gaps = pc.is_in(array, _text_array(GAPS))
    return pc.if_else(gaps, pa.nulls(len(array), pa.string()), array)


def _cells(array: Array, order: Indices | slice) -> Cells:
    cells = arrow_cells(array)
    return cells if isinstance(order, slice) else Cells.coded(cells.distinct, cells.codes[order])


def _matches(array: Array, pattern: str) -> Mask:
    found = pc.match_substring_regex(array, pattern).cast(pa.int8())
    return to_numpy(found, np.int8(bool(re.search(pattern, "")))).astype(bool)


def _only(array: Array, rows: Mask) -> Array:
    if rows[: (n_rows := np.count_nonzero(rows))].all():
        return array[:n_rows]
    return array.filter(pa.Array.from_buffers(pa.bool_(), len(rows), [None, _bits(rows)]))


def _text_array(cells: Sequence[str]) -> Array:
    """With a null for an empty cell. `pyarrow.array` would import pandas, which is slow."""
    encoded = [cell.encode() for cell in cells]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [_bits(np.diff(ends) > 0), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def _bits(mask: Mask) -> object:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))
