"""What a model remembers of each column, and the features that it makes of one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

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


@dataclass(frozen=True)
class Encoded:
    """A column's features. Each entry gives every row one value, at a place among them."""

    treatment: "Feature"
    entries: list[tuple[Indices | int, Floats | Mask]]
    n_missing: int
    remarks: tuple[str, ...] = ()
    terms: Terms | None = None
    """Of text, or of a column with many levels, for the scores that training may add."""

    @property
    def description(self) -> str:
        kind, handling = self.treatment.description
        missing = [f"{self.n_missing:,} missing, {handling}"] if self.n_missing else []
        return "; ".join([kind, *self.remarks, *missing])


class _Quantity:
    """One feature, and with `flags_missing` a second that is 1 where `fill` stands in."""

    name: str
    fill: float | None
    flags_missing: bool

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is missing")[: 1 + self.flags_missing]

    def filled(self: Any, column: Column, values: Floats) -> Encoded:
        if n_missing := int(np.count_nonzero(gaps := np.isnan(values))):
            if self.fill is None:
                problem = "is missing, and the model knows no value to put in its place; fill it in"
                raise ValueError(column.remark_on_first(gaps, problem))
            values = np.where(gaps, self.fill, values)
        flags = [(1, gaps)] if self.flags_missing else []
        return Encoded(self, [(0, values), *flags], n_missing)


@dataclass(frozen=True)
class Number(_Quantity):
    role: ClassVar[Role] = "number"
    name: str
    fill: float | None = None  # None if a value must not be missing.
    flags_missing: bool = False
    unit: str = ""
    words_are_missing: bool = False
    missing_codes: tuple[float, ...] = ()
    words: tuple[str, ...] = ()  # Each has a 0/1 feature, and `fill` for its number.
    levels: tuple[float, ...] = ()  # The values in order, if they may be codes and no quantity.

    @property
    def width(self) -> int:
        return super().width + len(self.words)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (*super().feature_names, *(f"{self.name}={word}" for word in self.words))

    @property
    def description(self) -> tuple[str, str]:
        kind = f"numbers in {self.unit}" if self.unit else "numbers"
        kind += ", which may be codes" * bool(self.levels)
        return kind, f"set to the median, {self.fill or 0:g}{', and flagged' * self.flags_missing}"

    def encode(self, column: Column, marks: DecimalMarks) -> Encoded:
        # Whether the training file's bare 12 or its 0.12 meant 12% is not known.
        unit = self.unit or usual_unit(column).replace(PERCENT, "")
        is_lenient = self.words_are_missing or "numeric" in marks.table.roles[column.name]
        remedy = None if is_lenient else NUMBER_REMEDY
        numbers = column.without(words_in(column)) if self.words else column
        return self.with_values(column, floats_in(numbers, marks.of(column), unit, remedy))

    def with_values(self, column: Column, values: Floats) -> Encoded:
        """`values` has NaN for a word, and still has any codes."""
        remarks, flags = [], []
        if self.missing_codes:
            values = np.where(np.isin(values, self.missing_codes), np.nan, values)
            remarks.append(f"{' or '.join(map(plain_spelling, self.missing_codes))} means missing")
        if self.words:
            places = self._word_places(column)
            values = np.where(places == UNKNOWN, values, self.fill or 0.0)
            flags.append((super().width + places.clip(0), places != UNKNOWN))
            remarks.append(f"categories for {listed(self.words)}")
        encoded = self.filled(column, values)
        entries, terms = [*encoded.entries, *flags], None
        if self.levels:
            places = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
            places[np.take(self.levels, places) != values] = UNKNOWN
            terms = Terms.of_levels(places, len(self.levels))
        return replace(encoded, entries=entries, remarks=tuple(remarks), terms=terms)

    def _word_places(self, column: Column) -> Indices:
        known = places_among(self.words, words := words_in(column))
        if unseen := [word for word in words if word not in known]:
            problem = f"is neither a number nor among {listed(self.words)}, so it counts as missing"
            column.warn(unseen[0], problem)
        return np.asarray(column.by_row(lambda cell: known.get(cell, UNKNOWN), np.int32))


