"""From a file's bytes to its table, or to its text if that is not a table."""

from contextlib import suppress

from svmtune.data import source as sources
from svmtune.data.cells import Options, name_key
from svmtune.data.dataset import Training
from svmtune.data.formats.body import table_of
from svmtune.data.formats.delimited import delimited_rows
from svmtune.data.formats.header import Expectation
from svmtune.data.formats.workbook import workbook_rows
from svmtune.data.layout import TableLayout
from svmtune.data.source import ZIP, Source, zip_format
from svmtune.data.table import Table
from svmtune.data.text import ARFF, Text, decode, encoding_of, is_table, typed_format

SAMPLE_LINES = 300
TEXT_OPTIONS = ["sheet", "separator", "skip", "header"]


def read_table(
    source: Source, encoding: str | None, options: Options, training: Training | None
) -> Table | Text:
    expected = _expectation(options, training)
    kind = zip_format(source) if source.head.startswith(ZIP) else typed_format(source.head)
    if kind == "workbook":
        options.refuse(["separator"], f"{source.name}: a workbook")
        origin, rows = workbook_rows(source, options.sheet, expected.names)
        return table_of([row for row in rows if row.line > options.skip], origin, options, expected)
    if kind:
        from svmtune.data.formats.binary import binary_table

        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is {kind}")
        return binary_table(source, kind, options)

    def is_delimited(content: bytes) -> bool:
        expects_one = bool(options.given()) or isinstance(training and training.layout, TableLayout)
        return not ARFF.match(content) and bool(
            options.separator or is_table(content, expected=expects_one)
        )

    def in_bulk(plain: Source) -> Table | None:
        """Only the rows' own reader words a fault, so any fault is left to it."""
        head = b"".join(plain.head.splitlines(keepends=True)[:-1][:SAMPLE_LINES])
        is_long = len(plain.head) == sources.HEAD_BYTES
        if is_long and is_delimited(head) and encoding_of(head).upper() == "UTF-8":
            from svmtune.data.formats.bulk import bulk_table

            with suppress(ValueError):
                return bulk_table(plain, parsed(decode(Source(plain.name, head), "utf-8"), False))
        return None

    def parsed(text: Text, is_whole: bool) -> Table:
        options.refuse(["sheet"], f"{text.name}: not a workbook")
        origin, rows = delimited_rows(text.name, text.content.decode(), options)
        return table_of(rows, origin, options, expected, is_whole=is_whole)

    if encoding is None and (table := in_bulk(source)):
        return table
    text = decode(source, encoding)
    if ARFF.match(text.content):
        from svmtune.data.formats.arff import arff_table

        options.refuse(TEXT_OPTIONS, f"{source.name}: its format is ARFF")
        return arff_table(text, options, is_training=training is None)
    if not is_delimited(text.content):
        return text
    is_recoded = (
        encoding is not None or text.content[:-1] != source.content[: len(text.content) - 1]
    )
    return (is_recoded and in_bulk(Source(text.name, text.content))) or parsed(text, True)


def _expectation(options: Options, training: Training | None) -> Expectation:
    # A number in an option may be a position, and would match a row of data.
    names = [name for _, name in options.named_columns() if not name.isdecimal()]
    names += training.names if training else ()
    has_header, layout = options.header, training and training.layout
    if isinstance(layout, TableLayout):
        names += [feature.name for feature in layout.features]
        has_header = layout.has_header if has_header is None else has_header
    is_certain = options.header is not None
    return Expectation(set(map(name_key, names)), is_certain, has_header, training is not None)
