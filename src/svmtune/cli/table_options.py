"""The options that say how to read a table, and their form for `read_data`."""

import csv
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from svmtune.cli.options import COLUMNS, FILE_FORMAT, under

_column, _format = under(COLUMNS), under(FILE_FORMAT)

Target = Annotated[
    str | None, _column("COLUMN", "The labels: a name, or a number from 1.  [default: the last]")
]
Drop = Annotated[list[str] | None, _column("COLUMNS", "Leave these out: names, with commas.")]
Numeric = Annotated[
    list[str] | None, _column("COLUMNS", "Read these as numbers, and any word there as missing.")
]


@dataclass(frozen=True)
class Columns:
    """Of a training table."""

    target: Target = None
    drop: Drop = None
    categorical: Annotated[
        list[str] | None, _column("COLUMNS", "Read these as categories, even if they are numbers.")
    ] = None
    numeric: Numeric = None
    verbatim: Annotated[
        list[str] | None, _column("COLUMNS", "In these, every spelling is a different category.")
    ] = None
    groups: Annotated[
        str | None, _column("COLUMN", "Rows with the same value here stay in one fold.")
    ] = None
    weights: Annotated[str | None, _column("COLUMN", "How much each row counts.")] = None

    def for_reading(self) -> dict[str, Any]:
        return {
            option: names_in(value) if isinstance(value, list | tuple) else value
            for option, value in asdict(self).items()
            if value is not None
        }


@dataclass(frozen=True)
class FileFormat:
    """What a file may leave open."""

    sheet: Annotated[str | None, _format("NAME", "The workbook's sheet.")] = None
    encoding: Annotated[str | None, _format("NAME", "The text's, such as cp1250.")] = None
    separator: Annotated[str | None, _format("CHARACTER", "Between fields; or tab.")] = None
    skip: Annotated[int, _format("LINES", "Pass over these lines above the table.")] = 0
    header: Annotated[
        bool | None, _format(None, "Whether the first row holds names.", "--header/--no-header")
    ] = None
    decimal: Annotated[str | None, _format("MARK", "The decimal mark: . or ,")] = None
    dates: Annotated[str | None, _format("ORDER", "day-first or month-first.")] = None

    def for_reading(self) -> dict[str, Any]:
        is_tab = self.separator in ("tab", r"\t")
        return asdict(self) | {"separator": "\t" if is_tab else self.separator}


def names_in(values: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """An option may be repeated, and a name that has a comma goes in double quotes, as in CSV."""
    rows = (next(csv.reader([value.replace("\n", " ")], skipinitialspace=True)) for value in values)
    return tuple(name for row in rows for name in row)
