"""Files that users have stored must open for ever. The samples in formats/ are never rewritten."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from svmtune import load, read_data
from svmtune.model.archive import VERSION
from tests.long.rows import rings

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


def test_pickled_estimators_give_the_answers_that_they_gave_when_pickled():
    """The manual says to pickle what a model file cannot hold, such as a kernel function."""
    X, y = rings(30)
    samples = pickle.loads((FOLDER / "v1-estimators.pickle").read_bytes())
    assert len(samples) == 5
    for model, values in samples:
        for each in model, pickle.loads(pickle.dumps(model)):
            answer = getattr(each, "decision_function", each.predict)
            np.testing.assert_allclose(answer(X), values, rtol=1e-9, atol=1e-12)
        svm = getattr(model, "best_estimator_", model)
        assert len(svm.support_) == svm.support_vectors_.shape[0] == svm.dual_coef_.shape[1]
    search, tuner = samples[0][0], samples[2][0]
    assert search.best_params_ == search.cv_results_["params"][search.best_index_]
    assert tuner.classes_.tolist() == [0, 1, 2]
    assert tuner.choose("psi0").fit(X, y).score(X, y) > 0.5
