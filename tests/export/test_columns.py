"""Each form of a model reads its columns as the estimator does, or says that it cannot."""

import numpy as np
import pandas as pd
import pytest

from svmtune import SVR, load, save, serve, to_onnx, to_sklearn
from tests.export.test_onnx import run

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 60))


def test_missing_codes_are_gaps_in_every_form(tmp_path):
    frame = pd.DataFrame({"x": np.r_[X[:50], 5 * [-999], 3 * [9999], 2 * [np.nan]]})
    save(model := SVR().fit(frame, Y), tmp_path / "model")
    expected = model.predict(frame.where(frame.abs() < 999))
    for each in load(tmp_path / "model"), serve.load(tmp_path / "model"), to_sklearn(model):
        np.testing.assert_allclose(each.predict(frame), expected)
    np.testing.assert_allclose(run(to_onnx(model), frame)["value"], expected)


def test_words_among_numbers_are_served_but_not_exported(tmp_path):
    frame = pd.DataFrame({"floor": [*(7 * k % 20 for k in range(56)), "B", "B", "G", None]})
    save(model := SVR().fit(frame, Y), tmp_path / "model")
    for each in load(tmp_path / "model"), serve.load(tmp_path / "model"):
        np.testing.assert_allclose(each.predict(frame), model.predict(frame))
        np.testing.assert_allclose(each.predict(frame[:9].astype(int)), model.predict(frame)[:9])
    for export in to_onnx, to_sklearn:
        with pytest.raises(ValueError, match=r"'floor'"):
            export(model)


def test_onnx_takes_other_spellings_of_yes_and_no():
    frame = pd.DataFrame({"member": np.where(X > 0, "yes", "no")})
    model = SVR().fit(frame, X)
    found = run(to_onnx(model), pd.DataFrame({"member": (X > 0).astype(str)}))["value"]
    np.testing.assert_allclose(found, model.predict(frame))


def test_the_pipeline_of_an_array_takes_the_columns_that_were_left_out():
    rows = pd.DataFrame({"site": "Oslo", "x": X, "side": ["L", "R"] * 30}).to_numpy()
    model = SVR().fit(rows, Y)
    np.testing.assert_allclose(to_sklearn(model).predict(rows), model.predict(rows))
