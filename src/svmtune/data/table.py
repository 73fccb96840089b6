"""`Table` and `Column`, the form that every table takes once it is read.

A column holds each different cell once, so that a cell's meaning is worked out once. A typed column
also holds its values as floats. This module needs NumPy only.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import combinations, filterfalse
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from svmtune.data import limits
from svmtune.data.cells import NUMBER, cell_of, is_missing, listed, name_key, quoted, tidy, unquoted
from svmtune.runtime.arrays import Floats, Indices, Mask

NO_NAME = re.compile(r"|Unnamed: \d+")  # The second is what pandas calls a column without one.
CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first")}
LISTING_OPTIONS = ("drop", "categorical", "numeric", "verbatim", "keep")
EXCLUSIVE_OPTIONS = [
    *combinations(("target", "groups", "weights", "drop"), 2),
    ("numeric", "categorical"),
    ("numeric", "verbatim"),
]

Kind = Literal["text", "category", "number", "boolean", "date", "seconds"]
Role = Literal[
    "file", "target", "groups", "weights", "number", "date", "category", "text", "left out"
]


@dataclass(frozen=True)
class Options:
    """The options of `read_data` that are for tables, and `keep` of `svmtune predict`."""

    target: str | tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None
    sheet: str | None = None
    separator: str | None = None
    skip: int = 0
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for option, (one, other) in CHOICES.items():
            if (value := getattr(self, option)) not in (None, one, other):
                raise ValueError(f"`{option}` must be {one!r} or {other!r}, not {value!r}")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"`separator` must be one character, not {self.separator!r}")
        if type(self.skip) is not int or self.skip < 0:
            raise ValueError(f"`skip` must be a number of lines, not {self.skip!r}")
        if not isinstance(self.header, bool | None):
            raise ValueError("`header` must be True or False; `skip` passes over lines above it")
        for option, name in self.named_columns():
            if not isinstance(name, str):
                raise TypeError(f"`{option}` takes names of columns as text, not {name!r:.40}")

    def named_columns(self) -> list[tuple[str, str]]:
        """An (option, name) pair for each column that an option names."""
        return [
            (option, name)
            for option in ("target", "groups", "weights", *LISTING_OPTIONS)
            if (given := getattr(self, option)) is not None
            for name in (given if isinstance(given, tuple) else [given])
        ]

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    def refuse(self, options: Iterable[str], reason: str) -> None:
        """Raise if any of these options is given, since it would have no effect."""
        if option := next((one for one in options if one in self.given()), None):
            raise ValueError(f"{reason}; leave out `{option}` ({getattr(self, option)!r})")


@dataclass(frozen=True)
class Note:
    """What was done with a column or, if `column` is None, with the file."""

    column: str | None
    role: Role
    text: str

    def __str__(self) -> str:
        return self.text if self.column is None else f"{self.column}: {self.text}"


class NoRows(ValueError):
    """A valid file has no rows. That is an error everywhere but in `svmtune predict`."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


@dataclass(frozen=True)
class Origin:
    """The file or frame that cells come from, how to read it, and what there is to say of it."""

    name: str
    options: Options = field(default_factory=Options)
    separator: str | None = None  # None for a sheet or a frame.
    notes: list[Note] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def line(self, number: int) -> str:
        return f"{'row' if self.separator is None else 'line'} {number}"

    def message(self, problem: str, line: int | None = None) -> str:
        return f"{self.name}{'' if line is None else ', ' + self.line(line)}: {problem}"

    def error(self, problem: str, line: int | None = None) -> ValueError:
        return ValueError(self.message(problem, line))

    def warn(self, problem: str, line: int | None = None) -> None:
        self.warnings.append(self.message(problem, line))

    def note(self, text: str, column: str | None = None, role: Role = "file") -> None:
        self.notes.append(Note(column, role, text))

    def check_size(self, n_columns: int, n_cells: int) -> None:
        if n_columns > limits.MAX_COLUMNS:
            raise self.error(f"more than the limit of {limits.MAX_COLUMNS:,} columns")
        if n_cells > limits.MAX_CELLS:
            raise self.error(f"more than the limit of {limits.MAX_CELLS:,} cells")


