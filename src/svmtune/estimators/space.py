"""The user's `method`, `kernel`, `space` and `start`, checked before a search begins."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from svmtune.estimators.parameters import check_parameters
from svmtune.model.kernels import kernel_of
from svmtune.search import MADS, Grid, Range
from svmtune.search.methods import Method, resolve_method
from svmtune.search.space import is_choices
from svmtune.tuning.plan import IN_OCTAVES, SearchSpace

# An earlier `best_params_` may hold these, and can still be a start.
_CHOSEN_IN_A_RACE = ("scale", "sharpness", "log_target", "multi_class", "solver", "threshold")


def tuning_method(method: Any) -> Method:
    """By name, MADS comes set for a noisy function of few variables that has been probed."""
    if isinstance(method, str) and method.lower() == "mads":
        return MADS(expand=False, mesh_divisions=4)
    resolved = resolve_method(method)
    if isinstance(resolved, Grid) and resolved.axes is not None:
        raise ValueError(
            'Give a grid its values by name, as in space={"C": [1, 10]}, and not as axes.'
        )
    return resolved


def check_entry(name: str, entry: Any, *, may_be_a_pair: bool = False) -> None:
    """Refuse what is neither a `Range`, nor a list of choices, nor plainly one value."""
    if hasattr(entry, "rvs"):
        raise ValueError(
            f"{name} is a distribution. Write Range(low, high), perhaps with log=True."
        )
    is_pair = isinstance(entry, tuple) and len(entry) == 2
    if is_pair and not may_be_a_pair and all(type(end) in (int, float) for end in entry):
        raise ValueError(
            f"{name}={entry!r} could be a range or two values. Write Range{entry!r}, perhaps with "
            f"log=True, or {list(entry)}. If it is one value, write [{entry!r}]."
        )


def checked_start(start: Any) -> dict[str, Any]:
    if not (start is None or isinstance(start, Mapping)):
        raise ValueError(f'start must be a dict such as {{"C": 1, "gamma": 0.1}}; got {start!r}.')
    return dict(start or {})


def checked_space(kernel: Any, space: Any, start: Any, own: tuple[str, ...]) -> SearchSpace:
    """A tuner's. `own` is what it can search whatever the kernel."""
    if not (space is None or isinstance(space, Mapping)):
        raise ValueError(
            f'space must be a dict such as {{"C": Range(1, 100, log=True)}}; got {space!r}.'
        )
    entries = dict(space or {})
    named = entries.pop("kernel", kernel)
    is_named = not (isinstance(named, str) and named == "auto")
    kernels = _values("kernel", named) if is_named else ["rbf"]
    for name in kernels:
        check_parameters({"kernel": name})
    if "precomputed" in kernels and not (isinstance(kernel, str) and kernels == [kernel]):
        raise ValueError('A precomputed kernel must be given alone, as kernel="precomputed".')
    allowed = _searchable(kernels, own)
    for name, entry in entries.items():
        if name not in allowed:
            raise ValueError(
                f"{name!r} is not a parameter of the {' or '.join(map(str, kernels))} kernel's "
                "search, "
                f"which has {', '.join(allowed)}."
            )
        check_entry(name, entry, may_be_a_pair=name not in IN_OCTAVES)
        if isinstance(entry, Range):
            entries[name] = _checked_range(name, entry)
        else:
            for value in _values(name, entry):
                check_parameters({name: value})
    start = checked_start(start)
    if unknown := sorted(start.keys() - {"kernel", *allowed, *_CHOSEN_IN_A_RACE}, key=str):
        raise ValueError(
            f"start names {unknown}, but this search has {sorted(['kernel', *allowed])}."
        )
    check_parameters(start)
    return SearchSpace(list(dict.fromkeys(kernels)), entries, start, is_named)


def _searchable(kernels: list[str], own: tuple[str, ...]) -> list[str]:
    return [
        *own,
        *dict.fromkeys(name for kernel in kernels for name in kernel_of(kernel).parameters()),
    ]


def _values(name: str, entry: Any) -> list[Any]:
    if is_choices(entry) and len(entry) == 0:
        raise ValueError(f"{name} has no values to choose from.")
    return list(entry) if is_choices(entry) else [entry]


def _checked_range(name: str, span: Range) -> Range:
    if name == "class_weight":
        raise ValueError(
            'class_weight takes a list of choices, such as [None, "balanced"], not a Range.'
        )
    if name == "degree":
        span = replace(span, integer=True)
    is_open_below = span.low is None or span.low == -math.inf
    if is_open_below and not span.log and name != "coef0":
        raise ValueError(f"The range of {name} needs a lower end, or log=True; got {span!r}.")
    for end in span.low, span.high:
        if end is not None and math.isfinite(end):
            check_parameters({name: int(end) if span.integer else end})
    return span
