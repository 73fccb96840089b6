"""Makes a table of the rows of a CSV file or a sheet.

It finds the header, leaves out titles, comments, units, totals and footnotes, and checks that the
other rows all have one width.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median_high
from typing import NamedTuple, Protocol, Self

import numpy as np

from svmtune.data.cells import (
    DASHES,
    category_key,
    counted,
    is_missing,
    is_missing_number,
    name_key,
    quoted,
)
from svmtune.data.table import Cells, Column, NoRows, Origin, Table
from svmtune.data.values import is_quantity, quantity
from svmtune.runtime.arrays import Floats

SUMMARY_WORD = re.compile(r"(grand )?totals?|sum|summe|gesamt|mean|average|avg", re.IGNORECASE)
MAX_SUMMARY_ROWS = 3
SEARCHED_ROWS = 100
SAMPLE_COLUMNS = 100
MIN_REPEATS = 10  # A lone value stands out if a column's others recur this often.
MIN_AXIS = 8  # So many numbers are not in order by chance.


class Row(NamedTuple):
    line: int
    cells: list[str]  # Stripped.
    written: list[str]  # With any spaces that are part of the cells, for `predict --keep`.

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Expectation:
    """What the options and the training data say of the header."""

    names: set[str]  # As `name_key` gives them.
    has_header: bool | None  # By the option `header`, or else as in the training file.
    keeps_blank_rows: bool
    """Whether a row of empty cells among the others needs its prediction too."""


@dataclass(frozen=True)
class Shape:
    """What an ordinary row of the data is like."""

    n_filled: int
    numeric: list[int]  # The columns that mostly hold numbers.

    @classmethod
    def of(cls, rows: list[Row]) -> Self:
        head = rows[: 2 * SEARCHED_ROWS]
        head = [row for row in head if row.n_filled > 1] or head
        sample = head[len(head) // 2 :]
        width = max(len(row.cells) for row in sample)
        # The last column is the usual place for the only word in a header of numbers.
        places = sorted({*range(min(width, SAMPLE_COLUMNS)), width - 1})
        numeric = [place for place in places if _is_numeric(list(_cells_at(sample, place)))]
        return cls(median_high(row.n_filled for row in sample), numeric)

    def numbers_and_words(self, row: Row) -> tuple[int, int]:
        """Count the row's numbers and words in the columns where the data has numbers."""
        cells = [cell for place in self.numeric for cell in _cells_at([row], place)]
        n_numbers = sum(map(is_quantity, cells))
        return n_numbers, len(cells) - n_numbers

    def is_wordy(self, row: Row) -> bool:
        n_numbers, n_words = self.numbers_and_words(row)
        return n_words > n_numbers

    def is_wide(self, row: Row) -> bool:
        is_index_and_one = len(row.cells) == 2 and not row.cells[0]  # As pandas heads them.
        return is_index_and_one or 2 * row.n_filled > self.n_filled

    def is_ordinary(self, row: Row) -> bool:
        return row.n_filled >= self.n_filled and not self.is_wordy(row) and not _is_comment(row)


class Rest(Protocol):
    """The rows of a long file that follow its first ones."""

    def set_aside(self, header: Row | None) -> list[Row]:
        """The last rows, and any that may not be data or may have the wrong width."""

    def joined(self, sample: Table) -> Table:
        """The table with all the rows that were not set aside."""


