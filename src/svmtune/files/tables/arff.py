"""Weka's ARFF files, dense or sparse, and KEEL's dialect of them."""

import re
from dataclasses import replace
from functools import partial

import arff

from svmtune.files.text import Text
from svmtune.tables.cells import cell_of, name_key, unquoted
from svmtune.tables.options import Options
from svmtune.tables.table import Cells, Column, Origin, Table

_ATTRIBUTE = r"""(?im)^[ \t]*(@attribute)\s+('[^']*'|"[^"]*"|[^\s{]+)[ \t]*"""
_OUTPUT = re.compile(r"(?im)^@outputs?\s+(\S+)\s*$")
# What the library does not know, in words that it does. Dates are then judged as text is.
_PLAINLY = {
    _ATTRIBUTE: r"\1 \2 ",
    r"(?im)^(@attribute .* )(real|integer|numeric)[ \t]*(\[.*\])?[ \t]*$": r"\1numeric",
    r"""(?im)^(@attribute ('[^']*'|"[^"]*"|\S+) )date\b.*$""": r"\1string",
    r"(?im)^[ \t]*@relation\b.*$": "@relation table",
    r"(?im)^@(inputs?|outputs?)\b.*$": "",
    r"(?i)<null>": "?",
}


def arff_table(text: Text, options: Options, *, is_training: bool) -> Table:
    content = text.content.decode()
    output = _OUTPUT.search(content)
    for pattern, plain in _PLAINLY.items():
        content = re.sub(pattern, plain, content)
    try:
        parsed = arff.loads(content, return_type=arff.DENSE_GEN)
        attributes, origin, rows = parsed["attributes"], Origin(text.name), []
        for row in parsed["data"]:
            rows.append(row)
            origin.check_size(len(attributes), len(attributes) * len(rows))
    except arff.ArffException as error:
        raise ValueError(f"{text.name}: not valid ARFF ({_reason(error)})") from None
    if not rows:
        raise ValueError(f"{text.name}: the table has names, but no rows below")

    lines, columns = range(1, len(rows) + 1), []
    for values in zip(*rows, strict=True):
        columns.append(Column(origin, lines, partial(Cells.of, list(map(cell_of, values)))))
    names = [unquoted(name) for name, _ in attributes]
    if not is_training:
        return Table.of(names, columns, options)
    target = options.target or (output[1] if output else None)
    settled = {name_key(name) for _, name in options.named_columns()} | {
        name_key(target or names[-1])
    }
    nominal = [
        name
        for name, (_, kind) in zip(names, attributes, strict=True)
        if isinstance(kind, list) and name_key(name) not in settled
    ]
    declared = replace(options, target=target, categorical=(*options.categorical, *nominal))
    return Table.of(names, columns, declared)


def _reason(error: Exception) -> str:
    """The library formats its message with the offending text in it, which may hold a `%`."""
    message = getattr(error, "message", None) or "an unknown fault"
    line = getattr(error, "line", -1)
    return (
        message.replace("%d", str(line)) if line > 0 else re.sub(r",? (at|in) line %d", "", message)
    )
