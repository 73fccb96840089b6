"""What `predict` and `convert` write."""

import csv
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from svmtune import SVC, read_data, save

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(size=60), "town": rng.choice(["Oslo", "Rome", "Bern"], 60)})
TABLE["y"] = np.where((TABLE.x > 0) ^ (TABLE.town == "Oslo"), "=yes", "no")
NEW = "id,note,town,x\n007,=A1,Rome,2\n1e3,,Oslo,2\n"


@pytest.fixture(autouse=True)
def model(svmtune):
    TABLE.to_csv("train.csv", index=False)
    Path("new.csv").write_text(NEW)
    svmtune("train train.csv -C 30 --scale auto -o model.svm")


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_kept_columns_are_copied_as_they_were_written(svmtune, suffix, separator):
    svmtune(f"predict model.svm new.csv --keep id,note --name Survived -o out.{suffix}")
    expected = "id,note,Survived\n007,'=A1,'=yes\n1e3,,no\n"
    assert Path(f"out.{suffix}").read_text() == expected.replace(",", separator)


def test_text_stays_text_in_a_workbook_and_in_parquet(svmtune):
    for name in "out.xlsx", "out.parquet":
        svmtune("predict model.svm new.csv --keep id --keep note --decision-values -o", name)
    cells = next(openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2))
    assert [cell.data_type for cell in cells] == ["s", "s", "s", "n"]
    row = pd.read_parquet("out.parquet").iloc[0].tolist()
    assert row[:3] == [cell.value for cell in cells[:3]] == ["007", "=A1", "=yes"]
    assert row[3] == pytest.approx(cells[3].value)


def test_stored_numbers_stay_numbers(svmtune):
    TABLE.assign(id=2**60 + np.arange(60)).to_parquet("new.parquet")
    svmtune("predict model.svm new.parquet --keep id -o out.parquet")
    assert pd.read_parquet("out.parquet").id.tolist() == [2**60 + n for n in range(60)]


@pytest.mark.parametrize(
    ("options", "problem"),
    [("--keep idd", "--keep names 'idd'"), ("--keep id --name id", "one name")],
)
def test_a_wrong_name_is_refused(svmtune, options, problem):
    assert problem in svmtune("predict model.svm new.csv", options, status=2).stderr


def test_a_converted_table_holds_its_features_and_numbered_labels(svmtune):
    svmtune("convert train.csv -o rows")
    table, rows = read_data("train.csv"), read_data("rows")
    assert rows.X.toarray().tolist() == table.X.tolist()
    assert Path("rows.labels").read_text() == "1 =yes\n2 no\n"
    assert rows.y.tolist() == np.where(table.y == "no", 2, 1).tolist()


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's programs")
def test_libsvm_predicts_a_converted_table_as_the_model_does(svmtune):
    svmtune("export model.svm")
    svmtune("convert new.csv --model model.svm -o rows")
    Path("scaled").write_bytes(subprocess.check_output(["svm-scale", "-r", "model.range", "rows"]))
    subprocess.run(["svm-predict", "-q", "scaled", "model.model", "out"], check=True)
    assert Path("out").read_text().split() == ["1", "2"]


def test_a_constant_last_column_is_named(svmtune):
    TABLE.assign(version=3).to_csv("constant.csv", index=False)
    message = " ".join(svmtune("tune constant.csv", status=2).stderr.split())
    assert "'version'" in message
    assert "--target" in message


def test_stored_dates_and_truth_values_keep_their_types(svmtune):
    kept = {"on": pd.to_datetime(["2020-01-01 00:00", "2020-01-02 10:30"]), "ok": [True, False]}
    TABLE[:2].assign(**kept).to_parquet("new.parquet")
    TABLE[:2].assign(**kept).to_excel("new.xlsx", index=False)
    readers = {
        "out.parquet": pd.read_parquet,
        "out.xlsx": partial(pd.read_excel, engine="openpyxl"),
    }
    for source in "new.parquet", "new.xlsx":
        for name, read in readers.items():
            svmtune("predict model.svm --keep on,ok", source, "-o", name)
            assert read(name)[["on", "ok"]].to_dict("list") == pd.DataFrame(kept).to_dict("list")