def table_of(
    rows: list[Row], origin: Origin, expected: Expectation, rest: Rest | None = None
) -> Table:
    blanks = [row for row in rows if not row.n_filled]
    if not (rows := _without_savetxt_mark([row for row in rows if row.n_filled])):
        raise NoRows(origin.message("the table is empty"))
    shape = Shape.of(rows)
    index = _find_header(rows, shape, expected, origin)
    header = None if index is None else rows[index]
    for row in rest.set_aside(header) if rest else ():
        (rows if row.n_filled else blanks).append(row)

    def skip(row: Row, what: str, *, may_be_data: bool = False) -> None:
        origin.note(f"skipped {origin.line(row.line)}, {what}")
        if may_be_data:
            origin.warn(f"skipped the row that begins {quoted(row.cells[0])}, as {what}", row.line)

    def table_from(body: list[Row]) -> Table:
        table = _rectangle(header, body, blanks if expected.keeps_blank_rows else [], origin)
        return rest.joined(table) if rest else table

    if index is None:
        origin.note("no header, so the columns go by number")
        body = [row for row in rows if not _is_comment(row)] or rows
        while len(body) > 1 and _is_caption(body[0], shape):
            skip(body.pop(0), "a title", may_be_data=True)
    else:
        if index:
            origin.note(f"skipped {counted(index, 'row')} above the header")
        body = [row for row in rows[index + 1 :] if not _is_interruption(row, rows[index])]
        if n_skipped := len(rows) - index - 1 - len(body):
            origin.note(f"skipped {counted(n_skipped, 'row')} of comments or repeated names")
        if len(body) > 1 and _is_units(body[0], shape):
            skip(body.pop(0), "a row of units")
    while len(body) > 1 and _is_caption(body[-1], shape):
        skip(body.pop(), "a footnote", may_be_data=True)
    if not body:
        problem = origin.message("the table has names, but no rows below", rows[-1].line)
        raise NoRows(problem, (header or rows[-1]).cells)

    for start in range(max(2, len(body) - MAX_SUMMARY_ROWS), len(body)):
        if all(map(_is_called_total, totals := body[start:])):
            table = table_from(body[:start])
            if all(_sums_up(row, table) for row in totals):
                for row in totals:
                    skip(row, "a total or average of the rows above")
                return table
    return table_from(body)


def _without_savetxt_mark(rows: list[Row]) -> list[Row]:
    """Uncomment the header that `numpy.savetxt` writes above rows of numbers and a label."""
    index = next((k for k, row in enumerate(rows) if row.cells[0][:2] not in ("#", "# ")), 0)
    if index and any(map(is_quantity, cells := rows[index].cells)):
        mark, *others = rows[index - 1].cells
        names = others if mark == "#" else [mark.removeprefix("# "), *others]
        are_numbers = all(is_quantity(cell) or is_missing(cell) for cell in cells[:-1])
        is_header = are_numbers and len(names) == len(cells) and not mark.startswith("# of ")
        if is_header and not is_quantity(names[-1]):
            names = [name.removesuffix(",") for name in names]
            rows[index - 1] = rows[index - 1]._replace(cells=names)
    return rows


def _is_interruption(row: Row, header: Row) -> bool:
    """Whether a row below the header is a comment, or the header again."""
    is_marked = row.cells[0].startswith(("#", "```"))
    if is_marked and (len(row.cells) != len(header.cells) or row.n_filled < 2 <= header.n_filled):
        return True
    return row.cells == header.cells and not all(map(is_quantity, filter(None, row.cells)))


def _is_caption(row: Row, shape: Shape) -> bool:
    """Whether the row is a title or a footnote: text in only the first of several columns."""
    text = row.cells[0]
    if row.n_filled > 1 or shape.n_filled < 2 or not text or is_quantity(text):
        return False
    return len(row.cells) == 1 or " " in text or bool(SUMMARY_WORD.fullmatch(text))


def _is_units(row: Row, shape: Shape) -> bool:
    n_numbers, n_words = shape.numbers_and_words(row)
    is_all_dashes = all(DASHES.fullmatch(cell) for cell in row.cells if cell)
    return is_all_dashes or (n_numbers == 0 and n_words >= 2)


def _is_called_total(row: Row) -> bool:
    return bool(SUMMARY_WORD.fullmatch(next(filter(None, row.cells)).rstrip(": ")))


def _sums_up(row: Row, above: Table) -> bool:
    """Whether most of the row's numbers are their columns' sums or means."""
    first = above.columns[0]
    if row.cells[0] and first.values is None and row.cells[0] in first.counts:
        return False  # It is a category, such as the grade "average".
    pairs = [pair for pair in zip(row.cells, above.columns, strict=False) if is_quantity(pair[0])]
    n_agreeing = sum(any(_agrees(cell, column, mark) for mark in ".,") for cell, column in pairs)
    return 2 * n_agreeing > len(pairs)


