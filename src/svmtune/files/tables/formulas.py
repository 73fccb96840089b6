"""The cells of an .xlsx sheet whose formulas were written by a program that computes none."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from svmtune.files.source import Source, open_zip
from svmtune.files.tables.workbook_limits import column_number

WORKBOOK = "xl/workbook.xml"
FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")


class Formula(NamedTuple):
    rows: range  # From 0. An array formula fills several cells.
    columns: range
    stored: str | None


def uncomputed_formulas(source: Source, title: str) -> list[Formula]:
    """Those with no stored value, and those whose stored 0 only holds the place of one."""
    with open_zip(source) as package:
        if WORKBOOK not in package.namelist():
            return []
        book = ElementTree.fromstring(package.read(WORKBOOK))
        formulas = list(_formulas(package, _sheet_part(package, book, title)))
    # XlsxWriter asks for a calculation in every file, even if it is given the formulas' values.
    computed = {formula.columns for formula in formulas if formula.stored not in (None, "0")}
    is_pending = any(
        settings.get("fullCalcOnLoad") in ("1", "true") or settings.get("calcOnSave") == "0"
        for settings in book.iterfind("{*}calcPr")
    )
    return [
        formula
        for formula in formulas
        if formula.stored is None or (is_pending and formula.columns not in computed)
    ]


def _sheet_part(package: ZipFile, book: ElementTree.Element, title: str) -> str:
    sheet = {one.get("name"): one for one in book.iterfind(".//{*}sheet")}[title]
    key = {name.rpartition("}")[2]: value for name, value in sheet.items()}["id"]
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
    parts = {"/" + name.lower().replace("\\", "/"): name for name in package.namelist()}
    return parts[posixpath.normpath(posixpath.join("/xl", target)).lower()]


def _formulas(package: ZipFile, part: str) -> Iterator[Formula]:
    if not FORMULA_TAG.search(package.read(part)):  # Far quicker than parsing the sheet.
        return
    with package.open(part) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith("}row"):
                element.clear()
            elif element.tag.endswith("}c") and (formula := element.find("{*}f")) is not None:
                span = formula.get("ref") if formula.get("t") == "array" else element.get("r")
                stored = element.findtext("{*}v") or ("" if element.get("t") == "str" else None)
                yield Formula(*_rows_and_columns(span or ""), stored)


def _rows_and_columns(span: str) -> tuple[range, range]:
    """Of `B2` or `B2:C9`."""
    if not (corners := re.findall(r"([A-Za-z]+)(\d+)", span)):
        return range(0), range(0)
    (left, top), (right, bottom) = corners[0], corners[-1]
    columns = range(column_number(left.encode()) - 1, column_number(right.encode()))
    return range(int(top) - 1, int(bottom)), columns