def test_a_carriage_return_stays_in_its_cell(svmtune):
    TABLE[:1].assign(note="a\r=1").to_parquet("new.parquet")
    svmtune("predict model.svm new.parquet --keep note -o out.csv")
    assert pd.read_csv("out.csv").note.tolist() == ["a\r=1"]


def test_a_format_that_cannot_be_written_is_refused(svmtune):
    assert ".xlsx" in svmtune("predict model.svm new.csv -o out.ods", status=2).stderr
    assert not Path("out.ods").exists()


def test_a_kept_feature_of_a_model_without_names_stays_a_feature(svmtune):
    X = rng.normal(size=(30, 2))
    save(plain := SVC().fit(X, (X[:, 0] > 0) * 1), "plain.svm")
    table = pd.DataFrame({"id": range(30), "a": X[:, 0], "b": X[:, 1], "y": plain.predict(X)})
    table.to_csv("plain.csv", index=False)
    svmtune("predict plain.svm plain.csv --keep id,a --target y -o out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == table.y.tolist()
    assert "--target" in svmtune("predict plain.svm plain.csv --keep a", status=2).stderr


def test_a_legend_of_an_earlier_file_is_pointed_out(svmtune):
    svmtune("convert train.csv -o rows")
    assert "rows.labels (does not apply)" in svmtune("convert train.csv --target x -o rows").stdout


def test_a_model_of_a_frame_of_numbers_predicts_without_a_warning(svmtune):
    save(SVC().fit(TABLE[["x"]], (TABLE.x > 0) * 1), "frame.svm")
    result = svmtune("predict frame.svm new.csv")
    assert (result.stdout, result.stderr) == ("1\n1\n", "")


def test_kept_columns_are_in_the_json(facts_of):
    assert facts_of("predict model.svm new.csv --keep id")["kept"] == {"id": ["007", "1e3"]}
    assert facts_of("predict model.svm new.csv")["kept"] is None
    TABLE[:2].assign(id=[7, 8]).to_parquet("new.parquet")
    assert facts_of("predict model.svm new.parquet --keep id")["kept"] == {"id": [7, 8]}


SAVERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("columns", [["id", "x", "town"], ["id", "x", "town", "y"]])
def test_a_table_of_no_rows_gets_no_answers(svmtune, facts_of, suffix, columns):
    SAVERS[suffix](TABLE.assign(id="A1")[columns][:0], name := f"quiet.{suffix}")
    result = svmtune("predict model.svm", name)
    assert (result.stdout, result.stderr) == ("", "")
    printed = svmtune("predict model.svm --keep id --decision-values", name).stdout
    assert printed == "id,prediction,decision_no\n"
    facts = facts_of("predict model.svm", name)
    assert (facts["rows"], facts["predictions"], facts["score"]) == (0, [], None)


@pytest.mark.parametrize("content", ["", "\n\n"])
def test_an_empty_file_replaces_old_answers_with_none(svmtune, wine, content):
    Path("empty").write_text(content)
    svmtune("train wine -o wine.svm")
    svmtune("libsvm train -b 1 wine")
    for model in "model.svm", "wine.svm", "wine.model":
        Path("out").write_text("old")
        svmtune("predict", model, "empty -o out")
        assert Path("out").read_text() == ""
    assert svmtune("predict model.svm - --keep id", stdin=content).stdout == "id,prediction\n"
    svmtune("libsvm predict -b 1 empty wine.model out")
    assert Path("out").read_text() == "labels -1 1 2\n"


def test_no_rows_suit_a_model_of_arrays_and_one_of_spaced_columns(svmtune):
    save(SVC().fit(np.eye(2), [0, 1]), "arrays.svm")
    np.save("quiet.npy", np.empty((0, 2)))
    Path("quiet.csv").write_text("id,a,b,y\n")
    TABLE.to_csv("train.txt", sep=" ", index=False)
    Path("quiet.txt").write_text("x town\n")
    svmtune("train train.txt -o spaced.svm")
    for files in "arrays.svm quiet.npy", "arrays.svm quiet.csv", "spaced.svm quiet.txt":
        assert svmtune("predict --csv", files).stdout == "prediction\n"


def test_a_lone_line_that_is_not_the_header_is_no_empty_table(svmtune):
    Path("failed.csv").write_text("error,not found\n")
    assert "lacks the columns" in svmtune("predict model.svm failed.csv", status=2).stderr


def test_a_cell_is_too_long_for_a_sheet_by_its_utf16_units(svmtune):
    Path("new.csv").write_text(f"note,town,x\n{'😀' * 16_383},Rome,2\n", encoding="utf-8")
    svmtune("predict model.svm new.csv --keep note -o out.xlsx")
    Path("new.csv").write_text(f"note,town,x\n{'😀' * 16_384},Rome,2\n", encoding="utf-8")
    refused = svmtune("predict model.svm new.csv --keep note -o out.xlsx", status=2)
    assert "'note' is too long for a sheet" in refused.stderr
    assert openpyxl.load_workbook("out.xlsx").active["A2"].value == "😀" * 16_383


def test_an_output_may_not_be_a_file_of_the_input_folder(svmtune):
    Path("folder/part=1").mkdir(parents=True)
    TABLE.to_parquet(member := Path("folder/part=1/a.parquet"))
    Path("link").symlink_to(member)
    for output in member, "link":
        refused = svmtune("train folder --target y -o", output, status=2)
        assert f"would overwrite {member}" in refused.stderr
    pd.testing.assert_frame_equal(pd.read_parquet(member)[list(TABLE)], TABLE)
    for _ in range(2):  # No reader opens a name like this one.
        svmtune("train folder --target y --drop part -o folder/_model.svm")


def run_alone(*words, **options):
    command = [sys.executable, "-m", "svmtune", *words]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


def test_an_output_may_not_be_the_file_on_standard_input():
    with Path("new.csv").open() as stdin:
        done = run_alone("predict", "model.svm", "-", "-o", "new.csv", stdin=stdin)
    assert done.returncode == 2
    assert "would overwrite the file on standard input" in done.stderr
    assert Path("new.csv").read_text() == NEW


@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_a_short_write_to_standard_output_is_an_error(unbuffered):
    resource = pytest.importorskip("resource")
    with Path("out").open("w") as stdout:
        done = run_alone(
            *("predict", "model.svm", "train.csv", "--decision-values"),
            stdout=stdout,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert (done.returncode, done.stderr) == (2, "error: [Errno 27] File too large\n")


@pytest.mark.parametrize(("suffix", "n_copies"), [*((suffix, 1) for suffix in SAVERS), ("csv", 30)])
def test_kept_ids_keep_their_spaces(svmtune, facts_of, suffix, n_copies, monkeypatch):
    monkeypatch.setattr("svmtune.data.delimited.LONG_BYTES", 1000)  # The copies are longer.
    ids = [" A1", "A1 ", "A1", ' "B" '] * n_copies
    new = pd.DataFrame({"id": ids, "town": " Oslo ", "x": 2})
    options = {"quoting": csv.QUOTE_ALL} if suffix == "csv" else {}
    SAVERS[suffix](new, name := f"spaced.{suffix}", **options)
    facts = facts_of("predict model.svm --keep id,town", name)
    assert facts["kept"] == {"id": ids, "town": [" Oslo "] * len(ids)}
    assert facts["predictions"] == ["no"] * len(ids)
    assert "warning" not in svmtune("predict model.svm --keep id -o out.csv", name).stderr
    assert pd.read_csv("out.csv")["id"].tolist() == ids


def test_spaces_outside_quotes_are_only_padding(facts_of):
    Path("new.csv").write_text('id  , town, x\nA1  , Rome, 2\n" A1", Oslo, 2\n')
    assert facts_of("predict model.svm new.csv --keep id")["kept"] == {"id": ["A1", " A1"]}