@dataclass(frozen=True)
class Cells:
    """Row i holds `distinct[codes[i]]`. The different cells are in order of first appearance."""

    distinct: list[str]
    codes: Indices

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells], dtype=np.intp)
        return cls(list(places), codes)

    @classmethod
    def coded(cls, cells: Sequence[str], codes: Indices) -> Self:
        """From rows that hold `cells[codes]`. `cells` may have repeats and unused entries."""
        firsts = np.full(len(cells), len(codes), np.int32)
        np.minimum.at(firsts, codes, np.arange(len(codes), dtype=firsts.dtype))
        used = np.argsort(firsts)[: np.count_nonzero(firsts < len(codes))]
        merged = cls.of(cells[place] for place in used.tolist())
        firsts[used] = merged.codes
        return cls(merged.distinct, firsts.take(codes))


@dataclass(frozen=True, eq=False)
class Column:
    origin: Origin
    lines: Sequence[int] | Indices
    read_cells: Callable[[], Cells]
    """The cells as they were written. For a typed column this is slow, and seldom needed."""
    kind: Kind = "text"
    values: Floats | None = None
    """A typed column's, with NaN in its gaps. Dates are days since 1970."""
    mark: str | None = None
    """The decimal mark that a typed column's text shows."""
    zone: str = ""
    """The time zone of a typed column's dates, if they have one."""
    name: str = ""
    is_named: bool = False
    roles: set[str] = field(default_factory=set)
    """The options that name it."""

    @classmethod
    def of(cls, values: Sequence[object] | NDArray[Any], origin: Origin) -> Self:
        """From a list or a NumPy array, without Arrow."""
        rows = range(len(values))
        if not isinstance(values, np.ndarray):
            return cls(origin, rows, lambda: Cells.of(map(cell_of, values)))
        # Times that are finer than microseconds would list as integers.
        array = values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "Mm" else values
        column = cls(origin, rows, lambda: Cells.of(map(cell_of, array.tolist())))
        is_numbers = array.dtype.kind in "iuf"
        return replace(column, kind="number", values=array.astype(float)) if is_numbers else column

    @cached_property
    def cells(self) -> Cells:
        """Trimmed, and without the single quotes that some programs put around every value."""
        cells = self.read_cells()
        if bare := {cell: cell.strip() for cell in cells.distinct if cell != cell.strip()}:
            cells = Cells.coded([bare.get(cell, cell) for cell in cells.distinct], cells.codes)
        if all(unquoted(cell) != cell or is_missing(cell) for cell in cells.distinct):
            return Cells.coded(list(map(unquoted, cells.distinct)), cells.codes)
        return cells

    @cached_property
    def counts(self) -> Counter[str]:
        counts = np.bincount(self.cells.codes).tolist()
        return Counter(dict(zip(self.cells.distinct, counts, strict=True)))

    @cached_property
    def irregular(self) -> list[str]:
        """The different cells that are not plain numbers, which in most columns are few."""
        return list(filterfalse(NUMBER.fullmatch, self.counts))

    @cached_property
    def present(self) -> Counter[str]:
        """The counts of the cells that are not missing."""
        present = self.counts.copy()
        for cell in filter(is_missing, self.irregular):
            del present[cell]
        return present

    @property
    def is_empty(self) -> bool:
        return not self.present if self.values is None else bool(np.isnan(self.values).all())

    def by_row(self, meaning: Callable[[str], object], dtype: type | None = float) -> NDArray[Any]:
        """An array of each row's meaning, which is worked out once for each different cell."""
        return np.array(list(map(meaning, self.cells.distinct)), dtype).take(self.cells.codes)

    def only(self, kept: Mask) -> Self:
        if kept.all():
            return self
        return replace(
            self,
            lines=np.asarray(self.lines)[kept],
            read_cells=lambda: Cells.coded(self.cells.distinct, self.cells.codes[kept]),
            values=None if self.values is None else self.values[kept],
        )

    def without(self, cells: Iterable[str]) -> Self:
        """The column with these cells emptied."""
        if not (emptied := set(cells)):
            return self
        kept = ["" if cell in emptied else cell for cell in self.cells.distinct]
        return replace(self, read_cells=lambda: Cells.coded(kept, self.cells.codes), values=None)

    def error(self, where: str | Mask, problem: str) -> ValueError:
        """`file, line 7, column 'age': 'cell' problem`, for a cell or the first of some rows."""
        codes, distinct = self.cells.codes, self.cells.distinct
        row = int((codes == distinct.index(where) if isinstance(where, str) else where).argmax())
        place = f"{self.origin.name}, {self.origin.line(self.lines[row])}"
        cell = quoted(distinct[codes[row]])
        return ValueError(f"{place}, column {quoted(self.name)}: {cell} {problem}")

    def warn(self, cell: str, problem: str) -> None:
        self.origin.warnings.append(str(self.error(cell, problem)))


