"""Plots of a search, of predictions, of compression and of the columns, and their common look."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from svmtune.reports.wording import counted, shortened
from svmtune.runtime.arrays import Floats, Labels, Mask
from svmtune.training.params import choices_in

INK, FAINT = "#222222", "#b0b0b0"
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For text that comes from the user, in which a dollar sign is a dollar sign."""
MOST_CURVES = 7

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_MARKERS = ("o", "s", "^", "D", "v", "P")
# Text in SVG is left for the browser to draw, since it has fonts for every script.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "svmtune", "font.size": 10.5}
_SCORE = "cross-validated score"
_LONGEST_NAME = 24
_LEGEND_WIDTH, _LEGEND_LINE = 66, 14  # In characters, and in points.

Entry = tuple[Artist, object]
"""Something drawn, and its name in the legend."""


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def look(number: int) -> dict[str, Any]:
    """The colour and the marker of one series of points."""
    return {"color": colour(number), "marker": _MARKERS[number % len(_MARKERS)]}


def rendered(draw: Callable[[Axes], object], kind: str, inches: tuple[float, float]) -> bytes:
    """A "png" or an "svg" of what `draw` puts on new axes, whatever the user's Matplotlib style."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(file := io.BytesIO(), format=kind, dpi=200, metadata={"Date": None})
    return file.getvalue()


def finish(
    ax: Axes,
    x_label: str,
    y_label: str,
    entries: Sequence[Entry] = (),
    title: str = "",
    *,
    has_headroom: bool = False,
) -> Axes:
    """Label the axes, with every name shown exactly as it is spelled.

    The legend goes above them, where it can cover no point, unless the plot `has_headroom` for it.
    """
    ax.set_xlabel(x_label, **VERBATIM)
    ax.set_ylabel(y_label, **VERBATIM)
    ax.spines[["top", "right"]].set_visible(False)
    names = [str(name) for _, name in entries]
    per_line = max(_LEGEND_WIDTH // (max(map(len, names), default=0) + 5), 1)
    if title:
        ax.set_title(title, pad=8 + _LEGEND_LINE * math.ceil(len(names) / per_line), **VERBATIM)
    if not entries:
        return ax
    # Names go in afterwards, as Matplotlib would take one with a leading underscore for hidden.
    legend = ax.legend(
        [artist for artist, _ in entries],
        [" "] * len(entries),
        loc="upper center" if has_headroom else "lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=per_line,
        fontsize="small",
        edgecolor="none",
        borderaxespad=0.1,
        columnspacing=1,
        handletextpad=0.4,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **VERBATIM)
    return ax


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label the heights 0, 1, 2 ... from the top down."""
    ax.set_yticks(range(len(names)), [shortened(name, _LONGEST_NAME) for name in names], **VERBATIM)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _star(ax: Axes, x: float, y: float) -> Entry:
    return ax.scatter(x, y, 200, colour(5), marker="*", edgecolors="white", zorder=5), "chosen"


def _on_lower_edge(ax: Axes, x: Floats, marker: str, name: str) -> list[Entry]:
    """Marks for the points that have no place on the vertical axis, if there are any."""
    if not len(x):
        return []
    edge = ax.get_xaxis_transform()
    return [(ax.plot(x, np.full(len(x), 0.02), marker, color=FAINT, transform=edge)[0], name)]


@dataclass(frozen=True)
class Tried:
    """The points of a search, in its order. A point that failed has a score of NaN."""

    params: list[dict[str, Any]]
    kernels: Labels
    scores: Floats
    sv_rates: Floats
    comparable: Mask
    """The points that were scored on as many rows as the chosen one."""
    chosen: int
    front: list[int]
    """The points on the Pareto front, from the smallest model up."""

    @classmethod
    def of(cls, results: Mapping[str, Any], chosen: int, kernel: Any, front: list[int]) -> "Tried":
        """From a `cv_results_`. `kernel` is that of any point that names none."""
        steering = next(column for column in results if column.startswith("mean_test_"))
        params = results["params"]
        n_rows = np.asarray(results.get("n_rows", np.zeros(len(params))))
        kernels = np.array([point.get("kernel", kernel) for point in params])
        scores, rates = (np.asarray(results[key], np.float64) for key in (steering, "sv_rate"))
        return cls(params, kernels, scores, rates, n_rows == n_rows[chosen], chosen, front)

    @property
    def kernel_names(self) -> list[str]:
        return list(dict.fromkeys(self.kernels.tolist()))

    def values_of(self, name: str) -> Floats:
        """NaN where a logarithmic axis has no place for it: absent, infinite or a word."""
        values = (params.get(name) for params in self.params)
        drawn = (v if isinstance(v, Real) and 0 < float(v) < math.inf else None for v in values)
        return np.array(list(drawn), dtype=np.float64)

    def of_one_kind(self, kernel: str) -> Mask:
        """The kernel's points that are prepared as its best one is, so that C means the same."""
        is_own = self.kernels == kernel
        best = int(np.where(is_own, np.nan_to_num(self.scores, nan=-1e300), -np.inf).argmax())
        kinds = [
            [point.get("scale"), *((name, point[name]) for name in choices_in(point))]
            for point in self.params
        ]
        model = kinds[self.chosen if is_own[self.chosen] else best]
        return np.asarray(is_own & [kind == model for kind in kinds])


