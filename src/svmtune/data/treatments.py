"""What a model remembers of each column, and the features that it makes of one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from svmtune.data.cells import counted, is_missing, listed, places_among, plain_spelling
from svmtune.data.table import Column, Role
from svmtune.data.terms import Terms, tf_idf
from svmtune.data.values import (
    PERCENT,
    DecimalMarks,
    check_zone,
    date_order,
    days_since_1970,
    floats_in,
    usual_unit,
    words_in,
)
from svmtune.runtime.arrays import Floats, Indices, Mask

NUMBER_REMEDY = "correct it, or name the column in `numeric` to read such cells as missing"
UNKNOWN = -1
MANY_LEVELS = 30
DAYS_IN = {"day": 1.0, "week": 7.0, "year": 365.2425}

Entry = tuple[Indices | int, Floats | Mask]
"""One value for every row, and its place among a column's features."""


class Encoded(NamedTuple):
    """A column's features, and what was done to make them."""

    treatment: "Feature"
    entries: list[Entry]
    n_missing: int
    handling: str  # Of the missing values.
    remarks: str = ""
    terms: Terms | None = None
    """Of text, or of a column with many levels, for the scores that training may add."""

    @property
    def note(self) -> str:
        missing = f"; {self.n_missing:,} missing, {self.handling}" * bool(self.n_missing)
        return self.treatment.description + self.remarks + missing


def _filled(treatment: "Number | Date", values: Floats, shown: str = "") -> Encoded:
    """The values with the median in their gaps, and perhaps a flag for those."""
    gaps, fill, is_flagged = np.isnan(values), treatment.fill, treatment.flags_missing
    n_missing = 0 if fill is None else int(np.count_nonzero(gaps))
    values = np.where(gaps, fill or 0, values) if n_missing else values
    entries: list[Entry] = [(0, values), (1, gaps)]
    handling = f"set to the median{shown}{', and flagged' * is_flagged}"
    return Encoded(treatment, entries[: 1 + is_flagged], n_missing, handling)


@dataclass(frozen=True)
class Number:
    """The number, perhaps a flag for where it is missing, and a 0/1 feature for each word."""

    role: ClassVar[Role] = "number"
    name: str
    fill: float | None = None  # None leaves a gap for the model to fill.
    flags_missing: bool = False
    unit: str = ""
    words_are_missing: bool = False
    missing_codes: tuple[float, ...] = ()
    words: tuple[str, ...] = ()
    levels: tuple[float, ...] = ()  # The values in order, if they may be codes and no quantity.

    @property
    def width(self) -> int:
        return 1 + self.flags_missing + len(self.words)

    @property
    def feature_names(self) -> tuple[str, ...]:
        flag = [f"{self.name} is missing"] * self.flags_missing
        return (self.name, *flag, *(f"{self.name}={word}" for word in self.words))

    @property
    def description(self) -> str:
        kind = f"numbers in {self.unit}" if self.unit else "numbers"
        return kind + ", which may be codes" * bool(self.levels)

    def encode(self, column: Column, marks: DecimalMarks) -> Encoded:
        # Whether the training file's bare 12 or its 0.12 meant 12% is not known.
        unit = self.unit or usual_unit(column).replace(PERCENT, "")
        remedy = None if self.words_are_missing or "numeric" in column.roles else NUMBER_REMEDY
        numbers = column.without(words_in(column)) if self.words else column
        return self.with_values(column, floats_in(numbers, marks.of(column), unit, remedy))

    def with_values(self, column: Column, values: Floats) -> Encoded:
        """`values` has NaN for a word, and still has any codes."""
        remarks, word_flags, terms = "", list[Entry](), None
        if self.missing_codes:
            values = np.where(np.isin(values, self.missing_codes), np.nan, values)
            remarks += f"; {' or '.join(map(plain_spelling, self.missing_codes))} means missing"
        if self.words:
            known = places_among(self.words, words := words_in(column))
            if unseen := [word for word in words if word not in known]:
                problem = f"is neither a number nor among {listed(self.words)}"
                column.warn(unseen[0], f"{problem}, so it counts as missing")
            places = column.by_row(lambda cell: known.get(cell, UNKNOWN), np.int32)
            values = np.where(places == UNKNOWN, values, self.fill or 0.0)
            word_flags = [(1 + self.flags_missing + places.clip(0), places != UNKNOWN)]
            remarks += f"; categories for {listed(self.words)}"
        if self.levels:
            places = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
            places[np.take(self.levels, places) != values] = UNKNOWN
            terms = Terms.of_levels(places, len(self.levels))
        encoded = _filled(self, values, f", {self.fill or 0:g}")
        return encoded._replace(entries=encoded.entries + word_flags, remarks=remarks, terms=terms)


