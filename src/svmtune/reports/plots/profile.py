"""Dolan and Moré's performance profile."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from svmtune.reports.plots import style
from svmtune.reports.study.verdict import performance_ratios

_DASHES = ("-", "--", "-.", ":")  # Profiles often coincide, and one must not hide another.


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
    ax = style.axes_or_new(ax)

    entries: list[style.Entry] = []
    for number, (method, own) in enumerate(ratios.items()):
        taus = np.unique([1, *own[np.isfinite(own)], right])
        (line,) = ax.step(
            taus,
            (own <= taus[:, None]).mean(axis=1),
            where="post",
            color=style.colour(number),
            linestyle=_DASHES[number % len(_DASHES)],
            linewidth=2,
        )
        entries.append((line, method))

    ax.set_xscale("log", base=2)
    ax.set(xlim=(1, right), ylim=(-0.02, 1.02))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    x_label = "\N{GREEK SMALL LETTER TAU}: evaluations, as a multiple of the fewest"
    return style.finish(ax, x_label, "problems solved", entries)
