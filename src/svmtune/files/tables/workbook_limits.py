"""Checks on an .xlsx package before it is loaded, since a failed allocation there ends Python."""

import re
from typing import IO

from svmtune import limits
from svmtune.files.source import Source, open_zip

CHUNK_BYTES = 2**20
# The address of a cell with content. One that is only formatted closes its own tag.
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,12})[^<>]*(?<!/)>""")


def check_package(source: Source) -> None:
    with open_zip(source) as package:
        for part in package.infolist():
            # Reading to the end checks the checksum, and with it the size that the part declares.
            with package.open(part) as stream:
                _check_extent(stream, source.name)


def _check_extent(part: IO[bytes], file_name: str) -> None:
    n_filled = height = 0
    last_column = unfinished = b""
    while chunk := part.read(CHUNK_BYTES):
        markup = unfinished + chunk
        end = markup.rfind(b">") + 1
        unfinished = markup[end:][-CHUNK_BYTES:]
        if cells := FILLED_CELL.findall(markup, 0, end):
            columns, rows = map(set, zip(*cells, strict=True))
            n_filled += len(cells)
            height = max(height, *map(int, rows))
            last_column = max(last_column, *columns, key=column_number)
    if height * column_number(last_column) > limits.max_sheet_cells(n_filled):
        raise ValueError(
            f"{file_name}: a sheet reaches column {last_column.decode()} and row {height:,}, "
            f"beyond the limit for its {n_filled:,} values; clear the far-off cells, or save as CSV"
        )


def column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number
