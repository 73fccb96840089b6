"""What a training column holds, and so how it is encoded."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from svmtune.data import limits
from svmtune.data import values as numbers
from svmtune.data.cells import (
    case_twins,
    category_key,
    grouped,
    is_missing,
    is_number,
    listed,
    quoted,
    spellings_by_category,
    tidy,
)
from svmtune.data.table import Column, Table
from svmtune.data.terms import is_phrase, principal_directions, vocabulary_of
from svmtune.data.treatments import NUMBER_REMEDY, Category, Date, Encoded, Number, Text
from svmtune.data.values import (
    DecimalMarks,
    cycles_in,
    date_order,
    days_since_1970,
    holds_dates,
    missing_codes,
    training_zone,
)
from svmtune.runtime.arrays import Floats, Indices, Labels

FREE_TEXT = "identifiers, or too little text"

# A flag for a few rows would only be a way to learn those rows by heart.
FLAGGED_ROWS_AND_SHARES = (3, 0.05), (5, 0.005)
# Words that recur among a few numbers, as in 0, 1, 2, 3+, are grades and not slips.
MAX_GRADES, MIN_GRADE_ROWS, MIN_GRADE_SHARE = 12, 3, 0.05
MIN_ROWS = 10  # Fewer values may well count up, or all differ, by chance.
MANY_VALUES = 50
ROWS_FOR_A_SPARE_MEDIAN = 50_000
MIN_TEXT_ROWS, MIN_PHRASE_SHARE, TEXT_COMPONENTS = 30, 0.3, 8
# With so many spellings, of which so many occur once, new rows are sure to bring others.
MANY_SPELLINGS, MIN_SINGLE_SHARE = 100, 0.005

CODE = re.compile(r"[\d.]+[^\W\d_]+")
BOUND_OR_CODE = re.compile(r"[<>≤≥].+|.+\+|[A-Z]{1,2}\d?")
LEADING_ZERO = re.compile(r"0\d\d+")
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "fips", "code"}
TIME_WORDS = {"time", "period", "hour", "day", "week", "month", "quarter", "year"}
ID_WORDS = {"id", "uuid", "guid", "identifier"}
SERIAL_NAME = re.compile(
    r"#|index|idx|key|no|nr|obs|rownames?"
    r"|(row|case|record|sample|serial|subject|patient|customer|account|order|user)(id|no|nr|number)?"
)

# A second spelling of a word in this share of the rows may be meant.
DELIBERATE_SHARE = 0.1
SUBJECTS = {
    *("subject", "subj", "patient", "participant", "person", "individual", "respondent", "user"),
    *("customer", "client", "student", "speaker", "donor", "volunteer", "animal", "mouse", "rat"),
    *("specimen", "sample", "case"),
}
NUMBERING = {"id", "uuid", "guid", "identifier", "no", "nr", "num", "number", "code", "name", "key"}
SUBJECT_CODE = re.compile(r"\D{0,12}\d+")

_FEWEST_SUBJECTS, _LEAST_REPEATED_SHARE = 10, 0.1
# A column fixes the label if rows that share its value differ this seldom, beside any two rows.
_AS_SELDOM, _FEWEST_EXPECTED = 0.1, 5


def learn(
    column: Column, with_all_rows: Column, marks: DecimalMarks, *, is_sorted: bool
) -> Encoded | str:
    """The column's features, or why it has none. `is_sorted` tells if the labels are."""
    table = marks.table
    roles = table.roles[column.name]
    if "drop" in roles:
        return "as asked"
    if column.is_empty:
        return "it is empty"
    if "numeric" in roles:
        return _as_numbers(column, marks, None)
    is_declared = column.kind == "category" and not is_free_text(column)
    if roles & {"categorical", "verbatim"} or (is_declared and len(column.counts) > 1):
        return _as_categories(column, verbatim=is_declared or "verbatim" in roles)
    if holds_dates(column):
        order = table.options.dates or date_order(column)
        remedy = "correct it, or name the column in `categorical` or `drop`"
        days = days_since_1970(column, order, remedy)
        zone = training_zone(column, days)
        return Date(column.name, *filling(days), order, zone, cycles_in(days)).with_days(
            column, days
        )
    if kind := identifier_kind(with_all_rows, table):
        return kind
    if _is_named_as_id(column):
        column.origin.warn(
            f"{quoted(column.name)} is named like an identifier, but its values repeat, so it is "
            "used as a feature; name it in `groups`, `drop`, `categorical` or `numeric` to say "
            "what it is"
        )
    if column.values is not None or _holds_measures(column):
        remedy = f"{NUMBER_REMEDY}, or in `categorical` or `drop`"
        return _as_numbers(column, marks, remedy, is_sorted=is_sorted)
    if _holds_text(column) and (text := _as_text(column)):
        return text
    if is_free_text(column):
        return FREE_TEXT
    encoded = _as_categories(column, verbatim=False)
    is_constant = all(np.min(part) == np.max(part) for entry in encoded.entries for part in entry)
    return "every row has the same value" if is_constant else encoded


