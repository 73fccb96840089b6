"""Reads a column's cells as numbers, with their units and decimal marks, or as dates."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from svmtune.data.cells import (
    FULL_WIDTH,
    Clock,
    StoredNumber,
    StoredValue,
    is_missing_number,
    is_number,
    quoted,
)
from svmtune.data.table import CHOICES, Column, Table
from svmtune.runtime.arrays import Floats

PERCENT, SECONDS = "%", "seconds"
TRUE_AND_FALSE = {"false": "0", "true": "1"}
YES_AND_NO = {"no": "0", "yes": "1", "n": "0", "y": "1"}
CLOCK = re.compile(r"(?=.)(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?)?")

PLAIN_SIGNS = FULL_WIDTH | str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}"
    "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}",
    "--'   ",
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
MAX_MARK_VOTES = MIN_BARE_NUMBERS = 5

DAY_FIRST, MONTH_FIRST = ORDERS = CHOICES["dates"]
EPOCH, DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
DATE_AND_TIME = re.compile(
    r"(?P<date>\d{1,4}([/-])\d\d?\2\d{1,4}|\d{4}\.\d\d?\.\d\d?"
    r"|(?P<dotted>\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d)"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"(?:(?:T|,? )"
    r"(?P<time>\d\d?:[\d:.]+ ?([ap]m)? ?(?P<zone>Z|UTC|[+-][\d:]+)?|(?P<hour>\d\d)))?",
    re.IGNORECASE | re.ASCII,
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?", re.ASCII)
CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
FORMATS = {
    DAY_FIRST: (*CLEAR_FORMATS, "%d %m %Y", "%d %m %y"),
    MONTH_FIRST: (*CLEAR_FORMATS, "%m %d %Y", "%m %d %y"),
}
UTC_NAME = re.compile(r"Z|(Etc/)?(UTC|GMT)|[+-][0:]+", re.IGNORECASE)
NO_ZONE = ""


class Quantity(NamedTuple):
    digits: str  # As `float` reads them. A percentage is a fraction, as a spreadsheet holds it.
    unit: str


def quantity(cell: str, mark: str | None = None) -> Quantity | None:
    """The number that a cell holds if `mark`, or else either mark, is the decimal mark."""
    if is_number(cell) and (mark != "," or "." not in cell or isinstance(cell, StoredNumber)):
        return Quantity(cell, "")
    if mark is None:
        return quantity(cell, ".") or quantity(cell, ",")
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
    return is_number(cell) or quantity(cell) is not None


def words_in(column: Column) -> list[str]:
    """The different cells that are neither numbers nor missing."""
    return [cell for cell in column.irregular if not (quantity(cell) or is_missing_number(cell))]


def count_numbers(column: Column) -> int:
    others = (cell for cell in column.irregular if not quantity(cell))
    return len(column.lines) - sum(column.counts[cell] for cell in others)


def usual_unit(column: Column) -> str:
    if column.values is not None:
        return SECONDS if column.kind == "seconds" else ""
    stored = (cell.value for cell in column.irregular if isinstance(cell, StoredValue))
    if any(isinstance(value, Clock) for value in stored):
        return SECONDS
    units = Counter({"": count_numbers(column)})
    for cell in column.irregular:
        if (found := quantity(cell)) and found.unit:
            units.update({found.unit: column.counts[cell], "": -column.counts[cell]})
    return units.most_common(1)[0][0]


def is_boolean(column: Column) -> bool:
    words = {cell.lower() for cell in column.irregular if not is_missing_number(cell)}
    return bool(words) and words <= TRUE_AND_FALSE.keys()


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
    elif quantity(cell):
        problem = f"is not a number if the decimal mark is {mark!r}; correct it, or see `decimal`"
        raise column.error(cell, problem)
    else:
        problem = "is not a number, in a column of numbers"
    if remedy is None or is_missing_number(cell):
        return "nan"
    raise column.error(cell, f"{problem}; {remedy}")


def floats_in(column: Column, mark: str, unit: str, remedy: str | None) -> Floats:
    """The column's numbers, with NaN where one is missing."""
    values = column.values
    if values is None or column.kind == "date" or unit == PERCENT:
        truths = TRUE_AND_FALSE if is_boolean(column) else {}
        if remedy and all(cell.lower() in YES_AND_NO for cell in column.present):
            truths = YES_AND_NO

        def number(cell: str) -> float:
            return float(truths.get(cell.lower()) or plain_number(column, cell, mark, unit, remedy))

        values = column.by_row(number)
    if (is_infinite := np.isinf(values)).any():
        raise column.error(is_infinite, "is too large for a 64-bit float")
    return values


