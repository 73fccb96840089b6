"""Gets the bytes of a file or of standard input, unpacks them, and turns them into text.

Compression and format are found from the content, never from the file's name.
"""

import bz2
import errno
import io
import lzma
import math
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from svmtune.data import limits
from svmtune.data.cells import listed, quoted
from svmtune.runtime.messages import warn

FilePath = str | os.PathLike[str]

CHUNK_BYTES = 2**16
ZIP = b"PK\x03\x04"
DECOMPRESSORS: dict[bytes, tuple[str, Callable[[], Any]]] = {
    rb"\x1f\x8b": ("gzip", partial(zlib.decompressobj, wbits=16 + zlib.MAX_WBITS)),
    rb"BZh[1-9]": ("bzip2", bz2.BZ2Decompressor),
    rb"\xfd7zXZ": ("xz", lzma.LZMADecompressor),
}
ZIP_FORMATS = {
    rb"(?ms).*^(xl/workbook\.(xml|bin)|content\.xml)$": "workbook",
    rb"(?ms).*\.npy$": "npz",
}
TYPED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "workbook",
    rb"PAR1\x15": "Parquet",
    rb"ARROW1\0|FEA1": "Feather",
    rb"\x93NUMPY": "npy",
}
ZIP_CLUTTER = re.compile(r".*/|(.*/)?(__macosx/.*|\..*|(readme[^/]*|licen[cs]e(\.\w+)?))|.*\.names")
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)

SAMPLE_BYTES = 2**14

UNPACK, CONVERT = "unpack it first", "save its table as CSV or Parquet"
BINARY_SIGNATURES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": f"a zip archive or an Excel workbook; {UNPACK}, or {CONVERT}",
    rb"\x28\xb5\x2f\xfd": f"a Zstandard archive; {UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive; {UNPACK}",
    rb"Rar!\x1a": f"a RAR archive; {UNPACK}",
    rb"(?s).{257}ustar": f"a tar archive; {UNPACK}",
    rb"\x80[\x02-\x05]": f"a Python pickle, which could run code; load it yourself and {CONVERT}",
    rb"\x89HDF": f"an HDF5 file; {CONVERT}",
    rb"MATLAB \d": f"a MATLAB file; {CONVERT}",
    rb"SQLite format 3": f"an SQLite database; {CONVERT}",
    rb"RD[AX][23]\n|X\n\0\0\0": f"one of R's data files; {CONVERT}",
    rb"\$FL[23]|<stata_dta>": f"an SPSS or Stata file; {CONVERT}",
    rb"%PDF-": f"a PDF document; {CONVERT}",
}
TEXT_SIGNATURES = {
    rb"svm_type ": "a LIBSVM model; name the data file here",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    rb"\s*<[!?a-zA-Z]": f"HTML or XML; download the raw file, or {CONVERT}",
    rb'\s*(\{\s*"|\[\s*[\[{])': f"JSON; {CONVERT}",
}

# A table has too few words to tell similar code pages apart, so each alphabet has one candidate.
CODE_PAGES = ["cp1252", "cp1251", "cp1253"]
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", *CODE_PAGES]
MOST_CHAOS = 0.2  # charset-normalizer's own limit on how garbled a guess may look.
# Invisible or lookalike characters that come with joined files and pasted text.
PLAIN_FORMS = {
    "\N{BYTE ORDER MARK}": "",
    "\N{ZERO WIDTH SPACE}": "",
    "\N{NO-BREAK SPACE}": " ",
    "\N{MINUS SIGN}": "-",
}
DOS_END_OF_FILE = b"\x1a"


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
    content: bytes


def read_source(path: FilePath) -> Source:
    """Read a file, or standard input for "-".

    Raises an `OSError` if it cannot be read, and a `ValueError` if it is damaged or too large.
    """
    source = _read_stored(path)
    for signature, (kind, decompressor) in DECOMPRESSORS.items():
        if re.match(signature, source.content):
            return _unpack(source, kind, decompressor)
    is_folder = source.content.startswith(ZIP) and not typed_format(source)
    return _only_member(source) if is_folder else source


