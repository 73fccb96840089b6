import csv
import io
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import sparse

from svmtune import SVC, SVR, OneClassSVM, explain, save, serve
from svmtune.cli.app import app
from svmtune.model.explanation import effect_curve
from svmtune.model.output import Values
from svmtune.plots import plot_explanation

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 4))
Y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + 0.1 * RNG.normal(size=150)
WIDE = np.hstack([X, RNG.normal(size=(150, 14))])
THREE = np.digitize(Y, [-1, 1])
KERNELS = ["linear", "poly", "sigmoid", "rbf", "laplacian", "matern", "learned", "tanimoto"]


def shapley(predict, row, background):
    orders, found = list(permutations(range(len(row)))), np.zeros(len(row))
    for order in orders:
        mixed = background.copy()
        for k in order:
            found[k] -= predict(mixed).mean()
            mixed[:, k] = row[k]
            found[k] += predict(mixed).mean()
    return found / len(orders)


@pytest.mark.parametrize(
    ("kernel", "within"),
    [("linear", 1e-6), ("rbf", 1e-9), ("laplacian", 1e-9), ("matern", 0.05), ("learned", 0.05)],
)
def test_contributions_are_shapley_values(kernel, within):
    model = SVR(kernel=kernel, scale="auto").fit(X, Y)
    exact = np.array([shapley(model.predict, row, X[:10]) for row in X[-2:]])
    found = explain(model, X[-2:], X[:10])
    assert np.linalg.norm(found.values - exact) < within * np.linalg.norm(exact)
    assert found.base == pytest.approx(model.predict(X[:10]).mean())


@pytest.mark.filterwarnings("ignore:This kernel is not positive")
@pytest.mark.parametrize("kernel", KERNELS)
def test_they_add_up_to_the_prediction(kernel):
    for rows in X[:, :1], X, WIDE:
        model = SVR(kernel=kernel, scale="auto", log_target=True).fit(rows, np.exp(Y / 4))
        np.testing.assert_allclose(explain(model, rows[:9]).totals, model.predict(rows[:9]), 1e-6)
    is_filled = np.arange(150)[:, None] % 10 > 0
    thin = sparse.csr_matrix(WIDE * (WIDE > 0.8) * is_filled)
    model = SVC(kernel=kernel, probability=True).fit(thin, Y > 0)
    np.testing.assert_allclose(
        explain(model, thin).totals, model.decision_function(thin), atol=1e-6
    )


@pytest.mark.parametrize("kernel", ["poly", "rbf", "laplacian", "learned"])
def test_the_two_approximate_ways_agree(kernel, monkeypatch):
    model = SVC(kernel=kernel, degree=2, scale="auto").fit(WIDE, THREE)
    by_slopes = explain(model, WIDE[-3:]).values
    monkeypatch.setattr("svmtune.model.contributions._MOST_STEPPED", 100)
    by_steps = explain(model, WIDE[-3:]).values
    assert 0 < np.linalg.norm(by_slopes - by_steps) < 0.15 * np.linalg.norm(by_steps)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "learned"])
@pytest.mark.parametrize("output", [Values(), Values(low=-1.0, high=1.0), Values(True, high=3.0)])
def test_a_trend_and_bounds_are_shared_out_too(kernel, output):
    for rows in X, WIDE:
        model = SVR(kernel=kernel).fit(rows, Y)._record().model
        model = replace(model, output=output, trend=np.eye(rows.shape[1])[3] * 5)
        found = explain(serve.Predictor(model), rows[:20])
        np.testing.assert_allclose(found.totals, model.predict(rows[:20]), atol=1e-6)
        assert abs(found.values).mean(axis=0).argmax() == 3


def test_several_classes_and_outputs():
    model = SVC(decision_function_shape="ovo").fit(X, THREE)
    margins = model.decision_function(X) @ [[1, -1, 0], [1, 0, -1], [0, 1, -1]] / 2
    found = explain(model, X)
    assert found.values.shape == (150, 4, 3)
    np.testing.assert_allclose(found.totals, margins, atol=1e-8)
    for model in SVC(kernel="matern", multi_class="ovr").fit(X, THREE), OneClassSVM().fit(X):
        np.testing.assert_allclose(explain(model, X).totals, model.decision_function(X), atol=1e-6)
    assert plot_explanation(found, 3, label=2, ax=Figure().add_subplot()).get_xlabel()[-1] == "2"
    assert explain(model, X[:0]).values.shape == (0, 4)


