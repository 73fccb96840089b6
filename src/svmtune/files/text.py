"""A file's text in one form, however it was saved, and messages that point into it."""

import re
from dataclasses import dataclass

import chardetng_py

from svmtune import limits
from svmtune.diagnostics import warn
from svmtune.files.lookalikes import binary_lookalike
from svmtune.files.source import Source
from svmtune.tables.remarks import quoted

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
