"""The grid's exponents, and searches that stay on their lattice of half octaves."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from svmtune.search import Range
from svmtune.search.domain import Vector
from svmtune.search.space import Space
from svmtune.tuning.plan import Plan

_CELLS_PER_OCTAVE = 2
GRID_AXIS = tuple(cell / _CELLS_PER_OCTAVE for cell in range(-20, 21))
GRID_SIZE = len(GRID_AXIS) ** 2


def on_lattice(plan: Plan, reach: float) -> Plan:
    """The same search, with each trial point rounded to half octaves within `reach` of zero.

    Its coordinates are whole numbers of half octaves, which every method knows how to round to.
    """
    cells = Range(-reach * _CELLS_PER_OCTAVE, reach * _CELLS_PER_OCTAVE, integer=True)
    return _LatticePlan(
        dict.fromkeys(plan.space, cells), plan.probes, plan.last_step, steps=_in_cells(plan.steps)
    )


class _LatticePlan(Plan):
    @cached_property
    def coordinates(self) -> Space:
        return _Lattice(self.space)


class _Lattice(Space):
    def encode(self, params: Mapping[str, Any]) -> Vector:
        return super().encode(_in_cells(params))

    def decode(self, x: Vector) -> dict[str, Any]:
        return {name: cell / _CELLS_PER_OCTAVE for name, cell in super().decode(x).items()}


def _in_cells(octaves: Mapping[str, float]) -> dict[str, float]:
    return {name: value * _CELLS_PER_OCTAVE for name, value in octaves.items()}
