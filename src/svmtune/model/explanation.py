"""Why a model says what it says: contributions by column and by word, importances, and curves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from svmtune.data.dataset import Dataset
from svmtune.data.frames import table_unless_numbers
from svmtune.data.layout import EncodedTable, TableLayout
from svmtune.data.table import Table
from svmtune.data.terms import LETTERS, Terms
from svmtune.data.treatments import Category, Number, Text
from svmtune.model.contributions import Quantity, by_slopes, contributions, narrowed
from svmtune.model.function import Evaluator
from svmtune.model.kernels import GivenKernel
from svmtune.model.model import Check, Model, as_table, canonical
from svmtune.model.output import Targets, Values
from svmtune.model.transforms import column_moments
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, as_dense, has_no_rows

_BACKGROUND_ROWS = 32
_MOST_VALUES = 2**28
_POINTS_ON_A_CURVE, _MOST_CATEGORIES = 24, 8

# For importances, which every summary shows and so must be quick.
_FEWEST_ROWS, _MOST_ROWS, _MOST_WORK, _MOST_OUTPUTS = 32, 128, 2**24, 8
_WIDEST_SAMPLED, _MADE_UP_PAIRS, _MOST_CELLS = 1000, 4, 2**15


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each row's contributions, which add up with `base` to its `totals`."""

    values: Floats
    """Of shape (rows, columns), or (rows, columns, classes) for several classes or outputs."""
    base: Floats | float
    """The background rows' mean."""
    columns: tuple[str, ...]
    quantity: str
    """What is explained: the "prediction", "decision value", "log-odds" or "mean margin"."""
    classes: Labels | None
    """Of two, a positive value favours the second."""
    data: Floats
    """The rows' own numbers, (rows, columns). It is NaN for a category, a text or a known gap."""
    _words: Callable[[int, str | None], dict[str, Any]] = field(repr=False)

    @property
    def totals(self) -> Floats:
        return np.asarray(self.base + self.values.sum(axis=1))

    def words(self, row: int, column: str | None = None) -> dict[str, Any]:
        """How much this row's total would fall without each word of a text, largest effect first.

        With several classes each word has an array. `column` is needed if there are several texts.
        """
        return self._words(range(len(self.values))[row], column)


