"""Text that tells one search, or one point, from another in every process and every release."""

import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Number
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.svm.data import Split

LATER_PARAMETERS = {"log_target", "multi_class", "solver"}
"""Our estimators had none of these in the first checkpoints and model files."""


def stated_parameters(estimator: Any) -> dict[str, Any]:
    """Its parameters, less any of our later ones that are at their defaults."""
    params = dict(estimator.get_params(deep=False))
    if type(estimator).__module__.startswith("svmtune."):
        defaults = inspect.signature(type(estimator)).parameters
        for name in params.keys() & LATER_PARAMETERS:
            if params[name] == defaults[name].default:
                del params[name]
    return params


def fingerprint(*arrays: Any) -> str:
    """Of the values in dense or sparse arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        parts = (array.data, array.indices, array.indptr) if sparse.issparse(array) else (array,)
        for part in map(np.asarray, parts):
            digest.update(repr(part.shape).encode())
            digest.update(
                part.astype("<f8").tobytes()
                if part.dtype.kind in "biuf"
                else repr(part.tolist()).encode()
            )
    return digest.hexdigest()[:16]


def fingerprint_of_splits(splits: Iterable[Split]) -> str:
    return fingerprint(*(side for split in splits for side in (split.train, split.test)))


def describe(value: Any) -> str:
    """A setting as text that is the same in every process, and differs where the setting does."""
    if type(value) in (float, int):  # Most of a point, which every evaluation describes.
        return repr(value)
    match value:
        case Mapping():
            entries = (f"{describe(key)}: {describe(item)}" for key, item in value.items())
            return "{" + ", ".join(sorted(entries)) + "}"
        case set() | frozenset():
            return "{" + ", ".join(sorted(map(describe, value))) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(describe, value)) + "]"
        case np.ndarray() | np.generic():
            return describe(value.tolist())
        case FunctionType():
            return f"{value.__qualname__} {fingerprint(describe(_definition(value)))}"
        case CodeType():
            return describe([value.co_code, value.co_consts, value.co_names])
    # An estimator's repr leaves out what is long, and an ordinary object's says nothing.
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value).__name__ + describe(stated_parameters(value))
    text = repr(value)
    if text == object.__repr__(value):
        return type(value).__name__ + describe(_constants(getattr(value, "__dict__", {}).values()))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _definition(function: FunctionType) -> list[Any]:
    """What tells two functions of one name apart, such as two lambdas."""
    values = list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that is not assigned yet has no contents.
            values.append(cell.cell_contents)
    return [function.__code__, _constants(values)]


def _constants(values: Iterable[Any]) -> list[Any]:
    """Anything else may be large, or change as a search goes on."""
    return [value for value in values if isinstance(value, str | Number)]
