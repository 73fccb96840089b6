"""The categories in a column, and the one that each cell spells."""

from collections import Counter
from collections.abc import Iterable, Sequence

from svmtune import limits
from svmtune.labels import is_number
from svmtune.tables.cells import category_key, tidy
from svmtune.tables.remarks import quoted
from svmtune.tables.table import Column

# A second spelling in this share of the rows may be meant, as the genotypes AA and Aa are.
DELIBERATE_SHARE = 0.1


def categories_in(column: Column, counts: Counter[str], *, verbatim: bool) -> tuple[str, ...]:
    """Each category in its commonest spelling, in an order that does not depend on the rows'."""
    spellings: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        key = tidy(cell) if verbatim else category_key(cell)
        spellings.setdefault(key, Counter())[tidy(cell)] += count
    for key, alike in spellings.items():
        if len(alike) > 1 and not is_number(key):
            (usual, _), (other, count) = alike.most_common(2)
            if count > 1 and count >= DELIBERATE_SHARE * counts.total():
                column.origin.remarks.warn(
                    f"{column.origin.name}, column {quoted(column.name)}: {quoted(other)} is read "
                    f"as {quoted(usual)}; if they differ, name the column in `verbatim`"
                )
    commonest = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
    kept = sorted(commonest[: limits.MAX_CATEGORIES])
    return tuple(spellings[key].most_common(1)[0][0] for key in kept)


def places_among(categories: Sequence[str], cells: Iterable[str]) -> dict[str, int]:
    """The category of each cell that has one: that of its spelling, or the only one like it."""
    exact = {category: place for place, category in enumerate(categories)}
    keys = list(map(category_key, categories))
    n_alike = Counter(keys)
    alike = {key: place for place, key in enumerate(keys) if n_alike[key] == 1}
    places = {cell: exact.get(tidy(cell), alike.get(category_key(cell))) for cell in cells}
    return {cell: place for cell, place in places.items() if place is not None}
