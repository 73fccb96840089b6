"""The rates found on a grid, in the lines that grid.py prints and writes."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from svmtune.cli.console import tell
from svmtune.cli.libsvm.axes import Axis
from svmtune.cli.libsvm.figures import accuracy, squared_error
from svmtune.cli.libsvm.lattice import Point
from svmtune.cli.libsvm.validation import Validate
from svmtune.data.cells import is_number
from svmtune.data.source import decode, read_source
from svmtune.training.backend import SolveFailed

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
