"""Checks on a command's files, made before its work so that none of that work can be lost."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_TRIAL_BYTES = 2**14
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    from svmtune.data.writing import check_writable

    taken = [path for path in inputs if path is not None]
    for output in filter(None, outputs):
        if str(output) == "-":
            raise ValueError("An output needs a file's name, and - is not one.")
        for other in taken:
            if lost := _overwritten(output, other):
                raise ValueError(
                    f"Writing {output} would overwrite {lost}, which this command also uses."
                )
        check_writable(output)
        _check_room(output)
        taken.append(output)


def read_labelled(path: Path, like: Any = None, **options: Any) -> Any:
    """The rows that have a label. `options` are those of `read_data`."""
    from svmtune.data.reading import read_data

    data = read_data(path, like=like, **options)
    if data.y is None:
        remedy = " Without them, `svmtune train --task outliers` finds outliers." * (like is None)
        raise ValueError(f"{path} has no labels, which training and testing need.{remedy}")
    return data.labelled()


def _overwritten(output: Path, other: Path) -> str | None:
    """What writing `output` would destroy of `other`, which is a file, a folder or -."""
    if not output.exists():
        return str(other) if output.resolve() == other.resolve() else None
    if not output.is_file():
        return None
    if str(other) == "-":
        with suppress(OSError):
            if os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno())):
                return "the file on standard input"
        return None
    return next((str(file) for file in _files_of(other) if output.samefile(file)), None)


def _files_of(path: Path) -> Iterator[Path]:
    """Those that reading it opens. In a folder, Arrow skips names that begin with . or _."""
    if path.is_dir():
        for member in path.glob("[!._]*"):
            yield from _files_of(member)
    elif path.exists():
        yield path


def _check_room(output: Path) -> None:
    """A full disk still takes an empty file, and its free space says nothing of a quota."""
    from svmtune.data.source import access_error, printable_name

    if output.exists() and not output.is_file():
        return
    try:
        with tempfile.TemporaryFile(dir=output.resolve().parent) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise access_error(error, "write", printable_name(output)) from None
