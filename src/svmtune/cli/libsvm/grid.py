"""What grid.py does: visit points of a grid, and print, write and draw their rates.

A point is a position on each axis, counted from the lowest.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from svmtune.cli.console import tell
from svmtune.cli.libsvm.flags import Axis
from svmtune.cli.libsvm.text import accuracy, squared_error
from svmtune.cli.libsvm.tools import Validate
from svmtune.data.cells import is_number
from svmtune.data.source import decode, read_source
from svmtune.data.writing import write_atomically
from svmtune.search import GPS, Range, minimize
from svmtune.training.backend import SolveFailed

Point = tuple[int, ...]

# The score is flat wherever gamma is far off, so the search starts from the best of a coarse grid.
_PROBES = (1 / 6, 1 / 2, 5 / 6)
# The axes, and the ridge of constant C * gamma on which good points lie.
_DIRECTIONS = ((1, -1), (-1, 1), (1, 0), (-1, 0), (0, 1), (0, -1))


def visit_all(cost: Callable[[Point], float], shape: Sequence[int]) -> None:
    """The first axis, C's, varies fastest, so that each kernel matrix is computed once."""
    for point in product(*map(range, reversed(shape))):
        cost(point[::-1])


def search(cost: Callable[[Point], float], shape: Sequence[int]) -> None:
    """A pattern search that ends where no neighbour on the grid is better."""
    cost = cache(cost)
    coarse = product(*([int(share * size) for share in _PROBES] for size in reversed(shape)))
    start = min((point[::-1] for point in coarse), key=cost)
    # About half the way to the next probe, and a power of two, so that halving it ends at one.
    step = 2 ** max(round(math.log2(max(shape) / 6)), 0)
    minimize(
        lambda x: cost(tuple(map(int, x))),
        start,
        GPS(directions=_DIRECTIONS if len(shape) == 2 else "2n", expansion=1),
        bounds=[Range(0, size - 1, integer=True) for size in shape],
        step=step,
        min_step=1 / step,
    )


# Small enough never to outweigh one row's worth of accuracy.
_WEIGHT_OF_LOSS = 1e-9


@dataclass(frozen=True)
class Scoreboard:
    """A rate is an accuracy in percent or, for a regression, a mean squared error."""

    axes: list[Axis]
    validate: Validate
    is_regression: bool
    rates: dict[Point, float] = field(default_factory=dict)
    _off_the_grid: list[str] = field(default_factory=list)
    """Lines of an earlier search with other ranges. They are kept in the file."""

    def resume_from(self, path: Path) -> None:
        """Take over the rates in a file that this command or grid.py wrote."""
        text, names = decode(read_source(path)), [f"log2{axis.letter}" for axis in self.axes]
        for number, line in enumerate(text.content.decode().splitlines(), 1):
            if not line.strip():
                continue
            found = dict(re.findall(r"(\w+)=(\S+)", line))
            if found.keys() != {*names, "rate"} or not all(map(is_number, found.values())):
                wanted = " ".join(f"{name}=NUMBER" for name in (*names, "rate"))
                raise ValueError(f"{text.name}, line {number}: -resume needs lines like {wanted}.")
            places = [axis.place_of(float(found[f"log2{axis.letter}"])) for axis in self.axes]
            if len(point := tuple(at for at in places if at is not None)) == len(self.axes):
                self.rates[point] = float(found["rate"])
            else:
                self._off_the_grid.append(f"{line}\n")

    def visit(self, point: Point) -> float:
        """Print the point's rate, and return what a search should minimise."""
        if point in self.rates:
            self._print_progress(point, "resumed")
            return self.rates[point] if self.is_regression else -self.rates[point]
        try:
            held_out = self.validate(self._params(point))
        except SolveFailed as failure:
            tell(f"warning: passed over {self._named_exponents(point)}: {failure}")
            return math.inf
        measure = squared_error if self.is_regression else accuracy
        self.rates[point] = rate = measure(held_out.predicted, held_out.task.y)
        self._print_progress(point, "local")
        if self.is_regression:
            return rate
        return -rate - _WEIGHT_OF_LOSS / (1 + held_out.task.loss(held_out.decisions))

    def last_line(self) -> str:
        if not self.rates:
            raise ValueError("No point of the grid could be trained.")
        return " ".join(map(str, [*self._params(self.best).values(), self._rate(self.best)]))

    def out_file(self) -> str:
        return "".join(self._off_the_grid) + "".join(
            f"{self._named_exponents(point)} rate={self._rate(point)}\n" for point in self.rates
        )

    @property
    def best(self) -> Point:
        """Of equals, the one with the lowest C and then the lowest gamma: the smoothest model."""
        sign = 1 if self.is_regression else -1
        return min(self.rates, key=lambda point: (sign * self.rates[point], point))

    def _print_progress(self, point: Point, source: str) -> None:
        best = self.best
        values = "".join(f"{axis.letter}={2**power}, " for axis, power in self._exponents(best))
        tried = " ".join(str(power) for _, power in self._exponents(point))
        line = f"[{source}] {tried} {self._rate(point)} (best {values}rate={self._rate(best)})"
        print(line, flush=True)

    def _rate(self, point: Point) -> float:
        """To the six digits that `train -v` prints."""
        return float(f"{self.rates[point]:g}")

    def _exponents(self, point: Point) -> list[tuple[Axis, float]]:
        return [(axis, axis.exponents[at]) for axis, at in zip(self.axes, point, strict=True)]

    def _named_exponents(self, point: Point) -> str:
        return " ".join(f"log2{axis.letter}={power}" for axis, power in self._exponents(point))

    def _params(self, point: Point) -> dict[str, float]:
        return {axis.parameter: 2**power for axis, power in self._exponents(point)}


def save_picture(board: Scoreboard, title: str, path: Path) -> None:
    """Each point's rate: as its colour if there are two axes, and otherwise as its height."""
    from matplotlib.figure import Figure  # It takes a second to load.

    from svmtune.reports import style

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
    with write_atomically(path) as file:
        figure.savefig(file, format="png")
