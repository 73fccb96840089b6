"""`svmtune libsvm grid`: visit points of grid.py's grid, and print, write and draw their rates.

A point is a position on each axis, counted from the lowest.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path

from svmtune.cli.files import check_outputs, write_file
from svmtune.cli.libsvm import (
    USUAL_FOLDS,
    Flags,
    TrainFlags,
    TrainingSet,
    Validate,
    scores,
    unsupported,
)
from svmtune.cli.options import LibsvmGrid
from svmtune.data.cells import is_number
from svmtune.data.source import decode, read_source
from svmtune.runtime.messages import warn
from svmtune.search import GPS, Range, minimize
from svmtune.training.backend import SolveFailed

Point = tuple[int, ...]

_NAMES = {"c": "C", "g": "gamma"}
_MOST_VALUES, _LARGEST_EXPONENT = 10_000, 1000
# The score is flat wherever gamma is far off, so the search starts from the best of a coarse grid.
_PROBES = (1 / 6, 1 / 2, 5 / 6)
# The axes, and the ridge of constant C * gamma on which good points lie.
_DIRECTIONS = ((1, -1), (-1, 1), (1, 0), (-1, 0), (0, 1), (0, -1))
# Small enough never to outweigh one row's worth of accuracy.
_WEIGHT_OF_LOSS = 1e-9


def grid(options: LibsvmGrid) -> None:
    words = Flags(options.words, switches=("-q", "--exhaustive"))
    axes = {
        name: exponents
        for name, flag, usual in (("c", "-log2c", "-5,15,2"), ("g", "-log2g", "3,-15,-2"))
        if (exponents := _exponents(flag, words.text(flag) or usual))
    }
    if not axes:
        raise ValueError("-log2c and -log2g are both null, which leaves nothing to search.")
    flags = TrainFlags.take(words)
    explore = _search if words.text("--exhaustive") is None else _visit_all
    out, resume, png, gnuplot = map(words.text, ("-out", "-resume", "-png", "-gnuplot"))
    if gnuplot not in (None, "null"):
        raise unsupported("-gnuplot", str(gnuplot), "only null, since -png needs no gnuplot")
    (data,) = words.files("DATA")
    output = None if out == "null" else Path(out or f"{data.name}.out")
    picture = Path(png) if png and png != "null" else None
    earlier = Path(resume) if resume else output
    if resume is not None and earlier is None:
        raise ValueError("With -out null, -resume needs the name of a file.")
    check_outputs([output, picture], [data])

    training = TrainingSet.read(data, flags)
    with training.cross_validation(flags.n_folds or USUAL_FOLDS) as validate:
        board = Scoreboard(axes, training, validate)
        if resume is not None and earlier is not None:
            board.resume_from(earlier)
        try:
            explore(board.visit, list(map(len, axes.values())))
        finally:  # An interrupted search is the one that -resume is for.
            if output is not None and board.rates:
                write_file(output, board.out_file())
    if not board.rates:
        raise ValueError("No point of the grid could be trained.")
    if picture is not None:
        write_file(picture, board.picture(data.name))
    print(*(2**power for power in board.exponents(board.best).values()), board.rate(board.best))


def _exponents(flag: str, text: str) -> list[float]:
    """From begin,end,step to the exponents, from the lowest up."""
    if text == "null":
        return []
    try:
        begin, end, step = map(float, text.split(","))
    except ValueError:
        raise unsupported(flag, text, "begin,end,step or null") from None
    if not all(abs(value) <= _LARGEST_EXPONENT for value in (begin, end, step)):
        raise unsupported(flag, text, f"numbers from -{_LARGEST_EXPONENT} to {_LARGEST_EXPONENT}")
    if begin == end:
        return [begin]
    if not (step and 0 < (n_steps := (end - begin) / step) < _MOST_VALUES):
        wanted = f"a step that leads from begin to end in under {_MOST_VALUES:,} steps"
        raise unsupported(flag, text, wanted)
    # Rounded, so that steps of 0.1 neither print as 0.30000000000000004 nor miss the end.
    return sorted(round(begin + k * step, 12) + 0.0 for k in range(math.floor(n_steps + 1e-9) + 1))


def _visit_all(cost: Callable[[Point], float], shape: Sequence[int]) -> None:
    """The first axis, C's, varies fastest, so that each kernel matrix is computed once."""
    for point in product(*map(range, reversed(shape))):
        cost(point[::-1])


