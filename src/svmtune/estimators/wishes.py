"""The user's `kernel`, `space` and `start`, checked before a search begins."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from svmtune.estimators.parameters import check_parameters
from svmtune.kernels.catalogue import kernel_of
from svmtune.search import Range
from svmtune.tuning.plan import IN_OCTAVES, Wishes, is_choices


def checked_wishes(kernel: Any, space: Any, start: Any, own: tuple[str, ...]) -> Wishes:
    """`own` is what can be searched whatever the kernel."""
    if not (space is None or isinstance(space, Mapping)):
        raise ValueError(
            f'space must be a dict such as {{"C": Range(1, 100, log=True)}}; got {space!r}.'
        )
    wishes = dict(space or {})
    kernels = _values("kernel", wishes.pop("kernel", kernel))
    for name in kernels:
        check_parameters({"kernel": name})
    if "precomputed" in kernels and not (isinstance(kernel, str) and kernels == [kernel]):
        raise ValueError('A precomputed kernel must be given alone, as kernel="precomputed".')
    allowed = _searchable(kernels, own)
    for name, wish in wishes.items():
        if name not in allowed:
            raise ValueError(
                f"{name!r} is not a parameter of the {' or '.join(map(str, kernels))} kernel's "
                "search, "
                f"which has {', '.join(allowed)}."
            )
        if isinstance(wish, Range):
            wishes[name] = _checked_range(name, wish)
        elif isinstance(wish, tuple) and len(wish) == 2 and name in IN_OCTAVES:
            raise ValueError(
                f"{name}={wish!r} could be a range or two values. Write "
                f"Range({wish[0]}, {wish[1]}, log=True) or {list(wish)}."
            )
        else:
            for value in _values(name, wish):
                check_parameters({name: value})
    return Wishes(list(dict.fromkeys(kernels)), wishes, _checked_start(start, kernels, own))


def _checked_start(start: Any, kernels: list[str], own: tuple[str, ...]) -> dict[str, Any]:
    searched = {"kernel", *_searchable(kernels, own)}
    if not (start is None or isinstance(start, Mapping)):
        raise ValueError(f'start must be a dict such as {{"C": 1, "gamma": 0.1}}; got {start!r}.')
    if unknown := sorted(set(start or ()) - searched, key=str):
        raise ValueError(f"start names {unknown}, but this search has {sorted(searched)}.")
    check_parameters(start or {})
    return dict(start or {})


def _searchable(kernels: list[str], own: tuple[str, ...]) -> list[str]:
    return [
        *own,
        *dict.fromkeys(name for kernel in kernels for name in kernel_of(kernel).parameters()),
    ]


def _values(name: str, wish: Any) -> list[Any]:
    if is_choices(wish) and len(wish) == 0:
        raise ValueError(f"{name} has no values to choose from.")
    return list(wish) if is_choices(wish) else [wish]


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
