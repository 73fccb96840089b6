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

import chardetng_py

from svmtune.data import limits
from svmtune.data.cells import listed, quoted
from svmtune.runtime.messages import warn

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


SAMPLE_BYTES = 2**14
SAMPLE_LINES = 50

WORKBOOK = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
LIBSVM_ROW = rb"([^\s,;]+[ \t]+)?((\d+|qid):[^\s,;:]*([ \t]+|$))+\d*"  # The sample may cut it.
# Loose enough for a row with a bad label or value, but not for a CSV row with a time of day.
FAULTY_LIBSVM_ROW = rb"(([^\s,;]+|[+-]?[\d,]+)[ \t]+)?(\d+|qid):[^\s,;:]*(,\d*)?(\s|$)"
TABLE_HEADER = rb"[^:]*[,;\t][^:]*"

UNPACK, CONVERT = "unpack it first", "save its table as CSV or Parquet"
BINARY_SIGNATURES = {
    WORKBOOK: f"a zip archive or an Excel workbook; {UNPACK}, or {CONVERT}",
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
TYPED_FORMATS = {rb"PAR1\x15": "Parquet", rb"ARROW1\0|FEA1": "Feather", rb"\x93NUMPY": "npy"}
ARFF = re.compile(rb"(?i)(\s*(%.*)?\n)*+\s*@relation\b")
TEXT_SIGNATURES = {
    rb"\Asvm_type ": "a LIBSVM model; name the data file here",
    rb"\Aversion https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    rb"\A\s*<[!?a-zA-Z]": f"HTML or XML; download the raw file, or {CONVERT}",
    rb'\A\s*(\{\s*"|\[\s*[\[{])': f"JSON; {CONVERT}",
}

# UTF-16 and UTF-32 show in their byte-order marks, or in the zero byte beside a Latin character.
WIDE_ENCODINGS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32",
    rb"\xff\xfe|\xfe\xff": "UTF-16",
    rb"([\t-\xff]\0){3}": "UTF-16-LE",
    rb"(\0[\t-\xff]){3}": "UTF-16-BE",
}
# What joined files and text pasted from a document bring along, unseen.
PLAIN_FORMS = {
    "\N{BYTE ORDER MARK}": "",
    "\N{ZERO WIDTH SPACE}": "",
    "\N{NO-BREAK SPACE}": " ",
    "\N{MINUS SIGN}": "-",
}
DOS_END_OF_FILE = b"\x1a"


def binary_lookalike(content: bytes) -> str | None:
    """The binary format that the content begins like, if any, and what to do with it."""
    return next(
        (kind for start, kind in BINARY_SIGNATURES.items() if re.match(start, content)), None
    )


def text_lookalike(content: bytes) -> str | None:
    """The text format that the content resembles, if that is one which is not data to read."""
    sample = content[:SAMPLE_BYTES]
    return next((kind for mark, kind in TEXT_SIGNATURES.items() if re.search(mark, sample)), None)


def typed_format(head: bytes) -> str | None:
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    return next((kind for start, kind in TYPED_FORMATS.items() if re.match(start, head)), None)


def is_table(content: bytes, *, expected: bool) -> bool:
    """Whether text is a table rather than LIBSVM data.

    Lines of one word each could be either a column or bare labels, and are what is `expected`.
    """
    uncommented = (line.partition(b"#")[0].strip() for line in content[:SAMPLE_BYTES].splitlines())
    lines = [line for line in uncommented if line][:SAMPLE_LINES]
    divided = [line for line in lines if re.search(rb"[,;|:\t ]", line)]
    if not divided:
        return expected and bool(lines)
    if text_lookalike(content):
        return False
    if 2 * sum(bool(re.fullmatch(LIBSVM_ROW, line)) for line in divided) >= len(divided):
        return False
    if re.fullmatch(TABLE_HEADER, divided[0]):
        return True
    if any(re.match(FAULTY_LIBSVM_ROW, line) for line in divided):
        return False
    return expected or 2 * len(divided) > len(lines)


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


def encoding_of(content: bytes) -> str:
    wide = (encoding for start, encoding in WIDE_ENCODINGS.items() if re.match(start, content))
    # A table has few words to go by. A Western domain tips the close calls to the commonest page.
    return next(wide, None) or chardetng_py.detect(content, allow_utf8=True, tld=b"fr")


def in_plain_forms(text: str) -> str:
    for form, plain in PLAIN_FORMS.items():
        text = text.replace(form, plain)
    return text


def decode(source: Source, encoding: str | None = None) -> Text:
    """Undo the encoding and the line ends. Binary data and endless lines raise a `ValueError`."""
    if advice := binary_lookalike(source.content):
        raise ValueError(f"{source.name}: looks like {advice}")
    taken = encoding or encoding_of(source.content)
    try:
        content = (
            in_plain_forms(source.content.decode(taken)).encode().removesuffix(DOS_END_OF_FILE)
        )
    except LookupError:
        raise ValueError(f"`encoding` is {taken!r}, which names no text encoding") from None
    except UnicodeError as error:
        line = source.content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(
            f"{source.name}, line {line}: taken for {taken} text, but is damaged or cut off, or is "
            "binary; save the file as UTF-8, or give its `encoding`"
        ) from None
    if encoding is None and b"\0" not in content and not taken.upper().startswith("UTF"):
        warn(
            f"{source.name}: not UTF-8, and taken for {taken}; "
            "if its words come out garbled, give the right `encoding`"
        )
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    is_ended = content.endswith(b"\n")
    text = Text(source.name, content if is_ended else content + b"\n", not is_ended)
    _refuse_zero_bytes(text)
    _refuse_long_lines(text)
    return text


def _refuse_zero_bytes(text: Text) -> None:
    if (position := text.content.find(b"\0")) >= 0:
        raise ValueError(f"{text.place(position)}: a zero byte; the file looks binary or damaged")


def _refuse_long_lines(text: Text) -> None:
    start = 0
    while start < len(text.content):
        last_end_in_reach = text.content.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
        if last_end_in_reach < 0:
            limit = limits.in_mib(limits.MAX_LINE_BYTES)
            raise ValueError(f"{text.place(start)}: longer than the limit of {limit}")
        start = last_end_in_reach + 1
