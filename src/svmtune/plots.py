"""Pictures of a search, a model and an experiment.

Each function draws on the Matplotlib axes `ax`, or on a new pyplot figure, and returns the axes.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, PercentFormatter

from svmtune.model.explanation import Explanation
from svmtune.reports import drawing
from svmtune.reports.drawing import FAINT, INK, Entry, Tried, colour, finish
from svmtune.reports.study.verdict import performance_ratios
from svmtune.runtime.arrays import Floats, as_dense

__all__ = [
    "plot_decision_boundary",
    "plot_explanation",
    "plot_pareto_front",
    "plot_performance_profile",
    "plot_search_path",
]

_DASHES = ("-", "--", "-.", ":")  # Profiles often coincide, and one must not hide another.
_SAMPLES_PER_SIDE = 300
_MOST_COLUMNS, _SWARM_BINS = 12, 80
_PADDING, _ROOM_FOR_LEGEND = 0.08, 0.25


def plot_search_path(tuner: Any, *, kernel: str | None = None, ax: Axes | None = None) -> Axes:
    """A fitted tuner's points in the (C, gamma) plane, joined in order and coloured by score.

    Where only one of the two was searched, as with the linear kernel, the score is drawn against
    that one. Of several kernels it shows `kernel`, and by default the chosen one.
    """
    tried = _tried(tuner)
    return drawing.draw_search_path(_axes(ax), tried, kernel)


def plot_pareto_front(tuner: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted tuner's scores against their support-vector rates, with its `pareto_front_`."""
    tried = _tried(tuner)
    return drawing.draw_pareto_front(_axes(ax), tried)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Importing it chooses a backend, which given axes do not need.

    return pyplot.subplots(layout="constrained")[1]


def _tried(tuner: Any) -> Tried:
    if not hasattr(type(tuner), "pareto_front_"):
        raise TypeError(f"This plot needs a tuner, such as TunedSVC; got {type(tuner).__name__}.")
    front = [point["index"] for point in tuner.pareto_front_]
    return Tried.of(tuner.cv_results_, tuner.best_index_, tuner.best_estimator_.kernel, front)


def plot_explanation(
    explanation: Explanation, row: int | None = None, *, label: Any = None, ax: Axes | None = None
) -> Axes:
    """The leading columns' contributions: one `row`'s from the base to its total, or all rows'.

    For all rows, a dot's colour is the rank of its row's value in that column, and is grey for a
    category or a text. Of more than two classes it shows `label`, and by default the one with the
    highest total. Of several outputs, `label` is a number.
    """
    values, base, quantity = explanation.values, explanation.base, explanation.quantity
    values = values if row is None else values[[row]]
    if not len(values):
        raise ValueError("The explanation has no rows to draw.")
    classes = explanation.classes
    if values.ndim == 3:
        labels = list(range(values.shape[2])) if classes is None else classes.tolist()
        if label is not None and label not in labels:
            raise ValueError(f"label must be one of {labels}; got {label!r}.")
        highest = int((base + values.sum(axis=1)).mean(axis=0).argmax())
        shown = highest if label is None else labels.index(label)
        values, base = values[:, :, shown], np.asarray(base)[shown]
        quantity += f" for {'output ' * (classes is None)}{labels[shown]}"
    elif classes is not None:
        quantity += f" for {classes[1]}"
    leading, rest = np.split(np.argsort(-abs(values).mean(axis=0), kind="stable"), [_MOST_COLUMNS])
    names = [explanation.columns[k] for k in leading] + [f"{len(rest):,} more"] * bool(len(rest))
    values = np.column_stack([values[:, leading], values[:, rest].sum(axis=1)])[:, : len(names)]

    ax = _axes(ax)
    if row is None:
        _draw_swarms(ax, values, explanation.data[:, leading])
        quantity = f"contribution to the {quantity}"
    else:
        (steps,), ends = values, base + values[0].cumsum()
        ax.use_sticky_edges = False
        colours = np.where(steps > 0, colour(1), colour(0))
        bars = ax.barh(range(len(steps)), steps, 0.7, ends - steps, color=colours)
        ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3, fontsize="small")
        ax.axvline(float(base), color=FAINT, linestyle="--", zorder=0)
        ax.plot(ends[-1], 0.012, "^", color=INK, transform=ax.get_xaxis_transform())
        ax.set_title(f"row {row}: from a base of {base:.4g} to {ends[-1]:.4g}")
        ax.margins(x=0.18)
    drawing.name_rows(ax, names)
    return finish(ax, quantity, "")


def _draw_swarms(ax: Axes, contributions: Floats, cells: Floats) -> None:
    """A line of dots for each column, which is as thick as they are dense. NaN cells are grey."""
    heights, ranks = np.empty_like(contributions), np.full_like(contributions, np.nan)
    edges = np.linspace(contributions.min(), contributions.max(), _SWARM_BINS)
    for k, bins in enumerate(np.digitize(contributions, edges).T):
        crowding = np.bincount(bins)[bins]
        jitter = np.random.default_rng(0).uniform(-0.38, 0.38, len(bins))
        heights[:, k] = k + jitter * np.sqrt(crowding / crowding.max())
    for k, own in enumerate(cells.T):
        ordered = np.sort(own[known := ~np.isnan(own)])
        places = ordered.searchsorted(own[known]) + ordered.searchsorted(own[known], "right")
        if len(places):
            ranks[known, k] = (places - places.min()) / (np.ptp(places) or np.nan)
    colours = LinearSegmentedColormap.from_list("rank", [colour(0), colour(3), colour(5)])
    options: dict[str, Any] = {"vmin": 0, "vmax": 1, "linewidths": 0, "plotnonfinite": True}
    dots = ax.scatter(
        contributions, heights, 9, ranks, cmap=colours.with_extremes(bad=FAINT), **options
    )
    ax.axvline(0, color=INK, linewidth=0.8, zorder=0)
    if np.isfinite(ranks).any():
        bar = ax.figure.colorbar(dots, ax=ax, label="the column's value", aspect=40)
        bar.set_ticks([0, 1], labels=["low", "high"])


