"""Reads the rows of the sheet that holds a workbook's table.

python-calamine reads the cells. The rest is what it leaves out: a check that a sheet will fit in
memory, formulas that were never computed, and an OpenDocument file's merged cells and durations.
"""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from typing import IO, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from svmtune.data import limits
from svmtune.data.cells import cell_of, counted, listed, name_key, quoted
from svmtune.data.rows import SEARCHED_ROWS, Expectation, Row, table_of
from svmtune.data.source import ZIP, Source, open_zip
from svmtune.data.table import NoRows, Options, Origin, Table
from svmtune.runtime.messages import warn

CHUNK_BYTES = 2**20
# The address of a cell with content. One that is only formatted closes its own tag.
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,12})[^<>]*(?<!/)>""")

WORKBOOK = "xl/workbook.xml"
FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")

CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The first and the last cell, each as (row, column) from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")
_DURATION = re.compile(
    r"(-?)P(?:(\d{1,6})D)?T(?=\d)(?:(\d{1,9})H)?(?:(\d\d?)M)?(?:(\d\d?\.?\d*)S)?"
)


class Formula(NamedTuple):
    rows: range  # From 0. An array formula fills several cells.
    columns: range
    stored: str | None


def workbook_table(source: Source, options: Options, expected: Expectation) -> Table:
    """The table on the named sheet, on the only sheet with one, or under the expected names."""
    sheet = options.sheet
    parts = _checked_parts(source) if source.content.startswith(ZIP) else []
    with _reworded_failures(source.name):
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        titles = [
            about.name
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
            and (about.visible == SheetVisibleEnum.Visible or sheet is not None)
        ]
        wanted = [one for one in titles if sheet is None or _key(one) == _key(sheet)]
        uncomputed = {one: _uncomputed_formulas(source, one) for one in wanted if WORKBOOK in parts}
        is_open = "content.xml" in parts
        sheets = {one: _rows(source, book, one, is_open, uncomputed.get(one, [])) for one in wanted}
    if sheet is not None and not sheets:
        raise ValueError(
            f"{source.name}: `sheet` names {quoted(sheet)}, but the sheets are {listed(titles)}"
        )
    title = _table_sheet(sheets, expected.names, source.name)
    origin = Origin(f"{source.name}, sheet {quoted(title)}", options)
    if len(book.sheet_names) > 1:
        origin.note(f"read the sheet {quoted(title)}")
    if n_uncomputed := len(uncomputed.get(title, [])):
        warn(  # At once, since the empty cells may be the cause of an error.
            f"{source.name}: no value is stored for {counted(n_uncomputed, 'formula')}, so "
            "those cells are read as empty; open the workbook in a spreadsheet program and save it"
        )
    return table_of([row for row in sheets[title] if row.line > options.skip], origin, expected)


def _key(title: str) -> str:
    return title.strip().casefold()


def _rows(
    source: Source, book: CalamineWorkbook, title: str, is_open: bool, uncomputed: list[Formula]
) -> list[Row]:
    """`is_open` tells whether the workbook is an OpenDocument file."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=not is_open)
    merged = _merged_ranges(source)[title] if is_open else sheet.merged_cell_ranges
    cell = _open_document_cell if is_open else cell_of
    grid = [list(map(cell, values)) for values in sheet.to_python()]
    top, left = sheet.start or (0, 0)
    for rows, columns, _ in uncomputed:
        for cells in grid[max(rows.start - top, 0) : max(rows.stop - top, 0)]:
            span = slice(max(columns.start - left, 0), max(columns.stop - left, 0))
            cells[span] = [""] * len(cells[span])
    # Cells that are merged downwards show one value beside several rows, but only the top has it.
    for (first, column), (last, _) in merged:
        if 0 <= first - top < len(grid) and 0 <= column - left < len(grid[0]):
            for cells in filter(any, grid[first - top + 1 : last - top + 1]):
                cells[column - left] = grid[first - top][column - left]
    # `strip` would turn a stored number into plain text.
    stripped = ([cell.strip() if type(cell) is str else cell for cell in cells] for cells in grid)
    return list(map(Row, count(top + 1), stripped, grid))


