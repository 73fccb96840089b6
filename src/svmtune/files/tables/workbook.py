"""The rows of the sheet that holds a workbook's table."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from svmtune.diagnostics import warn
from svmtune.files.source import Source
from svmtune.files.tables import open_document
from svmtune.files.tables.formulas import Formula, uncomputed_formulas
from svmtune.files.tables.header import SEARCHED_ROWS, Row
from svmtune.files.tables.workbook_limits import check_package
from svmtune.tables.cells import cell_of, name_key
from svmtune.tables.remarks import counted, listed, quoted
from svmtune.tables.table import NoRows, Origin

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook


def workbook_rows(source: Source, sheet: str | None, names: set[str]) -> tuple[Origin, list[Row]]:
    """The named sheet's rows, or those of the only sheet with a table, or with the `names`."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if is_package := source.content.startswith(b"PK"):
        check_package(source)
    with _reworded_failures(source.name):
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        titles = [
            about.name
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
            and (about.visible == SheetVisibleEnum.Visible or sheet is not None)
        ]
        wanted = [title for title in titles if sheet is None or _is_called(title, sheet)]
        uncomputed = {one: uncomputed_formulas(source, one) if is_package else [] for one in wanted}
        sheets = {title: _rows(source, book, title, uncomputed[title]) for title in wanted}
    if sheet is not None and not sheets:
        raise ValueError(
            f"{source.name}: `sheet` names {quoted(sheet)}, but the sheets are {listed(titles)}"
        )
    title = _table_sheet(sheets, names, source.name)
    origin = Origin(f"{source.name}, sheet {quoted(title)}")
    if len(book.sheet_names) > 1:
        origin.remarks.note(f"read the sheet {quoted(title)}")
    if n_uncomputed := len(uncomputed[title]):
        warn(  # At once, since the empty cells may be the cause of an error.
            f"{source.name}: no value is stored for {counted(n_uncomputed, 'formula')}, so "
            "those cells are read as empty; open the workbook in a spreadsheet program and save it"
        )
    return origin, sheets[title]


def _is_called(title: str, sheet: str) -> bool:
    return title.strip().casefold() == sheet.strip().casefold()


def _rows(
    source: Source, book: "CalamineWorkbook", title: str, uncomputed: list[Formula]
) -> list[Row]:
    if open_document.is_open_document(source):
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        merged, parsed = (
            open_document.merged_ranges(source)[title],
            open_document.with_duration_parsed,
        )
        grid = [[cell_of(parsed(value)) for value in values] for values in sheet.to_python()]
    else:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
        grid = [list(map(cell_of, values)) for values in sheet.to_python()]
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
    return [Row(line, cells) for line, cells in enumerate(grid, top + 1)]


def _table_sheet(sheets: dict[str, list[Row]], names: set[str], file_name: str) -> str:
    def promise(title: str) -> tuple[int, bool, bool]:
        rows = sheets[title]
        is_grid = sum(row.n_filled > 1 for row in rows) > 1
        found = (len(names & set(map(name_key, row.cells))) for row in rows[:SEARCHED_ROWS])
        return max(found, default=0), is_grid, bool(rows)

    if not any(sheets.values()):
        raise NoRows(f"{file_name}: the {'sheet' if len(sheets) == 1 else 'workbook'} is empty")
    promises = {title: promise(title) for title in sheets}
    best = [title for title in sheets if promises[title] == max(promises.values())]
    if len(best) > 1:
        raise ValueError(
            f"{file_name}: the sheets {listed(best)} each hold a table; choose one with `sheet`"
        )
    return best[0]


@contextmanager
def _reworded_failures(file_name: str) -> Iterator[None]:
    from python_calamine import CalamineError, PasswordError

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
