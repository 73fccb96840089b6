import datetime
import pickle

import pyarrow as pa
import pytest
from pyarrow import parquet

from svmtune import SvmtuneWarning
from svmtune.cli import folder
from svmtune.data.table import Options


def test_columns_that_only_later_files_have_are_named(tmp_path):
    parquet.write_table(pa.table({"x": [5, 7], "y": ["a", "b"]}), tmp_path / "0.parquet")
    parquet.write_table(pa.table({"x": [9], "y": ["a"], "dose": [2]}), tmp_path / "1.parquet")
    with pytest.warns(SvmtuneWarning, match=r"left out 'dose', which the first file, 0\.parquet"):
        data, _ = folder.read_folder(tmp_path, None, Options())
    assert (data.X.ravel().tolist(), data.y.tolist()) == ([5, 7, 9], ["a", "b", "a"])


def test_int96_dates_do_not_wrap_round_even_on_a_worker(tmp_path, monkeypatch):
    table = pa.table({"until": [datetime.datetime(9999, 12, 31)] * 2, "y": ["a", "b"]})
    parquet.write_table(table, tmp_path / "0.parquet", use_deprecated_int96_timestamps=True)
    read = folder._RowGroup.table
    monkeypatch.setattr(
        folder._RowGroup, "table", lambda part: read(pickle.loads(pickle.dumps(part)))
    )
    data, _ = folder.read_folder(tmp_path, None, Options())
    assert data.X.ravel().tolist() == [2_932_896] * 2