@dataclass(frozen=True)
class Date:
    """The days since 1970 began in UTC, perhaps a flag, and a sine and a cosine for each cycle."""

    role: ClassVar[Role] = "date"
    name: str
    fill: float
    flags_missing: bool
    order: str | None  # If the training file showed it.
    zone: str | None = None  # Empty for times of day that had no zone.
    cycles: tuple[str, ...] = ()  # Keys of `DAYS_IN`.

    @property
    def width(self) -> int:
        return 1 + self.flags_missing + 2 * len(self.cycles)

    @property
    def feature_names(self) -> tuple[str, ...]:
        waves = (f"{self.name}: {wave} of {one}" for one in self.cycles for wave in ("sin", "cos"))
        return (self.name, *[f"{self.name} is missing"] * self.flags_missing, *waves)

    @property
    def description(self) -> str:
        cycles = f"a trend and the time of {', '.join(self.cycles)}"
        return f"dates, as {cycles if self.cycles else 'days since 1970'}"

    def encode(self, column: Column, marks: DecimalMarks) -> Encoded:
        if self.zone is not None:
            check_zone(column, self.zone)
        order = date_order(column) or self.order
        return self.with_days(days_since_1970(column, order, "correct it, or leave it empty"))

    def with_days(self, days: Floats) -> Encoded:
        """A missing date lies at the centre of each cycle."""
        encoded = _filled(self, days)
        for cycle in self.cycles:
            turns = days / DAYS_IN[cycle]
            angles = 2 * np.pi * (turns - np.floor(turns))
            for wave in np.sin(angles), np.cos(angles):
                wave[np.isnan(days)] = 0
                # Rounded, or a wave that never moves would vary by its last digits.
                encoded.entries.append((len(encoded.entries), wave.round(9, out=wave)))
        return encoded


@dataclass(frozen=True)
class Category:
    """A 0/1 feature for each category, and for a missing one; just one for a choice of two."""

    role: ClassVar[Role] = "category"
    name: str
    categories: tuple[str, ...]
    flags_missing: bool

    @property
    def width(self) -> int:
        width = len(self.categories) + self.flags_missing
        return 1 if width == len(self.categories) == 2 else width

    @property
    def feature_names(self) -> tuple[str, ...]:
        names = [f"{self.name}={category}" for category in self.categories]
        return (*names, *[f"{self.name} is missing"] * self.flags_missing)[-self.width :]

    @property
    def description(self) -> str:
        return f"categories {listed(self.categories)}"

    def encode(self, column: Column, marks: DecimalMarks | None = None) -> Encoded:
        """An unknown category is equally far from all the known ones."""
        known = places_among(self.categories, column.counts)
        unseen = [cell for cell in column.present if cell not in known]
        n_unseen = sum(column.counts[cell] for cell in unseen)
        # A column with many levels is sure to bring a few new ones.
        if n_unseen > (max(MANY_LEVELS, len(column.lines) / 2) if self.width > MANY_LEVELS else 0):
            others = f", nor {'is' if len(unseen) == 2 else 'are'} {listed(unseen[1:])}"
            problem = f"is not a category that the model knows{others if unseen[1:] else ''}"
            effect = f"in {counted(n_unseen, 'row')} the column counts for none of them"
            column.warn(unseen[0], f"{problem}; {effect}")
        missing = column.counts.keys() - column.present.keys() - known.keys()
        if self.flags_missing:
            known |= dict.fromkeys(missing, len(self.categories))
        places = column.by_row(lambda cell: known.get(cell, UNKNOWN), np.int32)
        handling = "a category of their own" if self.flags_missing else "in none"
        n_missing = sum(column.counts[cell] for cell in missing)
        if self.width < len(self.categories):
            halfway = np.where(places == UNKNOWN, 0.5, places)
            return Encoded(self, [(0, halfway)], n_missing, handling)
        terms = Terms.of_levels(places, self.width) if self.width > MANY_LEVELS else None
        return Encoded(self, [(places.clip(0), places != UNKNOWN)], n_missing, handling, "", terms)


@dataclass(frozen=True)
class Text:
    """Free text, or names with many spellings: the leading components of their tf-idf rows."""

    role: ClassVar[Role] = "text"
    flags_missing: ClassVar[bool] = False
    name: str
    terms: tuple[str, ...]
    idf: tuple[float, ...]
    components: tuple[float, ...]  # Each component's weight for every term, in turn.

    @property
    def width(self) -> int:
        return len(self.components) // len(self.terms)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}: component {number + 1}" for number in range(self.width))

    @property
    def description(self) -> str:
        return f"text, as {len(self.terms):,} words and groups of letters"

    def encode(self, column: Column, marks: DecimalMarks | None = None) -> Encoded:
        return self.with_terms(column, self.terms_in(column))

    def terms_in(self, column: Column) -> Terms:
        texts = ["" if is_missing(cell) else cell for cell in column.cells.distinct]
        terms = tf_idf(texts, self.terms, np.array(self.idf))
        return terms if len(texts) == len(column.lines) else terms.take(column.cells.codes)

    def with_terms(self, column: Column, terms: Terms) -> Encoded:
        entries = list[Entry](enumerate(map(terms.times, self._directions)))
        n_missing = len(column.lines) - column.present.total()
        return Encoded(self, entries, n_missing, "taken as no words", "", terms)

    @cached_property
    def _directions(self) -> Floats:
        return np.reshape(self.components, (self.width, -1))


@dataclass(frozen=True)
class Score:
    """A feature that training adds: a linear function of a column's terms, fitted to the target."""

    column: str
    weights: tuple[float, ...]

    @cached_property
    def by_term(self) -> Floats:
        return np.array(self.weights)


@dataclass(frozen=True)
class Target:
    """The labels, each with its spelling. A target of very many numbers keeps none."""

    role: ClassVar[Role] = "target"
    name: str
    kind: Literal["text", "whole", "real"]
    labels: tuple[Any, ...] = ()
    spellings: tuple[str, ...] = ()
    unit: str = ""
    words_are_missing: bool = False
    place: int | None = None  # Its column of `y`, if there are several targets.


@dataclass(frozen=True)
class Unused:
    """No feature. It keeps its place for files whose columns go by position."""

    role: ClassVar[str] = "unused"
    name: str


Feature = Number | Date | Category | Text
Treatment = Feature | Target | Unused