def draw_search_path(ax: Axes, tried: Tried, kernel: str | None = None) -> Axes:
    kernel, known = kernel or str(tried.kernels[tried.chosen]), tried.kernel_names
    if kernel not in known:
        raise ValueError(f"The kernels that were searched are {known}, not {kernel!r}.")
    shown, scored = tried.of_one_kind(kernel), np.isfinite(tried.scores)
    values = {name: tried.values_of(name) for name in ("C", "gamma")}
    counts = {name: len(np.unique(own[shown & np.isfinite(own)])) for name, own in values.items()}
    if not any(counts.values()):
        raise ValueError("This search has neither a finite C nor a numeric gamma to draw.")
    names = [name for name in counts if counts[name] > 1] or [max(counts, key=counts.__getitem__)]
    shown &= np.isfinite([values[name] for name in names]).all(axis=0)
    good, failed, x = shown & scored, shown & ~scored, values[names[0]]

    ax.set_xscale("log", base=2)
    if len(names) == 2:
        ax.set_yscale("log", base=2)
        y, entries = values["gamma"], list[Entry]()
        _colour_by_score(ax, x[good], y[good], tried.scores[good])
        if failed.any():
            entries.append((ax.scatter(x[failed], y[failed], marker="x", color=FAINT), "no score"))
    else:
        y = tried.scores
        ax.scatter(x[good], y[good], s=60, color=colour(0), edgecolors="white")
        entries = _on_lower_edge(ax, x[failed], "x", "no score")

    path, records = shown & np.isfinite(y), _records(np.where(shown, tried.scores, np.nan))
    (line,) = ax.plot(x[path], y[path], color=FAINT, linewidth=0.5, zorder=0)
    (ascent,) = ax.plot(x[records], y[records], color=INK, linewidth=1.4, zorder=0.5)
    ring = ax.scatter(x[path][:1], y[path][:1], s=150, facecolors="none", edgecolors=INK)
    entries = [(ring, "start"), (line, "order"), (ascent, "best so far"), *entries]
    if shown[tried.chosen]:
        entries.append(_star(ax, x[tried.chosen], y[tried.chosen]))
    ax.margins(0.06)
    title = f"{counted(int(shown.sum()), 'point')}, {kernel} kernel"
    return finish(ax, names[0], [*names, _SCORE][1], entries, title)


def _records(scores: Floats) -> Mask:
    """The scores that beat all before them."""
    best_before = np.fmax.accumulate(np.append(-np.inf, scores[:-1]))
    return np.asarray(scores > best_before)


def _colour_by_score(ax: Axes, x: Floats, y: Floats, scores: Floats) -> None:
    """The colours go to the better points, between which the search had to choose."""
    if len(scores):
        floor = float(np.quantile(scores, 0.25, method="lower"))
        dots = ax.scatter(x, y, c=scores, vmin=floor, s=60, edgecolors="white")
        ends = "min" if floor > scores.min() else "neither"
        ax.figure.colorbar(dots, ax=ax, label=_SCORE, extend=ends)


def draw_pareto_front(ax: Axes, tried: Tried) -> Axes:
    rates, scores = tried.sv_rates, np.where(tried.comparable, tried.scores, np.nan)
    # A regression's score has no floor, and one wild point would flatten all the others.
    finite = scores[np.isfinite(scores)]
    quartile, top = np.quantile(finite, 0.25, method="higher"), finite.max()
    floor = min(quartile - max(4 * (top - quartile), abs(top)), scores[tried.chosen])

    entries: list[Entry] = []
    for number, kernel in enumerate(tried.kernel_names):
        if (own := (tried.kernels == kernel) & (scores >= floor)).any():
            dots = ax.scatter(rates[own], scores[own], 45, ec="white", zorder=3, **look(number))
            entries.append((dots, f"{kernel} kernel"))
    front = [point for point in tried.front if tried.scores[point] >= floor]
    (steps,) = ax.step(rates[front], scores[front], where="post", color=INK, linewidth=1.2)
    entries += [(steps, "Pareto front"), _star(ax, rates[tried.chosen], scores[tried.chosen])]
    entries += _on_lower_edge(ax, rates[scores < floor], "v", "far below")

    # The front lies among the small models, which a linear axis would crowd together.
    if 0 < 5 * np.nanmin(rates[tried.comparable]) < np.nanmax(rates[tried.comparable]):
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:.3g}%")
    ax.margins(0.07)
    ax.grid(alpha=0.25)
    return finish(ax, "support vectors, as a share of the rows", _SCORE, entries)


