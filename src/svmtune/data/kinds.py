"""What a training column holds, and so how it is encoded or why it is left out."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from svmtune.data import limits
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
from svmtune.data.treatments import DAYS_IN, NUMBER_REMEDY, Category, Date, Encoded, Number, Text
from svmtune.data.values import (
    SECONDS,
    DecimalMarks,
    count_numbers,
    date_order,
    days_since_1970,
    floats_in,
    holds_dates,
    is_boolean,
    quantity,
    training_zone,
    usual_unit,
    words_in,
)
from svmtune.runtime.arrays import Floats, Indices, Labels

MIN_ROWS = 10  # Fewer values may well count up, or all differ, by chance.
MANY_VALUES = 50
ROWS_FOR_A_SPARE_MEDIAN = 50_000
# A flag for a few rows would only be a way to learn those rows by heart.
FLAGGED_ROWS_AND_SHARES = (3, 0.05), (5, 0.005)
# Words that recur among a few numbers, as in 0, 1, 2, 3+, are grades and not slips.
MAX_GRADES, MIN_GRADE_ROWS, MIN_GRADE_SHARE = 12, 3, 0.05
DELIBERATE_SHARE = 0.1  # A second spelling of a word in this share of the rows may be meant.
MIN_TEXT_ROWS, MIN_PHRASE_SHARE, TEXT_COMPONENTS = 30, 0.3, 8
# With so many spellings, of which so many occur once, new rows are sure to bring others.
MANY_SPELLINGS, MIN_SINGLE_SHARE = 100, 0.005

# Codes for a missing value. One must fill so many rows and, unless it lies far out, such a share.
NINES = (-999999, 999999, -99999, 99999, -9999, 9999, -999.9, 999.9, -999, 999, -99.9, -99, 99, -9)
MIN_CODED_ROWS, MIN_CODED_SHARE = 3, 0.05
NEAR, MAX_NEAR_SHARE = 0.95, 0.01  # If many values lie just below 99, it is a cap and not a code.

MIN_ROWS_FOR_A_CYCLE = 100  # With fewer rows, the waves of an idle cycle cost too much.
MIN_SPAN = {"day": 1.5, "week": 21, "year": 550}  # In days.

MIN_SUBJECTS, MIN_REPEATED_SHARE = 10, 0.1
# A column fixes the label if rows that share its value differ in theirs at most this share as
# often as any two rows do. That is judged only if so many would be expected to differ.
MAX_DIFFERING_SHARE, MIN_EXPECTED_TO_DIFFER = 0.1, 5

LETTERED_NUMBER = re.compile(r"[\d.]+[^\W\d_]+")
BOUND_OR_CODE = re.compile(r"[<>≤≥].+|.+\+|[A-Z]{1,2}\d?")
SUBJECT_CODE = re.compile(r"\D{0,12}\d+")
LEADING_ZERO = re.compile(r"0\d\d+")

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "fips", "code"}
TIME_WORDS = {"time", "period", "hour", "day", "week", "month", "quarter", "year"}
ID_WORDS = {"id", "uuid", "guid", "identifier"}
NUMBERING_WORDS = ID_WORDS | {"no", "nr", "num", "number", "code", "name", "key"}
SUBJECT_WORDS = {
    *("subject", "subj", "patient", "participant", "person", "individual", "respondent", "user"),
    *("customer", "client", "student", "speaker", "donor", "volunteer", "animal", "mouse", "rat"),
    *("specimen", "sample", "case", "id"),
}
SERIAL_NAME = re.compile(
    r"#|index|idx|key|no|nr|obs|rownames?"
    r"|(row|case|record|sample|serial|subject|patient|customer|account|order|user)(id|no|nr|number)?"
)


def learn(
    column: Column, with_all_rows: Column, marks: DecimalMarks, y: Labels | None
) -> Encoded | str:
    """The column's features, or why it has none."""
    if "drop" in column.roles:
        return "as asked"
    if column.is_empty:
        return "it is empty"
    if "numeric" in column.roles:
        return _as_numbers(column, marks, None, y)
    is_declared = column.kind == "category" and not _is_free_text(column)
    if column.roles & {"categorical", "verbatim"} or (is_declared and len(column.counts) > 1):
        return _as_categories(column, verbatim=is_declared or "verbatim" in column.roles)
    if holds_dates(column):
        remedy = "correct it, or name the column in `categorical` or `drop`"
        days = days_since_1970(column, order := date_order(column), remedy)
        zone = training_zone(column, days)
        return Date(column.name, *filling(days), order, zone, _cycles_in(days)).with_days(days)
    if kind := identifier_kind(with_all_rows, marks.table):
        return kind
    if _is_named_as_id(column):
        column.origin.warn(
            f"{quoted(column.name)} is named like an identifier, but its values repeat, so it is "
            "a feature; name it in `groups`, `drop`, `categorical` or `numeric` to say what it is"
        )
    if column.values is not None or _holds_measures(column):
        return _as_numbers(column, marks, f"{NUMBER_REMEDY}, or in `categorical` or `drop`", y)
    if _holds_text(column) and (text := _as_text(column)):
        return text
    if _is_free_text(column):
        return "identifiers, or too little text"
    encoded = _as_categories(column, verbatim=False)
    is_constant = all(np.min(part) == np.max(part) for entry in encoded.entries for part in entry)
    return "every row has the same value" if is_constant else encoded