@contextmanager
def open_zip(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
            limit = limits.max_unpacked_bytes(len(source.content))
            if sum(part.file_size for part in archive.infolist()) > limit:
                raise _too_large(f"{source.name}: the archive", limit)
            yield archive
    except DAMAGE:
        raise ValueError(
            f"{source.name}: a workbook or a zip archive that is damaged, cut off or locked"
        ) from None


def typed_format(source: Source) -> str | None:
    """The name of its format, if the file is a workbook or another table of typed columns."""
    if not source.content.startswith(ZIP):
        return _first_match(TYPED_FORMATS, source.content)
    with open_zip(source) as archive:
        return _first_match(ZIP_FORMATS, "\n".join(archive.namelist()).lower().encode())


def _first_match(signatures: dict[bytes, str], content: bytes) -> str | None:
    return next((kind for start, kind in signatures.items() if re.match(start, content)), None)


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
        with Path(path).open("rb") as stream:  # A pipe has no size.
            return Source(name, stream.read()) if size else _read_stream(stream, name)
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
    """Unpack every stream. `bz2.open` and `lzma.open` would silently drop a damaged later one."""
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


def text_lookalike(content: bytes) -> str | None:
    """The text format that the content resembles, if that is one which is not data to read."""
    return _first_match(TEXT_SIGNATURES, content[:SAMPLE_BYTES])


@dataclass(frozen=True)
class Text:
    """UTF-8 in which every line, the last one too, ends in a line feed."""

    name: str
    content: bytes
    lacked_final_newline: bool

    def line_from(self, position: int) -> bytes:
        return self.content[position : self.content.index(b"\n", position)]

    def token_at(self, position: int) -> bytes:
        return re.split(rb"[ \t]", self.line_from(position), maxsplit=1)[0]

    def place(self, position: int) -> str:
        line_number = self.content.count(b"\n", 0, position) + 1
        return f"{self.name}, line {line_number}"

    def remark(self, position: int, problem: str) -> str:
        """A message of the form `file, line 7: 'token' problem`."""
        token = self.token_at(position).decode(errors="replace")
        return f"{self.place(position)}: {quoted(token)} {problem}"


def decode(source: Source, encoding: str | None = None) -> Text:
    """Undo the encoding and the line ends. Binary data and endless lines raise a `ValueError`."""
    if advice := _first_match(BINARY_SIGNATURES, source.content):
        raise ValueError(f"{source.name}: looks like {advice}")
    content, encoding_used = _as_utf8(source, encoding)
    for form, plain in () if encoding_used == "ascii" else PLAIN_FORMS.items():
        if form.encode()[0] in content:  # A search for one byte is far quicker.
            content = content.replace(form.encode(), plain.encode())
    content = content.removesuffix(DOS_END_OF_FILE)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    is_ended = content.endswith(b"\n")
    text = Text(source.name, content if is_ended else content + b"\n", not is_ended)
    if (position := content.find(b"\0")) >= 0:
        raise ValueError(f"{text.place(position)}: a zero byte; the file looks binary or damaged")
    _refuse_long_lines(text)
    if encoding is None and encoding_used in CODE_PAGES:
        warn(
            f"{source.name}: taken for {encoding_used} text, not UTF-8; "
            "if its words come out garbled, give the right `encoding`"
        )
    return text


def _as_utf8(source: Source, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that was given or found."""
    remedy = "save the file as UTF-8, or give its `encoding`"
    if encoding is None:
        from charset_normalizer import from_bytes

        matches = from_bytes(
            source.content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        # Valid UTF-8 is no accident, however odd its words look. The others come best first.
        found = max(
            matches, key=lambda m: m.encoding == "utf_8" and m.multi_byte_usage, default=None
        )
        if found and found.encoding in ("ascii", "utf_8"):  # Then a long file need not be copied.
            return source.content, found.encoding
        if not found or (found.chaos >= MOST_CHAOS and not found.bom):
            raise ValueError(f"{source.name}: binary, damaged or in an unknown encoding; {remedy}")
        return str(found).encode(), found.encoding
    try:
        return source.content.decode(encoding).encode(), encoding
    except LookupError:
        raise ValueError(f"`encoding` is {encoding!r}, which names no text encoding") from None
    except UnicodeError as error:
        line = source.content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(
            f"{source.name}, line {line}: taken for {encoding} text, but is damaged or cut off, "
            f"or is binary; {remedy}"
        ) from None


def _refuse_long_lines(text: Text) -> None:
    start = 0
    while start < len(text.content):
        last_end_in_reach = text.content.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
        if last_end_in_reach < 0:
            limit = limits.in_mib(limits.MAX_LINE_BYTES)
            raise ValueError(f"{text.place(start)}: longer than the limit of {limit}")
        start = last_end_in_reach + 1
