"""The columns that the options name, and those of them that are groups and weights."""

from collections import defaultdict

import numpy as np

from svmtune.arrays import Labels
from svmtune.files.tables.cells import category_key, tidy
from svmtune.files.tables.options import Options
from svmtune.files.tables.remarks import quoted
from svmtune.files.tables.table import Column, Table

EXCLUSIVE = (
    ("target", "groups", "weights", "drop"),
    ("numeric", "categorical"),
    ("numeric", "verbatim"),
)

Roles = defaultdict[str, set[str]]
"""For a column's name, the options that name it."""


def roles_of(table: Table, options: Options) -> Roles:
    roles: Roles = defaultdict(set)
    for option, name in options.named_columns():
        column = table.column_for(option, name)
        roles[column.name].add(option)
        for rivals in EXCLUSIVE:
            if len(both := [rival for rival in rivals if rival in roles[column.name]]) > 1:
                raise ValueError(
                    f"the column {quoted(column.name)} is named in both `{both[0]}` and `{both[1]}`"
                )
    return roles


def named_in(option: str, columns: list[Column], roles: Roles) -> Column | None:
    return next((column for column in columns if option in roles[column.name]), None)


def groups_in(column: Column, *, verbatim: bool) -> Labels:
    """Each row's group, as its first row spells it."""
    first_spellings: dict[str, str] = {}
    group_of = {}
    for cell in column.counts:
        if not cell or not (verbatim or cell in column.present):
            raise ValueError(column.remark(cell, "is missing, but every row needs a group"))
        key = tidy(cell) if verbatim else category_key(cell)
        group_of[cell] = first_spellings.setdefault(key, tidy(cell))
    return np.array([group_of[cell] for cell in column.cells], dtype=object)
