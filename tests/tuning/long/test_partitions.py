"""Rows that stay in a Dask collection, or in a folder of Parquet files."""

import json
import os
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from svmtune import SVC, SVR, TunedSVC, load
from svmtune.cli.app import app
from svmtune.runtime.messages import listening
from svmtune.training import low_rank as descent
from svmtune.training.data import row_hash
from tests.tuning.long.rows import wavy

da = pytest.importorskip("dask.array", reason="needs svmtune[dask]")
dd = pytest.importorskip("dask.dataframe", reason="needs svmtune[dask]")

pytestmark = pytest.mark.usefixtures("small_scale")

X, VALUES = wavy(6000)
Y = np.array(["high", "low", "middle"])[np.digitize(VALUES, [-0.5, 1])]
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(town=np.resize(["Ayr", "Ely", None], 6000))


def assert_same_model(model, other, rows=X):
    answer = "decision_function" if hasattr(model, "classes_") else "predict"
    np.testing.assert_allclose(
        getattr(model, answer)(rows), getattr(other, answer)(rows), atol=1e-3
    )


def test_an_array_in_any_chunks_gives_the_model_of_the_gathered_rows(monkeypatch):
    monkeypatch.setattr(descent, "_FEWEST_CURVED", 100)  # The Hessian is then of a sample.
    monkeypatch.setattr(descent, "_CURVED_PER_LANDMARK", 1)
    weights = np.arange(6000) % 4
    settings = {"solver": "low-rank", "class_weight": "balanced", "scale": "auto"}
    spread = SVC(**settings).fit(da.from_array(X, (1700, 2)), Y, da.from_array(weights, 900))
    gathered = SVC(**settings).fit(X, Y, weights)
    assert_same_model(spread, gathered)
    np.testing.assert_array_equal(spread.support_, gathered.support_)
    assert spread.shape_fit_ == (6000, 4)


def test_a_frame_with_text_and_gaps_is_encoded_partition_by_partition():
    frame = dd.from_pandas(FRAME.assign(value=VALUES), npartitions=4)
    model = SVR(solver="low-rank").fit(frame[list(FRAME)], frame["value"])
    assert_same_model(model, SVR(solver="low-rank").fit(FRAME, VALUES), FRAME)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [(0, np.inf, "infinity or NaN in the partition"), (4, np.nan, "NaN or infinity in row 5999")],
)
def test_a_fault_outside_the_sample_is_named(column, value, message):
    table = np.c_[X, VALUES]
    table[-1, column] = value
    table = da.from_array(table, (2000, 5))
    with pytest.raises(ValueError, match=message):
        SVR(solver="low-rank").fit(table[:, :4], table[:, 4])


def test_targets_that_do_not_line_up_are_refused():
    with pytest.raises(ValueError, match="y must have the rows of X"):
        SVC(solver="low-rank").fit(da.from_array(X, 2000), Y[1:])


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
def test_a_worker_killed_in_a_pass_changes_nothing(cluster_client):
    cluster_client.wait_for_workers(2, timeout=60)
    victims = [next(iter(cluster_client.run(os.getpid).values()))]

    def kill_once(words):
        if words == "pass 2 over 6,000 rows" and victims:
            threading.Timer(0.02, os.kill, (victims.pop(), signal.SIGKILL)).start()

    settings, y = {"subsample": 150, "max_evals": 4}, VALUES > 0
    with listening(kill_once):
        spread = TunedSVC(client=cluster_client, **settings).fit(da.from_array(X, 500), y)
    assert not victims
    assert_same_model(spread, TunedSVC(solver="low-rank", **settings).fit(X, y))


