"""Parameter values as strict JSON, and back. Nothing that is read can run code."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from svmtune.estimators.parameters import NotStored
from svmtune.search import GPS, MADS, Coordinate, Grid, Range
from svmtune.tuning.merit import Parsimony, Psi

_SETTINGS = {kind.__name__: kind for kind in (Range, Coordinate, GPS, MADS, Grid, Parsimony, Psi)}
_LONGEST_LIST = 10_000


def to_json(value: Any) -> Any:
    match value:
        case np.generic():
            return to_json(value.item())
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case Mapping():
            return {"$dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
        case tuple():
            return {"$tuple": [to_json(item) for item in value]}
        case list() | range() | np.ndarray() if len(value) <= _LONGEST_LIST:
            return [to_json(item) for item in value]
        case NotStored():
            return {"$not_stored": value.description}
    if type(value) in _SETTINGS.values():
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if not any(map(callable, fields.values())):
            return {"$settings": type(value).__name__, "fields": to_json(fields)}
    return {"$not_stored": getattr(value, "__name__", type(value).__name__)}


def from_json(stored: Any) -> Any:
    match stored:
        case {"$float": text}:
            return float(text)
        case {"$dict": pairs}:
            return {from_json(key): from_json(item) for key, item in pairs}
        case {"$tuple": items}:
            return tuple(map(from_json, items))
        case {"$not_stored": description}:
            return NotStored(str(description))
        case {"$settings": name, "fields": fields}:
            return _SETTINGS[name](**from_json(fields))
        case list():
            return list(map(from_json, stored))
        case None | bool() | int() | float() | str():
            return stored
    raise ValueError(f"{stored!r:.60} is not a stored value")
