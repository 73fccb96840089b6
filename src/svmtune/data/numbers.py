"""Reading a column's cells as numbers: decimal marks, and codes that stand for gaps."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from svmtune.data.cells import FULL_WIDTH, Clock, StoredNumber, is_missing_number, is_number
from svmtune.data.table import Column, Table
from svmtune.runtime.arrays import Floats

PERCENT = "%"
SECONDS = "seconds"
TRUTH_VALUES = {"false": "0", "true": "1"}
YES_AND_NO = {"no": "0", "yes": "1", "n": "0", "y": "1"}
CLOCK = re.compile(r"(?=.)(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?)?")

PLAIN_SIGNS = FULL_WIDTH | str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{NO-BREAK SPACE}": " ",
        "\N{NARROW NO-BREAK SPACE}": " ",
        "\N{THIN SPACE}": " ",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    }
)
CURRENCY = r"[A-Z]{0,2}[$£¥\u20a0-\u20bf]"
# A single letter straight after digits makes a code (3a), `st` an ordinal, and "1. Red" a list.
WORDED_UNIT = r"(?:(?<!\.) |(?=\D\D)(?!st|nd|rd|th))(?:°|[^\W\d_])(?:[^\W\d_]|/){0,9}"
QUANTITY = re.compile(
    rf"(?P<sign>[+-]?)(?P<before>{CURRENCY}|USD|EUR|GBP|CHF)? ?(?P<late_sign>-?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?)(?P<exponent>[eE][+-]?[0-9]{1,3})?"
    rf"(?P<after> ?%| ?°| ?{CURRENCY}|{WORDED_UNIT})?(?P<last_sign>-?)"
)
# Groups of three digits, or of two and then three as in India.
GROUPED = r"[1-9]\d{{0,2}}(?P<by>[{} '])(?:(?:\d{{3}}(?P=by))*|(?:\d\d(?P=by))*)\d{{3}}"
DIGITS = {
    mark: re.compile(rf"(?P<whole>\d*|{GROUPED.format(other)})(?:[{mark}](?P<fraction>\d*))?")
    for mark, other in (".,", ",.")
}

OTHER = {".": ",", ",": "."}
MAX_VOTES = 5
MIN_BARE_NUMBERS = 5

CODES = (-999999, 999999, -99999, 99999, -9999, 9999, -999.9, 999.9, -999, 999, -99.9, -99, 99, -9)
MIN_CODED_ROWS, MIN_OTHER_ROWS = 3, 10
MIN_PILE_SHARE = 0.05
# If many values lie just below 99, then 99 is a cap and not a code.
NEAR, MAX_NEAR_SHARE = 0.95, 0.01


class Quantity(NamedTuple):
    digits: str  # As `float` reads them. A percentage is a fraction, as a spreadsheet holds it.
    unit: str


def quantity(cell: str, mark: str) -> Quantity | None:
    """The number that a cell holds if `mark` is the decimal mark."""
    if is_number(cell) and (mark == "." or "." not in cell or isinstance(cell, StoredNumber)):
        return Quantity(cell, "")
    text = cell.translate(PLAIN_SIGNS)
    is_bracketed = text.startswith("(") and text.endswith(")")
    parts = QUANTITY.fullmatch(text[1:-1] if is_bracketed else text)
    digits = parts and DIGITS[mark].fullmatch(parts["digits"])
    if not parts or not digits or not (digits["whole"] or digits["fraction"]):
        return None
    sign = "-" * is_bracketed + parts["sign"] + parts["late_sign"] + parts["last_sign"]
    if len(sign) > 1:
        return None
    whole = re.sub(r"\D", "", digits["whole"])
    number = f"{sign}{whole}.{digits['fraction'] or ''}{parts['exponent'] or ''}"
    unit = (parts["before"] or "") + (parts["after"] or "").strip()
    return Quantity(str(Decimal(number).scaleb(-2)) if unit == PERCENT else number, unit)


def is_quantity(cell: str) -> bool:
    return with_either_mark(cell) is not None


def words_in(column: Column) -> list[str]:
    """The different cells that are neither numbers nor missing."""
    return [cell for cell in column.irregular if not (is_quantity(cell) or is_missing_number(cell))]


def count_numbers(column: Column) -> int:
    others = (cell for cell in column.irregular if not is_quantity(cell))
    return len(column.lines) - sum(column.counts[cell] for cell in others)


def usual_unit(column: Column) -> str:
    if column.values is not None:
        return SECONDS if column.kind == "seconds" else ""
    if any(isinstance(getattr(cell, "value", None), Clock) for cell in column.irregular):
        return SECONDS
    units = Counter({"": count_numbers(column)})
    for cell in column.irregular:
        if (found := with_either_mark(cell)) and found.unit:
            units[found.unit] += column.counts[cell]
            units[""] -= column.counts[cell]
    return units.most_common(1)[0][0]


def is_boolean(column: Column) -> bool:
    words = {cell.lower() for cell in column.irregular if not is_missing_number(cell)}
    return bool(words) and words <= TRUTH_VALUES.keys()


def plain_number(column: Column, cell: str, mark: str, unit: str, remedy: str | None) -> str:
    """The cell as `float` reads it. A stray word or unit is missing if there is no `remedy`."""
    if isinstance(cell, StoredNumber) or cell == "0":
        return cell
    if unit == SECONDS and (clock := CLOCK.fullmatch(cell)):
        return repr(float(np.dot(list(map(float, clock.groups("0"))), [86400, 3600, 60, 1])))
    if found := quantity(cell, mark):
        if found.unit == unit or (not found.unit and unit != PERCENT):
            return found.digits
        problem = f"is not in the column's unit ({unit or 'none'})"
    elif is_quantity(cell):
        problem = f"is not a number if the decimal mark is {mark!r}; correct it, or see `decimal`"
        raise ValueError(column.remark(cell, problem))
    else:
        problem = "is not a number, in a column of numbers"
    if remedy is None or is_missing_number(cell):
        return "nan"
    raise ValueError(column.remark(cell, f"{problem}; {remedy}"))


def floats_in(column: Column, mark: str, unit: str, remedy: str | None) -> Floats:
    """The column's numbers, with NaN where one is missing."""
    values = column.values
    if values is None or column.kind == "date" or unit == PERCENT:
        truths = TRUTH_VALUES if is_boolean(column) else {}
        if remedy and all(cell.lower() in YES_AND_NO for cell in column.present):
            truths = YES_AND_NO
        values = column.by_row(
            lambda cell: float(
                truths.get(cell.lower()) or plain_number(column, cell, mark, unit, remedy)
            )
        )
    if (is_infinite := np.isinf(values)).any():
        raise ValueError(column.remark_on_first(is_infinite, "is too large for a 64-bit float"))
    return values


