"""Reads a column's cells as numbers or as dates."""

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
from typing import NamedTuple, cast

import numpy as np

from svmtune.data.cells import FULL_WIDTH, Clock, StoredNumber, is_missing_number, is_number, quoted
from svmtune.data.table import CHOICES, Column, Table
from svmtune.runtime.arrays import Floats, deferred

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


_dateutil = deferred("dateutil.parser")

DAY_FIRST, MONTH_FIRST = ORDERS = CHOICES["dates"]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

DATE_AND_TIME = re.compile(
    r"(?P<date>\d{1,4}([/-])\d\d?\2\d{1,4}|\d{4}\.\d\d?\.\d\d?"
    r"|(?P<dotted>\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d)"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"(?:(?:T|,? )"
    r"(?P<time>\d\d?:[\d:.]+ ?([ap]m)? ?(?P<zone>Z|UTC|[+-][\d:]+)?|(?P<hour>\d\d)))?",
    re.IGNORECASE | re.ASCII,
)
UTC_NAME = re.compile(r"Z|(Etc/)?(UTC|GMT)|[+-][0:]+", re.IGNORECASE)
NO_ZONE = ""
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_FEWEST_FOR_A_CYCLE = 100  # With fewer rows, the waves of an idle cycle cost too much.
_LEAST_SPAN = {"day": 1.5, "week": 21, "year": 550}  # In days.
CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
FORMATS = {
    DAY_FIRST: (*CLEAR_FORMATS, "%d %m %Y", "%d %m %y"),
    MONTH_FIRST: (*CLEAR_FORMATS, "%m %d %Y", "%m %d %y"),
}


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


def holds_dates(column: Column) -> bool:
    if column.values is not None:
        return column.kind == "date"
    n_dates = sum(column.counts[cell] for cell in column.irregular if _orders_that_fit(cell))
    return 2 * n_dates > column.present.total()


def cycles_in(days: Floats) -> tuple[str, ...]:
    """The cycles that these dates go round often enough, and at several places."""
    days = days[~np.isnan(days)]
    if len(days) < _FEWEST_FOR_A_CYCLE:
        return ()
    whole, span = np.floor(days), np.ptp(days)
    places = {
        "day": np.floor(days % 1 * 24 + 1e-6),
        "week": whole % 7,
        "year": whole % 365.2425 // 31,
    }
    # Monthly dates fall on every weekday, and yearly ones drift a little, but not by design.
    is_daily = np.diff(np.unique(whole)).min(initial=7) < 7
    return tuple(
        cycle
        for cycle, least in _LEAST_SPAN.items()
        if span >= least and len(np.unique(places[cycle])) > 2 and (cycle != "week" or is_daily)
    )


def date_order(column: Column) -> str | None:
    """The order that the column's dates show, if any does."""
    fitting = map(_orders_that_fit, () if column.kind == "date" else column.irregular)
    return next((orders[0] for orders in fitting if len(orders) == 1), None)


def days_since_1970(column: Column, order: str | None, remedy: str) -> Floats:
    """NaN for a missing date. A cell that is no date, or could be two, raises a `ValueError`."""

    def days(cell: str) -> float:
        readings = {_days(cell, each) for each in ([order] if order else ORDERS)}
        if len(readings) > 1:
            problem = "could have the day or the month first; say which with `dates`"
            raise ValueError(column.remark(cell, problem))
        if (found := readings.pop()) is None and not is_missing_number(cell):
            kind = f"{order} dates" if order else "dates"
            raise ValueError(column.remark(cell, f"is not a date, in a column of {kind}; {remedy}"))
        return math.nan if found is None else found

    return cast(Floats, column.values if column.kind == "date" else column.by_row(days))


def training_zone(column: Column, days: Floats) -> str | None:
    """What `check_zone` holds later dates to. None for UTC, plain days, or a mixed column."""
    zones = _zones_in(column)
    if zones == {NO_ZONE}:
        return NO_ZONE if (days % 1 > 0).any() else None
    return None if NO_ZONE in zones else min(zones - {"UTC"}, default=None)


def check_zone(column: Column, trained: str | None) -> None:
    """Times with no zone count as UTC, so they cannot be compared with those of another zone."""
    if trained is None:
        return
    zones = _zones_in(column)
    if trained == NO_ZONE and (others := zones - {NO_ZONE, "UTC"}):
        problem = f"the time zone {min(others)}, but the training data had none; remove it"
    elif trained != NO_ZONE and NO_ZONE in zones:
        problem = f"no time zone, but the training data had {trained}; give the times their zone"
    else:
        return
    raise ValueError(f"{column.origin.name}: the column {quoted(column.name)} has {problem}")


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
            return (datetime.fromisoformat(cell).replace(tzinfo=UTC) - EPOCH) / timedelta(days=1)
    if parts := DATE_AND_TIME.fullmatch(cell):
        fields = " ".join(re.findall(r"\w+", parts["date"]))
        for pattern in FORMATS[order]:
            with suppress(ValueError, OverflowError):
                moment = datetime.strptime(fields, pattern).replace(tzinfo=UTC)
                if time := f"{parts['hour']}:00" if parts["hour"] else parts["time"]:
                    moment = _dateutil.parse(time, default=moment)
                return (moment - EPOCH) / timedelta(days=1)
    return None