def explanation_of(
    model: Model,
    rows: Any,
    background: Any,
    evaluator: Evaluator | None,
    check: Check | None = None,
) -> Explanation:
    """`background` has the rows to compare with. If None, they are some support vectors."""
    if isinstance(model.function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be explained.")
    if has_no_rows(background):
        raise ValueError("The background has no rows.")
    fixed = model.of_fixed_width()

    def features(given: Any) -> Features:
        X = np.empty((0, model.width)) if has_no_rows(given) else model.features(given, check)
        if (X[:, model.width :] != 0).sum():
            raise ValueError(
                f"Only rows within the model's {model.width:,} features can be explained."
            )
        return canonical(X[:, : model.width])

    X, (columns, owners) = features(rows), columns_of(fixed)
    if background is not None:
        references = features(background)
    elif len(model.support):
        references = canonical(evenly(model.support_vectors, _BACKGROUND_ROWS))
    else:
        references = np.zeros((1, model.width))
    quantity, references = Quantity.of(fixed), narrowed(fixed, references)
    if (n_values := X.shape[0] * len(columns) * len(quantity.function.intercepts)) > _MOST_VALUES:
        raise ValueError(f"That would be {n_values:,} contributions. Explain fewer rows at a time.")
    with np.errstate(over="ignore", invalid="ignore"):
        base = quantity.at(references).mean(axis=0)
        values = contributions(quantity, narrowed(fixed, X), references, owners, evaluator)
    if not np.isfinite(values).all():
        raise ValueError("The contributions overflow on these rows. Look for wild values in them.")
    words = _word_effects(fixed, rows, X)
    if len(base) == 1:
        values, base = values[:, :, 0], base[0].item()
    return Explanation(
        values, base, columns, quantity.name, model.classes, _numbers(fixed, X), words
    )


def _numbers(model: Model, X: Features) -> Floats:
    if not isinstance(layout := model.layout, TableLayout):
        return as_dense(narrowed(model, X)).copy()
    numbers = np.full((X.shape[0], len(layout.features)), np.nan)
    for place, column in enumerate(layout.features):
        if not isinstance(column, Category | Text):
            own = as_dense(X[:, layout.runs[column.name]])
            is_gap = own[:, 1] == 1 if column.flags_missing else False
            numbers[:, place] = np.where(is_gap, np.nan, own[:, 0])
    return numbers


def columns_of(model: Model) -> tuple[tuple[str, ...], Indices]:
    """The names of the columns that the model uses, and which one each feature came from."""
    if isinstance(layout := model.layout, TableLayout):
        names = tuple(layout.runs)
        own = np.arange(len(names)).repeat([column.width for column in layout.features])
        return names, np.array([*own, *(names.index(score.column) for score in layout.scores)])
    first, first_index = [*model.transforms, None][0], getattr(layout, "first_index", 0)
    places = first.columns.tolist() if isinstance(first, UsedColumns) else range(model.width)
    names = tuple(model.names[k] if model.names else f"feature {k + first_index}" for k in places)
    names += ("other features",) * isinstance(first, UsedColumns)
    return names, np.arange(len(names))


def text_columns(model: Model) -> dict[str, Text]:
    columns = model.layout.features if isinstance(model.layout, TableLayout) else []
    return {column.name: column for column in columns if isinstance(column, Text)}


def evenly(X: Features, count: int) -> Features:
    return X[np.linspace(0, X.shape[0] - 1, min(count, X.shape[0])).round().astype(int)]


def _word_effects(
    model: Model, rows: Any, X: Features
) -> Callable[[int, str | None], dict[str, Any]]:
    """A text's features are linear in its terms, so a word's share of them can be taken away."""
    layout, texts = model.layout, text_columns(model)

    @cache
    def of_column(name: str) -> tuple[Terms, Floats]:
        """The rows' terms, and each term's weight in each of the column's features."""
        assert isinstance(layout, TableLayout)
        given = rows.rows_for_models() if isinstance(rows, Dataset) else as_table(rows)
        if not isinstance(given, EncodedTable):
            table = given if isinstance(given, Table) else table_unless_numbers(given)
            if table is None:
                raise ValueError("These rows are features already. Explain the table itself.")
            given = replace(layout, has_header=layout.has_header and table.has_header).encode(table)
        scores = [score.by_term for score in layout.scores if score.column == name]
        directions = np.reshape(texts[name].components, (texts[name].width, -1))
        return given.terms[name], np.vstack([directions, *scores]).T

    def effects(row: int, name: str | None) -> dict[str, Any]:
        name = next(iter(texts)) if name is None and len(texts) == 1 else name
        if name not in texts:
            raise ValueError(f"column must be one of the model's text columns: {list(texts)}.")
        (all_terms, weights), (columns, owners) = of_column(name), columns_of(model)
        own = all_terms.take(np.array([row]))
        terms = [texts[name].terms[place] for place in own.places]
        if not (words := [term for term in terms if not (term[0] == LETTERS or " " in term)]):
            return {}
        has = np.array([[_is_part(term, word) for term in terms] for word in words])
        shares = has / has.sum(axis=0).clip(1) * own.values
        without = as_dense(X[[row]]).repeat(len(words) + 1, axis=0)
        without[1:, owners == columns.index(name)] -= shares @ weights[own.places]
        totals = Quantity.of(model).at(without)
        falls = totals[0] - totals[1:]
        order = np.argsort(-abs(falls).max(axis=1), kind="stable")
        return {words[k]: falls[k] if falls.shape[1] > 1 else falls[k].item() for k in order}

    return effects


def _is_part(term: str, word: str) -> bool:
    return term[1:] in f" {word} " if term[0] == LETTERS else word in term.split(" ")


def effect_curve(
    model: Model, X: Features, name: str, evaluator: Evaluator | None = None
) -> tuple[list[Any], Floats] | None:
    """Some of a column's values in X, and the mean total when other rows are given each of them.

    The totals have the shape (values, outputs). It is None for text, dates and very wide models.
    """
    columns, owners = columns_of(model)
    if name not in columns or len(owners) != X.shape[1]:
        return None
    place = columns.index(name)
    column = model.layout.features[place] if isinstance(model.layout, TableLayout) else Number(name)
    own = as_dense(X[:, np.flatnonzero(owners == place)])
    if isinstance(column, Category):
        marks = own[:, : column.width]
        marks = np.hstack([1 - marks, marks]) if column.width < len(column.categories) else marks
        counts = (marks == 1).sum(axis=0)[: len(column.categories)]
        levels = [k for k in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES] if counts[k]]
        donors, values = marks.argmax(axis=0)[levels], [column.categories[k] for k in levels]
    elif isinstance(column, Number):
        known = np.flatnonzero(~own[:, 1 : column.width].any(axis=1))
        ordered = known[own[known, 0].argsort()]
        tail = len(ordered) // 50  # A few far values would take up most of the axis.
        donors = evenly(ordered[tail : len(ordered) - tail], _POINTS_ON_A_CURVE)
        donors = donors[np.unique(own[donors, 0], return_index=True)[1]]
        values = own[donors, 0].tolist()
    else:
        return None
    rows, quantity, means = as_dense(evenly(X, _BACKGROUND_ROWS)).copy(), Quantity.of(model), []
    for donor in donors:
        rows[:, owners == place] = own[donor]
        means.append(quantity.at(rows, evaluator).mean(axis=0))
    return (values, np.array(means)) if len(values) > 1 else None


