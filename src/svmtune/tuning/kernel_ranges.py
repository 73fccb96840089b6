"""Where a search for each kernel's parameters begins, and how far it may go."""

from dataclasses import dataclass, field

from svmtune.model.kernels import (
    DistanceKernel,
    GivenKernel,
    Kernel,
    rounded_median,
    typical_distance,
    typical_norm,
)
from svmtune.runtime.arrays import Features
from svmtune.search import Range

Probes = tuple[tuple[int, int], ...]
"""A search's first points, as octaves of C and gamma from the centre."""

_SAMPLED_ROWS = 100
# The score is flat wherever gamma is far off, so these spread along and across the ridge of
# constant C * gamma on which good points lie.
_PROBES = ((0, 0), (4, 0), (8, 0), (4, -4), (9, -4), (10, -8), (3, 3))
PROBES_AT_KNOWN_NOISE = ((0, -1), (-2, -1))
"""The centre is then good, and one smoother point is check enough."""


@dataclass(frozen=True)
class _Row:
    centre: dict[str, float] = field(default_factory=dict)
    """A gamma that is not given here is taken from the rows."""
    ranges: dict[str, Range | float] = field(default_factory=dict)
    gamma_octaves: tuple[int, int] = (-16, 14)
    probes: Probes = _PROBES


_USUAL = _Row()
_BY_KERNEL = {
    # In a polynomial, coef0 only trades off against gamma and C.
    "poly": _Row({"degree": 3, "coef0": 1.0}, {"degree": Range(2, 5, integer=True), "coef0": 1.0}),
    "sigmoid": _Row({"coef0": -1.0}, {"coef0": Range(-3.0, 0.0)}),
    "learned": _Row({"gamma": 1.0}, gamma_octaves=(-3, 6), probes=((3, -1), (5, -1), (3, 1))),
}


def kernel_centre(kernel: Kernel, X: Features) -> dict[str, float]:
    """The kernel's parameters that a search on these rows is centred on."""
    centre = _BY_KERNEL.get(kernel.name, _USUAL).centre
    if "gamma" in centre or "gamma" not in kernel.parameters():
        return dict(centre)
    if isinstance(kernel, DistanceKernel):
        return {"gamma": 1 / typical_distance(X, kernel.distance_power)} | centre
    return {"gamma": 1 / typical_norm(X)} | centre


def kernel_ranges(kernel: Kernel, centre: dict[str, float]) -> dict[str, Range | float]:
    """Each parameter's default range, or its one fixed value."""
    if "gamma" not in centre:
        return {}
    row = _BY_KERNEL.get(kernel.name, _USUAL)
    low, high = (centre["gamma"] * 2.0**octaves for octaves in row.gamma_octaves)
    return {"gamma": Range(low, high, log=True), **row.ranges}


def kernel_probes(kernel: Kernel) -> Probes:
    return _BY_KERNEL.get(kernel.name, _USUAL).probes


def typical_value(kernel: Kernel, X: Features) -> float:
    """The size of the kernel's values at the centre. C is searched around the inverse of this."""
    if not isinstance(kernel, GivenKernel):
        return typical_distance(X, 2) if kernel.is_linear else 1.0
    # The median squared distance in the kernel's own space.
    rows = slice(None, None, max(X.shape[0] // _SAMPLED_ROWS, 1))
    values = X[rows, rows] if kernel.is_precomputed else kernel.between(X[rows], X[rows])
    return rounded_median((values.diagonal() + values.diagonal()[:, None] - 2 * values).ravel())
