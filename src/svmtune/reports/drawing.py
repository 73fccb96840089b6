"""The report's plots: of a search, of predictions, of compression and of the columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from svmtune.reports import style
from svmtune.reports.assessment import ClassAssessment, ValueAssessment
from svmtune.reports.wording import shortened
from svmtune.runtime.arrays import Floats, Labels, Mask
from svmtune.tuning.metrics import positive_class

SCORE_LABEL = "cross-validated score"
MOST_CURVES = 7

_HEADROOM = 0.15
_LONGEST_NAME = 24

Curve = tuple[Floats, Floats]


@dataclass(frozen=True)
class Tried:
    """The points of a search, in its order. A point that failed has a score of NaN."""

    params: list[dict[str, Any]]
    kernels: Labels
    scores: Floats
    sv_rates: Floats
    chosen: int
    comparable: Mask
    """The points that were scored on as many rows as the chosen one."""
    front: list[int]
    """The points on the Pareto front, from the smallest model up."""

    @classmethod
    def of(cls, results: Mapping[str, Any], chosen: int, kernel: Any, front: list[int]) -> "Tried":
        """From a `cv_results_`. `kernel` is that of any point that names none."""
        steering = next(column for column in results if column.startswith("mean_test_"))
        n_rows = np.asarray(results.get("n_rows", np.zeros(len(results["params"]))))
        return cls(
            results["params"],
            np.array([params.get("kernel", kernel) for params in results["params"]]),
            np.asarray(results[steering], dtype=np.float64),
            np.asarray(results["sv_rate"], dtype=np.float64),
            chosen,
            n_rows == n_rows[chosen],
            front,
        )

    @property
    def kernel_names(self) -> list[str]:
        return list(dict.fromkeys(self.kernels.tolist()))

    def values_of(self, name: str) -> Floats:
        """NaN where a logarithmic axis has no place for it: absent, infinite or a word."""
        values = (params.get(name) for params in self.params)
        return np.array(
            [v if isinstance(v, Real) and 0 < float(v) < math.inf else math.nan for v in values],
            dtype=np.float64,
        )


def lowest_of_interest(scores: Floats) -> float:
    """A regression's score has no floor, and one wild point would flatten all the others."""
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return math.nan
    quartile = np.quantile(finite, 0.25, method="higher")
    fence = quartile - max(4 * (finite.max() - quartile), abs(finite.max()))
    return float(finite[finite >= fence].min())


def draw_search_path(ax: Axes | None, tried: Tried, kernel: str | None = None) -> Axes:
    kernel = kernel or str(tried.kernels[tried.chosen])
    if kernel not in tried.kernel_names:
        raise ValueError(
            f"The kernels that were searched are {tried.kernel_names}, not {kernel!r}."
        )
    shown = tried.kernels == kernel
    names = _names_for_axes(tried, shown)
    coordinates = [tried.values_of(name) for name in names]
    shown &= np.isfinite(coordinates).all(axis=0)

    ax = style.axes_or_new(ax)
    ax.set_xscale("log", base=2)
    if len(names) == 2:
        (x, y), y_label = coordinates, names[1]
        entries = _draw_plane(ax, x[shown], y[shown], tried.scores[shown])
    else:
        x, y, y_label = coordinates[0], tried.scores, SCORE_LABEL
        entries = _draw_line(ax, x[shown], y[shown])

    path = shown & np.isfinite(y)
    (line,) = ax.plot(x[path], y[path], color=style.FAINT, linewidth=0.5, zorder=0)
    records = _records(np.where(shown, tried.scores, np.nan))
    (ascent,) = ax.plot(x[records], y[records], color=style.INK, linewidth=1.4, zorder=0.5)
    ring = ax.scatter(x[path][:1], y[path][:1], s=190, facecolors="none", edgecolors=style.INK)
    entries = [(ring, "start"), (line, "order"), (ascent, "best score so far"), *entries]
    if shown[tried.chosen]:
        entries.append(style.mark_chosen(ax, x[tried.chosen], y[tried.chosen]))
    ax.margins(0.06)
    _make_headroom(ax)
    ax.set_title(f"{np.count_nonzero(shown)} points, {kernel} kernel", **style.VERBATIM)
    return style.finish(ax, names[0], y_label, entries, on_top=True)


def _names_for_axes(tried: Tried, shown: Mask) -> list[str]:
    """Those of C and gamma that vary, or else the first that has a value."""
    values = {name: tried.values_of(name)[shown] for name in ("C", "gamma")}
    counts = {name: len(np.unique(own[np.isfinite(own)])) for name, own in values.items()}
    if not any(counts.values()):
        raise ValueError("This search has neither a finite C nor a numeric gamma to draw.")
    varying = [name for name, count in counts.items() if count > 1]
    return varying or [max(counts, key=counts.__getitem__)]