def feature_effects(model: Model) -> Floats | None:
    """The variance of each column's contributions, divided among its features.

    The rows are support vectors, and the background is their mean. It is None for a kernel of the
    user's own.
    """
    if isinstance(model.function.kernel, GivenKernel):
        return None
    if model.effects is not None:
        return model.effects
    if not len(model.support):
        return np.zeros(model.n_features)
    model = model.of_fixed_width()
    if isinstance(model.output, Targets):  # Each counts alike, whatever its units.
        model = replace(model, output=Values())
    quantity, owners, rng = Quantity.of(model), columns_of(model)[1], np.random.default_rng(0)
    if len((function := quantity.function).intercepts) > _MOST_OUTPUTS:
        mixed = rng.normal(size=(_MOST_OUTPUTS, len(function.intercepts))) @ function.coefficients
        function = replace(function, coefficients=mixed, intercepts=np.zeros(_MOST_OUTPUTS))
        quantity = replace(quantity, function=function)
    sizes, X = np.bincount(owners), narrowed(model, model.support_vectors)
    if quantity.width <= _WIDEST_SAMPLED:
        affordable = _MOST_WORK // (function.vectors.shape[0] * quantity.width)
        rows = as_dense(quantity.terms(evenly(X, min(max(affordable, _FEWEST_ROWS), _MOST_ROWS))))
    else:  # A few rows would lack most features, so made-up ones move each by its deviation.
        mean, variance = column_moments(quantity.terms(X))
        n_pairs = min(_MOST_CELLS // len(mean) + 1, _MADE_UP_PAIRS)
        moves = rng.choice([-1.0, 1.0], (n_pairs, len(mean))) * np.sqrt(variance)
        rows = mean + np.vstack([moves, -moves])
    middle = rows.mean(axis=0, keepdims=True)
    found = by_slopes(quantity, rows, middle, quantity.owners_of_terms(owners), len(sizes))
    effects, first = (found.var(axis=0).sum(axis=1) / sizes)[owners], [*model.transforms, None][0]
    return first.widened(effects) if isinstance(first, UsedColumns) else effects


def shares_of(effects: Floats) -> Floats:
    """Importances, which follow the deviation and not the variance, and sum to 1."""
    return np.sqrt(effects) / (np.sqrt(effects).sum() or 1.0)
