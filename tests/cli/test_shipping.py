import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file

from svmtune import load, read_data
from svmtune.cli.app import app
from tests.export.models import numbers, table


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, y = table(300, 0)
    frame.assign(kind=np.where(y > 0.3, "high", "low")).to_csv("rows.csv", index=False)
    dump_svmlight_file(*numbers(100, 0), "rows.txt", zero_based=False)


def test_a_table_goes_from_tune_through_compress_to_onnx(files):
    run("tune", "rows.csv", "-o", "big.svm")
    facts = json.loads(run("compress", "big.svm", "rows.csv", "-o", "small.svm", "--json"))
    assert (
        len(load("small.svm").support_)
        == facts["compression"]["vectors"]
        < load("big.svm").n_support_vectors_ / 2
    )
    big, small = (
        np.array(run("predict", name, "rows.csv").split()) for name in ("big.svm", "small.svm")
    )
    assert np.mean(big == small) > 0.9
    assert "size, label, member, town, flag" in run("export", "small.svm", "--onnx", "small.onnx")
    onnx.checker.check_model("small.onnx")


def test_tune_compresses_and_its_report_draws_the_sizes(files, tmp_path):
    summary = run("tune", "rows.txt", "--max-vectors", 5, "-o", "m.svm", "--report", "r.html")
    assert "times fewer vectors" in summary
    assert load("m.svm").n_support_vectors_ == 5
    assert "score against its size" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("data", ["rows.csv", "rows.txt"])
def test_predicting_a_small_file_loads_no_solver(files, data):
    run("train", data, "--scale", "auto", "-o", "m.svm")
    command = [sys.executable, "-X", "importtime", "-m", "svmtune", "predict", "m.svm", data]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not any(name in done.stderr for name in ("numba", "sklearn", "scipy", "pyarrow"))
    assert len(done.stdout.split()) == len(read_data(data).y)
