"""Reads Weka's ARFF files, dense or sparse, and KEEL's dialect of them.

liac-arff parses the rows. It knows no dates, row weights or KEEL keywords, so `_PlainLines` takes
those out of each line before the library sees it.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime

import arff
import numpy as np

from svmtune.data import limits
from svmtune.data.cells import is_number, name_key, quoted
from svmtune.data.source import Text
from svmtune.data.table import Column, Kind, NoRows, Options, Origin, Table

_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.")
_DIRECTIVES = {
    "yy": "%y",
    "y+": "%Y",
    "MM?": "%m",
    "MMM": "%b",
    "M+": "%B",
    "d+": "%d",
    "D+": "%j",
    "E{1,3}": "%a",
    "E+": "%A",
    "H+": "%H",
    "h+": "%I",
    "a+": "%p",
    "m+": "%M",
    "s+": "%S",
    "SSS": "%f",
    "Z+|X+": "%z",
}
_YEARS_AHEAD = 20  # Java puts a year of two digits in the century that ends this far from now.

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_COMMENT = re.compile(rf"({_QUOTED})|(?:^|\s)%.*")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_KEYWORD = re.compile(r"(?i)@(relation|input|output)s?\b(.*)")
_NUMERIC = re.compile(r"(?i)(real|integer|numeric)\s*(\[.*\])?")
_NOMINAL_VALUE = re.compile(rf"\s*+(?:({_QUOTED})\s*|([^,]*))(?:,|$)")


class JavaDateFormat:
    """A pattern of Java's SimpleDateFormat, translated for `strptime`."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._parts = [self._translated(token) for token in _TOKEN.finditer(pattern)]

    def parse(self, text: str) -> datetime:
        # Without a year Java takes 1970, and Python 1900.
        year = "" if {"%y", "%Y"} & set(self._parts) else "1970 "
        try:
            moment = datetime.strptime(year + text, "%Y " * bool(year) + "".join(self._parts))
        except (ValueError, re.error):
            raise ValueError(
                f"{quoted(text)} is not a date in the declared format {quoted(self._pattern)}"
            ) from None
        if "%y" in self._parts and moment.year > date.today().year + _YEARS_AHEAD:
            return moment.replace(year=moment.year - 100)
        return moment

    def _translated(self, token: re.Match[str]) -> str:
        if not token[1]:
            text = token[0][1:-1] if token[0].startswith("'") else token[0]
            return (text.replace("''", "'") or "'").replace("%", "%%")
        for letters, directive in _DIRECTIVES.items():
            if re.fullmatch(letters, token[0]):
                return directive
        raise ValueError(
            f"{token[0]!r} in the date format {quoted(self._pattern)} is not supported; "
            "write the dates as yyyy-MM-dd'T'HH:mm:ss, or declare the attribute a string"
        )


class _PlainLines:
    """The file's lines in the form that liac-arff accepts, and what was taken out of them."""

    def __init__(self, text: Text) -> None:
        self.lines, self.number = text.content.decode().split("\n")[:-1], 0
        self.attributes: list[tuple[str, Kind]] = []
        self.date_formats: dict[int, JavaDateFormat] = {}  # By the attribute's place.
        self.weights: dict[int, float] = {}  # By line.
        self.listed: dict[str, list[str]] = {}  # KEEL's inputs and outputs.

    def __iter__(self) -> Iterator[str]:
        for line in self.lines:
            self.number += 1
            line = (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()
            if found := _ATTRIBUTE.fullmatch(line):
                line = f"@attribute a{self.number} {self._plain_type(found[2])}"
                kind: Kind = "category" if found[2].startswith("{") else "text"
                self.attributes.append((_unescaped(found[1]), kind))
            elif found := _KEYWORD.fullmatch(line):
                names = re.findall(rf"{_QUOTED}|[^\s,]+", found[2])
                self.listed[found[1].lower()] = list(map(_bare, names))
                line = "@relation table" if found[1].lower() == "relation" else ""
            elif line.endswith("}") and line.rfind("{") > 0:
                line = self._without_weight(line)
            yield line.replace("<null>", "?")

    def _plain_type(self, declared: str) -> str:
        if declared.lower() == "relational":
            raise ValueError("a relational attribute holds tables; flatten it in Weka")
        if declared.lower().startswith("date"):
            if pattern := _unescaped(declared[4:].strip()):  # The default is read as any date is.
                self.date_formats[len(self.attributes)] = JavaDateFormat(pattern)
            return "string"
        if declared.startswith("{"):
            return _quoted_list(declared)
        return "numeric" if _NUMERIC.fullmatch(declared) else declared

    def _without_weight(self, line: str) -> str:
        row, _, weight = line.removesuffix("}").rpartition("{")
        if not is_number(weight.strip()):
            return line
        if not 0 <= float(weight) < math.inf:
            raise ValueError(f"{{{weight}}} is not a weight, which is a number from 0 up")
        self.weights[self.number] = float(weight)
        return row.rstrip().removesuffix(",")


def arff_table(text: Text, options: Options, *, is_training: bool) -> Table:
    plain, origin, rows = _PlainLines(text), Origin(text.name, options, ","), {}
    try:
        for row in arff.loads(iter(plain), return_type=arff.DENSE_GEN)["data"]:
            for place, date_format in plain.date_formats.items():
                row[place] = row[place] and date_format.parse(row[place])
            rows[plain.number] = row
            if len(row) * len(rows) > limits.MAX_CELLS:
                break
    except arff.ArffException as error:
        # Its own text would be formatted with the faulty value in it, which may hold a `%`.
        reason = re.sub(r",? (at|in) line %d", "", error.message).replace("%%", "%")
        raise origin.error(f"not valid ARFF ({reason})", plain.number) from None
    except ValueError as error:
        raise origin.error(str(error), plain.number) from None
    origin.check_size(len(plain.attributes), len(plain.attributes) * len(rows))
    names, lines = [name for name, _ in plain.attributes], list(rows)
    if not rows:
        raise NoRows(origin.message("the table has names, but no rows below"), names)
    if is_training:
        origin = replace(origin, options=_with_keel_roles(options, names, plain.listed))
    columns = [
        replace(Column.of(values, origin), lines=lines, kind=kind)
        for (_, kind), *values in zip(plain.attributes, *rows.values(), strict=True)
    ]
    weights = np.array([plain.weights.get(line, 1.0) for line in lines]) if plain.weights else None
    return replace(Table.of(names, columns), weights=weights)


def _with_keel_roles(options: Options, names: list[str], listed: dict[str, list[str]]) -> Options:
    """The last output is the target. What no input lists is dropped, unless an option names it."""
    if options.target is None and listed.get("output"):
        options = replace(options, target=listed["output"][-1])
    if not (inputs := listed.get("input")):
        return options
    known = {name_key(name) for name in (*inputs, *(name for _, name in options.named_columns()))}
    features = enumerate(names[: -1 if options.target is None else None], 1)
    others = (name for number, name in features if known.isdisjoint([name_key(name), str(number)]))
    return replace(options, drop=(*options.drop, *others))


def _bare(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", _bare(text))


def _quoted_list(declared: str) -> str:
    """Every value in quotes, since the library takes exponential time to refuse a faulty list."""
    if not declared.endswith("}"):
        raise ValueError("the attribute's list of values does not end in '}'")
    values = [
        in_quotes or "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", bare.strip()))
        for in_quotes, bare in _NOMINAL_VALUE.findall(declared[1:-1])
        if in_quotes or bare
    ]
    if not values:
        raise ValueError("the attribute's list of values is empty; list them, or declare a string")
    return f"{{{','.join(values)}}}"
