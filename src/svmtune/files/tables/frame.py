"""A pandas frame as a table. It is known by its methods, so pandas itself is never imported."""

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

from svmtune.files.tables.cells import cell_of
from svmtune.files.tables.names import named_columns
from svmtune.files.tables.remarks import Remarks
from svmtune.files.tables.table import Origin, Table


@runtime_checkable
class DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    def items(self) -> Iterable[tuple[Any, Any]]: ...


def frame_table(frame: DataFrame, remarks: Remarks) -> Table:
    """Every row of the frame, numbered from 0 as by `iloc`. The index is not a column."""
    if not isinstance(frame, DataFrame):
        raise TypeError(f"expected a path or a pandas DataFrame, not {type(frame).__name__}")
    origin = Origin("the DataFrame")
    n_rows, n_columns = frame.shape
    origin.check_size(n_columns, n_rows * n_columns)
    if not n_rows or not n_columns:
        raise ValueError(f"{origin.name} is empty")
    names = [str(name) for name in frame.columns]
    cells = [_cells(series) for _, series in frame.items()]
    return Table(origin, named_columns(names, cells, range(n_rows), origin, remarks), True)


def _cells(series: Any) -> list[str]:
    values = zip(series.tolist(), series.isna().tolist(), strict=True)
    return ["" if is_absent else cell_of(value) for value, is_absent in values]
