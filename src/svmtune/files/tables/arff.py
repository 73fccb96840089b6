"""Weka's ARFF files, dense or sparse, and KEEL's dialect of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import arff

from svmtune import limits
from svmtune.files.text import Text
from svmtune.tables.cells import cell_of, name_key
from svmtune.tables.options import Options
from svmtune.tables.remarks import listed
from svmtune.tables.table import Cells, Column, Kind, NoRows, Origin, Table

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_COMMENT = re.compile(rf"({_QUOTED})|(?:^|\s)%.*")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_KEYWORD = re.compile(r"(?i)@(relation|input|output)s?\b(.*)")
_NUMERIC = re.compile(r"(?i)(real|integer|numeric)\s*(\[.*\])?")
_ROW_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")
_JAVA_DATE_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    "'T'": "T",
}


class _PlainLines:
    """The file's lines in the words that the library knows, and what those leave out."""

    def __init__(self, text: Text) -> None:
        self.lines, self.number = text.content.decode().split("\n")[:-1], 0
        self.attributes: list[tuple[str, str]] = []  # Each one's name and type, as written.
        self.listed: dict[str, list[str]] = {}  # KEEL's inputs and outputs.

    def __iter__(self) -> Iterator[str]:
        for line in self.lines:
            self.number += 1
            line = (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()
            if found := _ATTRIBUTE.fullmatch(line):
                name, kind = re.sub(r"\\(.)", r"\1", _bare(found[1])), found[2]
                self.attributes.append((name, kind))
                if kind.lower() == "relational":
                    raise ValueError("a relational attribute holds tables; flatten it in Weka")
                kind = "numeric" if _NUMERIC.fullmatch(kind) else kind
                line = f"@attribute a{self.number} {'string' if _is_date(kind) else kind}"
            elif found := _KEYWORD.fullmatch(line):
                names = re.findall(rf"{_QUOTED}|[^\s,]+", found[2])
                self.listed[found[1].lower()] = list(map(_bare, names))
                line = "@relation table" if found[1].lower() == "relation" else ""
            elif line.endswith("}") and _ROW_WEIGHT.search(line):
                raise ValueError("the row has a weight in braces; make it a column, for `weights`")
            yield line.replace("<null>", "?")


def arff_table(text: Text, options: Options, *, is_training: bool) -> Table:
    plain, origin, rows = _PlainLines(text), Origin(text.name, ","), {}
    try:
        for row in arff.loads(iter(plain), return_type=arff.DENSE_GEN)["data"]:
            rows[plain.number] = row
            if len(row) * len(rows) > limits.MAX_CELLS:
                break
    except arff.ArffException as error:
        # Its own text would be formatted with the faulty value in it, which may hold a `%`.
        reason = re.sub(r",? (at|in) line %d", "", error.message).replace("%%", "%")
        raise ValueError(f"{origin.place(plain.number)}: not valid ARFF ({reason})") from None
    except ValueError as error:
        raise ValueError(f"{origin.place(plain.number)}: {error}") from None
    origin.check_size(len(plain.attributes), len(plain.attributes) * len(rows))
    if not rows:
        header = [name for name, _ in plain.attributes]
        raise NoRows(f"{text.name}: the table has names, but no rows below", header)

    columns, lines = [], list(rows)
    for (_, declared), values in zip(
        plain.attributes, zip(*rows.values(), strict=True), strict=True
    ):
        kind: Kind = "category" if declared.startswith("{") else "text"
        cells = map(cell_of, _dates(values, declared) if _is_date(declared) else values)
        columns.append(Column(origin, lines, partial(Cells.of, list(cells)), kind))
    inputs, outputs = plain.listed.get("input"), plain.listed.get("output")
    if is_training and outputs and options.target is None:
        options = replace(options, target=outputs[-1])
    table = Table.of([name for name, _ in plain.attributes], columns, options)
    if is_training and inputs:
        known, target = set(map(name_key, inputs)), table.named_in("target")
        features = [one for one in table.candidates if one is not target][: None if target else -1]
        if others := [one.name for one in features if name_key(one.name) not in known]:
            origin.warn(f"@inputs lacks {listed(others)}; name in `drop` what is no feature")
    return table


def _bare(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _is_date(kind: str) -> bool:
    return kind.lower().startswith("date")


def _dates(values: tuple[Any, ...], kind: str) -> list[Any]:
    """In the format that the file declares. Those in any other are judged as text is."""
    fields = "|".join(_JAVA_DATE_FIELDS)
    pattern = re.sub(fields, lambda field: _JAVA_DATE_FIELDS[field[0]], _bare(kind[4:].strip()))
    with suppress(ValueError, re.error):
        return [value and datetime.strptime(value, pattern) for value in values]
    return list(values)