def _name_words(name: str) -> list[str]:
    return [word.lower() for word in WORD.findall(name)]


def _is_named_as_id(column: Column) -> bool:
    words = _name_words(column.name)
    return not ID_WORDS.isdisjoint(words[:1] + words[-1:])


def _is_named_as_time(column: Column) -> bool:
    return not TIME_WORDS.isdisjoint(_name_words(column.name))


def is_named_as_code(name: str) -> bool:
    return not CODE_WORDS.isdisjoint(_name_words(name))


def names_subjects(name: str) -> bool:
    """Such as `id`, `subject` and `PatientID`, unlike `product_id` and `patient_age`."""
    words = {word.removesuffix("id") or word for word in _name_words(name)}
    return bool(words & SUBJECT_WORDS) and words <= SUBJECT_WORDS | NUMBERING_WORDS


def _holds_measures(column: Column) -> bool:
    if is_boolean(column) or usual_unit(column) == SECONDS:
        return True
    serials = [word for word in words_in(column) if re.search(r"\d\d", word)]
    # Ticket numbers, of which some have letters.
    if _are_many(len(serials), column) and _is_free_text(column) and not _has_fractions(column):
        return False
    return holds_numbers(column)


def holds_numbers(column: Column) -> bool:
    """Whether the column is meant as numbers, though it may have stray words."""
    words, n_values = words_in(column), len(column.present)
    n_numbers, n_words = count_numbers(column), sum(column.counts[one] for one in words)
    if n_values <= MAX_GRADES and (_are_many(n_words, column) or _holds_codes(column)):
        return False
    # Measurements stay measurements even if most rows say "<0.5" or "not done".
    return n_numbers >= max(n_words, 1) or n_values - len(words) > max(MAX_GRADES, len(words))


def _holds_codes(column: Column) -> bool:
    """As in 2, 3, 5more or 1 Red, 2 Blue: letters that are not one unit of several numbers."""
    units = {cell: one.unit for cell in column.irregular if (one := quantity(cell)) and one.unit}
    n_units = len(set(units.values()))
    if len(column.present) < 2 or not any(map(LETTERED_NUMBER.fullmatch, units)):
        return n_units == len(column.present) > 1
    usual = usual_unit(column)
    n_others = sum(n for cell, n in column.present.items() if units.get(cell) != usual)
    return n_units == len(units) or not usual or (n_units > 1 and _are_many(n_others, column))


def _are_many(n_rows: int, column: Column) -> bool:
    return n_rows >= max(MIN_GRADE_ROWS, MIN_GRADE_SHARE * len(column.lines))


def _has_fractions(column: Column) -> bool:
    return any("." in category_key(cell) for cell in column.present if quantity(cell))


def _as_numbers(
    column: Column, marks: DecimalMarks, remedy: str | None, y: Labels | None
) -> Encoded | str:
    """Without a `remedy` for stray words, the user has said that these are plain numbers."""
    unit, words = usual_unit(column), _meant_words(column) if remedy else Counter[str]()
    values = floats_in(column.without(words), marks.of(column), unit, remedy)
    if (gaps := np.isnan(values)).all():
        raise column.error(gaps, "is not a number, nor is any cell below")
    known, levels = values[~gaps] if gaps.any() else values, tuple[float, ...]()
    if remedy and not unit:
        has_zeros = column.values is None and any(map(LEADING_ZERO.fullmatch, column.present))
        levels = code_levels(known, are_codes=has_zeros or is_named_as_code(column.name))
    if remedy and not unit and _is_running_number(known):
        if _is_in_order(known) and not _is_named_as_time(column) and y is not None and is_sorted(y):
            return "a running number, which only restates the order of the labels"
        column.origin.warn(
            f"{quoted(column.name)} looks like a running number, which can give away the labels; "
            "name it in `drop` if it only counts the rows, or else in `numeric`"
        )
    unworded = values[~column.by_row(words.__contains__, bool)] if words else values
    codes = missing_codes(values) if remedy and unit != SECONDS else ()
    fill, is_flagged = filling(unworded, codes)
    categories = categories_in(column, words, verbatim=False)
    number = Number(column.name, fill, is_flagged, unit, not remedy, codes, categories, levels)
    return number.with_values(column, values)


