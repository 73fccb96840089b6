"""Writing a file so that a failure or an interruption leaves the old one as it was."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from svmtune.data.source import FilePath, access_error, printable_name, system_error

STDOUT, STDERR = 1, 2


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an exception.

    A symbolic link is followed, and an existing file keeps its mode. What cannot be replaced, such
    as a device, a pipe or standard output, is written directly.
    """
    block_error = None
    try:
        existing = _existing_target(path)
        is_stream = existing is not None and _is_stream(existing)
        with _stream(path) if is_stream else _replacement(path, existing) as file:
            try:
                yield file
            except OSError as error:
                block_error = error
                raise
    except OSError as error:
        # A failed write comes from the system and names no file; the block's other errors stand.
        if error is block_error and (error.filename or not error.strerror):
            raise
        raise access_error(error, "write", printable_name(path)) from None


def check_writable(path: FilePath) -> None:
    """Raise the `OSError` that `write_atomically(path)` would raise on entry. Change nothing."""
    try:
        existing = _existing_target(path)
        if existing is None or not _is_stream(existing):
            trial = _temporary_beside(_resolved(path))
            trial.touch(exist_ok=False)
            trial.unlink()
    except OSError as error:
        raise access_error(error, "write", printable_name(path)) from None


def _existing_target(path: FilePath) -> os.stat_result | None:
    """The status of what is at the path, if anything. Raises if that must not be overwritten."""
    if os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir():
        raise system_error(errno.EISDIR)
    try:
        existing = Path(path).stat()
    except FileNotFoundError:
        return None
    # A rename asks only the folder's permission, and would replace a read-only file.
    if _standard_descriptor(existing) is None and not os.access(path, os.W_OK):
        raise system_error(errno.EACCES)
    return existing


def _is_stream(status: os.stat_result) -> bool:
    return not stat.S_ISREG(status.st_mode) or _standard_descriptor(status) is not None


def _standard_descriptor(status: os.stat_result) -> int | None:
    """Which of stdout and stderr this is, if either. Redirected, they pass for regular files."""
    for descriptor in (STDOUT, STDERR):
        with suppress(OSError):
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _stream(path: FilePath) -> BinaryIO:
    descriptor = _standard_descriptor(Path(path).stat())
    return Path(path).open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")


@contextmanager
def _replacement(path: FilePath, existing: os.stat_result | None) -> Iterator[BinaryIO]:
    target = _resolved(path)
    temporary = _temporary_beside(target)
    try:
        with temporary.open("xb") as file:
            if existing is not None:
                temporary.chmod(stat.S_IMODE(existing.st_mode))
            # A second handle, since a wrapper such as TextIOWrapper closes the one it is given.
            with os.fdopen(os.dup(file.fileno()), "wb") as lent:
                yield lent
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def _resolved(path: FilePath) -> Path:
    return Path(os.path.realpath(path))


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".svmtune-{secrets.token_hex(8)}.tmp")
