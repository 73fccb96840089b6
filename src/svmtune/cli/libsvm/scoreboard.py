"""The rates found on a grid, in the lines that grid.py prints and writes."""

import math
from dataclasses import dataclass, field

from svmtune.cli.console import tell
from svmtune.cli.libsvm.axes import Axis
from svmtune.cli.libsvm.figures import accuracy, squared_error
from svmtune.cli.libsvm.lattice import Point
from svmtune.cli.libsvm.validation import Validate
from svmtune.svm.backend import SolveFailed

# Small enough never to outweigh one row's worth of accuracy.
_WEIGHT_OF_LOSS = 1e-9


@dataclass(frozen=True)
class Scoreboard:
    """A rate is an accuracy in percent or, for a regression, a mean squared error."""

    axes: list[Axis]
    validate: Validate
    is_regression: bool
    rates: dict[Point, float] = field(default_factory=dict)

    def visit(self, point: Point) -> float:
        """Print the point's rate, and return what a search should minimise."""
        try:
            held_out = self.validate(self._params(point))
        except SolveFailed as failure:
            tell(f"warning: passed over {self._named_exponents(point)}: {failure}")
            return math.inf
        measure = squared_error if self.is_regression else accuracy
        self.rates[point] = rate = measure(held_out.predicted, held_out.task.y)
        self._print_progress(point)
        if self.is_regression:
            return rate
        return -rate - _WEIGHT_OF_LOSS / (1 + held_out.task.loss(held_out.decisions))

    def last_line(self) -> str:
        if not self.rates:
            raise ValueError("No point of the grid could be trained.")
        return " ".join(map(str, [*self._params(self._best).values(), self._rate(self._best)]))

    def out_file(self) -> str:
        return "".join(
            f"{self._named_exponents(point)} rate={self._rate(point)}\n" for point in self.rates
        )

    @property
    def _best(self) -> Point:
        """Of equals, the one with the lowest C and then the lowest gamma: the smoothest model."""
        sign = 1 if self.is_regression else -1
        return min(self.rates, key=lambda point: (sign * self.rates[point], point))

    def _print_progress(self, point: Point) -> None:
        best = self._best
        values = "".join(f"{axis.letter}={2**power}, " for axis, power in self._exponents(best))
        tried = " ".join(str(power) for _, power in self._exponents(point))
        line = f"[local] {tried} {self._rate(point)} (best {values}rate={self._rate(best)})"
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
