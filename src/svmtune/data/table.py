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
from itertools import filterfalse
from typing import Any, Literal, Self

import numpy as np

from svmtune.data import limits
from svmtune.data.cells import (
    NUMBER,
    cell_of,
    is_missing,
    listed,
    name_key,
    quoted,
    tidy,
    unquoted,
)
from svmtune.runtime.arrays import Floats, Indices, Mask

NO_NAME = re.compile(r"|Unnamed: \d+")  # The second is what pandas calls a column without one.
EXCLUSIVE_OPTIONS = (
    ("target", "groups", "weights", "drop"),
    ("numeric", "categorical"),
    ("numeric", "verbatim"),
)

Role = Literal[
    "file", "target", "groups", "weights", "number", "date", "category", "text", "left out"
]

CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first")}

Kind = Literal["text", "category", "number", "boolean", "date", "seconds"]


@dataclass(frozen=True)
class Options:
    """The options of `read_data` that are for tables, and `keep` of `svmtune predict`."""

    target: str | tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None
    sheet: str | None = None
    separator: str | None = None
    skip: int = 0
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) not in (None, *choices):
                raise ValueError(
                    f"`{option}` must be {choices[0]!r} or {choices[1]!r}, not {value!r}"
                )
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"`separator` must be one character, not {self.separator!r}")
        if type(self.skip) is not int or self.skip < 0:
            raise ValueError(f"`skip` must be a number of lines, not {self.skip!r}")
        if not isinstance(self.header, bool | None):
            raise ValueError("`header` must be True or False; `skip` passes over lines above it")
        for option, name in self.named_columns():
            if not isinstance(name, str):
                raise TypeError(f"`{option}` takes names of columns as text, not {name!r:.40}")

    @property
    def targets(self) -> tuple[str, ...]:
        if isinstance(self.target, tuple):
            return self.target
        return () if self.target is None else (self.target,)

    def named_columns(self) -> list[tuple[str, str]]:
        """An (option, name) pair for each column that an option names."""
        single = [(option, getattr(self, option)) for option in ("groups", "weights")]
        single = [*(("target", name) for name in self.targets), *single]
        return [(option, name) for option, name in single if name is not None] + [
            (option, name)
            for option in ("drop", "categorical", "numeric", "verbatim", "keep")
            for name in getattr(self, option)
        ]

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    def refuse(self, options: Iterable[str], reason: str) -> None:
        """Raise if any of these options is given, since it would have no effect."""
        for option in options:
            if option in self.given():
                raise ValueError(f"{reason}; leave out `{option}` ({getattr(self, option)!r})")


def column_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclass(frozen=True)
class Note:
    """What was done with a column or, if `column` is None, with the file."""

    column: str | None
    role: Role
    text: str

    def __str__(self) -> str:
        return self.text if self.column is None else f"{self.column}: {self.text}"


@dataclass
class Remarks:
    notes: list[Note] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str, column: str | None = None, role: Role = "file") -> None:
        self.notes.append(Note(column, role, text))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


class NoRows(ValueError):
    """A valid file has no rows. That is an error everywhere but in `svmtune predict`."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


@dataclass(frozen=True)
class Origin:
    """The file or frame that cells come from, with the notes and warnings of reading it."""

    name: str
    separator: str | None = None  # None for a sheet or a frame.
    remarks: Remarks = field(default_factory=Remarks)

    def line(self, number: int) -> str:
        return f"{'row' if self.separator is None else 'line'} {number}"

    def place(self, line: int) -> str:
        return f"{self.name}, {self.line(line)}"

    def warn(self, problem: str, line: int | None = None) -> None:
        self.remarks.warn(f"{self.name if line is None else self.place(line)}: {problem}")

    def check_size(self, n_columns: int, n_cells: int) -> None:
        if n_columns > limits.MAX_COLUMNS:
            raise ValueError(f"{self.name}: more than the limit of {limits.MAX_COLUMNS:,} columns")
        if n_cells > limits.MAX_CELLS:
            raise ValueError(f"{self.name}: more than the limit of {limits.MAX_CELLS:,} cells")


@dataclass(frozen=True)
class Cells:
    """Row i holds `distinct[codes[i]]`. The different cells are in order of first appearance."""

    distinct: list[str]
    codes: Indices

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        places: dict[str, int] = {}
        cells = (getattr(cell, "written", cell) for cell in cells)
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
        return cls(merged.distinct, firsts[codes])


@dataclass(frozen=True, eq=False)
class Column:
    origin: Origin
    lines: Sequence[int] | Indices
    read_cells: Callable[[], Cells]
    """For a typed column this is slow, and seldom needed."""
    kind: Kind = "text"
    values: Floats | None = None
    """A typed column's, with NaN in its gaps. Dates are days since 1970."""
    mark: str | None = None
    """The decimal mark that a typed column's text shows."""
    zone: str = ""
    """The time zone of a typed column's dates, if they have one."""
    name: str = ""
    is_named: bool = False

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

    def by_row(self, meaning: Callable[[str], Any], dtype: Any = np.float64) -> Any:
        """An array of each row's meaning, which is worked out once for each different cell."""
        return np.array(list(map(meaning, self.cells.distinct)), dtype)[self.cells.codes]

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

    def remark(self, cell: str, problem: str) -> str:
        """A message of the form `file, line 7, column 'age': 'cell' problem`."""
        return self.remark_on_first(self.cells.codes == self.cells.distinct.index(cell), problem)

    def warn(self, cell: str, problem: str) -> None:
        self.origin.remarks.warn(self.remark(cell, problem))

    def remark_on_first(self, rows: Mask, problem: str) -> str:
        row = int(rows.argmax())
        cell, place = self.cells.distinct[self.cells.codes[row]], self.origin.place(self.lines[row])
        return f"{place}, column {quoted(self.name)}: {quoted(cell)} {problem}"