def _agrees(total: str, column: Column, mark: str) -> bool:
    def number(cell: str) -> float:
        return float(found.digits) if (found := quantity(cell, mark)) else math.nan

    values = column.by_row(number) if column.values is None else column.values
    known = values[~np.isnan(values)]
    with np.errstate(all="ignore"):
        summaries = (known.sum(), known.mean()) if len(known) else ()
    return any(math.isclose(number(total), value, rel_tol=0.005) for value in summaries)


def _names(header: Row, body: list[Row], origin: Origin) -> list[str]:
    """The header's cells, and one more if the rows have names of their own, as R writes them."""
    is_one_short = all(len(row.cells) == len(header.cells) + 1 > 2 for row in body)
    are_different = len({row.cells[0] for row in body}) == len(body)
    if not (is_one_short and are_different and any(row.cells[-1] for row in body)):
        return header.cells
    origin.note("the header is one name short, so the first column holds the names of the rows")
    return ["", *header.cells]


def _rectangle(header: Row | None, body: list[Row], blanks: list[Row], origin: Origin) -> Table:
    """The table of these rows. They may differ in width only by empty cells past the last name."""
    names = [""] * len(body[0].cells) if header is None else _names(header, body, origin)
    width = len(names)
    origin.check_size(width, width * len(body))
    model = body[0].cells if header is None else names
    needed = max(place for place, cell in enumerate(model, 1) if cell)
    for row in body:
        if len(row.cells) < needed or any(row.cells[width:]):
            remedy = (
                f"put quotes around any value that holds {origin.separator!r}"
                if len(row.cells) > width
                else "the row may be cut off, or lack separators for its empty cells"
            )
            raise origin.error(
                f"{counted(len(row.cells), 'field')}, but line {(header or body[0]).line} has "
                f"{width}; {remedy} (or see `separator`, `skip` and `header`)",
                row.line,
            )
    among = range((header or body[0]).line, body[-1].line)
    blanks = [row for row in blanks if row.line in among and len(row.cells) >= min(width, 2)]
    lines, _, grid = zip(*sorted(body + blanks), strict=True)
    padded = (cells if len(cells) == width else (cells + [""] * width)[:width] for cells in grid)
    by_column = zip(*padded, strict=True)
    columns = [Column(origin, lines, partial(Cells.of, cells)) for cells in by_column]
    return Table.of(header and names, columns)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "```")) or row.cells == ["#"]


def _find_header(
    rows: list[Row], shape: Shape, expected: Expectation, origin: Origin
) -> int | None:
    """The index of the row of names, or None if the table has none."""
    if origin.options.header is False:
        return None
    head = rows[:SEARCHED_ROWS]
    first = next((index for index, row in enumerate(head) if shape.is_ordinary(row)), len(head) - 1)

    def n_names(index: int) -> int:
        return len(expected.names & set(map(name_key, rows[index].cells))) if expected.names else 0

    def rank(index: int) -> tuple[int, bool, int, bool]:
        row = rows[index]
        adjoins_data = rows[first].line - row.line == first - index
        return n_names(index), not _is_comment(row), row.n_filled, adjoins_data

    searched = range(first + 1 if shape.numeric else len(head))
    wide = [index for index in searched if shape.is_wide(rows[index])]
    named = [index for index in wide if 2 * n_names(index) > len(expected.names)]
    wordy = [
        index
        for index in wide
        if shape.is_wordy(rows[index]) and not _is_stray_comment(rows, index)
    ]
    if named or wordy:
        return max(named or wordy, key=rank)
    top = next((index for index in wide if not _is_comment(rows[index])), first)
    if origin.options.header:
        return top if not rows[top].cells[0] or _is_axis(rows[top:]) else first
    if expected.has_header is None and _is_short_count(rows[top:], origin):
        return top
    if _is_axis(rows[top:]) and (expected.has_header is not False or not rows[top].cells[0]):
        return top
    if expected.has_header is False:
        return None
    return first if _is_header_like(rows[first:], shape, origin) else None


def _is_stray_comment(rows: list[Row], index: int) -> bool:
    return _is_comment(rows[index]) and len(rows[index].cells) != len(rows[-1].cells)