def distinct_names(header: Sequence[str]) -> list[str]:
    """A blank becomes `column 3`, and a second `age` becomes `age (2)`."""
    names: dict[str, None] = {}
    copies = Counter[str]()
    for number, written in enumerate(header, 1):
        name = stem = f"column {number}" if NO_NAME.fullmatch(written) else tidy(unquoted(written))
        while name in names:
            copies[stem] += 1
            name = f"{stem} ({copies[stem] + 1})"
        names[name] = None
    return list(names)


@dataclass(frozen=True, eq=False)
class Table:
    origin: Origin
    columns: list[Column]
    has_header: bool
    weights: Floats | None = None
    """The weights of an ARFF file's rows. The option `weights` overrides them."""

    @classmethod
    def of(cls, header: Sequence[str] | None, columns: Sequence[Column]) -> Self:
        """Give the columns their names, and the roles that the options name them in."""
        written = header or [""] * len(columns)
        named = [
            replace(column, name=name, is_named=not NO_NAME.fullmatch(text), roles=set())
            for column, name, text in zip(columns, distinct_names(written), written, strict=True)
        ]
        table = cls(columns[0].origin, named, header is not None)
        for option, name in table.origin.options.named_columns():
            column = table.column_for(option, name)
            if option == "target" and option in column.roles:
                raise table.origin.error("`target` names a column more than once")
            column.roles.add(option)
            if both := next(filter(column.roles.issuperset, EXCLUSIVE_OPTIONS), None):
                raise ValueError(
                    f"the column {quoted(column.name)} is named in both `{both[0]}` and `{both[1]}`"
                )
        return table

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        by_key = defaultdict[str, list[Column]](list)
        for column in self.columns:
            by_key[name_key(column.name)].append(column)
        return by_key

    @property
    def unpadded(self) -> list[Column]:
        """The columns, without the empty ones that come of separators at the ends of lines."""
        kept = self.columns.copy()
        while kept and not kept[-1].is_named and kept[-1].is_empty and not any(kept[-1].counts):
            kept.pop()
        return kept

    @property
    def candidates(self) -> list[Column]:
        """The columns that may be features or the target."""
        return [one for one in self.unpadded if not one.roles & {"drop", "groups", "weights"}]

    def named_in(self, option: str) -> list[Column]:
        """The columns that an option names, in its order."""
        named = self.origin.options.named_columns()
        return [self.column_for(option, name) for own, name in named if own == option]

    def find(self, name: str) -> Column | None:
        """The column of exactly this name, or else the one whose name is much the same."""
        alike = self._by_key.get(name_key(name), [])
        alike = [column for column in alike if column.name == tidy(name)] or alike
        if len(alike) > 1:
            names = listed([column.name for column in alike])
            raise self.origin.error(
                f"{quoted(name)} could be any of the columns {names}; spell it exactly"
            )
        return alike[0] if alike else None

    def column_for(self, option: str, name: str) -> Column:
        """The column that an option gives by name, or by its number from 1."""
        if column := self.find(name):
            return column
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        raise self.origin.error(f"`{option}` names {quoted(name)}, but {self.choices(name)}")

    def choices(self, wanted: str) -> str:
        """The end of a message about a column that is not there."""
        if not self.has_header:
            return (
                f"the table seems to have no names, only columns 1 to {len(self.unpadded)}; "
                "if its first row does hold names, say so with `header`"
            )
        for key in get_close_matches(name_key(wanted), self._by_key, n=1, cutoff=0.75):
            return f"the nearest name in the table is {quoted(self._by_key[key][0].name)}"
        return f"the table's columns are {listed([column.name for column in self.unpadded])}"


def plain_table(names: Sequence[str] | None, columns: Sequence[Any], origin: Origin) -> Table:
    """The table of NumPy arrays or lists."""
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"{origin.name} has columns of different lengths")
    if not columns or not len(columns[0]):
        raise NoRows(f"{origin.name} is empty", names or ())
    origin.check_size(len(columns), len(columns) * len(columns[0]))
    return Table.of(names, [Column.of(values, origin) for values in columns])
