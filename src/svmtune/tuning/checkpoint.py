"""Checkpoints: files of finished evaluations. docs/long-searches.md has their format.

A search is deterministic, so resuming is replaying: it asks for the same points in the same order,
and is answered from the file until it asks for a new one.
"""

import hashlib
import inspect
import json
import os
import re
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import starmap
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from svmtune.runtime.messages import warn
from svmtune.training.data import Split
from svmtune.training.params import CHOICES

VERSION = 1

# The earliest checkpoints describe our estimators without the later choices, and must still match.
_OMITTED_AT_DEFAULT = {"solver", *CHOICES} - {"sharpness", "class_weight", "threshold"}

Restored = TypeVar("Restored")


def fingerprint(*arrays: Any) -> str:
    """A hash of the values in dense or sparse arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        parts = (array.data, array.indices, array.indptr) if sparse.issparse(array) else (array,)
        for part in map(np.asarray, parts):
            digest.update(repr(part.shape).encode())
            is_numeric = part.dtype.kind in "biuf"
            digest.update(
                part.astype("<f8").tobytes() if is_numeric else repr(part.tolist()).encode()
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
        return type(value).__name__ + describe(_stated_parameters(value))
    text = repr(value)
    if text == object.__repr__(value):
        return type(value).__name__ + describe(_constants(getattr(value, "__dict__", {}).values()))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _stated_parameters(estimator: Any) -> dict[str, Any]:
    """An estimator's parameters, less any of `_OMITTED_AT_DEFAULT` that have their defaults."""
    params = dict(estimator.get_params(deep=False))
    if type(estimator).__module__.startswith("svmtune."):
        defaults = inspect.signature(type(estimator)).parameters
        for name in params.keys() & _OMITTED_AT_DEFAULT:
            if params[name] == defaults[name].default:
                del params[name]
    return params


def _definition(function: FunctionType) -> list[Any]:
    """What tells two functions of one name apart, such as two lambdas."""
    values = list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that is not assigned yet has no contents.
            values.append(cell.cell_contents)
    return [function.__code__, _constants(values)]


def _constants(values: Iterable[Any]) -> list[Any]:
    """Only the strings and numbers, since anything else may be large or change during a search."""
    return [value for value in values if isinstance(value, str | Number)]


