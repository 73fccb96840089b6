"""Files that users have stored must open for ever. The samples in formats/ are never rewritten."""

import json
from pathlib import Path

import numpy as np
import pytest

from svmtune import load, read_data
from svmtune.model.file import VERSION

FOLDER = Path(__file__).with_name("formats")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_gives_the_answers_that_it_gave_when_saved(name):
    model, expected = load(FOLDER / name), EXPECTED[name]
    rows = read_data(FOLDER / expected["data"], like=model)
    values = getattr(model, expected["method"])(rows.X)
    np.testing.assert_allclose(values, expected["values"], rtol=1e-9, atol=1e-12)
    assert getattr(model, "best_params_", None) == expected["best_params"]
    if expected["labels"]:
        assert rows.layout.spell(model.predict(rows.X)) == expected["labels"]


def test_every_format_version_has_a_sample():
    assert {name.split("-")[0] for name in EXPECTED} == {f"v{n}" for n in range(1, VERSION + 1)}