def draw_rates(ax: Axes, columns: dict[str, list[float]], best: int, title: str) -> None:
    """A grid's points: one or two columns of exponents, and then one of rates."""
    (x_name, x), (y_name, y), *_ = columns.items()
    *_, (measure, rates) = columns.items()
    colours = "viridis_r" if "error" in measure else "viridis"
    ax.figure.colorbar(ax.scatter(x, y, s=180, c=rates, marker="s", cmap=colours), label=measure)
    finish(ax, x_name, y_name, [_star(ax, x[best], y[best])], title)


@dataclass(frozen=True)
class Roc:
    """One class's false and true positive rates, as the threshold falls through each value."""

    name: str
    false: Floats
    true: Floats
    own: tuple[float, float]
    """The rates of the model's own predictions."""

    @classmethod
    def of(cls, name: str, is_positive: Mask, is_predicted: Mask, values: Floats) -> "Roc":
        levels, sides = np.unique(-values, return_inverse=True)[1], (~is_positive, is_positive)
        false, true = (np.append(0, np.bincount(levels, side).cumsum()) for side in sides)
        own = is_predicted[~is_positive].mean(), is_predicted[is_positive].mean()
        return cls(name, false / false[-1], true / true[-1], own)

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true, self.false))


def draw_roc(ax: Axes, curves: Sequence[Roc]) -> None:
    entries: list[Entry] = []
    for number, curve in enumerate(curves):
        (line,) = ax.plot(curve.false, curve.true, color=colour(number), linewidth=1.8)
        entries.append((line, f"{shortened(curve.name, _LONGEST_NAME)}: area {curve.area:.3f}"))
        ax.plot(*curve.own, "o", color=colour(number), markeredgecolor="white", markersize=8)
    ax.plot([0, 1], [0, 1], color=FAINT, linestyle="--", linewidth=1)
    ax.margins(0.02)
    ax.grid(alpha=0.25)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    finish(ax, "false positive rate", "true positive rate (recall)", entries)


def draw_agreement(ax: Axes, predicted: Floats, truth: Floats, target: str) -> None:
    _cloud(ax, predicted, truth)
    middle, target = float(np.median(predicted)), shortened(target, _LONGEST_NAME)
    exact = ax.axline((middle, middle), slope=1, color=INK, linewidth=1)
    finish(ax, f"predicted {target}", f"true {target}", [(exact, "no error")])


def draw_residuals(ax: Axes, predicted: Floats, truth: Floats, target: str, tube: float) -> None:
    _cloud(ax, predicted, truth - predicted)
    exact = ax.axhline(0, color=INK, linewidth=1)
    band = ax.axhspan(-tube, tube, color=colour(1), alpha=0.25, linewidth=0, zorder=0)
    entries = [(exact, "no error"), *[(band, "within epsilon")] * (tube > 0)]
    x_label = f"predicted {shortened(target, _LONGEST_NAME)}"
    finish(ax, x_label, "residual: true minus predicted", entries)


def _cloud(ax: Axes, x: Floats, y: Floats) -> None:
    """As pixels, so that the page's size does not grow with the rows."""
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.1, 0.7))
    ax.scatter(x, y, s=14, color=colour(0), alpha=opacity, linewidths=0, rasterized=True)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(alpha=0.25)


def draw_compression(ax: Axes, compression: Mapping[str, Any]) -> None:
    sizes = [*compression["sizes"], {"vectors": compression["original_vectors"], "loss": 0.0}]
    vectors, changes = [size["vectors"] for size in sizes], [-size["loss"] for size in sizes]
    (tried,) = ax.plot(vectors, changes, "o-", color=colour(0), markersize=4)
    star = _star(ax, compression["vectors"], -compression["loss"])
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    if compression["scoring"] == "accuracy":
        ax.yaxis.set_major_formatter(lambda change, _: f"{100 * change:.3g}%")
    ax.grid(alpha=0.25)
    y_label = f"expected change in {compression['scoring']}"
    finish(ax, "vectors", y_label, [(tried, "sizes tried, and the original"), star])


def draw_importances(ax: Axes, shares: Mapping[str, float]) -> None:
    ax.barh(range(len(shares)), list(shares.values()), color=colour(0), height=0.7)
    name_rows(ax, list(shares))
    ax.locator_params(axis="x", nbins=5)
    ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    finish(ax, "share of the effect on the model", "")


def draw_effect(
    ax: Axes, name: str, values: list[Any], means: Floats, quantity: str, labels: Sequence[str]
) -> None:
    """`means` has a column for each of several `labels`, and those that move most are drawn."""
    are_categories, entries = isinstance(values[0], str), list[Entry]()
    x = range(len(values)) if are_categories else values
    for order, number in enumerate(sorted(np.argsort(-np.ptp(means, axis=0))[:MOST_CURVES])):
        (line,) = ax.plot(x, means[:, number], "o" if are_categories else ".-", color=colour(order))
        entries += [(line, shortened(labels[number], _LONGEST_NAME))] if labels else []
    if are_categories:
        names = [shortened(value, _LONGEST_NAME) for value in values]
        ax.set_xticks(x, names, rotation=25, ha="right", **VERBATIM)
    ax.grid(alpha=0.25)
    finish(ax, shortened(name, 2 * _LONGEST_NAME), quantity, entries)