def with_either_mark(cell: str) -> Quantity | None:
    return quantity(cell, ".") or quantity(cell, ",")


@dataclass(frozen=True)
class DecimalMarks:
    """The decimal mark of each of a table's columns."""

    table: Table
    habitual: str | None = None  # The training file's mark, if it had the same separator.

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
        if self.table.origin.separator == ",":  # A file with decimal commas has another separator.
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
    """Whether the mark in 1,230 is for thousands: a column that has 5 and 12 would write 1,23."""
    n_bare = sum(cell.isdecimal() and len(cell) <= 3 for cell in column.counts)
    return n_bare >= MIN_BARE_NUMBERS and any(cell.endswith("0") for cell in doubtful)


def missing_codes(values: Floats) -> tuple[float, ...]:
    """The codes that recur in a column, and stand apart from its other values."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    counts = {code: int((values == code).sum()) for code in CODES if low <= code <= high}
    recurring = [code for code, count in counts.items() if count >= MIN_CODED_ROWS]
    if not recurring:
        return ()
    others = values[~(np.isnan(values) | np.isin(values, recurring))]
    are_prices = (others % 10 == 9).all()  # As in 19, 49 and 99.
    if len(others) < MIN_OTHER_ROWS or others.min() == others.max() or are_prices:
        return ()
    return tuple(
        float(code) for code in recurring if _stands_apart(code, counts[code] / len(values), others)
    )


def _stands_apart(code: float, share: float, others: Floats) -> bool:
    """Whether it is further from the others than they spread, or piled up beyond their tail."""
    if max(code - others.max(), others.min() - code) > np.ptp(others):
        return True
    is_on_a_scale = len(np.unique(others)) >= MIN_OTHER_ROWS
    is_beyond = np.mean(others / code >= NEAR) < MAX_NEAR_SHARE
    return bool(share >= MIN_PILE_SHARE and is_on_a_scale and is_beyond)