def plot_decision_boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The rows `X, y` over a fitted classifier's regions, with its support vectors ringed.

    `model` is an `SVC` or a `TunedSVC` of two features. With two classes, the margin is drawn too.
    """
    from sklearn.utils.validation import check_is_fitted  # The other plots need none of it.

    check_is_fitted(model)
    svm = getattr(model, "best_estimator_", model)
    support, rows, labels = _dense(svm.support_vectors_), _dense(X), np.ravel(y)
    if support.shape[1] != 2:
        raise ValueError(f"A boundary needs a model of 2 features; this has {support.shape[1]}.")
    if rows.shape != (len(labels), 2):
        raise ValueError(f"X must be {len(labels)} rows of 2 features; got the shape {rows.shape}.")

    x1, x2 = np.vstack([rows, support]).T
    headroom = _ROOM_FOR_LEGEND * max(len(svm.classes_) / 5, 1)
    across, up = np.meshgrid(_padded_axis(x1, _PADDING), _padded_axis(x2, headroom))
    plane = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(X, "columns"):  # A model that was fitted on named columns expects the names.
        plane = type(X)(plane, columns=X.columns)
    classes = svm.classes_.tolist()
    ax = _axes(ax)

    if len(classes) == 2:
        guides = _draw_margin(ax, across, up, svm.decision_function(plane).reshape(up.shape))
    else:
        predictions, guides = svm.predict(plane).reshape(up.shape), []
        for number, label in enumerate(classes):
            _draw_region(ax, across, up, (predictions == label) - 0.5, number)

    entries: list[Entry] = []
    for number, label in enumerate(dict.fromkeys([*classes, *labels.tolist()])):
        x1, x2 = rows[labels == label].T
        entries.append((ax.scatter(x1, x2, 20, lw=0, zorder=3, **drawing.look(number)), label))
    x1, x2 = support.T
    rings = ax.scatter(x1, x2, s=85, facecolors="none", edgecolors=INK, linewidths=0.7)
    x_label, y_label = map(str, getattr(X, "columns", ("feature 1", "feature 2")))
    entries += [(rings, "support vector"), *guides]
    return finish(ax, x_label, y_label, entries, has_headroom=True)


def _draw_margin(ax: Axes, across: Floats, up: Floats, decisions: Floats) -> list[Entry]:
    for number, side in enumerate((-decisions, decisions)):
        _draw_region(ax, across, up, side, number)
    edges = [level for level in (-1, 1) if decisions.min() < level < decisions.max()]
    if edges:
        ax.contour(across, up, decisions, edges, colors=INK, linestyles="--", linewidths=0.8)
    return [
        (Line2D([], [], color=INK, linewidth=1.2), "boundary"),
        (Line2D([], [], color=INK, linewidth=0.8, linestyle="--"), "margin"),
    ]


def _draw_region(ax: Axes, across: Floats, up: Floats, inside: Floats, number: int) -> None:
    """Tint and outline where `inside` is positive."""
    if inside.max() > 0:
        levels = [0, inside.max()]
        ax.contourf(across, up, inside, levels, colors=[colour(number)], alpha=0.12)
    if inside.min() < 0 < inside.max():
        ax.contour(across, up, inside, [0], colors=INK, linewidths=1.2)


def _padded_axis(values: Floats, beyond: float) -> Floats:
    span = np.ptp(values) or abs(values[0]) or 1.0
    return np.linspace(
        values.min() - _PADDING * span, values.max() + beyond * span, _SAMPLES_PER_SIDE
    )


def _dense(X: Any) -> Floats:
    return as_dense(X).astype(np.float64)


def plot_performance_profile(
    results: Iterable[Mapping[str, Any]], *, ax: Axes | None = None
) -> Axes:
    """For each factor tau, the share of problems solved within tau times the fewest evaluations.

    `results` has an entry for every method on every problem, with `problem`, `method`,
    `evaluations` and `solved`, as `svmtune compare --json` prints them.
    """
    ratios = {method: np.array(own) for method, own in performance_ratios(results).items()}
    if not ratios:
        raise ValueError("A performance profile needs at least one result.")
    right = 2 * max(own[np.isfinite(own)].max(initial=1) for own in ratios.values())
    ax = _axes(ax)

    entries: list[Entry] = []
    for number, (method, own) in enumerate(ratios.items()):
        taus = np.unique([1, *own[np.isfinite(own)], right])
        shares, dashes = (own <= taus[:, None]).mean(axis=1), _DASHES[number % len(_DASHES)]
        (line,) = ax.step(taus, shares, dashes, where="post", color=colour(number), linewidth=2)
        entries.append((line, method))

    ax.set_xscale("log", base=2)
    ax.set(xlim=(1, right), ylim=(-0.02, 1.02))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    x_label = "\N{GREEK SMALL LETTER TAU}: evaluations, as a multiple of the fewest"
    return finish(ax, x_label, "problems solved", entries)