def run(*words, status=0):
    result = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_line_tunes_on_a_folder_of_parquet_files(tmp_path, cluster_client):
    table, folder = FRAME.assign(label=Y, year=np.arange(6000) // 2000), tmp_path / "rows"
    table.loc[::10, "label"] = None
    table.to_parquet(folder, partition_cols=["year"], row_group_size=700)
    (folder / "_SUCCESS").touch()
    given = "tune", folder, "--target", "label", "--subsample", 150, "--max-evals", 4
    address = cluster_client.scheduler.address
    facts = json.loads(run(*given, "--scheduler", address, "-o", tmp_path / "m", "--json").stdout)
    assert (facts["rows"], facts["solver"]) == (5400, "low-rank")
    assert load(tmp_path / "m").score(table.drop(columns="label"), Y) > 0.7
    assert "needs all rows in memory" in run(*given, "--solver", "exact", status=2).output


def test_a_large_folder_may_have_several_targets(tmp_path):
    FRAME.assign(high=Y == "high", low=Y == "low").to_parquet(
        tmp_path / "0.parquet", row_group_size=2000
    )
    given = "train", tmp_path, "--target", "high", "--target", "low", "--scale", "auto", "--json"
    facts = json.loads(run(*given, "--solver", "low-rank").stdout)
    assert (facts["rows"], facts["labels"]) == (6000, ["high", "low"])


def test_a_small_folder_is_read_like_a_file_and_a_wrong_one_is_refused(tmp_path):
    assert "no Parquet file" in run("train", tmp_path, status=2).output
    for part in 0, 1:
        FRAME.assign(label=Y)[part:200:2].to_parquet(tmp_path / f"{part}.parquet")
    facts = json.loads(run("train", tmp_path, "--json").stdout)
    assert (facts["rows"], facts["solver"], facts["target"]) == (200, "exact", "label")
    (tmp_path / "notes.txt").write_text("Made in March.")
    assert "notes.txt" in run("train", tmp_path, status=2).output


def test_columns_of_one_parquet_frame_line_up(tmp_path):
    table = FRAME.drop(columns="town").assign(value=VALUES)
    for part in range(6):
        table[1000 * part : 1000 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet", index=False)
    rows = dd.read_parquet(tmp_path)
    model = SVR(solver="low-rank").fit(rows.drop(columns="value"), rows["value"])
    features = table.drop(columns="value")
    assert_same_model(model, SVR(solver="low-rank").fit(features, VALUES), features)


def test_a_large_folder_is_described_by_all_its_rows(tmp_path):
    labels = np.array(["usual"] * 6000, object)
    labels[::10], labels[np.flatnonzero(row_hash(np.arange(6000)) > 0.9)[:3]] = None, "fraud"
    table, folder, page = FRAME.assign(label=labels), tmp_path / "rows", tmp_path / "page.html"
    folder.mkdir()
    table.to_parquet(folder / "first.parquet", row_group_size=2000)
    facts = json.loads(run("train", folder, "--solver=low-rank", "--report", page, "--json").stdout)
    missing = int(table.label.isna().sum())
    assert (facts["labels"], facts["rows_skipped"]) == (["fraud", "usual"], missing)
    assert facts["file_notes"] == [f"skipped {missing} rows with no label"]
    assert "describes a sample of" in page.read_text()

    row = np.flatnonzero(row_hash(np.arange(6000)) > 0.9)[-1]
    table.loc[row, "a"] = np.inf
    table.to_parquet(folder / "first.parquet", row_group_size=2000)
    said = " ".join(run("train", folder, "--solver=low-rank", status=2).output.split())
    assert f"first.parquet, row group 3, row {row - 4000}" in said


def test_a_folders_files_may_give_a_column_narrower_types(tmp_path):
    (folder := tmp_path / "rows").mkdir()
    table = FRAME[:200].assign(label=Y[:200])
    first = table[:100].assign(a=table.a[:100].astype(int), town=None)
    first.to_parquet(folder / "0.parquet", index=False)
    table[100:].to_parquet(folder / "1.parquet", index=False)
    pd.concat([first, table[100:]]).to_csv(tmp_path / "rows.csv", index=False)
    for name in "rows", "rows.csv":
        run("train", tmp_path / name, "-o", tmp_path / f"{name}.svm")
    assert_same_model(load(tmp_path / "rows.svm"), load(tmp_path / "rows.csv.svm"), FRAME[:200])


def test_reading_a_folder_on_threads_silences_no_warning(tmp_path):
    FRAME.assign(label=Y).to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    done = run("tune", tmp_path, "--subsample", 150, "-C", 1e-9, "--max-evals", 2, "--json")
    assert any(
        "The chosen model predicts" in warning for warning in json.loads(done.stdout)["warnings"]
    )


def test_a_dask_array_takes_targets_and_weights_from_polars():
    weights = np.arange(6000) % 4
    spread = SVC(solver="low-rank").fit(da.from_array(X, 2000), pl.Series(Y), pl.Series(weights))
    assert_same_model(spread, SVC(solver="low-rank").fit(X, Y, weights))


def test_an_empty_partition_gets_no_predictions():
    model = SVC().fit(FRAME[:200], Y[:200])
    frame = dd.from_pandas(FRAME, npartitions=3).map_partitions(lambda part: part.loc[3900:4100])
    assert frame.map_partitions(len).compute().tolist() == [0, 100, 101]
    found = frame.map_partitions(model.predict, meta=Y[:0]).compute()
    np.testing.assert_array_equal(found, model.predict(FRAME.loc[3900:4100]))

    model, blocks = SVR().fit(X[:200], VALUES[:200]), da.from_array(X[:50], ((20, 0, 30), 4))
    found = blocks.map_blocks(model.predict, drop_axis=1, dtype=float).compute()
    np.testing.assert_allclose(found, model.predict(X[:50]))
