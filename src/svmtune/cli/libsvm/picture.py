"""The picture of `grid -png`."""

import numpy as np
from matplotlib.figure import Figure

from svmtune.cli.libsvm.scoreboard import Scoreboard
from svmtune.reports.plots import style


def draw_rates(board: Scoreboard, title: str) -> Figure:
    """Each point's rate: as its colour if there are two axes, and otherwise as its height."""
    points, rates = list(board.rates), list(board.rates.values())
    measure = "mean squared error" if board.is_regression else "accuracy (%)"
    places = [
        np.take(axis.exponents, at)
        for axis, at in zip(board.axes, np.transpose(points), strict=True)
    ]
    names = [f"log2({axis.parameter})" for axis in board.axes]
    x, y, *_ = *places, rates

    figure = Figure(layout="constrained")
    ax = figure.subplots()
    colours = "viridis_r" if board.is_regression else "viridis"
    figure.colorbar(ax.scatter(x, y, s=180, c=rates, marker="s", cmap=colours), label=measure)
    best = points.index(board.best)
    chosen = style.mark_chosen(ax, x[best], y[best])
    ax.set_title(title, **style.VERBATIM)
    ax.margins(y=0.15)
    style.finish(ax, names[0], [*names, measure][1], [chosen], on_top=True)
    return figure
