"""The plots of a search: its path, and its Pareto front."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from svmtune.reports.plots import style
from svmtune.runtime.arrays import Floats, Labels, Mask

SCORE_LABEL = "cross-validated score"

_HEADROOM = 0.15


@dataclass(frozen=True)
class Tried:
    """In the order of the search. A point that failed has a score of NaN."""

    params: list[dict[str, Any]]
    kernels: Labels
    scores: Floats
    sv_rates: Floats
    chosen: int
    comparable: Mask
    """The points that were scored on as many rows as the chosen one."""

    @classmethod
    def by(cls, tuner: Any) -> "Tried":
        if not hasattr(type(tuner), "pareto_front_"):
            raise TypeError(
                f"This plot needs a tuner, such as TunedSVC; got {type(tuner).__name__}."
            )
        results = tuner.cv_results_
        steering = next(column for column in results if column.startswith("mean_test_"))
        n_rows = np.asarray(results.get("n_rows", np.zeros(len(results["params"]))))
        sole_kernel = tuner.best_estimator_.kernel
        return cls(
            results["params"],
            np.array([params.get("kernel", sole_kernel) for params in results["params"]]),
            np.asarray(results[steering], dtype=np.float64),
            np.asarray(results["sv_rate"], dtype=np.float64),
            tuner.best_index_,
            n_rows == n_rows[tuner.best_index_],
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


def plot_search_path(tuner: Any, *, kernel: str | None = None, ax: Axes | None = None) -> Axes:
    """A fitted tuner's points in the (C, gamma) plane, joined in order and coloured by score.

    Where only one of the two was searched, as with the linear kernel, the score is drawn against
    that one. Of several kernels it shows `kernel`, and by default the chosen one.
    """
    tried = Tried.by(tuner)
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


def plot_pareto_front(tuner: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted tuner's scores against their support-vector rates, with its `pareto_front_`."""
    tried = Tried.by(tuner)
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

    front = [point["index"] for point in tuner.pareto_front_ if point["score"] >= floor]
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