def test_a_very_wide_model_names_only_the_columns_that_it_uses(tmp_path):
    wide = sparse.hstack([sparse.csr_matrix((150, 10**6)), X], "csr")
    save(model := SVR().fit(wide, Y), tmp_path / "model")
    for each in model, serve.load(tmp_path / "model"):
        found = explain(each, wide[:5])
        assert found.columns[::4] == ("feature 1000000", "other features")
        np.testing.assert_allclose(found.totals, model.predict(wide[:5]), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "learned"])
def test_importances_are_the_deviations_of_the_contributions(kernel):
    model = SVR(kernel=kernel, scale="auto").fit(X, Y)
    deviations = explain(model, X[model.support_]).values.std(axis=0)
    np.testing.assert_allclose(model.feature_importances_, deviations / deviations.sum(), atol=0.07)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_rare_features_of_a_wide_matrix_have_importances_too(kernel):
    rare = sparse.random(150, 1200, 0.005, random_state=0)
    model = SVR(kernel=kernel).fit(sparse.hstack([X[:, :1], rare], "csr"), Y)
    assert model.feature_importances_.argmax() == 0
    is_used = abs(model.support_vectors_).sum(axis=0).A1 > 0
    np.testing.assert_array_equal(model.feature_importances_ > 0, is_used)


def test_a_given_kernel_is_refused():
    with pytest.raises(ValueError, match="built-in kernel"):
        explain(SVR(kernel="precomputed").fit(X @ X.T, Y), X @ X.T)


def test_a_table_is_explained_by_its_columns_and_words(tmp_path):
    rng = np.random.default_rng(1)
    filler = ["the", "room", "was", "near", "lift", "and", "we", "had", "tea", "our", "day"]
    verdicts, towns = rng.choice(["superb", "dirty"], 150), rng.choice(["Ayr", "Ely", "Rye"], 150)
    reviews = [" ".join([*rng.choice(filler, 7), verdict]) for verdict in verdicts]
    frame = pd.DataFrame({"size": X[:, 0], "town": towns, "review": reviews})
    y = X[:, 0] + 2.0 * (towns == "Ely") + 4.0 * (verdicts == "superb")
    model = SVR(kernel="learned", scale="auto", C=10).fit(frame, y)
    found = explain(model, frame)
    assert found.columns == ("size", "town", "review")
    np.testing.assert_allclose(found.totals, model.predict(frame), atol=1e-6)
    assert np.corrcoef(found.values[:, 1], towns == "Ely")[0, 1] > 0.9
    for row in range(5):
        word, effect = next(iter(found.words(row).items()))
        assert (word, effect > 0) == (verdicts[row], verdicts[row] == "superb")
    with pytest.raises(ValueError, match="review"):
        found.words(0, "town")
    ticks = plot_explanation(found, ax=Figure().add_subplot()).get_yticklabels()
    assert ticks[0].get_text() == "review"

    own = model._record().model
    names, means = effect_curve(own, own.features(frame), "town")
    assert names[means.argmax()] == "Ely"
    sizes, means = effect_curve(own, own.features(frame), "size")
    assert np.corrcoef(sizes, means[:, 0])[0, 1] > 0.95

    save(model, tmp_path / "model")
    frame[:5].to_csv(tmp_path / "new.csv", index=False)
    words = ["predict", str(tmp_path / "model"), str(tmp_path / "new.csv"), "--explain"]
    lines = list(csv.DictReader(io.StringIO(CliRunner().invoke(app, words).stdout)))
    for line, verdict in zip(lines, verdicts[:5], strict=True):
        assert line.pop("words_in_review").startswith(verdict)
        assert float(line.pop("prediction")) == pytest.approx(sum(map(float, line.values())))