def _records(scores: Floats) -> Mask:
    """The scores that beat all before them."""
    best_before = np.fmax.accumulate(np.append(-np.inf, scores[:-1]))
    return np.asarray(scores > best_before)


def _make_headroom(ax: Axes) -> None:
    """On the screen, so that it serves a linear and a logarithmic axis alike."""
    ax.autoscale_view()
    top = ax.transData.inverted().transform(ax.transAxes.transform((0, 1 + _HEADROOM)))[1]
    ax.set_ylim(top=top)


def _draw_plane(ax: Axes, C: Floats, gamma: Floats, scores: Floats) -> list[style.Entry]:
    ax.set_yscale("log", base=2)
    scored = np.isfinite(scores)
    if scored.any():
        # The colours go to the better points, between which the search had to choose.
        floor = float(np.quantile(scores[scored], 0.25, method="lower"))
        dots = ax.scatter(
            C[scored], gamma[scored], c=scores[scored], vmin=floor, s=60, edgecolors="white"
        )
        is_clipped = floor > scores[scored].min()
        ax.figure.colorbar(
            dots, ax=ax, label=SCORE_LABEL, extend="min" if is_clipped else "neither"
        )
    if scored.all():
        return []
    return [(ax.scatter(C[~scored], gamma[~scored], marker="x", color=style.INK), "no score")]


def _draw_line(ax: Axes, values: Floats, scores: Floats) -> list[style.Entry]:
    scored = np.isfinite(scores)
    ax.scatter(values[scored], scores[scored], s=60, color=style.colour(0), edgecolors="white")
    if scored.all():
        return []
    failed = values[~scored]
    (crosses,) = ax.plot(
        failed, np.full(len(failed), 0.02), "x", color=style.INK, transform=ax.get_xaxis_transform()
    )
    return [(crosses, "no score")]


def draw_pareto_front(ax: Axes | None, tried: Tried) -> Axes:
    rates, scores = tried.sv_rates, np.where(tried.comparable, tried.scores, np.nan)
    floor = min(lowest_of_interest(scores), scores[tried.chosen])
    ax = style.axes_or_new(ax)

    entries: list[style.Entry] = []
    for number, kernel in enumerate(tried.kernel_names):
        own = (tried.kernels == kernel) & (scores >= floor)
        dots = ax.scatter(
            rates[own],
            scores[own],
            s=45,
            color=style.colour(number),
            marker=style.marker(number),
            edgecolors="white",
            linewidths=0.6,
            zorder=3,
        )
        entries.append((dots, f"{kernel} kernel"))

    front = [point for point in tried.front if tried.scores[point] >= floor]
    (steps,) = ax.step(rates[front], scores[front], where="post", color=style.INK, linewidth=1.2)
    entries.append((steps, "Pareto front"))
    entries.append(style.mark_chosen(ax, rates[tried.chosen], scores[tried.chosen]))
    if (far_below := scores < floor).any():
        (arrows,) = ax.plot(
            rates[far_below],
            np.full(np.count_nonzero(far_below), 0.02),
            "v",
            color=style.FAINT,
            transform=ax.get_xaxis_transform(),
        )
        entries.append((arrows, "far below"))

    _scale_rates(ax, rates[np.isfinite(rates)])
    ax.margins(0.07)
    ax.grid(alpha=0.25)
    return style.finish(ax, "support vectors, as a share of the rows", SCORE_LABEL, entries)


def _scale_rates(ax: Axes, rates: Floats) -> None:
    """The front lies among the small models, which a linear axis would crowd together."""
    if 0 < 5 * rates.min() < rates.max():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:.3g}%")


def roc_curves(assessment: ClassAssessment) -> dict[int, Curve]:
    """For each class against the rest, or of two for the positive one. Only the worst of many."""
    decisions = assessment.decisions()
    if decisions.ndim == 1:
        positive = positive_class(assessment.labels)
        by_class = {positive: decisions if positive else -decisions}
    else:
        by_class = dict(enumerate(decisions.T))
    curves = {
        number: _roc_curve(assessment.truth == number, values)
        for number, values in by_class.items()
        if 0 < np.mean(assessment.truth == number) < 1
    }
    worst = sorted(curves, key=lambda number: _area(curves[number]))[:MOST_CURVES]
    return {number: curves[number] for number in sorted(worst)}


def _roc_curve(is_positive: Mask, values: Floats) -> Curve:
    """The false and the true positive rates, as the threshold falls through each distinct value."""
    levels = np.unique(-values, return_inverse=True)[1]
    false, true = (
        np.append(0, np.bincount(levels, side).cumsum()) for side in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1]