@dataclass(frozen=True)
class DecimalMarks:
    """The decimal mark of each of a table's columns."""

    table: Table
    habitual: str | None = None  # The training file's mark, if it had the same separator.

    @cached_property
    def of_table(self) -> str | None:
        """The mark that is given, or that all the columns agree on which show one."""
        if given := self.table.origin.options.decimal:
            return given
        shown = {
            shown_mark(one)
            for one in self.table.columns
            if one.values is not None or 2 * count_numbers(one) > one.present.total()
        } - {None}
        return shown.pop() if len(shown) == 1 else None

    def of(self, column: Column) -> str:
        mark = column.origin.options.decimal or shown_mark(column)
        if mark or column.values is not None:
            return mark or "."
        if not (doubtful := [cell for cell in _marked_cells(column) if quantity(cell, ".")]):
            return "."
        if mark := self.of_table or self.habitual:
            return mark
        if column.origin.separator == ",":  # A file with decimal commas has another separator.
            return "."
        # The mark in 1,230 is for thousands if the column has 5 and 12, for it would write 1,23.
        n_bare = sum(cell.isdecimal() and len(cell) <= 3 for cell in column.counts)
        if n_bare >= MIN_BARE_NUMBERS and any(cell.endswith("0") for cell in doubtful):
            return "." if "," in doubtful[0] else ","
        raise column.error(
            doubtful[0],
            "may have decimals or thousands, and no other number in the table tells which; "
            "give the decimal mark with `decimal`",
        )


def _marked_cells(column: Column) -> Iterator[str]:
    marked = (cell for cell in column.counts if "." in cell or "," in cell)
    return (cell for cell in marked if not isinstance(cell, StoredNumber))


def shown_mark(column: Column) -> str | None:
    """The mark that most cells need, among those that only one mark makes a number of."""
    if column.values is not None:
        return column.mark
    readings = ([mark for mark in ".," if quantity(cell, mark)] for cell in _marked_cells(column))
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), MAX_MARK_VOTES))
    return votes.most_common(1)[0][0] if votes else None


def holds_dates(column: Column) -> bool:
    if column.values is not None:
        return column.kind == "date"
    n_dates = sum(column.counts[cell] for cell in column.irregular if _orders_that_fit(cell))
    return 2 * n_dates > column.present.total()


def date_order(column: Column) -> str | None:
    """The order that is given, or that the column's dates show."""
    fitting = map(_orders_that_fit, () if column.kind == "date" else column.irregular)
    return column.origin.options.dates or next((one[0] for one in fitting if len(one) == 1), None)


def days_since_1970(column: Column, order: str | None, remedy: str) -> Floats:
    """NaN for a missing date. A cell that is no date, or could be two, raises a `ValueError`."""

    def days(cell: str) -> float:
        readings = {_days(cell, each) for each in ([order] if order else ORDERS)}
        if len(readings) > 1:
            problem = "could have the day or the month first; say which with `dates`"
            raise column.error(cell, problem)
        if (found := readings.pop()) is None and not is_missing_number(cell):
            kind = f"{order} dates" if order else "dates"
            raise column.error(cell, f"is not a date, in a column of {kind}; {remedy}")
        return math.nan if found is None else found

    if column.kind == "date" and column.values is not None:
        return column.values
    return column.by_row(days)


def training_zone(column: Column, days: Floats) -> str | None:
    """What `check_zone` holds later dates to. None for UTC, plain days, or a mixed column."""
    if (zones := _zones_in(column)) == {NO_ZONE}:
        return NO_ZONE if (days > np.floor(days)).any() else None
    return None if NO_ZONE in zones else min(zones - {"UTC"}, default=None)


def check_zone(column: Column, trained: str) -> None:
    """Times with no zone count as UTC, so they cannot be compared with those of another zone."""
    zones = _zones_in(column)
    if trained == NO_ZONE and (others := zones - {NO_ZONE, "UTC"}):
        problem = f"the time zone {min(others)}, but the training data had none; remove it"
    elif trained != NO_ZONE and NO_ZONE in zones:
        problem = f"no time zone, but the training data had {trained}; give the times their zone"
    else:
        return
    raise column.origin.error(f"the column {quoted(column.name)} has {problem}")


def _zones_in(column: Column) -> set[str]:
    if column.kind == "date":
        zones = set() if column.is_empty else {column.zone}
    else:
        dates = filter(None, map(DATE_AND_TIME.fullmatch, column.irregular))
        zones = {parts["zone"] or NO_ZONE for parts in dates}
    return {"UTC" if UTC_NAME.fullmatch(zone) else zone for zone in zones}


def _orders_that_fit(cell: str) -> list[str]:
    parts = DATE_AND_TIME.fullmatch(cell)
    orders = () if parts is None else (DAY_FIRST,) if parts["dotted"] else ORDERS
    return [order for order in orders if _days(cell, order) is not None]


def _days(cell: str, order: str) -> float | None:
    """A time with no zone is taken as UTC."""
    if ISO_DATE.fullmatch(cell):  # Fifty times as fast, for the commonest form.
        with suppress(ValueError):
            return (datetime.fromisoformat(cell).replace(tzinfo=UTC) - EPOCH) / DAY
    if parts := DATE_AND_TIME.fullmatch(cell):
        fields = " ".join(re.findall(r"\w+", parts["date"]))
        for pattern in FORMATS[order]:
            with suppress(ValueError, OverflowError):
                moment = datetime.strptime(fields, pattern).replace(tzinfo=UTC)
                if time := f"{parts['hour']}:00" if parts["hour"] else parts["time"]:
                    from dateutil.parser import parse

                    moment = parse(time, default=moment)
                return (moment - EPOCH) / DAY
    return None
