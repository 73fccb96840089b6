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
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from svmtune.runtime.messages import warn
from svmtune.training.data import Split

FORMAT = "svmtune checkpoint"
VERSION = 1

# The earliest checkpoints describe our estimators without these, and must still match.
_OMITTED_AT_DEFAULT = {"log_target", "bounded", "trend", "multi_class", "solver"}

Restored = TypeVar("Restored")


def fingerprint(*arrays: Any) -> str:
    """A hash of the values in dense or sparse arrays."""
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
    """A file of [key, result] pairs with no header, which any number of runs may add to at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    journal, results = _Journal(path), dict[str, Any]()
    for entry in journal:
        match entry:
            case [str(key), result] if result is None or results.get(key) is None:
                results[key] = result
    return Checkpoint(results, lambda new: journal.append_or_warn(new.items()))


@contextmanager
def open_checkpoint(
    path: str | os.PathLike[str] | None, identity: Mapping[str, Any]
) -> Iterator[Checkpoint]:
    """`identity` names, as JSON, all that the results depend on. A file with another is refused."""
    if path is None:
        yield Checkpoint()
        return
    import filelock  # Only a search with a checkpoint waits for it.

    header = json.loads(json.dumps({"format": FORMAT, "version": VERSION, "identity": identity}))
    journal = _Journal(Path(path))
    with ExitStack() as stack:
        try:
            with Path(path).open("a+b") as file:
                # The lock lasts until `stack` closes or the process dies.
                stack.enter_context(filelock.FileLock(f"{Path(path).resolve()}.lock", timeout=0))
                file.seek(0)
                first = file.readline()
                if first.endswith(b"\n") or not _as_line(header).startswith(first):
                    _check_header(path, first, header)
                else:  # It is empty, or its header was cut off.
                    file.truncate(0)
                    journal.append([header])
        except filelock.Timeout:
            raise ValueError(f"The checkpoint {path} is in use by another run.") from None
        except OSError as error:
            raise type(error)(f"cannot write the checkpoint {path}: {error.strerror}") from None
        results = {}
        for entry in journal:
            match entry:
                case {"key": str(key), "result": result}:
                    checksum = _checksum(key, result)
                    results[key] = result if entry.get("crc", checksum) == checksum else None

        def keep(new: dict[str, Any]) -> None:
            journal.append_or_warn(
                {"key": key, "result": result, "crc": _checksum(key, result)}
                for key, result in new.items()
            )

        yield Checkpoint(results, keep)


def stored_identity(path: str | os.PathLike[str] | None) -> dict[str, Any] | None:
    """None unless the file is a checkpoint. `open_checkpoint` says what is wrong with any other."""
    with (
        suppress(OSError, ValueError, TypeError, KeyError, RecursionError),
        Path(path or "").open("rb") as file,
    ):
        return dict(json.loads(file.readline())["identity"])
    return None


def _check_header(path: object, line: bytes, expected: dict[str, Any]) -> None:
    found: Any = None
    with suppress(ValueError, RecursionError):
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
    # A setting that the file lacks counts as None, and one that only the file has does not count.
    differences = [
        f"{name} was {identity.get(name)} and is now {value}"
        for name, value in expected["identity"].items()
        if identity.get(name) != value
    ]
    if differences:
        raise ValueError(
            f"The checkpoint {path} belongs to another search: {'; '.join(differences)}. Name "
            "another file, or delete this one."
        )


class _Journal:
    """A file of JSON values, one a line, that only grows and survives a kill at any moment."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._has_failed = False

    def __iter__(self) -> Iterator[Any]:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            # A line that is damaged or cut off is work to do again.
            with suppress(ValueError, RecursionError):
                yield json.loads(line)

    def append(self, entries: Iterable[Any]) -> None:
        """Write the entries, and wait until they are on the disk."""
        unwritten = b"".join(map(_as_line, entries))
        with self._path.open("a+b", buffering=0) as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                unwritten = b"\n" + unwritten
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
            os.fsync(file.fileno())

    def append_or_warn(self, entries: Iterable[Any]) -> None:
        """Warn once if the disk fails, and go on, since the search matters more than its record."""
        try:
            self.append(entries)
        except OSError as error:
            if not self._has_failed:
                self._has_failed = True
                warn(
                    f"Cannot write to the checkpoint {self._path}: {error.strerror}. The search "
                    "goes on, and a resumed one will repeat what is not recorded."
                )


def _checksum(key: str, result: Any) -> int:
    return zlib.crc32(json.dumps([key, result]).encode())


def _as_line(entry: Any) -> bytes:
    return json.dumps(entry, allow_nan=False).encode() + b"\n"
