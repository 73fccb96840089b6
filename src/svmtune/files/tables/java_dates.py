"""Dates in a pattern of Java's SimpleDateFormat, which is how an ARFF file declares them."""

import re
from datetime import date, datetime

from svmtune.tables.remarks import quoted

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


class JavaDateFormat:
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
