"""A folder of Parquet files, which is read a row group at a time and never as a whole."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from svmtune.data.dataset import Dataset, unlabelled
from svmtune.data.reading import INT96_UNIT, PANDAS_INDEX, as_pandas_meant, read_with
from svmtune.data.table import Note, Options
from svmtune.estimators.partitions import Partitioned, Piece, computed, length_of
from svmtune.runtime.arrays import deferred
from svmtune.runtime.messages import quietly
from svmtune.training.data import drawn, sample_size
from svmtune.tuning.cluster import connected, require_dask

_dask = deferred("dask")

_MOST_LABELS, _FEWEST_OF_A_LABEL = 100, 5  # In each row group, so more would swell the sample.


def read_folder(path: Path, client: Any, options: Options) -> tuple[Dataset, Partitioned | None]:
    """A sample, which settles what the columns mean, and all rows unless the sample has them.

    A cluster's workers must see the folder at the same path.
    """
    parquet = pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
    try:
        folder = pyarrow.dataset.dataset(path.resolve(), format=parquet, partitioning="hive")
        files = list(folder.get_fragments())
        groups = [group for file in files for group in file.split_by_row_group()]
        # A file with only whole numbers or only gaps in a column gives it a narrower type.
        schemas = [folder.schema, *(file.physical_schema for file in files)]
        wide = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path}: cannot be read as a folder of Parquet files ({error})") from None
    # A column that only later files have is a gap in the others. It is never the default target.
    usual, later = list(wide)[: len(folder.schema)], list(wide)[len(folder.schema) :]
    later = [column for column in later if not PANDAS_INDEX.fullmatch(column.name)]
    schema = pa.schema([*usual, *later], folder.schema.metadata)
    if later and options.target is None:
        named = {*options.drop, options.groups, options.weights}
        free = (name for name in reversed(folder.schema.names) if name not in named)
        options = replace(options, target=next(filterfalse(PANDAS_INDEX.fullmatch, free), None))
    *firsts, n_rows = accumulate((group.row_groups[0].num_rows for group in groups), initial=0)
    if not n_rows:
        raise ValueError(f"{path} is a folder, and has no Parquet file with rows in it.")
    parts = [_RowGroup(group, schema) for group in groups]
    if (share := sample_size(len(schema)) / n_rows) >= 1:
        return _read([part.table() for part in parts], options, str(path)), None

    require_dask("So large a folder")
    draws = [
        _dask.delayed(part.drawn)(first, share, options.target)
        for part, first in zip(parts, firsts, strict=True)
    ]
    with connected(client) as running:
        sample = _read(computed(draws, running), options, f"a sample of {path}")
        alike = replace(options, categorical=(), verbatim=())
        reading = _dask.delayed(partial(_read, options=alike, like=sample.layout), traverse=False)
        pieces = [_dask.delayed(part.piece)(reading) for part in parts]
        n_skipped = n_rows - sum(computed(list(map(_dask.delayed(length_of), pieces)), running))
    notes = [note for note in sample.notes if note.column is not None]
    notes += [Note(None, "file", unlabelled(n_skipped))] * bool(n_skipped)
    sample = replace(sample, n_skipped=n_skipped, notes=tuple(notes))
    return sample, Partitioned(pieces, sample.X.shape[1])


def _read(tables: list[Any], options: Options, name: str, like: Any = None) -> Dataset:
    return read_with(pa.concat_tables(tables), options, like, None, frame_name=name)


@dataclass(frozen=True)
class _RowGroup:
    fragment: Any
    schema: Any

    def table(self) -> Any:
        try:
            return as_pandas_meant(self.fragment.to_table(schema=self.schema, use_threads=False))
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"{self.fragment.path}: cannot be read like the others ({error})"
            ) from None

    def drawn(self, first: int, share: float, target: object) -> Any:
        """With a few rows of even the rarest label, if there is one target."""
        table = self.table()
        column = table[target if target in table.column_names else -1]
        labels = np.zeros(len(table), np.intp)
        with suppress(pa.ArrowException):  # The reader says what is wrong with such a column.
            if len(distinct := pc.unique(column)) <= _MOST_LABELS:
                labels = pc.index_in(column, distinct).to_numpy()
        return table.take(drawn(first + np.arange(len(table)), labels, share, _FEWEST_OF_A_LABEL))

    def piece(self, read: Callable[..., Dataset]) -> Piece:
        name = f"{self.fragment.path}, row group {self.fragment.row_groups[0].id + 1}"
        # A category that the sample lacks is too rare to matter.
        with quietly():
            rows = read([self.table()], name=name)
        if rows.y is None:
            return rows.X[:0], np.empty(0), None, None
        rows = rows.labelled()
        return rows.X, rows.y, rows.weights, rows.groups
