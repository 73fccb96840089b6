"""A command's files: reading rows as its options say, and checking and writing its outputs."""

import csv
import errno
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from svmtune.cli.options import FileFormat
from svmtune.data.dataset import Dataset
from svmtune.data.reading import read_with
from svmtune.data.source import access_error, printable_name
from svmtune.data.table import Options
from svmtune.data.writing import check_writable, write_atomically

_TRIAL_BYTES = 2**14
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def table_options(command: FileFormat) -> Options:
    """Those of the command's options that say how to read a table."""
    names = {field.name for field in fields(Options)}
    own = {name: value for name, value in command.given().items() if name in names}
    for name, values in own.items():
        if name == "target":  # Each is one name, even if it has a comma.
            own[name] = values if len(values) > 1 else values[0]
        elif isinstance(values, tuple):  # A name that has a comma goes in double quotes, as in CSV.
            rows = (csv.reader([text.replace("\n", " ")], skipinitialspace=True) for text in values)
            own[name] = tuple(column for row in rows for column in next(row))
    if command.separator in ("tab", r"\t"):
        own["separator"] = "\t"
    return Options(**own)


def read_rows(path: Path, command: FileFormat, like: object = None, **how: Any) -> Dataset:
    """`how` has any further arguments of `read_with`."""
    return read_with(path, table_options(command), like, command.encoding, **how)


def read_labelled(path: Path, command: FileFormat | None = None, like: Any = None) -> Dataset:
    """The rows that have a label."""
    data = read_rows(path, command or FileFormat(), like)
    if data.y is None:
        remedy = " Without them, `svmtune train --task outliers` finds outliers." * (like is None)
        raise ValueError(f"{path} has no labels, which training and testing need.{remedy}")
    return data.labelled()


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else path.name


def write_file(path: Path, content: str | bytes) -> None:
    with write_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output before the command's work, so that none of that work can be lost."""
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
    if output.exists() and not output.is_file():
        return
    try:
        with tempfile.TemporaryFile(dir=output.resolve().parent) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise access_error(error, "write", printable_name(output)) from None