def _search(cost: Callable[[Point], float], shape: Sequence[int]) -> None:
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


@dataclass(frozen=True)
class Scoreboard:
    """A rate is an accuracy in percent or, for a regression, a mean squared error."""

    axes: dict[str, list[float]]
    """The exponents of C and of gamma, by grid.py's letters for them: c and g."""
    training: TrainingSet
    validate: Validate
    rates: dict[Point, float] = field(default_factory=dict)
    _off_the_grid: list[str] = field(default_factory=list)
    """Lines of an earlier search with other ranges. They are kept in the file."""

    def resume_from(self, path: Path) -> None:
        """Take over the rates in a file that this command or grid.py wrote."""
        text, names = decode(read_source(path)), [f"log2{letter}" for letter in self.axes]
        for number, line in enumerate(text.content.decode().splitlines(), 1):
            if not line.strip():
                continue
            found = dict(re.findall(r"(\w+)=(\S+)", line))
            if found.keys() != {*names, "rate"} or not all(map(is_number, found.values())):
                wanted = " ".join(f"{name}=NUMBER" for name in (*names, "rate"))
                raise ValueError(f"{text.name}, line {number}: -resume needs lines like {wanted}.")
            point = tuple(
                place
                for name, axis in zip(names, self.axes.values(), strict=True)
                for place, exponent in enumerate(axis)
                if abs(exponent - float(found[name])) < 1e-9  # grid.py adds up its steps.
            )
            if len(point) == len(names):
                self.rates[point] = float(found["rate"])
            else:
                self._off_the_grid.append(f"{line}\n")

    def visit(self, point: Point) -> float:
        """Print the point's rate, and return what a search should minimise."""
        source, tie_break, exponents = "resumed", 0.0, self.exponents(point)
        if point not in self.rates:
            try:
                held_out = self.validate({_NAMES[key]: 2 ** exponents[key] for key in exponents})
            except SolveFailed as failure:
                warn(f"passed over {self._named(point)}: {failure}")
                return math.inf
            rate, *_ = scores(held_out.predicted, held_out.task.y, self.training).values()
            source, self.rates[point] = "local", rate
            if not self.training.is_regression:
                tie_break = _WEIGHT_OF_LOSS / (1 + held_out.task.loss(held_out.decisions))
        best = "".join(f"{key}={2**power}, " for key, power in self.exponents(self.best).items())
        lead = f"(best {best}rate={self.rate(self.best)})"
        print(f"[{source}]", *exponents.values(), self.rate(point), lead, flush=True)
        return self._cost(point) - tie_break

    @property
    def best(self) -> Point:
        """Of equals, the one with the lowest C and then the lowest gamma: the smoothest model."""
        return min(self.rates, key=lambda point: (self._cost(point), point))

    def rate(self, point: Point) -> float:
        """To the six digits that `train -v` prints."""
        return float(f"{self.rates[point]:g}")

    def exponents(self, point: Point) -> dict[str, float]:
        return {key: self.axes[key][place] for key, place in zip(self.axes, point, strict=True)}

    def out_file(self) -> str:
        lines = (f"{self._named(point)} rate={self.rate(point)}\n" for point in self.rates)
        return "".join([*self._off_the_grid, *lines])

    def picture(self, title: str) -> bytes:
        """Each point's rate: as its colour if there are two axes, and otherwise as its height."""
        from svmtune.reports.drawing import draw_rates, rendered  # Matplotlib is slow to load.

        measure = "mean squared error" if self.training.is_regression else "accuracy (%)"
        columns = {
            f"log2({_NAMES[key]})": [self.exponents(point)[key] for point in self.rates]
            for key in self.axes
        }
        columns[measure], best = list(self.rates.values()), list(self.rates).index(self.best)
        return rendered(lambda ax: draw_rates(ax, columns, best, title), "png", (6.4, 4.8))

    def _cost(self, point: Point) -> float:
        return self.rates[point] if self.training.is_regression else -self.rates[point]

    def _named(self, point: Point) -> str:
        return " ".join(f"log2{key}={power}" for key, power in self.exponents(point).items())
