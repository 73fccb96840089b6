"""Which of a table's first rows holds its names, and where its data begins."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median_high
from typing import NamedTuple, Self

import numpy as np

from svmtune.data.cells import (
    DASHES,
    Options,
    category_key,
    counted,
    is_missing,
    is_missing_number,
    name_key,
    quoted,
)
from svmtune.data.numbers import is_quantity, quantity, with_either_mark
from svmtune.data.table import Cells, Column, NoRows, Origin, Table
from svmtune.runtime.arrays import Floats

SEARCHED_ROWS = 100
SAMPLE_COLUMNS = 100
MIN_REPEATS = 10  # Of a column's usual value, for a value that occurs once to stand out.
MIN_AXIS = 8  # So many numbers are not in order by chance.


class Row(NamedTuple):
    line: int
    cells: list[str]  # Stripped.

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Expectation:
    """What the options and the training data say of the header."""

    names: set[str]  # As `name_key` gives them.
    is_certain: bool
    has_header: bool | None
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
        """How many of each the row has where the data has numbers."""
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
        return row.n_filled >= self.n_filled and not self.is_wordy(row) and not is_comment(row)


def is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "```")) or row.cells == ["#"]


def find_header(rows: list[Row], shape: Shape, expected: Expectation, origin: Origin) -> int | None:
    """The index of the row of names, or None if the table has none."""
    if expected.is_certain and not expected.has_header:
        return None
    head = rows[:SEARCHED_ROWS]
    first = next((index for index, row in enumerate(head) if shape.is_ordinary(row)), len(head) - 1)

    def n_names(index: int) -> int:
        return len(expected.names & set(map(name_key, rows[index].cells))) if expected.names else 0

    def promise(index: int) -> tuple[int, bool, int, bool]:
        row = rows[index]
        adjoins_data = rows[first].line - row.line == first - index
        return n_names(index), not is_comment(row), row.n_filled, adjoins_data

    searched = range(first + 1 if shape.numeric else len(head))
    wide = [index for index in searched if shape.is_wide(rows[index])]
    named = [index for index in wide if 2 * n_names(index) > len(expected.names)]
    wordy = [index for index in wide if shape.is_wordy(rows[index]) and not _is_aside(rows, index)]
    if named or wordy:
        return max(named or wordy, key=promise)
    top = next((index for index in wide if not is_comment(rows[index])), first)
    if expected.is_certain:
        return top if not rows[top].cells[0] or _is_axis(rows[top:]) else first
    if expected.has_header is None and _is_short_count(rows[top:], origin):
        return top
    if _is_axis(rows[top:]) and (expected.has_header is not False or not rows[top].cells[0]):
        return top
    if expected.has_header is False:
        return None
    return first if _is_header_like(rows[first:], shape, origin) else None


def _is_aside(rows: list[Row], index: int) -> bool:
    return is_comment(rows[index]) and len(rows[index].cells) != len(rows[-1].cells)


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
        raise ValueError(
            f"{origin.place(top.line)}: this row has numbers like the rows below, but words unlike "
            "them; say with `header` whether it holds the names of the columns"
        )
    return False


def _is_short_count(rows: list[Row], origin: Origin) -> bool:
    """Whether names such as 0, 1, 2 come first. If they could also be data, there is a warning."""
    (line, top), below = rows[0], rows[1:SEARCHED_ROWS]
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
        np.array([float(found.digits) for cell in row.cells if (found := with_either_mark(cell))])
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
    """The last may be a label."""
    steps = np.sign(np.diff(numbers[: max(len(numbers) - 1, MIN_AXIS)]))
    return bool(abs(steps.sum()) == len(steps))


def _cells_at(rows: list[Row], place: int) -> Iterator[str]:
    cells = (cell for row in rows for cell in row.cells[place : place + 1])
    return (cell for cell in cells if not is_missing_number(cell))


def _is_numeric(cells: list[str]) -> bool:
    return bool(cells) and 2 * sum(map(is_quantity, cells)) >= len(cells)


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
