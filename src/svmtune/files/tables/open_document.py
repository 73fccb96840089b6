"""What calamine leaves out of an .ods workbook: merged cells, and durations of a day or more."""

import re
from collections import defaultdict
from datetime import timedelta
from xml.etree import ElementTree

from svmtune.files.source import ZIP, Source, open_zip

CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The first and the last cell, each as (row, column) from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")
_DURATION = re.compile(
    r"(-?)P(?:(\d{1,6})D)?T(?=\d)(?:(\d{1,9})H)?(?:(\d\d?)M)?(?:(\d\d?\.?\d*)S)?"
)


def is_open_document(source: Source) -> bool:
    if not source.head.startswith(ZIP):
        return False
    with open_zip(source) as package:
        return "content.xml" in package.namelist()


def merged_ranges(source: Source) -> dict[str, list[CellRange]]:
    """For each sheet's name, the cells that are merged downwards."""
    with open_zip(source) as package:
        markup = package.read("content.xml")
    ranges = defaultdict[str, list[CellRange]](list)
    if b"number-rows-spanned" not in markup:
        return ranges
    for sheet in ElementTree.fromstring(markup).iter(f"{_TABLE}table"):
        row = 0
        for cells in sheet.iter(f"{_TABLE}table-row"):
            column = 0
            for cell in (cell for cell in cells if cell.tag in _CELLS):
                if (height := _count(cell, "rows-spanned")) > 1:
                    merged = (row, column), (row + height - 1, column)
                    ranges[sheet.get(f"{_TABLE}name", "")].append(merged)
                column += _count(cell, "columns-repeated")
            row += _count(cells, "rows-repeated")
    return ranges


def with_duration_parsed(value: object) -> object:
    """A duration that is no time of day arrives as its ISO 8601 text."""
    if not (isinstance(value, str) and (match := _DURATION.fullmatch(value))):
        return value
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    duration = timedelta(days, seconds, minutes=minutes, hours=hours)
    return -duration if match[1] else duration


def _count(element: ElementTree.Element, what: str) -> int:
    text = element.get(f"{_TABLE}number-{what}", "")
    return int(text) if text.isdecimal() else 1
