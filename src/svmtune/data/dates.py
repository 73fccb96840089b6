"""Dates, with or without a time of day, as days since 1970."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import cast

import numpy as np

from svmtune.data.cells import CHOICES, is_missing_number, quoted
from svmtune.data.table import Column
from svmtune.runtime.arrays import Floats, deferred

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
