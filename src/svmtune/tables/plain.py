"""NumPy arrays and Python's own lists as tables, without Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from svmtune.tables.cells import cell_of
from svmtune.tables.options import Options
from svmtune.tables.table import Cells, Column, Origin, Table


def plain_table(names: Sequence[str] | None, columns: Sequence[Any], origin: Origin) -> Table:
    lengths = set(map(len, columns))
    if len(lengths) != 1 or lengths == {0}:
        raise ValueError(
            f"{origin.name} is empty"
            if len(lengths) < 2
            else f"{origin.name} has columns of different lengths"
        )
    origin.check_size(len(columns), len(columns) * len(columns[0]))
    return Table.of(names, [_column(values, origin) for values in columns], Options())


def _column(values: Any, origin: Origin) -> Column:
    def cells() -> Cells:
        return Cells.of(map(cell_of, values.tolist() if isinstance(values, np.ndarray) else values))

    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return Column(origin, range(len(values)), cells, "number", values.astype(np.float64))
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":  # Finer ones list as integers.
        values = values.astype(f"{values.dtype.kind}8[us]")
    return Column(origin, range(len(values)), cells)
