"""A file of finished evaluations that outlives the process. docs/long-searches.md has its format.

A search is deterministic, so resuming is replaying: it asks for the same points in the same order,
and is answered from the file until it asks for a new one.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from scipy import sparse

from svmtune.tuning.journal import Journal, as_line

FORMAT = "svmtune checkpoint"
VERSION = 1


class Checkpoint:
    """Results by key. Without a journal it remembers nothing."""

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        self.results: dict[str, Any] = {}
        for entry in journal or ():
            match entry:
                case {"key": str(key), "result": result}:
                    self.results[key] = result

    def get(self, key: str) -> Any:
        return self.results.get(key)

    def put(self, key: str, result: Any) -> None:
        self.put_all({key: result})

    def put_all(self, results: Mapping[str, Any]) -> None:
        """Durable on return, unless it warns."""
        if self._journal is not None:
            self.results.update(results)
            self._journal.append_or_warn(
                {"key": key, "result": result} for key, result in results.items()
            )


@contextmanager
def open_checkpoint(
    path: str | os.PathLike[str] | None, identity: Mapping[str, Any]
) -> Iterator[Checkpoint]:
    """`identity` names, as JSON, all that the results depend on. A file with another is refused."""
    if path is None:
        yield Checkpoint()
        return
    header = json.loads(json.dumps({"format": FORMAT, "version": VERSION, "identity": identity}))
    with ExitStack() as stack:
        try:
            journal = _claim(Path(path), header, stack)
        except Timeout:
            raise ValueError(f"The checkpoint {path} is in use by another run.") from None
        except OSError as error:
            raise type(error)(f"cannot write the checkpoint {path}: {error.strerror}") from None
        yield Checkpoint(journal)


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
        return type(value).__name__ + describe(value.get_params(deep=False))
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


def _claim(path: Path, header: dict[str, Any], stack: ExitStack) -> Journal:
    """Lock the file until `stack` closes or the process dies, and check or write its header."""
    journal = Journal(path)
    with path.open("a+b") as file:
        stack.enter_context(FileLock(f"{path.resolve()}.lock", timeout=0))
        file.seek(0)
        first = file.readline()
        if first.endswith(b"\n") or not as_line(header).startswith(first):
            _check_header(path, first, header)
        else:  # It is empty, or its header was cut off.
            file.truncate(0)
            journal.append([header])
    return journal


def _check_header(path: object, line: bytes, expected: dict[str, Any]) -> None:
    found: Any = None
    with suppress(ValueError):
        found = json.loads(line)
    match found:
        case {"format": name, "version": int(version), "identity": dict(identity)} if (
            name == FORMAT
        ):
            if version > VERSION:
                raise ValueError(
                    f"The checkpoint {path} is from a newer svmtune. Upgrade, or name another file."
                )
        case _:
            raise ValueError(
                f"{path} is not a checkpoint, so it was left as it is. Name another file."
            )
    # A setting that a later release adds counts only where it is not None.
    differences = [
        f"{name} was {identity.get(name)} and is now {expected['identity'].get(name)}"
        for name in identity | expected["identity"]
        if identity.get(name) != expected["identity"].get(name)
    ]
    if differences:
        raise ValueError(
            f"The checkpoint {path} belongs to another search: {'; '.join(differences)}. Name "
            "another file, or delete this one."
        )
