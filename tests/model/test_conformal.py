import io
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from svmtune import TunedSVC, TunedSVR, compress, load, save, serve
from svmtune.cli.app import app
from svmtune.model.conformal import Conformal, Intervals
from svmtune.model.file import read_archive, write_archive
from svmtune.model.output import Values

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(3500, 2))
NOISE = 0.05 + 0.5 * X[:, 0]
Y = 4 * X[:, 0] + NOISE * RNG.normal(size=3500)
LABELS = np.array(["low", "middle", "top"])[np.digitize(Y, [2, 2.8])]
OLD, NEW = slice(500), slice(500, None)


@pytest.fixture(scope="module")
def regressor():
    return TunedSVR(max_evals=8, effort="standard").fit(X[OLD], Y[OLD])


def test_the_threshold_is_the_conformal_order_statistic():
    found = Conformal(*Conformal.ranked(np.arange(19.0, 0, -1), np.ones(19), 19))
    assert [found.threshold(share) for share in (0.5, 0.9, 0.91, 0.95)] == [10, 18, 19, 19]
    with pytest.raises(ValueError, match=r"The most is 0\.95"):
        found.threshold(0.96)
    for wrong in 90, 0, "0.9", np.nan:
        with pytest.raises(ValueError, match="between 0 and 1"):
            found.threshold(wrong)
    heavy = Conformal(*Conformal.ranked(np.arange(19.0), np.r_[1000.0, np.ones(18)], 19))
    assert heavy.threshold(0.9) == 0


def test_intervals_cover_and_follow_the_noise(regressor):
    for coverage in 0.6, 0.9:
        low, high = regressor.predict_interval(X[NEW], coverage).T
        is_inside = (low <= Y[NEW]) & (high >= Y[NEW])
        assert is_inside.mean() == pytest.approx(coverage, abs=0.04)
    assert np.corrcoef(high - low, NOISE[NEW])[0, 1] > 0.9
    assert is_inside[X[NEW, 0] > 0.7].mean() > 0.83
    assert regressor.predict_interval(X[:0]).shape == (0, 2)


def test_the_rare_amounts_of_a_target_that_is_mostly_zero_are_covered_too():
    y = np.where(np.random.default_rng(1).random(3500) < 0.3 * X[:, 1], np.exp(Y / 2), 0)
    low, high = TunedSVR("rbf", max_evals=3).fit(X[OLD], y[OLD]).predict_interval(X[NEW]).T
    is_inside = (low <= y[NEW]) & (high >= y[NEW])
    assert is_inside[y[NEW] == 0].mean() > 0.9
    assert is_inside[y[NEW] > 0].mean() == pytest.approx(0.8, abs=0.08)


def test_a_pickle_holds_the_results_and_not_what_they_are_made_from():
    unread, read = (TunedSVR("rbf", max_evals=3).fit(X[OLD], Y[OLD]) for _ in range(2))
    expected = read.estimate_, read.predict_interval(X[:5]).tolist()
    content = pickle.dumps(unread)
    assert len(content) == pytest.approx(len(pickle.dumps(read)), abs=100)
    opened = pickle.loads(content)
    assert (opened.estimate_, opened.predict_interval(X[:5]).tolist()) == expected


def test_an_interval_stays_within_the_models_bounds(regressor):
    bounded = replace(regressor._record().model, output=Values(low=1.0, high=3.0))
    ends = serve.Predictor(bounded).predict_interval(X[NEW])
    assert (ends.min(), ends.max()) == (1, 3)


def test_a_remote_row_gets_a_wider_interval_if_remote_rows_had_larger_errors():
    rows = np.random.default_rng(1).normal(size=(400, 3))
    errors = np.linalg.norm(rows, axis=1) * np.random.default_rng(2).normal(size=400)
    found = Intervals.fit(rows, np.zeros(400), errors, np.ones(400), 400)
    near, far = found.around(np.array([[0.1] * 3, [3.0] * 3]), np.zeros(2), 0.9)[:, 1]
    assert far > 3 * near


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (LABELS, {}),
        (LABELS, {"multi_class": "ovr", "probability": True}),
        (LABELS == "top", {"tune_threshold": True, "scoring": "f1"}),
    ],
)
def test_sets_cover_and_come_back_from_a_file(y, options, tmp_path):
    tuner = TunedSVC(max_evals=6, effort="standard", **options).fit(X[OLD], y[OLD])
    for coverage in 0.9, 0.97:
        sets = tuner.predict_set(X[NEW], coverage)
        assert sets[y[NEW, None] == tuner.classes_].mean() == pytest.approx(coverage, abs=0.04)
    assert sets[X[NEW, 0] < 0.2].sum(axis=1).mean() < 1.05 < sets.sum(axis=1).mean()
    save(tuner, tmp_path / "model")
    for opened in load(tmp_path / "model"), serve.load(tmp_path / "model"):
        assert (opened.predict_set(X[NEW], 0.97) == sets).all()
    with pytest.raises(ValueError, match="use predict_set"):
        opened.predict_interval(X)


def test_the_command_line_adds_intervals_and_sets(regressor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(regressor, "values")
    save(TunedSVC(max_evals=3).fit(X[OLD], LABELS[OLD]), "classes")
    for name, y in {"values": Y, "classes": LABELS}.items():
        pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})[-200:].to_csv(f"{name}.csv", index=False)

    def run(name, *options):
        words = ["predict", name, f"{name}.csv", "--coverage", "0.95", *options]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    result, expected = run("values"), regressor.predict_interval(X[-200:], 0.95)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.stdout))[["low", "high"]], expected)
    assert (
        f"{np.mean((expected[:, 0] <= Y[-200:]) & (expected[:, 1] >= Y[-200:])):.1%}"
        in result.stderr
    )
    cells = pd.read_csv(io.StringIO(run("classes").stdout))["set"]
    facts = json.loads(run("classes", "--json").stdout)
    assert [cell.count("|") + 1 for cell in cells] == list(map(sum, facts["sets"]))
    hits = [label in cell for label, cell in zip(LABELS[-200:], cells, strict=True)]
    assert facts["covered"] == np.mean(hits)


def test_an_older_file_and_a_compressed_model_say_that_they_hold_none(regressor, tmp_path):
    old = Path(__file__).parents[1] / "export" / "formats" / "v1-calibrated-tuner.svm"
    save(compress(regressor, X[OLD], max_vectors=2), tmp_path / "small")
    for ask in load(old).predict_set, serve.load(tmp_path / "small").predict_interval:
        with pytest.raises(ValueError, match="holds no calibration"):
            ask(X)


@pytest.mark.parametrize("key", ["scores", "coverages", "knots", "log_sizes", "growth", "kind"])
def test_a_damaged_calibration_is_refused(regressor, key, tmp_path):
    save(regressor, path := tmp_path / "model")
    document = read_archive(path.read_bytes())
    document["conformal"][key] = np.array([2.0, 1.0])
    with path.open("wb") as file:
        write_archive(document, file)
    with pytest.raises(ValueError, match="damaged"):
        serve.load(path)