@dataclass(frozen=True)
class Date(_Quantity):
    """The days since 1970 began, in UTC, and then a sine and a cosine for each of its cycles."""

    role: ClassVar[Role] = "date"
    name: str
    fill: float
    flags_missing: bool
    order: str | None  # If the training file showed it.
    zone: str | None = None  # Empty for times of day that had no zone.
    cycles: tuple[str, ...] = ()  # Keys of `DAYS_IN`.

    @property
    def width(self) -> int:
        return super().width + 2 * len(self.cycles)

    @property
    def feature_names(self) -> tuple[str, ...]:
        waves = (
            f"{self.name}: {wave} of {cycle}" for cycle in self.cycles for wave in ("sin", "cos")
        )
        return (*super().feature_names, *waves)

    @property
    def description(self) -> tuple[str, str]:
        kind = "dates, as days since 1970"
        if self.cycles:
            kind = f"dates, as a trend and the time of {', '.join(self.cycles)}"
        return kind, f"set to the median{', and flagged' * self.flags_missing}"

    def encode(self, column: Column, marks: DecimalMarks) -> Encoded:
        check_zone(column, self.zone)
        order = marks.table.options.dates or date_order(column) or self.order
        return self.with_days(
            column, days_since_1970(column, order, "correct it, or leave it empty")
        )

    def with_days(self, column: Column, days: Floats) -> Encoded:
        """A missing date lies at the centre of each cycle."""
        angles = (2 * np.pi * (days / DAYS_IN[cycle] % 1) for cycle in self.cycles)
        # Rounded, or a wave that never moves would vary by its last digits.
        waves = [
            np.nan_to_num(wave(angle)).round(9) for angle in angles for wave in (np.sin, np.cos)
        ]
        encoded = self.filled(column, days)
        return replace(encoded, entries=[*encoded.entries, *enumerate(waves, super().width)])


@dataclass(frozen=True)
class Category:
    """A 0/1 feature for each category, and for a missing one; just one for a choice of two."""

    role: ClassVar[Role] = "category"
    name: str
    categories: tuple[str, ...]
    flags_missing: bool

    @property
    def width(self) -> int:
        """Without making the names, which a damaged layout could make enormous."""
        width = len(self.categories) + self.flags_missing
        return 1 if width == len(self.categories) == 2 else width

    @property
    def feature_names(self) -> tuple[str, ...]:
        names = [f"{self.name}={category}" for category in self.categories]
        return (*names, *[f"{self.name} is missing"] * self.flags_missing)[-self.width :]

    @property
    def description(self) -> tuple[str, str]:
        handling = "a category of their own" if self.flags_missing else "in none"
        return f"categories {listed(self.categories)}", handling

    def encode(self, column: Column, marks: DecimalMarks | None = None) -> Encoded:
        """An unknown category is equally far from all the known ones."""
        known = places_among(self.categories, column.counts)
        unseen = [cell for cell in column.present if cell not in known]
        n_unseen = sum(column.counts[cell] for cell in unseen)
        # A column with many levels is sure to bring a few new ones.
        n_expected = max(MANY_LEVELS, len(column.lines) / 2) if self.width > MANY_LEVELS else 0
        if n_unseen > n_expected:
            others = f", nor {'is' if len(unseen) == 2 else 'are'} {listed(unseen[1:])}"
            problem = (
                f"is not a category that the model knows{others if unseen[1:] else ''}; in "
                f"{counted(n_unseen, 'row')} the column counts "
                "for none of them"
            )
            column.warn(unseen[0], problem)
        missing = column.counts.keys() - column.present.keys() - known.keys()
        if self.flags_missing:
            known |= dict.fromkeys(missing, len(self.categories))
        places = column.by_row(lambda cell: known.get(cell, UNKNOWN), np.int32)
        n_missing = sum(column.counts[cell] for cell in missing)
        if self.width < len(self.categories):
            return Encoded(self, [(0, np.where(places == UNKNOWN, 0.5, places))], n_missing)
        terms = Terms.of_levels(places, self.width) if self.width > MANY_LEVELS else None
        return Encoded(self, [(places.clip(0), places != UNKNOWN)], n_missing, terms=terms)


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
    def description(self) -> tuple[str, str]:
        return f"text, as {len(self.terms):,} words and groups of letters", "taken as no words"

    def encode(self, column: Column, marks: DecimalMarks | None = None) -> Encoded:
        return self.with_terms(column, self.terms_in(column))

    def terms_in(self, column: Column) -> Terms:
        texts = ["" if is_missing(cell) else cell for cell in column.cells.distinct]
        terms = tf_idf(texts, self.terms, np.array(self.idf))
        return terms if len(texts) == len(column.lines) else terms.take(column.cells.codes)

    def with_terms(self, column: Column, terms: Terms) -> Encoded:
        entries = [(k, terms.times(weights)) for k, weights in enumerate(self._directions)]
        return Encoded(self, list(entries), len(column.lines) - column.present.total(), terms=terms)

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


def n_terms(feature: "Feature") -> int:
    """The width of the `terms` that it makes, or 0 if it makes none."""
    if isinstance(feature, Category):
        return feature.width * (feature.width > MANY_LEVELS)
    return (
        0
        if isinstance(feature, Date)
        else len(feature.terms if isinstance(feature, Text) else feature.levels)
    )


@dataclass(frozen=True)
class Target:
    """The labels, each with its spelling. A target of very many numbers keeps none."""

    role: ClassVar[Role] = "target"
    name: str
    kind: str  # "text", "whole" or "real".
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