def _area(curve: Curve) -> float:
    return float(np.trapezoid(curve[1], curve[0]))


def draw_roc(
    ax: Axes, assessment: ClassAssessment, curves: dict[int, Curve], labels: Sequence[str]
) -> None:
    entries: list[style.Entry] = []
    for order, (number, curve) in enumerate(curves.items()):
        (line,) = ax.plot(*curve, color=style.colour(order), linewidth=1.8, clip_on=False)
        entries.append(
            (line, f"{shortened(labels[number], _LONGEST_NAME)}: area {_area(curve):.3f}")
        )
        is_own, is_said = assessment.truth == number, assessment.predicted == number
        rates = is_said[~is_own].mean(), is_said[is_own].mean()
        ax.plot(*rates, "o", color=style.colour(order), markeredgecolor="white", markersize=8)
    ax.plot([0, 1], [0, 1], color=style.FAINT, linestyle="--", linewidth=1)
    ax.margins(0.02)
    ax.grid(alpha=0.25)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    style.finish(ax, "false positive rate", "true positive rate (recall)", entries)
    if legend := ax.get_legend():
        legend.set_loc("lower right")


def draw_agreement(ax: Axes, assessment: ValueAssessment, target: str) -> None:
    _scatter(ax, assessment.predicted, assessment.truth)
    middle = float(np.median(assessment.predicted))
    exact = ax.axline((middle, middle), slope=1, color=style.INK, linewidth=1)
    target = shortened(target, _LONGEST_NAME)
    style.finish(ax, f"predicted {target}", f"true {target}", [(exact, "no error")])


def draw_residuals(ax: Axes, assessment: ValueAssessment, target: str, epsilon: float) -> None:
    _scatter(ax, assessment.predicted, assessment.truth - assessment.predicted)
    ax.axhline(0, color=style.INK, linewidth=1)
    tube = ax.axhspan(-epsilon, epsilon, color=style.colour(1), alpha=0.25, linewidth=0, zorder=0)
    x_label = f"predicted {shortened(target, _LONGEST_NAME)}"
    style.finish(
        ax, x_label, "residual: true minus predicted", [(tube, "within epsilon")] * (epsilon > 0)
    )


def draw_compression(ax: Axes, compression: Mapping[str, Any]) -> None:
    sizes = [*compression["sizes"], {"vectors": compression["original_vectors"], "loss": 0.0}]
    vectors, changes = [size["vectors"] for size in sizes], [-100 * size["loss"] for size in sizes]
    (tried,) = ax.plot(vectors, changes, "o-", color=style.colour(0), markersize=4)
    chosen = compression["vectors"], -100 * compression["loss"]
    (star,) = ax.plot(*chosen, "*", color=style.colour(1), markersize=14)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.grid(alpha=0.25)
    y_label = f"expected change in {compression['scoring']}, in points"
    style.finish(
        ax, "vectors", y_label, [(tried, "sizes tried, and the original"), (star, "chosen")]
    )


def draw_importances(ax: Axes, shares: Sequence[tuple[str, float]]) -> None:
    places = range(len(shares))
    ax.barh(places, [share for _, share in shares], color=style.colour(0), height=0.7)
    ax.set_yticks(places, [shortened(name, _LONGEST_NAME) for name, _ in shares], **style.VERBATIM)
    ax.set(xlabel="share of the effect on the model", ylim=(len(shares) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=5)
    ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    ax.spines[["top", "right"]].set_visible(False)


def draw_effect(
    name: str, values: list[Any], means: Floats, quantity: str, labels: Sequence[str], ax: Axes
) -> None:
    """`means` has a column for each of several `labels`, and those that move most are drawn."""
    are_categories, entries = isinstance(values[0], str), list[style.Entry]()
    x = range(len(values)) if are_categories else values
    for order, number in enumerate(sorted(np.argsort(-np.ptp(means, axis=0))[:MOST_CURVES])):
        look = "o" if are_categories else ".-"
        (line,) = ax.plot(x, means[:, number], look, color=style.colour(order))
        entries += [(line, shortened(labels[number], _LONGEST_NAME))] if labels else []
    if are_categories:
        names = [shortened(value, _LONGEST_NAME) for value in values]
        ax.set_xticks(x, names, rotation=25, ha="right", **style.VERBATIM)
    ax.grid(alpha=0.25)
    style.finish(ax, shortened(name, 2 * _LONGEST_NAME), quantity, entries)


def _scatter(ax: Axes, x: Floats, y: Floats) -> None:
    """As pixels, so that the page's size does not grow with the rows."""
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.1, 0.7))
    ax.scatter(x, y, s=14, color=style.colour(0), alpha=opacity, linewidths=0, rasterized=True)
    ax.grid(alpha=0.25)
