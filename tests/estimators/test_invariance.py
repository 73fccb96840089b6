"""What must never change the answer: the columns' order and units, the container and the route."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from svmtune import SVC, SVR, load, read_data, save, serve, to_onnx
from svmtune.cli.app import app
from tests.export.test_onnx import run

NUMBERS = ["size", "weight", "gappy"]
WORDS = ["good", "fine", "bad", "poor", "fast", "slow", "box", "parcel", "came", "went"]


def sample(seed, n_rows):
    rng = np.random.default_rng(seed)
    size, weight, gappy = rng.normal(size=(3, n_rows)).round(4)
    hours = rng.integers(24 * 900, size=n_rows)
    X = pd.DataFrame(
        {
            "size": size,
            "hue": rng.choice(["red", "green", "blue"], n_rows),
            "weight": (50 + 9 * weight).round(4),
            "when": pd.Timestamp("2021-03-01") + pd.to_timedelta(hours, unit="h"),
            "gappy": np.where(rng.random(n_rows) < 0.15, np.nan, gappy),
            "note": [" ".join(rng.choice(WORDS, 7)) for _ in range(n_rows)],
        }
    )
    return X, (size * weight + (X["hue"] == "red") + X["note"].str.count("good")).to_numpy()


@pytest.fixture(scope="module", params=[(SVC, 0), (SVR, 1)], ids=["classes", "values"])
def case(request):
    """A function that fits to any form of the rows, those rows, new ones, and their answers."""
    kind, seed = request.param
    (X, values), (new, _) = sample(seed, 90), sample(seed + 10, 25)
    y = np.where(values > 1, "high", "low") if kind is SVC else values

    def fit(rows):
        return kind(C=2.0, scale="auto", tol=1e-9).fit(rows, y)

    model = fit(X)
    assert model.columns_["note"].startswith("text")
    assert model.columns_["when"].startswith("dates")
    return fit, X, new, answers(model, new)


def answers(model, rows):
    return model.decision_function(rows) if hasattr(model, "classes_") else model.predict(rows)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


def stored(frame, path):
    writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers[path.suffix](path, index=False)
    return path


def test_the_order_of_the_columns(case):
    fit, X, new, expected = case
    first, second = (np.random.default_rng(seed).permutation(X.columns) for seed in (0, 1))
    assert_same(answers(fit(X[first]), new[second]), expected)


def test_the_units_of_the_columns(case):
    fit, X, new, expected = case

    def converted(rows):
        others = rows[NUMBERS] * [1e-6, -2.2, 1e5] + [0, 273.15, 1e7]
        return rows.assign(**others)

    assert_same(answers(fit(converted(X)), converted(new)), expected)


@pytest.mark.parametrize("container", ["array", "polars", ".csv", ".parquet", ".xlsx"])
def test_the_container(case, container, tmp_path):
    fit, X, new, expected = case
    if container.startswith("."):
        rows = read_data(stored(X.assign(y=0), tmp_path / f"old{container}"), "y")
        model = fit(rows)
        new = read_data(stored(new, tmp_path / f"new{container}"), like=model)
    else:
        convert = pl.from_pandas if container == "polars" else pd.DataFrame.to_numpy
        model, new = fit(convert(X)), convert(new)
    assert_same(answers(model, new), expected)
    save(model, path := tmp_path / "model.svm")
    for other in load(path), serve.load(path):
        assert_same(answers(other, new), expected)


def test_the_route(case, tmp_path):
    fit, X, new, expected = case
    save(model := fit(X), path := tmp_path / "model.svm")
    assert_same(answers(load(path), new), expected)
    for rows in new, new.to_dict("records"):
        assert_same(answers(serve.load(path), rows), expected)
    one_by_one = [answers(model, new[row : row + 1])[0] for row in range(5)]
    assert_same(one_by_one, expected[:5])

    has_classes = hasattr(model, "classes_")
    words = ["predict", str(path), str(stored(new, tmp_path / "new.csv")), "--json"]
    printed = json.loads(
        CliRunner().invoke(app, words + ["--decision-values"] * has_classes).stdout
    )
    assert_same(printed["decision_values" if has_classes else "predictions"], expected)

    model = fit(X.drop(columns="note"))  # ONNX cannot read text.
    days = (new["when"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    exported = run(to_onnx(model), new.assign(when=days))
    assert_same(exported["decision" if has_classes else "value"], answers(model, new))
