"""A folder of Parquet files, which is read a row group at a time and never as a whole."""

import warnings
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from svmtune.connection import connected, require_dask
from svmtune.deferred import deferred
from svmtune.diagnostics import SvmtuneWarning
from svmtune.estimators.on_cluster import Piece, computed
from svmtune.estimators.partitions import Partitioned
from svmtune.files.content import Dataset
from svmtune.files.dataset import read_data
from svmtune.files.tables.binary import with_index_first
from svmtune.svm.whole import lots, sample_size

_dask = deferred("dask")

_SETTLED_BY_THE_SAMPLE = ("categorical", "verbatim")


def read_folder(path: Path, client: Any, **options: Any) -> tuple[Dataset, Partitioned | None]:
    """A sample, which settles what the columns mean, and all rows unless the sample has them.

    `options` are those of `read_data`. A cluster's workers must see the folder at the same path.
    """
    try:
        folder = pyarrow.dataset.dataset(path.resolve(), format="parquet", partitioning="hive")
        groups = [group for file in folder.get_fragments() for group in file.split_by_row_group()]
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path}: cannot be read as a folder of Parquet files ({error})") from None
    *firsts, n_rows = accumulate((group.row_groups[0].num_rows for group in groups), initial=0)
    if not n_rows:
        raise ValueError(f"{path} is a folder, and has no Parquet file with rows in it.")
    parts = [_RowGroup(group, folder.schema) for group in groups]
    if (share := sample_size(len(folder.schema)) / n_rows) >= 1:
        return read_data(pa.concat_tables([part.table() for part in parts]), **options), None

    require_dask("So large a folder")
    draws = [
        _dask.delayed(part.drawn)(first, share) for part, first in zip(parts, firsts, strict=True)
    ]
    with connected(client) as running:
        sample = read_data(pa.concat_tables(computed(draws, running)), **options)
    like = {key: options[key] for key in options if key not in _SETTLED_BY_THE_SAMPLE}
    reading = _dask.delayed(_Reading(sample.layout, like), traverse=False)
    pieces = [_dask.delayed(part.piece)(reading) for part in parts]
    return replace(sample, n_skipped=0), Partitioned(pieces, sample.X.shape[1])


class _Reading:
    def __init__(self, layout: Any, options: dict[str, Any]) -> None:
        self.layout, self.options = layout, options


class _RowGroup:
    def __init__(self, fragment: Any, schema: Any) -> None:
        self._fragment, self._schema = fragment, schema

    def table(self) -> Any:
        try:
            return with_index_first(self._fragment.to_table(schema=self._schema, use_threads=False))
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"{self._fragment.path}: cannot be read like the others ({error})"
            ) from None

    def drawn(self, first: int, share: float) -> Any:
        table = self.table()
        return table.filter(lots(first + np.arange(len(table))) < share)

    def piece(self, reading: _Reading) -> Piece:
        # A category that the sample lacks is too rare to matter.
        with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
            rows = read_data(self.table(), like=reading.layout, **reading.options)
        if rows.y is None:
            return rows.X[:0], np.empty(0), None, None
        rows = rows.labelled()
        return rows.X, rows.y, rows.weights, rows.groups
