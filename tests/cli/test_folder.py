import datetime
import pickle

import pyarrow as pa
from pyarrow import parquet

from svmtune.cli import folder
from svmtune.data.table import Options


def test_columns_that_only_later_files_have_are_used_and_never_the_target(tmp_path):
    parquet.write_table(pa.table({"x": [5, 7], "y": ["a", "b"]}), tmp_path / "0.parquet")
    later = pa.table({"x": [9, 4], "y": ["a", "b"], "dose": [2.5, 8]})
    parquet.write_table(later, tmp_path / "1.parquet")
    data, _ = folder.read_folder(tmp_path, None, Options())
    assert data.feature_names[:2] == ("x", "dose")
    assert (data.X[2:, 1].tolist(), data.y.tolist()) == ([2.5, 8], ["a", "b", "a", "b"])


def test_int96_dates_do_not_wrap_round_even_on_a_worker(tmp_path, monkeypatch):
    table = pa.table({"until": [datetime.datetime(9999, 12, 31)] * 2, "y": ["a", "b"]})
    parquet.write_table(table, tmp_path / "0.parquet", use_deprecated_int96_timestamps=True)
    read = folder._RowGroup.table
    monkeypatch.setattr(
        folder._RowGroup, "table", lambda part: read(pickle.loads(pickle.dumps(part)))
    )
    data, _ = folder.read_folder(tmp_path, None, Options())
    assert data.X.ravel().tolist() == [2_932_896] * 2
