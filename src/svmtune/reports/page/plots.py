"""The plots that only the page has: of predictions, and of the columns' importances."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter
from sklearn.metrics import auc, roc_curve

from svmtune.reports.assessment import ClassAssessment, ValueAssessment
from svmtune.reports.plots import style
from svmtune.reports.wording import shortened
from svmtune.runtime.arrays import Floats
from svmtune.tuning.metrics import positive_class

MOST_CURVES = 7
_LONGEST_NAME = 24

Curve = tuple[Floats, Floats]


def roc_curves(assessment: ClassAssessment) -> dict[int, Curve]:
    """For each class against the rest, or of two for the positive one. Only the worst of many."""
    decisions = assessment.decisions()
    if decisions.ndim == 1:
        positive = positive_class(assessment.labels)
        by_class = {positive: decisions if positive else -decisions}
    else:
        by_class = dict(enumerate(decisions.T))
    curves = {
        number: roc_curve(assessment.truth == number, values)[:2]
        for number, values in by_class.items()
        if 0 < np.mean(assessment.truth == number) < 1
    }
    worst = sorted(curves, key=lambda number: auc(*curves[number]))[:MOST_CURVES]
    return {number: curves[number] for number in sorted(worst)}


def draw_roc(
    ax: Axes, assessment: ClassAssessment, curves: dict[int, Curve], labels: Sequence[str]
) -> None:
    entries: list[style.Entry] = []
    for order, (number, curve) in enumerate(curves.items()):
        (line,) = ax.plot(*curve, color=style.colour(order), linewidth=1.8, clip_on=False)
        entries.append(
            (line, f"{shortened(labels[number], _LONGEST_NAME)}: area {auc(*curve):.3f}")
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


def _scatter(ax: Axes, x: Floats, y: Floats) -> None:
    """As pixels, so that the page's size does not grow with the rows."""
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.1, 0.7))
    ax.scatter(x, y, s=14, color=style.colour(0), alpha=opacity, linewidths=0, rasterized=True)
    ax.grid(alpha=0.25)
