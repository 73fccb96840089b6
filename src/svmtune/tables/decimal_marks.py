"""Whether 1,234 is a little over one or over a thousand."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from svmtune.tables.cells import StoredNumber
from svmtune.tables.numbers import count_numbers, quantity
from svmtune.tables.table import Column, Table

OTHER = {".": ",", ",": "."}
MAX_VOTES = 5
MIN_BARE_NUMBERS = 5


@dataclass(frozen=True)
class DecimalMarks:
    """The decimal mark of each of a table's columns."""

    table: Table
    habitual: str | None = None  # That of the training file, if this one is saved the same way.

    @cached_property
    def of_table(self) -> str | None:
        """The mark that is given, or that all the columns agree on which show one."""
        if self.table.options.decimal:
            return self.table.options.decimal
        shown = {
            shown_mark(one)
            for one in self.table.columns
            if one.values is not None or 2 * count_numbers(one) > one.present.total()
        } - {None}
        return shown.pop() if len(shown) == 1 else None

    def of(self, column: Column) -> str:
        if (mark := self.table.options.decimal or shown_mark(column)) or column.values is not None:
            return mark or "."
        doubtful = [cell for cell in _marked_cells(column) if quantity(cell, ".")]
        if not doubtful:
            return "."
        if mark := self.of_table or self.habitual:
            return mark
        if self.table.origin.separator == ",":  # Where decimals take commas, fields do not.
            return "."
        if _is_grouping(doubtful, column):
            return OTHER["," if "," in doubtful[0] else "."]
        problem = (
            "may have decimals or thousands, and no other number in the table tells which; "
            "give the decimal mark with `decimal`"
        )
        raise ValueError(column.remark(doubtful[0], problem))


def _marked_cells(column: Column) -> Iterator[str]:
    marked = (cell for cell in column.counts if "." in cell or "," in cell)
    return (cell for cell in marked if not isinstance(cell, StoredNumber))


def shown_mark(column: Column) -> str | None:
    """The mark that most cells need, among those that only one mark makes a number of."""
    if column.values is not None:
        return column.mark
    readings = ([mark for mark in OTHER if quantity(cell, mark)] for cell in _marked_cells(column))
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), MAX_VOTES))
    return votes.most_common(1)[0][0] if votes else None


def _is_grouping(doubtful: list[str], column: Column) -> bool:
    """This column drops trailing zeros, so the comma in 1,230 marks thousands."""
    n_bare = sum(cell.isdecimal() and len(cell) <= 3 for cell in column.counts)
    return n_bare >= MIN_BARE_NUMBERS and any(cell.endswith("0") for cell in doubtful)
