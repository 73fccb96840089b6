"""Regressions of targets that pile up at a bound, or that follow a trend."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit

from svmtune import SVR, TunedSVR, compress, load, save, serve, to_onnx, to_sklearn


def amounts(n_rows):
    """They are zero in three rows of four, so their median is zero nearly everywhere."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n_rows, 2))
    return X, (rng.random(n_rows) < 1 / (1 + np.exp(1.5 - 1.5 * X[:, 1]))) * rng.gamma(3, 9, n_rows)


def series(n_rows, shape=lambda days: days / 80):
    rng = np.random.default_rng(4)
    days, other = np.arange(n_rows) * 1.5, rng.normal(size=n_rows)
    when = pd.Timestamp("2021-03-01") + pd.to_timedelta(days, unit="D")
    y = shape(days) + 2 * np.cos(2 * other) + rng.normal(0, 0.2, n_rows)
    return pd.DataFrame({"other": other, "when": when}), y


def test_amounts_that_are_mostly_zero_get_their_mean_and_are_never_negative():
    X, y = amounts(5000)
    tuner = TunedSVR().fit(X[:500], y[:500])
    predicted = tuner.predict(X[500:])
    assert tuner.best_params_["bounded"]
    assert predicted.min() >= 0
    assert predicted.mean() == pytest.approx(y[500:].mean(), rel=0.15)
    assert r2_score(y[500:], predicted) > 0.1


@pytest.mark.parametrize("log_target", [False, True])
def test_both_bounds_hold_by_every_route(tmp_path, log_target):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = (3 + 2 * X[:, 0]).clip(1, 5)
    model = SVR(kernel="linear", bounded=True, log_target=log_target).fit(X, y)
    predicted = model.predict(X)
    assert predicted.max() == 5
    assert model.predict(-9 * abs(X) - 9).min() == 1
    save(model, tmp_path / "model")
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    for other in load(tmp_path / "model"), serve.load(tmp_path / "model"), to_sklearn(model):
        assert other.predict(X) == pytest.approx(predicted)
    assert session.run(None, {"X": X})[0] == pytest.approx(predicted)


def test_a_straight_trend_goes_on_by_every_route(tmp_path):
    frame, y = series(500)
    tuner, later = TunedSVR().fit(frame[:300], y[:300]), frame[300:]
    predicted = tuner.predict(later)
    assert tuner.best_params_["trend"]
    assert r2_score(y[300:], predicted) > 0.9
    assert tuner.feature_importances_.min() > 0.25
    save(tuner, tmp_path / "model")
    assert serve.load(tmp_path / "model").predict(later) == pytest.approx(predicted)
    assert compress(tuner, frame[:300], max_vectors=15).score(later, y[300:]) > 0.85
    days = (later["when"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    cells = {"other": later[["other"]].to_numpy(), "when": days.to_numpy()[:, None]}
    session = onnxruntime.InferenceSession(to_onnx(tuner).SerializeToString())
    assert session.run(None, cells)[0] == pytest.approx(predicted)


def test_a_rise_that_has_ended_is_not_carried_on():
    frame, y = series(300, lambda days: np.minimum(days, 200) / 30)
    assert "trend" not in TunedSVR().fit(frame, y).best_params_


def test_no_fold_learns_its_trend_from_its_test_rows():
    frame, y = series(200)
    splits = list(TimeSeriesSplit(2).split(frame))
    space, scores = {"C": 1.0, "gamma": 0.5, "epsilon": 0.1}, []
    tuner = TunedSVR(kernel="rbf", space=space, effort="thorough", cv=splits)
    for last in 0.0, 1.0:
        y[splits[1][1]] += last
        results = pd.DataFrame(tuner.fit(frame, y).cv_results_)
        scores.append(results[[bool(point.get("trend")) for point in results["params"]]].iloc[0])
    assert scores[0]["split0_test_score"] == pytest.approx(
        scores[1]["split0_test_score"], abs=0.002
    )
    assert scores[0]["split1_test_score"] > scores[1]["split1_test_score"] + 0.1


def test_a_trend_needs_dates():
    with pytest.raises(ValueError, match="needs a table with a column of dates"):
        SVR(trend=True).fit(*amounts(20))