def _meant_words(column: Column) -> Counter[str]:
    """The words among numbers, unless they all look like slips, which are better corrected."""
    if column.values is not None or is_boolean(column) or usual_unit(column) == SECONDS:
        return Counter()
    words = Counter({word: column.counts[word] for word in words_in(column)})
    is_meant = any(count > 1 or BOUND_OR_CODE.fullmatch(word) for word, count in words.items())
    is_meant = is_meant or is_named_as_code(column.name)  # Such as 02134-1234.
    are_few = len(words) <= MANY_VALUES and count_numbers(column) >= MIN_ROWS
    return words if is_meant and are_few else Counter()


def filling(values: Floats, codes: tuple[float, ...] = ()) -> tuple[float, bool]:
    """The value that stands in for a missing one, and whether a flag marks where it does.

    Codes for gaps are always flagged, so that nothing is lost if one is a true value after all.
    """
    gaps = np.isnan(values) | np.isin(values, codes) if codes else np.isnan(values)
    n_missing = int(np.count_nonzero(gaps))
    known = values[~gaps] if n_missing else values[:: 1 + len(values) // ROWS_FOR_A_SPARE_MEDIAN]
    middle = (len(known) - 1) // 2
    known = np.partition(known, middle) if len(known) else np.zeros(1)
    # Halved first, as the sum of two huge values would overflow.
    median = float(known[middle] / 2 + known[len(known) // 2 :].min() / 2)
    fewest = min(max(rows, share * len(values)) for rows, share in FLAGGED_ROWS_AND_SHARES)
    return median, n_missing >= fewest or bool(codes)


def missing_codes(values: Floats) -> tuple[float, ...]:
    """The codes for gaps that recur in a column, and stand apart from its other values."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    counts = {code: int((values == code).sum()) for code in NINES if low <= code <= high}
    if not (recurring := [code for code, count in counts.items() if count >= MIN_CODED_ROWS]):
        return ()
    others = values[~(np.isnan(values) | np.isin(values, recurring))]
    are_prices = (others % 10 == 9).all()  # As in 19, 49 and 99.
    if len(others) < MIN_ROWS or others.min() == others.max() or are_prices:
        return ()

    def stands_apart(code: float) -> bool:
        """Whether it is further from the others than they spread, or piled up beyond their tail."""
        if max(code - others.max(), others.min() - code) > np.ptp(others):
            return True
        is_pile = counts[code] / len(values) >= MIN_CODED_SHARE
        is_beyond = np.mean(others / code >= NEAR) < MAX_NEAR_SHARE
        return bool(is_pile and is_beyond and len(np.unique(others)) >= MIN_ROWS)

    return tuple(map(float, filter(stands_apart, recurring)))


def code_levels(known: Floats, *, are_codes: bool) -> tuple[float, ...]:
    """The different values, if they are whole numbers that recur and are, or look like, codes."""
    low = known.min() if len(known) else 0
    is_like_zip = low >= 10_000 and len(f"{low:.0f}") == len(f"{known.max():.0f}")
    if not (are_codes or is_like_zip) or (known != known.round()).any():
        return ()
    levels = np.unique(known)
    is_many = MIN_ROWS < len(levels) <= min(len(known) / 2, limits.MAX_CATEGORIES)
    return tuple(levels.tolist()) if is_many else ()


def _cycles_in(days: Floats) -> tuple[str, ...]:
    """The cycles that these dates go round often enough, and at several places."""
    if len(days := days[~np.isnan(days)]) < MIN_ROWS_FOR_A_CYCLE:
        return ()
    days = np.unique(days)
    whole = np.unique(np.floor(days))
    places = {
        "day": np.floor((days - np.floor(days)) * 24 + 1e-6),
        # Monthly dates fall on every weekday, but not by design.
        "week": whole % 7 if np.diff(whole).min(initial=7) < 7 else [],
        "year": whole % DAYS_IN["year"] // 31,
    }
    long_enough = (cycle for cycle, least in MIN_SPAN.items() if np.ptp(days) >= least)
    return tuple(cycle for cycle in long_enough if len(np.unique(places[cycle])) > 2)


def _is_free_text(column: Column) -> bool:
    """Whether too few of a column's words recur for them to be categories."""
    n_rows, n_values = column.present.total(), len(set(map(category_key, column.present)))
    return n_rows >= MIN_ROWS and n_values > (0.5 if n_values > MANY_VALUES else 0.9) * n_rows


def _holds_text(column: Column) -> bool:
    """Phrases that seldom recur, or names with many spellings. Codes such as A-17 are neither."""
    cells, n_rows = column.present, column.present.total()
    if n_rows < MIN_TEXT_ROWS:
        return False
    if _is_free_text(column):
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


def _as_categories(column: Column, *, verbatim: bool) -> Encoded:
    counts = column.counts - Counter({"": column.counts[""]}) if verbatim else column.present
    categories = categories_in(column, counts, verbatim=verbatim)
    return Category(column.name, categories, counts.total() < len(column.lines)).encode(column)


def categories_in(column: Column, counts: Counter[str], *, verbatim: bool) -> tuple[str, ...]:
    """Each category in its commonest spelling, in an order that does not depend on the rows'."""
    tidied = Counter({key: alike.total() for key, alike in grouped(counts, tidy).items()})
    spellings = grouped(tidied, str) if verbatim else spellings_by_category(tidied)
    for key, alike in spellings.items():
        if len(alike) > 1 and not is_number(key):
            (usual, _), (other, count) = alike.most_common(2)
            if count > 1 and count >= DELIBERATE_SHARE * counts.total():
                column.origin.warn(
                    f"in {quoted(column.name)}, {quoted(other)} is read as {quoted(usual)}; "
                    "if they differ, name the column in `verbatim`"
                )
    if not verbatim and (twins := case_twins(Counter(list(spellings)))):
        column.origin.note(f"in {quoted(column.name)}, case tells {listed(sorted(twins[0]))} apart")
    commonest = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
    kept = sorted(commonest[: limits.MAX_CATEGORIES])
    return tuple(spellings[key].most_common(1)[0][0] for key in kept)


def identifier_kind(column: Column, table: Table) -> str | None:
    """What to call the column if it numbers or identifies the rows."""
    is_suspect = (
        _is_named_as_id(column)
        or SERIAL_NAME.fullmatch(re.sub(r"[ _.-]", "", column.name.lower()))
        # A header that begins with a blank is how R and pandas write the rows' own names.
        or (table.has_header and column is table.columns[0] and not column.is_named)
    )
    values, fewest = column.values, 2 if is_suspect else MIN_ROWS
    if values is None and not any(cell in column.present for cell in column.irregular):
        values = column.by_row(lambda cell: float(cell if cell in column.present else "nan"))
    if values is not None and _counts_rows(values, fewest) and not _is_named_as_time(column):
        return "row numbers"
    if not is_suspect:
        return None
    if column.kind == "number" and values is not None:  # Judged without its cells, which is quick.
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
    is_even = bool(np.median(steps) == steps.min())
    return sum([len(values) >= MANY_VALUES, _is_in_order(values), is_even]) >= 2


def _is_in_order(values: Floats) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def is_sorted(y: Labels) -> bool:
    """Whether each label's rows come in one run or, for a quantity, in order."""
    n_labels = len(set(y.tolist()))
    if 2 * n_labels > len(y):
        return y.dtype.kind in "iuf" and bool((y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all())
    return int(np.count_nonzero(y[1:] != y[:-1])) == n_labels - 1 > 0


@dataclass(frozen=True)
class Subjects:
    """A column that looks like an identifier, whose repeated values each have one label."""

    name: str
    groups: Indices
    is_certain: bool
    """Whether its name says that it is no feature, as `patient_id` does, unlike `product_id`."""


def subjects_in(columns: Iterable[Column], y: Labels) -> Subjects | None:
    found = (_as_subjects(column, y) for column in columns if _may_be_subjects(column))
    return max(filter(None, found), key=lambda subjects: subjects.is_certain, default=None)


def _may_be_subjects(column: Column) -> bool:
    """Whether it is named like an identifier, or holds codes such as P001 and P002."""
    if column.roles or column.kind in ("date", "boolean", "seconds"):
        return False
    if names_subjects(column.name) or not NUMBERING_WORDS.isdisjoint(_name_words(column.name)):
        return True
    if column.values is not None or 2 * len(column.irregular) <= len(column.counts):
        return False
    return all(SUBJECT_CODE.fullmatch(cell) for cell in column.irregular if cell in column.present)


def _as_subjects(column: Column, y: Labels) -> Subjects | None:
    groups = column.cells.codes.astype(np.intp)
    gaps = np.flatnonzero(column.by_row(is_missing, bool))
    groups[gaps] = len(groups) + gaps  # Each is a subject of its own.
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    n_repeats = len(y) - len(firsts)
    if len(firsts) < MIN_SUBJECTS or n_repeats < MIN_REPEATED_SHARE * len(y):
        return None
    shares = np.unique(y, return_counts=True)[1] / len(y)
    expected, n_differing = n_repeats * (1 - shares @ shares), np.sum(y != y[firsts][groups])
    if expected < MIN_EXPECTED_TO_DIFFER or n_differing > MAX_DIFFERING_SHARE * expected:
        return None
    return Subjects(column.name, groups, names_subjects(column.name))