def _table_sheet(sheets: dict[str, list[Row]], names: set[str], file_name: str) -> str:
    def rank(title: str) -> tuple[int, bool, bool]:
        rows = sheets[title]
        is_grid = sum(row.n_filled > 1 for row in rows) > 1
        found = (len(names & set(map(name_key, row.cells))) for row in rows[:SEARCHED_ROWS])
        return max(found, default=0), is_grid, bool(rows)

    if not any(sheets.values()):
        raise NoRows(f"{file_name}: the {'sheet' if len(sheets) == 1 else 'workbook'} is empty")
    ranks = {title: rank(title) for title in sheets}
    best = [title for title in sheets if ranks[title] == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(
            f"{file_name}: the sheets {listed(best)} each hold a table; choose one with `sheet`"
        )
    return best[0]


@contextmanager
def _reworded_failures(file_name: str) -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise ValueError(f"{file_name}: the workbook needs a password; save it without") from None
    except BaseException as error:
        # A panic in Rust arrives as a class that is no `Exception`, and cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if is_panic or isinstance(error, CalamineError | OSError | ParseError | KeyError):
            raise ValueError(f"{file_name}: damaged, or not a workbook ({error})") from None
        raise


def _checked_parts(source: Source) -> list[str]:
    """The names of the files in a zipped workbook, of which none is damaged or too large."""
    with open_zip(source) as package:
        for part in package.infolist():
            # Reading to the end checks the checksum, and with it the size that the part declares.
            with package.open(part) as stream:
                _check_extent(stream, source.name)
        return package.namelist()


def _check_extent(part: IO[bytes], file_name: str) -> None:
    n_filled = height = 0
    last_column = unfinished = b""
    while chunk := part.read(CHUNK_BYTES):
        markup = unfinished + chunk
        end = markup.rfind(b">") + 1
        unfinished = markup[end:][-CHUNK_BYTES:]
        if cells := FILLED_CELL.findall(markup, 0, end):
            columns, rows = map(set, zip(*cells, strict=True))
            n_filled += len(cells)
            height = max(height, *map(int, rows))
            last_column = max(last_column, *columns, key=_column_number)
    if height * _column_number(last_column) > limits.max_sheet_cells(n_filled):
        raise ValueError(
            f"{file_name}: a sheet reaches column {last_column.decode()} and row {height:,}, "
            f"beyond the limit for its {n_filled:,} values; clear the far-off cells, or save as CSV"
        )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number


def _uncomputed_formulas(source: Source, title: str) -> list[Formula]:
    """The formulas that have no stored value, or only a 0 as a placeholder."""
    with open_zip(source) as package:
        book = ElementTree.fromstring(package.read(WORKBOOK))
        formulas = list(_formulas(package, _sheet_part(package, book, title)))
    # XlsxWriter asks for a calculation in every file, even if it is given the formulas' values.
    computed = {formula.columns for formula in formulas if formula.stored not in (None, "0")}
    is_pending = any(
        settings.get("fullCalcOnLoad") in ("1", "true") or settings.get("calcOnSave") == "0"
        for settings in book.iterfind("{*}calcPr")
    )
    return [
        formula
        for formula in formulas
        if formula.stored is None or (is_pending and formula.columns not in computed)
    ]


def _sheet_part(package: ZipFile, book: ElementTree.Element, title: str) -> str:
    sheet = {one.get("name"): one for one in book.iterfind(".//{*}sheet")}[title]
    key = {name.rpartition("}")[2]: value for name, value in sheet.items()}["id"]
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
    parts = {"/" + name.lower().replace("\\", "/"): name for name in package.namelist()}
    return parts[posixpath.normpath(posixpath.join("/xl", target)).lower()]


def _formulas(package: ZipFile, part: str) -> Iterator[Formula]:
    if not FORMULA_TAG.search(package.read(part)):  # Far quicker than parsing the sheet.
        return
    with package.open(part) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith("}row"):
                element.clear()
            elif element.tag.endswith("}c") and (formula := element.find("{*}f")) is not None:
                span = formula.get("ref") if formula.get("t") == "array" else element.get("r")
                stored = element.findtext("{*}v") or ("" if element.get("t") == "str" else None)
                yield Formula(*_rows_and_columns(span or ""), stored)


def _rows_and_columns(span: str) -> tuple[range, range]:
    """The rows and columns, from 0, of a span such as `B2` or `B2:C9`."""
    if not (corners := re.findall(r"([A-Za-z]+)(\d+)", span)):
        return range(0), range(0)
    (left, top), (right, bottom) = corners[0], corners[-1]
    columns = range(_column_number(left.encode()) - 1, _column_number(right.encode()))
    return range(int(top) - 1, int(bottom)), columns


def _merged_ranges(source: Source) -> dict[str, list[CellRange]]:
    """For each sheet's name, the cells that are merged downwards."""
    with open_zip(source) as package:
        markup = package.read("content.xml")
    ranges = defaultdict[str, list[CellRange]](list)
    if b"number-rows-spanned" not in markup:
        return ranges
    for sheet in ElementTree.fromstring(markup).iter(f"{_TABLE}table"):
        row = 0
        for cells in sheet.iter(f"{_TABLE}table-row"):
            column = 0
            for cell in (cell for cell in cells if cell.tag in _CELLS):
                if (height := _count(cell, "rows-spanned")) > 1:
                    merged = (row, column), (row + height - 1, column)
                    ranges[sheet.get(f"{_TABLE}name", "")].append(merged)
                column += _count(cell, "columns-repeated")
            row += _count(cells, "rows-repeated")
    return ranges


def _open_document_cell(value: object) -> str:
    """A duration that is no time of day arrives as its ISO 8601 text."""
    if not (isinstance(value, str) and (match := _DURATION.fullmatch(value))):
        return cell_of(value)
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    duration = timedelta(days, seconds, minutes=minutes, hours=hours)
    return cell_of(-duration if match[1] else duration)


def _count(element: ElementTree.Element, what: str) -> int:
    text = element.get(f"{_TABLE}number-{what}", "")
    return int(text) if text.isdecimal() else 1
