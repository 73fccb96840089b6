"""The categories in a column, and the one that each cell spells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from svmtune.data import limits
from svmtune.data.cells import cased_key, category_key, is_number, listed, quoted, tidy
from svmtune.data.table import Column

# A second spelling of a word in this share of the rows may be meant.
DELIBERATE_SHARE = 0.1
# A code's second case is meant if it has this many rows, and this share of such codes' rows.
MIN_CASED_ROWS, MIN_CASED_SHARE = 3, 0.05
CODE_LETTERS = re.compile(r".{1,2}|(?:(.)\1++)+")  # A letter or two, or a genotype such as aabb.
TRUTH_PAIRS = (("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t"), ("0", "1"))
CASELESS_PAIRS = (*TRUTH_PAIRS, ("f", "m"))


def categories_in(column: Column, counts: Counter[str], *, verbatim: bool) -> tuple[str, ...]:
    """Each category in its commonest spelling, in an order that does not depend on the rows'."""
    tidied = Counter[str]()
    for cell, count in counts.items():
        tidied[tidy(cell)] += count
    spellings = _grouped(tidied, str) if verbatim else spellings_by_category(tidied)
    for key, alike in spellings.items():
        if len(alike) > 1 and not is_number(key):
            (usual, _), (other, count) = alike.most_common(2)
            if count > 1 and count >= DELIBERATE_SHARE * counts.total():
                column.origin.remarks.warn(
                    f"{column.origin.name}, column {quoted(column.name)}: {quoted(other)} is read "
                    f"as {quoted(usual)}; if they differ, name the column in `verbatim`"
                )
    if not verbatim and (twins := _case_twins(Counter(list(spellings)))):
        column.origin.remarks.note(
            f"in {quoted(column.name)}, case tells {listed(sorted(twins[0]))} apart"
        )
    commonest = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
    kept = sorted(commonest[: limits.MAX_CATEGORIES])
    return tuple(spellings[key].most_common(1)[0][0] for key in kept)


def spellings_by_category(counts: Counter[str]) -> dict[str, Counter[str]]:
    """The cells that spell each category, with their counts."""
    return _grouped(counts, cased_key if _is_case_meant(counts) else category_key)


def places_among(categories: Sequence[str], cells: Iterable[str]) -> dict[str, int]:
    """The category of each cell that has one: that of its spelling, or the only one like it."""
    exact = {category: place for place, category in enumerate(categories)}
    places = {cell: exact.get(tidy(cell)) for cell in cells}
    for key_of, synonyms in (cased_key, {}), (category_key, truth_places(categories)):
        keys = list(map(key_of, categories))
        n_alike = Counter(keys)
        alike = synonyms | {key: place for place, key in enumerate(keys) if n_alike[key] == 1}
        places |= {cell: alike.get(key_of(cell)) for cell in places if places[cell] is None}
    return {cell: place for cell, place in places.items() if place is not None}


def truth_places(categories: Sequence[str]) -> dict[str, int]:
    """If the categories have a no and a yes, the place of each way to write those, by its key."""
    keys = list(map(category_key, categories))
    for pair in TRUTH_PAIRS:
        # Among other categories, n and y or 0 and 1 may mean anything.
        is_clear = len(keys) == 2 or len(pair[0]) > 1
        if is_clear and all(keys.count(key) == 1 for key in pair):
            places = list(map(keys.index, pair))
            synonyms = (zip(other, places, strict=True) for other in TRUTH_PAIRS)
            return {key: place for both in synonyms for key, place in both if key not in keys}
    return {}


def _is_case_meant(counts: Counter[str]) -> bool:
    """As in AA, Aa and aa, or a to z and A to Z. Careless typing changes the case of words too."""
    twins = _case_twins(counts)
    keys = {category_key(next(iter(alike))) for alike in twins}
    if not all(CODE_LETTERS.fullmatch("".join(filter(str.isalpha, key))) for key in keys):
        return False
    if not twins or any(set(map(category_key, counts)) == set(pair) for pair in CASELESS_PAIRS):
        return False
    n_rows = sum(alike.total() for alike in twins)
    n_others = n_rows - sum(max(alike.values()) for alike in twins)
    return n_others >= max(MIN_CASED_ROWS, MIN_CASED_SHARE * n_rows)


def _case_twins(counts: Counter[str]) -> list[Counter[str]]:
    """Each group of spellings that differ in their case."""
    cased = Counter({key: alike.total() for key, alike in _grouped(counts, cased_key).items()})
    return [alike for alike in _grouped(cased, str.casefold).values() if len(alike) > 1]


def _grouped(counts: Counter[str], key_of: Callable[[str], str]) -> dict[str, Counter[str]]:
    groups: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        groups.setdefault(key_of(cell), Counter())[cell] = count
    return groups