def holds_numbers(column: Column) -> bool:
    """Whether the column is meant as numbers, though it may have stray words."""
    words = numbers.words_in(column)
    n_numbers, n_words = numbers.count_numbers(column), sum(column.counts[one] for one in words)
    # Measurements stay measurements even if most rows say "<0.5" or "not done".
    is_varied = len(column.present) - len(words) > max(MAX_GRADES, len(words))
    if not n_numbers or (n_numbers < n_words and not is_varied) or _holds_codes(column):
        return False
    if _are_many(n_words, column) and len(column.present) <= MAX_GRADES:
        problem = "is a word among numbers, so the column is read as categories"
        column.warn(words[0], f"{problem}; see `numeric` and `categorical`")
        return False
    return True


def filling(values: Floats) -> tuple[float, bool]:
    """The value that stands in for a missing one, and whether a flag marks where it does."""
    n_missing = int(np.count_nonzero(gaps := np.isnan(values)))
    known = values[~gaps] if n_missing else values[:: 1 + len(values) // ROWS_FOR_A_SPARE_MEDIAN]
    middle = (len(known) - 1) // 2
    known = np.partition(known, middle) if len(known) else np.zeros(1)
    # Halved first, as the sum of two huge values would overflow.
    median = float(known[middle] / 2 + known[len(known) // 2 :].min() / 2)
    fewest = min(max(rows, share * len(values)) for rows, share in FLAGGED_ROWS_AND_SHARES)
    return median, n_missing >= fewest


def number_for(name: str, values: Floats, codes: tuple[float, ...] = ()) -> Number:
    """Codes are always flagged, so that nothing is lost if one is a true value after all."""
    if codes:
        values = np.where(np.isin(values, codes), np.nan, values)
    fill, is_flagged = filling(values)
    return Number(name, fill, is_flagged or bool(codes), missing_codes=codes)


def identifier_kind(column: Column, table: Table) -> str | None:
    """What to call the column if it numbers or identifies the rows."""
    is_suspect = (
        _is_named_as_id(column)
        or SERIAL_NAME.fullmatch(re.sub(r"[ _.-]", "", column.name.lower()))
        # A header that begins with a blank is how R and pandas write the rows' own names.
        or (table.has_header and column is table.columns[0] and not column.is_named)
    )
    values = column.values
    if values is None and not any(cell in column.present for cell in column.irregular):
        values = column.by_row(lambda cell: float(cell if cell in column.present else "nan"))
    fewest = 2 if is_suspect else MIN_ROWS
    if values is not None and _counts_rows(values, fewest) and not _is_named_as_time(column):
        return "row numbers"
    if not is_suspect:
        return None
    if column.kind == "number" and values is not None:
        known = values[~np.isnan(values)]
        if (known != known.round()).any():
            return None
        if np.abs(known).max(initial=0) < 2**53:
            return "identifiers" if 2 * len(np.unique(known)) > len(known) >= fewest else None
    is_varied = 2 * len(column.present) > column.present.total() >= fewest
    return "identifiers" if is_varied and not _has_fractions(column) else None


def _counts_rows(values: Floats, fewest: int) -> bool:
    """Whether they are the numbers from 0 or 1 up, each once, in any order."""
    if (first := np.fmin.reduce(values)) not in (0, 1):
        return False
    known = values[~np.isnan(values)]
    if len(known) < fewest or known.max() != first + len(known) - 1:
        return False
    return np.array_equal(np.sort(known), first + np.arange(len(known)))


def _is_running_number(values: Floats) -> bool:
    """Different whole numbers with two of three signs: many, in order, and evenly spaced."""
    for part in values[:MANY_VALUES], values:  # The first rows clear most columns, at no cost.
        steps = np.diff(np.sort(part))
        if len(part) < MIN_ROWS or (part != part.round()).any() or not steps.all():
            return False
    is_in_order = abs(np.sign(np.diff(values)).sum()) == len(steps)
    is_even = np.median(steps) == steps.min()
    return sum([len(values) >= MANY_VALUES, bool(is_in_order), bool(is_even)]) >= 2


def _holds_measures(column: Column) -> bool:
    if numbers.is_boolean(column) or numbers.usual_unit(column) == numbers.SECONDS:
        return True
    serials = [word for word in numbers.words_in(column) if re.search(r"\d\d", word)]
    # Ticket numbers, of which some have letters.
    if _are_many(len(serials), column) and is_free_text(column) and not _has_fractions(column):
        return False
    return holds_numbers(column)


def _holds_codes(column: Column) -> bool:
    """As in 2, 3, 5more or 1 Red, 2 Blue: letters that are not one unit of several numbers."""
    if not 1 < len(column.present) <= MAX_GRADES:
        return False
    found = {cell: numbers.with_either_mark(cell) for cell in column.irregular}
    units = {cell: each.unit for cell, each in found.items() if each and each.unit}
    n_units = len(set(units.values()))
    are_all_different = n_units == len(units)
    if any(map(CODE.fullmatch, units)):
        usual = numbers.usual_unit(column)
        n_others = sum(n for cell, n in column.present.items() if units.get(cell) != usual)
        return are_all_different or not usual or (n_units > 1 and _are_many(n_others, column))
    return are_all_different and len(units) == len(column.present)


def _are_many(n_rows: int, column: Column) -> bool:
    return n_rows >= max(MIN_GRADE_ROWS, MIN_GRADE_SHARE * len(column.lines))


def _has_fractions(column: Column) -> bool:
    spelled = (cell for cell in column.present if numbers.is_quantity(cell))
    return any("." in category_key(cell) for cell in spelled)


def _is_named_as_id(column: Column) -> bool:
    words = name_words(column.name)
    return not ID_WORDS.isdisjoint(words[:1] + words[-1:])


def _is_named_as_time(column: Column) -> bool:
    return not TIME_WORDS.isdisjoint(name_words(column.name))


def name_words(name: str) -> list[str]:
    return [word.lower() for word in WORD.findall(name)]


def is_named_as_code(name: str) -> bool:
    return not CODE_WORDS.isdisjoint(name_words(name))


def code_levels(name: str, values: Floats, *, has_leading_zeros: bool = False) -> tuple[float, ...]:
    """The different values, if they are whole numbers that recur and look like ZIP codes."""
    known = values[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    is_of_one_length = low >= 10_000 and len(f"{low:.0f}") == len(f"{high:.0f}")
    if (
        not (is_named_as_code(name) or is_of_one_length or has_leading_zeros)
        or (known != known.round()).any()
    ):
        return ()
    levels = np.unique(known)
    is_many = MIN_ROWS < len(levels) <= min(len(known) / 2, limits.MAX_CATEGORIES)
    return tuple(levels.tolist()) if is_many else ()


def _holds_text(column: Column) -> bool:
    """Phrases that seldom recur, or names with many spellings. Codes such as A-17 are neither."""
    cells, n_rows = column.present, column.present.total()
    if n_rows < MIN_TEXT_ROWS:
        return False
    if is_free_text(column):
        return sum(map(is_phrase, cells)) >= MIN_PHRASE_SHARE * len(cells)
    n_single = sum(count == 1 for count in cells.values())
    n_names = sum(2 * sum(map(str.isalpha, cell)) > len(cell) > 4 for cell in cells)
    is_open = len(cells) > MANY_SPELLINGS and n_single >= MIN_SINGLE_SHARE * n_rows
    return is_open and 2 * n_names > len(cells)


def _as_text(column: Column) -> Encoded | None:
    """None if no word or group of letters recurs."""
    terms, idf = vocabulary_of(column.present)
    if not terms:
        return None
    text = Text(column.name, terms, tuple(idf.round(4).tolist()), ())
    rows = text.terms_in(column)
    components = principal_directions(rows, TEXT_COMPONENTS).round(6)
    return replace(text, components=tuple(components.ravel().tolist())).with_terms(column, rows)


def is_free_text(column: Column) -> bool:
    """Whether too few of a column's words recur for them to be categories."""
    n_rows, n_values = column.present.total(), len(set(map(category_key, column.present)))
    return n_rows >= MIN_ROWS and n_values > (0.5 if n_values > MANY_VALUES else 0.9) * n_rows


def _as_numbers(
    column: Column, marks: DecimalMarks, remedy: str | None, *, is_sorted: bool = False
) -> Encoded | str:
    unit = numbers.usual_unit(column)
    words = _meant_words(column) if remedy else Counter()
    values = numbers.floats_in(column.without(words), marks.of(column), unit, remedy)
    if (gaps := np.isnan(values)).all():
        raise ValueError(column.remark_on_first(gaps, "is not a number, nor is any cell below"))
    if remedy and not unit and _is_running_number(values[~gaps] if gaps.any() else values):
        if (
            is_sorted
            and not _is_named_as_time(column)
            and len(set(np.sign(np.diff(values[~gaps])))) == 1
        ):
            return "a running number, which only restates the order of the labels"
        column.origin.warn(
            f"{quoted(column.name)} looks like a running number, but is used as a feature; if it "
            "only counts the rows, it can give away their labels, so name it in `drop`, or else "
            "in `numeric`"
        )
    unworded = values[~column.by_row(words.__contains__, bool)] if words else values
    codes = missing_codes(values) if remedy and unit != numbers.SECONDS else ()
    has_zeros = column.values is None and any(map(LEADING_ZERO.fullmatch, column.present))
    number = replace(
        number_for(column.name, unworded, codes),
        unit=unit,
        words_are_missing=remedy is None,
        words=categories_in(column, words, verbatim=False),
        levels=code_levels(column.name, values, has_leading_zeros=has_zeros)
        if remedy and not unit
        else (),
    )
    return number.with_values(column, values)


def _meant_words(column: Column) -> Counter[str]:
    """The words among numbers, unless they all look like slips, which are better corrected."""
    if column.values is not None or numbers.is_boolean(column):
        return Counter()
    words = Counter({word: column.counts[word] for word in numbers.words_in(column)})
    is_meant = any(count > 1 or BOUND_OR_CODE.fullmatch(word) for word, count in words.items())
    is_meant = is_meant or is_named_as_code(column.name)  # Such as 02134-1234.
    is_clock = numbers.usual_unit(column) == numbers.SECONDS
    are_few = len(words) <= MANY_VALUES and numbers.count_numbers(column) >= MIN_ROWS
    return words if is_meant and are_few and not is_clock else Counter()


def _as_categories(column: Column, *, verbatim: bool) -> Encoded:
    counts = column.present
    if verbatim:
        counts = column.counts.copy()
        del counts[""]
    categories = categories_in(column, counts, verbatim=verbatim)
    return Category(column.name, categories, counts.total() < len(column.lines)).encode(column)


def categories_in(column: Column, counts: Counter[str], *, verbatim: bool) -> tuple[str, ...]:
    """Each category in its commonest spelling, in an order that does not depend on the rows'."""
    tidied = Counter[str]()
    for cell, count in counts.items():
        tidied[tidy(cell)] += count
    spellings = grouped(tidied, str) if verbatim else spellings_by_category(tidied)
    for key, alike in spellings.items():
        if len(alike) > 1 and not is_number(key):
            (usual, _), (other, count) = alike.most_common(2)
            if count > 1 and count >= DELIBERATE_SHARE * counts.total():
                column.origin.remarks.warn(
                    f"{column.origin.name}, column {quoted(column.name)}: {quoted(other)} is read "
                    f"as {quoted(usual)}; if they differ, name the column in `verbatim`"
                )
    if not verbatim and (twins := case_twins(Counter(list(spellings)))):
        column.origin.remarks.note(
            f"in {quoted(column.name)}, case tells {listed(sorted(twins[0]))} apart"
        )
    commonest = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
    kept = sorted(commonest[: limits.MAX_CATEGORIES])
    return tuple(spellings[key].most_common(1)[0][0] for key in kept)


@dataclass(frozen=True)
class Subjects:
    """A column that looks like an identifier, whose repeated values each have one label."""

    name: str
    groups: Indices
    is_certain: bool
    """Whether its name says that it is no feature, as `patient_id` does, unlike `product_id`."""


def subjects_in(columns: list[Column], y: Labels) -> Subjects | None:
    found = (_as_subjects(column, y) for column in columns)
    return max(filter(None, found), key=lambda subjects: subjects.is_certain, default=None)


def is_sorted(y: Labels) -> bool:
    """Whether each label's rows come in one run or, for a quantity, in order."""
    n_labels = len(set(y.tolist()))
    if 2 * n_labels > len(y):
        return y.dtype.kind in "iuf" and bool((y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all())
    return int(np.count_nonzero(y[1:] != y[:-1])) == n_labels - 1 > 0


def names_subjects(name: str) -> bool:
    """Such as `id`, `subject` and `PatientID`, unlike `product_id` and `patient_age`."""
    words = {word.removesuffix("id") or word for word in name_words(name)}
    return bool(words & (SUBJECTS | {"id"})) and words <= SUBJECTS | NUMBERING


def _as_subjects(column: Column, y: Labels) -> Subjects | None:
    is_certain = names_subjects(column.name)
    is_named = is_certain or not NUMBERING.isdisjoint(name_words(column.name))
    if column.kind in ("date", "boolean", "seconds") or not (is_named or _has_codes(column)):
        return None
    groups = column.cells.codes.astype(np.intp)
    gaps = np.flatnonzero(column.by_row(is_missing, bool))
    groups[gaps] = len(groups) + gaps  # Each is a subject of its own.
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    n_repeats = len(y) - len(firsts)
    if len(firsts) < _FEWEST_SUBJECTS or n_repeats < _LEAST_REPEATED_SHARE * len(y):
        return None
    shares = np.unique(y, return_counts=True)[1] / len(y)
    expected, n_differing = n_repeats * (1 - shares @ shares), np.sum(y != y[firsts][groups])
    if expected < _FEWEST_EXPECTED or n_differing > _AS_SELDOM * expected:
        return None
    return Subjects(column.name, groups, is_certain)


def _has_codes(column: Column) -> bool:
    """Such as P001 and P002."""
    return (
        column.values is None
        and bool(column.irregular)
        and all(SUBJECT_CODE.fullmatch(cell) for cell in column.irregular if cell in column.present)
        and 2 * len(column.irregular) > len(column.counts)
    )