class Checkpoint:
    """JSON results by key. `keep` puts new ones somewhere safe, and without it none is recorded."""

    def __init__(
        self,
        results: dict[str, Any] | None = None,
        keep: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        self.results = {} if results is None else results
        self._keep, self._lock = keep, threading.Lock()

    @property
    def is_unused(self) -> bool:
        return not (self.results or self._keep)

    def get(self, key: str) -> Any:
        return self.results.get(key)

    def restore(self, key: str, read: Callable[[Any], Restored]) -> Restored | None:
        """`read` of the key's result. One that it cannot read is withdrawn, to be found again."""
        if (result := self.get(key)) is None:
            return None
        try:
            return read(result)
        except (LookupError, TypeError, ValueError, OverflowError):
            self.add({key: None})
            return None

    def add(self, results: Mapping[str, Any]) -> None:
        """Record new results durably. A key keeps its first result, until None withdraws it."""
        with self._lock:
            new = {
                key: result
                for key, result in results.items()
                if (result is None) != (self.get(key) is None)
            }
            if new and self._keep:
                self._keep(new)
                self.results.update(new)

    def section(self, prefix: str) -> "Checkpoint":
        """The results whose keys begin with `prefix`, without it."""
        own = (key for key in self.results if key.startswith(prefix))
        return Checkpoint(
            {key.removeprefix(prefix): self.results[key] for key in own},
            lambda new: self.add({prefix + key: result for key, result in new.items()}),
        )


def open_shared(path: Path) -> Checkpoint:
    """A file of results with no header and no lock, which any number of runs may add to at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path, results, has_warned = path.absolute(), dict[str, Any](), False
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A line that is damaged or cut off is work to do again. The earliest files have pairs.
        match entry := _parsed(line):
            case {"key": str(key), "result": result} | [str(key), result]:
                is_whole = "crc" not in entry or entry["crc"] == _entry(key, result)["crc"]
                if is_whole and (result is None or results.get(key) is None):
                    results[key] = result

    def keep(new: dict[str, Any]) -> None:
        """Warn once if the disk fails, and go on, since the search matters more than its record."""
        nonlocal has_warned
        try:
            _append(path, starmap(_entry, new.items()))
        except OSError as error:
            if not has_warned:
                has_warned = True
                warn(
                    f"Cannot write to the checkpoint {path}: {error.strerror}. The search goes on, "
                    "and a resumed one will repeat what is not recorded."
                )

    return Checkpoint(results, keep)


@contextmanager
def open_checkpoint(
    path: str | os.PathLike[str] | None, identity: Mapping[str, Any]
) -> Iterator[Checkpoint]:
    """`identity` names, as JSON, all that the results depend on. A file with another is refused."""
    if path is None:
        yield Checkpoint()
        return
    import filelock  # Only a search with a checkpoint waits for it.

    header = {"format": "svmtune checkpoint", "version": VERSION, "identity": identity}
    with ExitStack() as stack:
        try:
            with Path(path).open("a+b") as file:
                # The lock lasts until `stack` closes or the process dies.
                stack.enter_context(filelock.FileLock(f"{Path(path).resolve()}.lock", timeout=0))
                file.seek(0)
                first = file.readline()
                if first.endswith(b"\n") or not _as_line(header).startswith(first):
                    _check_identity(path, first, json.loads(json.dumps(identity)))
                else:  # It is empty, or its header was cut off.
                    file.truncate(0)
                    _append(Path(path), [header])
        except filelock.Timeout:
            raise ValueError(f"The checkpoint {path} is in use by another run.") from None
        except OSError as error:
            raise type(error)(f"cannot write the checkpoint {path}: {error.strerror}") from None
        yield open_shared(Path(path))


def stored_identity(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    """None unless the file is a checkpoint. `open_checkpoint` says what is wrong with any other."""
    with suppress(OSError, ValueError), Path(path).open("rb") as file:
        return _identity_in(path, file.readline())
    return None


def _identity_in(path: object, first_line: bytes) -> dict[str, Any]:
    match _parsed(first_line):
        case {"format": "svmtune checkpoint", "version": int(version), "identity": dict(identity)}:
            if version > VERSION:
                raise ValueError(
                    f"The checkpoint {path} is from a newer svmtune. Upgrade, or name another file."
                )
            return identity
    raise ValueError(f"{path} is not a checkpoint, so it was left as it is. Name another file.")


def _check_identity(path: object, first_line: bytes, expected: dict[str, Any]) -> None:
    """A setting that the file lacks counts as None, and one that only it has does not count."""
    found = _identity_in(path, first_line)
    differences = [
        f"{name} was {found.get(name)} and is now {value}"
        for name, value in expected.items()
        if found.get(name) != value
    ]
    if differences:
        raise ValueError(
            f"The checkpoint {path} belongs to another search: {'; '.join(differences)}. Name "
            "another file, or delete this one."
        )


def _append(path: Path, entries: Iterable[Any]) -> None:
    """Add a line for each entry, after any line that a kill cut off, and wait for the disk."""
    unwritten = b"".join(map(_as_line, entries))
    with path.open("a+b", buffering=0) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            unwritten = b"\n" + unwritten
        while unwritten:
            unwritten = unwritten[file.write(unwritten) :]
        os.fsync(file.fileno())


def _entry(key: str, result: Any) -> dict[str, Any]:
    return {"key": key, "result": result, "crc": zlib.crc32(json.dumps([key, result]).encode())}


def _as_line(entry: Any) -> bytes:
    return json.dumps(entry, allow_nan=False).encode() + b"\n"


def _parsed(line: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
