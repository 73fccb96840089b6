"""The bytes of a file or of standard input, unpacked if their content is compressed."""

import bz2
import errno
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from svmtune.data import limits
from svmtune.data.cells import listed

FilePath = str | os.PathLike[str]

CHUNK_BYTES, HEAD_BYTES = 2**16, 2**20
ZIP = b"PK\x03\x04"
DECOMPRESSORS: dict[bytes, tuple[str, Callable[[], Any]]] = {
    rb"\x1f\x8b": ("gzip", partial(zlib.decompressobj, wbits=16 + zlib.MAX_WBITS)),
    rb"BZh[1-9]": ("bzip2", bz2.BZ2Decompressor),
    rb"\xfd7zXZ": ("xz", lzma.LZMADecompressor),
}
ZIP_FORMATS = {r"xl/workbook\.(xml|bin)|content\.xml": "workbook", r".*\.npy": "npz"}
ZIP_CLUTTER = re.compile(r".*/|(.*/)?(__macosx/.*|\..*|(readme[^/]*|licen[cs]e(\.\w+)?))|.*\.names")
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def access_error(error: OSError, verb: str, name: str) -> OSError:
    """An error of the same class and number, which reads `cannot VERB NAME: reason`."""
    reason = error.strerror or str(error)
    if error.errno == errno.ENOENT:
        reason = "there is no such file" if verb == "read" else "its folder does not exist"
    elif error.errno == errno.EISDIR:
        reason = "it is a folder, not a file"
    reworded = type(error)(f"cannot {verb} {name}: {reason[:1].lower()}{reason[1:]}")
    reworded.errno = error.errno
    return reworded


def system_error(number: int) -> OSError:
    """The error that the system raises for an `errno` number, of the matching subclass."""
    return OSError(number, os.strerror(number))


def printable_name(path: FilePath) -> str:
    """The path as given, quoted if it would be invisible or break a one-line message."""
    name = os.fspath(path)
    return name if name and name.isprintable() else repr(name)


@dataclass(frozen=True)
class Source:
    """A file's unpacked content, and what to call it in a message."""

    name: str
    stored: bytes | Path
    """A long plain file stays on the disk, for a reader that need not hold all of it."""

    def open(self) -> IO[bytes]:
        return self.stored.open("rb") if isinstance(self.stored, Path) else io.BytesIO(self.stored)

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    @cached_property
    def content(self) -> bytes:
        return self.stored.read_bytes() if isinstance(self.stored, Path) else self.stored


def read_source(path: FilePath) -> Source:
    """Read a file, or standard input for "-".

    Raises an `OSError` if it cannot be read, and a `ValueError` if it is damaged or too large.
    """
    source = _read_stored(path)
    for signature, (kind, decompressor) in DECOMPRESSORS.items():
        if re.match(signature, source.head):
            return _unpack(source, kind, decompressor)
    is_folder = source.head.startswith(ZIP) and not zip_format(source)
    return _only_member(source) if is_folder else source


@contextmanager
def open_zip(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with source.open() as stream, zipfile.ZipFile(stream) as archive:
            limit = limits.max_unpacked_bytes(len(source.content))
            if sum(part.file_size for part in archive.infolist()) > limit:
                raise _too_large(f"{source.name}: the archive", limit)
            yield archive
    except DAMAGE:
        raise ValueError(
            f"{source.name}: a workbook or a zip archive that is damaged, cut off or locked"
        ) from None


def zip_format(source: Source) -> str | None:
    """The format, if the zip archive is one's container."""
    with open_zip(source) as archive:
        names = [name.lower() for name in archive.namelist()]
    found = (
        kind
        for mark, kind in ZIP_FORMATS.items()
        if any(re.fullmatch(mark, name) for name in names)
    )
    return next(found, None)


def _only_member(source: Source) -> Source:
    with open_zip(source) as archive:
        names = [name for name in archive.namelist() if not ZIP_CLUTTER.fullmatch(name.lower())]
        if len(names) != 1 or names[0].lower().endswith((".gz", ".bz2", ".xz", ".zip")):
            raise ValueError(
                f"{source.name}: a zip archive of {listed(names) or 'no table'}; "
                "unpack it, and name the one file to read"
            )
        return Source(source.name, archive.read(names[0]))


def _read_stored(path: FilePath) -> Source:
    is_stdin = os.fspath(path) == "-"
    name = "standard input" if is_stdin else printable_name(path)
    try:
        if is_stdin:
            return _read_stream(sys.stdin.buffer, name)
        if not os.fspath(path):  # Path("") is the current folder.
            raise system_error(errno.ENOENT)
        if Path(path).is_dir():  # Windows would call this a matter of permissions.
            raise system_error(errno.EISDIR)
        _check_size(size := Path(path).stat().st_size, name)
        with Path(path).open("rb") as stream:
            return Source(name, Path(path)) if size > HEAD_BYTES else _read_stream(stream, name)
    except OSError as error:
        raise access_error(error, "read", name) from None


def _read_stream(stream: IO[bytes], name: str) -> Source:
    content = io.BytesIO()
    while chunk := stream.read(CHUNK_BYTES):
        content.write(chunk)
        _check_size(content.tell(), name)
    return Source(name, content.getvalue())


def _check_size(size: int, name: str) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise ValueError(f"{name}: larger than the limit of {limits.in_mib(limits.MAX_FILE_BYTES)}")


def _unpack(archive: Source, kind: str, decompressor: Callable[[], Any]) -> Source:
    """`bz2.open` and `lzma.open` would pass over a damaged later stream, and lose its rows."""
    subject = f"{archive.name}: the {kind} archive"
    packed, unpacked, stream = io.BytesIO(archive.content), io.BytesIO(), decompressor()
    while chunk := packed.read(CHUNK_BYTES):
        if stream.eof:
            if not (chunk := chunk.lstrip(b"\0")):  # Streams may be padded.
                continue
            stream = decompressor()
        limit = limits.max_unpacked_bytes(packed.tell())
        try:
            unpacked.write(stream.decompress(chunk, limit + 1 - unpacked.tell()))
        except DAMAGE as error:
            raise ValueError(f"{subject} is damaged ({error})") from None
        if unpacked.tell() > limit:
            raise _too_large(subject, limit)
        packed.seek(-len(stream.unused_data), io.SEEK_CUR)
    if not stream.eof:
        raise ValueError(f"{subject} is cut off; copy or download it again")
    return Source(archive.name, unpacked.getvalue())


def _too_large(subject: str, limit: int) -> ValueError:
    return ValueError(
        f"{subject} unpacks to more than {limits.in_mib(limit)}, the limit for its size"
    )
