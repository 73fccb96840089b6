import json
import sys

import pytest
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file, load_wine

from svmtune.cli.app import app


@pytest.fixture
def svmtune(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and asserts its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        words = [
            word
            for part in arguments
            for word in (part.split() if isinstance(part, str) else [str(part)])
        ]
        monkeypatch.setattr(sys, "argv", ["svmtune", *words])
        result = CliRunner().invoke(app, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def facts_of(svmtune):
    """Runs a command line with --json, and returns the object."""
    return lambda *arguments: json.loads(svmtune(*arguments, "--json").stdout)


@pytest.fixture
def write_rows(tmp_path):
    """Writes arrays as a LIBSVM file in the command's folder."""
    return lambda name, X, y: dump_svmlight_file(X, y, str(tmp_path / name), zero_based=False)


@pytest.fixture
def wine(tmp_path):
    """Raw wine data as the file `wine`. Returns the labels as they are spelled there."""
    X, y = load_wine(return_X_y=True)
    labels = [["-1", "+1", "2.0"][code] for code in y]
    rows = (" ".join(f"{index}:{value}" for index, value in enumerate(row, 1)) for row in X)
    (tmp_path / "wine").write_text(
        "".join(f"{label} {row}\n" for label, row in zip(labels, rows, strict=True))
    )
    return labels
