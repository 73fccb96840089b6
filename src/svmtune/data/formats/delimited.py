"""The rows of CSV text, with the separator found from the content."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple, Self

from svmtune.data.cells import Options, is_missing, trimmed
from svmtune.data.dates import DATE_AND_TIME
from svmtune.data.formats.header import Row
from svmtune.data.labels import is_number
from svmtune.data.numbers import is_quantity
from svmtune.data.table import Origin

SEPARATORS = "\t;|,"  # The least likely to be part of a value comes first.
SPACES = " "
SAMPLE_CHARACTERS = 2**18
SAMPLE_ROWS = SAMPLE_COLUMNS = 100
EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


def delimited_rows(name: str, text: str, options: Options) -> tuple[Origin, list[Row]]:
    """The rows below the lines that are to be skipped."""
    separator, skip = options.separator, options.skip
    if hint := EXCEL_HINT.match(text):
        separator, skip = separator or hint[1], max(skip, 1)
    text = text.split("\n", skip)[-1]
    separator = separator or _likeliest_separator(text[:SAMPLE_CHARACTERS].split("\n"))
    origin = Origin(name, separator)
    origin.check_size(0, text.count("\n") + (0 if separator == SPACES else text.count(separator)))
    lines = text.split("\n")
    origin.check_size(max(line.count(separator) for line in lines) + 1, 0)
    return origin, list(_rows(lines, separator, origin, skip))


def _rows(lines: list[str], separator: str, origin: Origin, n_above: int) -> Iterator[Row]:
    records = _records(lines, separator)
    start = 0
    try:
        for end, cells in records:
            if end - start > 1:
                # Only a quoted line break can swallow rows, so only there must quotes be exact.
                list(_records(lines[start:end], separator, strict=True))
            if cells:
                yield Row(n_above + start + 1, cells)
            start = end
    except csv.Error:
        raise ValueError(
            f"{origin.place(n_above + start + 1)}: a quotation mark is not closed where its cell "
            f"ends, or a cell is longer than the limit of {csv.field_size_limit():,} characters"
        ) from None


def _records(
    lines: list[str], separator: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, after the number of the line on which it ends."""
    if separator == SPACES:
        lines = [line.replace("\t", SPACES).strip() for line in lines]
    ended, start = (f"{line}\n" for line in lines), 0
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    for fields in reader:
        if (cells := list(map(str.strip, fields))) != fields:  # Only quoted spaces are no padding.
            record = "\n".join(lines[start : reader.line_num]).replace('""', '"')
            cells = [trimmed(one) if f'"{one}"' in record else one.strip() for one in fields]
        yield (start := reader.line_num), cells


class _Split(NamedTuple):
    """How well a separator divides the first rows."""

    separator: str
    width: int  # The commonest number of fields, of two or more.
    n_rows: int  # How many have that width.
    n_numbers: int
    n_runs: int  # The rows that have several fields in one.

    @classmethod
    def of(cls, lines: list[str], separator: str) -> Self:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            records = (cells for _, cells in _records(lines, separator) if any(cells))
            rows.extend(islice(records, SAMPLE_ROWS))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        width, n_rows = widths.most_common(1)[0] if widths else (1, 0)
        regular = [cells[:SAMPLE_COLUMNS] for cells in rows if len(cells) == width]
        n_numbers = sum(sum(map(is_quantity, row)) for row in regular)
        n_runs = sum(any(map(_is_run, row)) for row in regular)
        return cls(separator, width, n_rows, n_numbers, n_runs)


def _is_run(cell: str) -> bool:
    """Several fields in one: numbers side by side, or a number that is padded off from a word."""
    parts = cell.split()
    are_numbers = [is_number(part) or is_missing(part) for part in parts]
    if "  " in cell:
        return any(are_numbers)
    is_one_value = is_quantity(cell) or DATE_AND_TIME.fullmatch(cell)
    return not is_one_value and any(map(all, pairwise(are_numbers)))


def _likeliest_separator(lines: list[str]) -> str:
    """Of those that give rows of one width, the one that frees the most numbers."""
    splits = [_Split.of(lines, separator) for separator in SEPARATORS]
    most_rows = max(split.n_rows for split in splits)
    spaced = _Split.of(lines, SPACES)
    if spaced.n_rows > 2 * most_rows and spaced.n_numbers > 0:
        return SPACES
    if spaced.n_rows >= most_rows and 2 * splits[0].n_runs > most_rows:  # Spaces and tabs.
        return SPACES
    if most_rows == 0:
        return ","
    regular = (split for split in splits if split.n_rows >= 0.6 * most_rows)
    return max(regular, key=lambda split: (split.n_numbers, split.width)).separator
