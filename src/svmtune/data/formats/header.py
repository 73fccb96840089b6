"""Which of a table's first rows holds its names, and where its data begins."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_high
from typing import NamedTuple, Self

import numpy as np

from svmtune.data.cells import category_key, is_missing_number, name_key
from svmtune.data.numbers import is_quantity, with_either_mark
from svmtune.data.table import Origin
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
