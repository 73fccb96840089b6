"""A file's rows as a table: without titles, units, totals and footnotes, and all of one width."""

import math
import re
from functools import partial

from svmtune.data.cells import DASHES, Options, counted, is_missing, quoted
from svmtune.data.formats.header import Expectation, Row, Shape, find_header, is_comment
from svmtune.data.numbers import is_quantity, quantity
from svmtune.data.table import Cells, Column, NoRows, Origin, Table

SUMMARY_WORD = re.compile(r"(grand )?totals?|sum|summe|gesamt|mean|average|avg", re.IGNORECASE)
MAX_SUMMARY_ROWS = 3


def table_of(
    rows: list[Row],
    origin: Origin,
    options: Options,
    expected: Expectation,
    *,
    is_whole: bool = True,
) -> Table:
    """If these are only the first rows, the last of them are no footnotes or totals."""
    blanks = [row for row in rows if not row.n_filled]
    rows, remarks = _without_savetxt_mark([row for row in rows if row.n_filled]), origin.remarks
    if not rows:
        raise NoRows(f"{origin.name}: the table is empty")
    shape = Shape.of(rows)
    index = find_header(rows, shape, expected, origin)
    header = None if index is None else rows[index]

    def skip(row: Row, what: str) -> None:
        remarks.note(f"skipped {origin.line(row.line)}, {what}")
        start = quoted(next(filter(None, row.cells)))
        origin.warn(f"skipped the row that begins {start}, as {what}", row.line)

    if index is None:
        remarks.note("no header, so the columns go by number")
        body = [row for row in rows if not is_comment(row)] or rows
        while len(body) > 1 and _is_caption(body[0], shape):
            skip(body.pop(0), "a title")
    else:
        if index:
            remarks.note(f"skipped {counted(index, 'row')} above the header")
        body = [row for row in rows[index + 1 :] if not _is_interruption(row, rows[index])]
        if n_skipped := len(rows) - index - 1 - len(body):
            remarks.note(f"skipped {counted(n_skipped, 'row')} of comments or repeated names")
        if len(body) > 1 and _is_units(body[0], shape):
            skip(body.pop(0), "a row of units")
    while is_whole and len(body) > 1 and _is_caption(body[-1], shape):
        skip(body.pop(), "a footnote")
    for row in _summaries(body) if is_whole else ():
        body.remove(row)
        skip(row, "a total or average of the rows above")
    if not body:
        problem = f"{origin.place(rows[-1].line)}: the table has names, but no rows below"
        raise NoRows(problem, (header or rows[-1]).cells)

    names = [""] * len(body[0].cells) if header is None else _names(header, body, origin)
    origin.check_size(len(names), len(names) * len(body))
    grid = _rectangle(body, names, header, origin)
    if expected.keeps_blank_rows:
        among = range((header or body[0]).line, body[-1].line)
        blanks = [row for row in blanks if len(row.cells) >= min(len(names), 2)]
        grid |= {row.line: [""] * len(names) for row in blanks if row.line in among}
    lines = sorted(grid)
    by_column = zip(*map(grid.__getitem__, lines), strict=True)
    columns = [Column(origin, lines, partial(Cells.of, cells)) for cells in by_column]
    return Table.of(header and names, columns, options)


def _without_savetxt_mark(rows: list[Row]) -> list[Row]:
    """`numpy.savetxt` writes its header as a comment, right above rows of numbers and a label."""
    index = next((k for k, row in enumerate(rows) if row.cells[0][:2] not in ("#", "# ")), 0)
    if index and any(map(is_quantity, cells := rows[index].cells)):
        line, (mark, *others) = rows[index - 1]
        names = others if mark == "#" else [mark.removeprefix("# "), *others]
        are_numbers = all(is_quantity(cell) or is_missing(cell) for cell in cells[:-1])
        is_header = are_numbers and len(names) == len(cells) and not mark.startswith("# of ")
        if is_header and not is_quantity(names[-1]):
            rows[index - 1] = Row(line, [name.removesuffix(",") for name in names])
    return rows