def _is_header_like(rows: list[Row], shape: Shape, origin: Origin) -> bool:
    """Judge a first row that has no more words than numbers where the data has numbers."""
    top, below = rows[0], rows[1:]
    places = range(min(len(top.cells), SAMPLE_COLUMNS))
    texts = {
        place: list(map(category_key, _cells_at(below, place)))
        for place in places
        if place not in shape.numeric
    }
    recurs = {place: category_key(top.cells[place]) in keys for place, keys in texts.items()}
    if not shape.numeric:
        return 2 * sum(recurs.values()) <= len(recurs) and len(set(top.cells)) == len(top.cells)
    repetitive = [
        place
        for place, keys in texts.items()
        if keys
        and len(keys) >= MIN_REPEATS * len(set(keys))
        and not is_missing_number(top.cells[place])
    ]
    stands_out = bool(repetitive) and not any(recurs[place] for place in repetitive)
    if stands_out or shape.numbers_and_words(top)[1]:
        problem = "this row has numbers like the rows below, but words unlike them"
        remedy = "say with `header` whether it holds the names of the columns"
        raise origin.error(f"{problem}; {remedy}", top.line)
    return False


def _is_short_count(rows: list[Row], origin: Origin) -> bool:
    """Whether names such as 0, 1, 2 come first. If they could also be data, there is a warning."""
    (line, top, _), below = rows[0], rows[1:SEARCHED_ROWS]
    count = [cell for cell in top if is_quantity(cell)]
    is_count = any(count == [str(start + k) for k in range(len(count))] for start in (0, 1))
    if not (top[0] and is_count and 2 <= len(count) < MIN_AXIS and len(below) >= 2):
        return False
    whole = [_share_without_decimals(below, place) for place in range(len(top))]
    if count == top and not any(whole):
        return True
    are_fractions = not any(cell.lstrip("-").isdecimal() for cell in _cells_at(below, 0))
    is_no_label = category_key(top[-1]) not in map(category_key, _cells_at(below, len(top) - 1))
    if _is_axis(rows):
        is_doubtful = not (are_fractions or (is_no_label and not is_quantity(top[-1])))
    else:
        is_doubtful = len(below) >= MIN_AXIS and (
            (are_fractions and is_no_label) or (count == top and max(whole) < 0.5)
        )
    if is_doubtful:
        problem = "taken for names, since it counts the columns"
        origin.warn(f"{problem}; if it is a row of data, say so with `header`", line)
    return is_doubtful


def _share_without_decimals(rows: list[Row], place: int) -> float:
    cells = list(_cells_at(rows, place))
    n_whole = sum(cell.lstrip("+-").isdecimal() or not is_quantity(cell) for cell in cells)
    return n_whole / max(len(cells), 1)


def _is_axis(rows: list[Row]) -> bool:
    """Whether the first row numbers the columns, as pandas does, or gives a spectrum's axis."""
    top, *below = (
        np.array([float(found.digits) for cell in row.cells if (found := quantity(cell))])
        for row in rows[: MIN_AXIS + 1]
    )
    heads_an_index = not rows[0].cells[0] and all(row.cells[0] for row in rows[1:])
    if len(top) < (2 if heads_an_index else 3) or not _is_in_order(top):
        return False
    if [cell for cell in rows[0].cells if is_quantity(cell)] == list(map(str, range(len(top)))):
        return True
    if not below or 2 * sum(map(_is_in_order, below)) > len(below):
        return False
    largest = max(np.abs(row[heads_an_index:]).max(initial=0) for row in below)
    return len(top) >= MIN_AXIS or bool(top.min() > 10 * largest)


def _is_in_order(numbers: Floats) -> bool:
    """Whether the numbers rise or fall throughout, but for the last, which may be a label."""
    steps = np.sign(np.diff(numbers[: max(len(numbers) - 1, MIN_AXIS)]))
    return bool(abs(steps.sum()) == len(steps))


def _cells_at(rows: list[Row], place: int) -> Iterator[str]:
    cells = (cell for row in rows for cell in row.cells[place : place + 1])
    return (cell for cell in cells if not is_missing_number(cell))


def _is_numeric(cells: list[str]) -> bool:
    return bool(cells) and 2 * sum(map(is_quantity, cells)) >= len(cells)