def distinct_names(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Unique names, and those that recurred. A blank is `column 3`; a second `age`, `age (2)`."""
    names: dict[str, None] = {}
    copies = Counter[str]()
    for number, written in enumerate(header, 1):
        name = stem = f"column {number}" if NO_NAME.fullmatch(written) else tidy(unquoted(written))
        while name in names:
            copies[stem] += 1
            name = f"{stem} ({copies[stem] + 1})"
        names[name] = None
    return list(names), list(copies)


@dataclass(frozen=True, eq=False)
class Table:
    origin: Origin
    columns: list[Column]
    has_header: bool
    options: Options
    weights: Floats | None = None
    """The weights of an ARFF file's rows. The option `weights` overrides them."""

    @classmethod
    def of(
        cls, header: Sequence[str] | None, columns: Sequence[Column], options: Options
    ) -> "Table":
        written, origin = header or [""] * len(columns), columns[0].origin
        names, copies = distinct_names(written)
        named = [
            replace(column, name=name, is_named=not NO_NAME.fullmatch(text))
            for column, name, text in zip(columns, names, written, strict=True)
        ]
        if copies:
            origin.warn(
                f"more than one column is called {listed(copies)}; "
                "the later ones are told apart by their order, with (2), (3)... after the name"
            )
        return cls(origin, named, header is not None, options)

    @cached_property
    def roles(self) -> defaultdict[str, set[str]]:
        """For a column's name, the options that name it."""
        roles = defaultdict[str, set[str]](set)
        for option, given in self.options.named_columns():
            roles[name := self.column_for(option, given).name].add(option)
            for rivals in EXCLUSIVE_OPTIONS:
                if len(both := [rival for rival in rivals if rival in roles[name]]) > 1:
                    raise ValueError(
                        f"the column {quoted(name)} is named in both `{both[0]}` and `{both[1]}`"
                    )
        return roles

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        by_key: dict[str, list[Column]] = {}
        for column in self.columns:
            by_key.setdefault(name_key(column.name), []).append(column)
        return by_key

    @property
    def unpadded(self) -> list[Column]:
        """The columns, without the empty ones that come of separators at the ends of lines."""
        columns = self.columns.copy()
        while columns and not (last := columns[-1]).is_named and last.is_empty:
            if any(last.counts):
                break
            columns.pop()
        return columns

    @property
    def candidates(self) -> list[Column]:
        """The columns that may be features or the target."""
        aside = {"drop", "groups", "weights"}
        return [column for column in self.unpadded if not self.roles[column.name] & aside]

    def named_in(self, option: str) -> Column | None:
        return next((one for one in self.columns if option in self.roles[one.name]), None)

    @property
    def targets(self) -> list[Column]:
        """The columns that `target` names, in its order."""
        columns = [self.column_for("target", name) for name in self.options.targets]
        if len({column.name for column in columns}) < len(columns):
            raise ValueError(f"{self.origin.name}: `target` names a column more than once")
        return columns

    def find(self, name: str) -> Column | None:
        """The column of exactly this name, or else the one whose name is much the same."""
        alike = self._by_key.get(name_key(name), [])
        alike = [column for column in alike if column.name == tidy(name)] or alike
        if len(alike) > 1:
            raise ValueError(
                f"{self.origin.name}: {quoted(name)} could be any of the columns "
                f"{listed([column.name for column in alike])}; spell it exactly"
            )
        return alike[0] if alike else None

    def column_for(self, option: str, name: str) -> Column:
        """The column that an option gives by name, or by its number from 1."""
        if column := self.find(name):
            return column
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        raise ValueError(
            f"{self.origin.name}: `{option}` names {quoted(name)}, but {self.choices(name)}"
        )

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
    """The table of NumPy arrays or lists, made without Arrow."""
    lengths = set(map(len, columns))
    if len(lengths) != 1 or lengths == {0}:
        raise ValueError(
            f"{origin.name} is empty"
            if len(lengths) < 2
            else f"{origin.name} has columns of different lengths"
        )
    origin.check_size(len(columns), len(columns) * len(columns[0]))
    return Table.of(names, [_column(values, origin) for values in columns], Options())


def _column(values: Any, origin: Origin) -> Column:
    def cells() -> Cells:
        return Cells.of(map(cell_of, values.tolist() if isinstance(values, np.ndarray) else values))

    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return Column(origin, range(len(values)), cells, "number", values.astype(np.float64))
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":  # Finer ones list as integers.
        values = values.astype(f"{values.dtype.kind}8[us]")
    return Column(origin, range(len(values)), cells)