def _is_interruption(row: Row, header: Row) -> bool:
    is_marked = row.cells[0].startswith(("#", "```"))
    if is_marked and (len(row.cells) != len(header.cells) or row.n_filled < 2 <= header.n_filled):
        return True
    return row.cells == header.cells and not all(map(is_quantity, filter(None, row.cells)))


def _is_caption(row: Row, shape: Shape) -> bool:
    """A lone piece of text, at the left of a table that is wider."""
    text = row.cells[0]
    if row.n_filled > 1 or shape.n_filled < 2 or not text or is_quantity(text):
        return False
    return len(row.cells) == 1 or " " in text or bool(SUMMARY_WORD.fullmatch(text))


def _is_units(row: Row, shape: Shape) -> bool:
    n_numbers, n_words = shape.numbers_and_words(row)
    is_all_dashes = all(DASHES.fullmatch(cell) for cell in row.cells if cell)
    return is_all_dashes or (n_numbers == 0 and n_words >= 2)


def _summaries(body: list[Row]) -> list[Row]:
    """The last rows, as far as they are called totals or averages and their numbers bear it out."""
    for start in range(max(2, len(body) - MAX_SUMMARY_ROWS), len(body)):
        if all(_sums_up(row, body[:start]) for row in body[start:]):
            return body[start:]
    return []


def _sums_up(row: Row, above: list[Row]) -> bool:
    if not SUMMARY_WORD.fullmatch(next(filter(None, row.cells)).rstrip(": ")):
        return False
    places = [place for place, cell in enumerate(row.cells) if is_quantity(cell)]
    agreeing = [place for place in places if any(_agrees(row, above, place, mark) for mark in ".,")]
    first_cells = {other.cells[0] for other in above}
    return 2 * len(agreeing) > len(places) and (not row.cells[0] or row.cells[0] not in first_cells)


def _agrees(row: Row, above: list[Row], place: int, mark: str) -> bool:
    cells = (cell for other in above for cell in other.cells[place : place + 1])
    numbers = [float(found.digits) for cell in cells if (found := quantity(cell, mark))]
    if not numbers or not (stated := quantity(row.cells[place], mark)):
        return False
    summaries = sum(numbers), sum(numbers) / len(numbers)
    return any(math.isclose(float(stated.digits), value, rel_tol=0.005) for value in summaries)


def _names(header: Row, body: list[Row], origin: Origin) -> list[str]:
    """The header's cells, and one more if the rows have names of their own, as R writes them."""
    is_one_short = all(len(row.cells) == len(header.cells) + 1 for row in body)
    if not (is_one_short and len(header.cells) > 1 and any(row.cells[-1] for row in body)):
        return header.cells
    if len({row.cells[0] for row in body}) < len(body):
        return header.cells
    problem = "the header is one name short, so the first column is taken for the names of the rows"
    origin.warn(problem, header.line)
    return ["", *header.cells]


def _rectangle(
    body: list[Row], names: list[str], header: Row | None, origin: Origin
) -> dict[int, list[str]]:
    """Each line's cells, at the header's width. Only empty fields past the names may come or go."""
    width = len(names)
    model = body[0].cells if header is None else names
    needed = max(place for place, cell in enumerate(model, 1) if cell)
    for row in body:
        if len(row.cells) < needed or any(row.cells[width:]):
            remedy = (
                f"put quotes around any value that holds {origin.separator!r}"
                if len(row.cells) > width
                else "the row may be cut off, or lack separators for its empty cells"
            )
            raise ValueError(
                f"{origin.place(row.line)}: {counted(len(row.cells), 'field')}, but line "
                f"{(header or body[0]).line} has {width}; {remedy} "
                "(or see `separator`, `skip` and `header`)"
            )
    padding = [""] * width
    return {
        line: cells if len(cells) == width else (cells + padding)[:width] for line, cells in body
    }
