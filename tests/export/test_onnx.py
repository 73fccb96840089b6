import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from svmtune import SVC, SVR, TunedSVC, load, read_data, save, to_onnx
from tests.export.models import assert_same_answers, cases, numbers

METHODS = {"decision": "decision_function", "probabilities": "predict_proba"}


def run(exported, X):
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feed = {"X": X}
    if hasattr(X, "columns"):
        feed = {
            end.name: X[[end.name]].to_numpy(object if "string" in end.type else float)
            for end in session.get_inputs()
        }
    names = [end.name for end in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


@settings(max_examples=30)
@given(cases())
def test_onnx_runtime_gives_the_models_answers(case):
    model, X = case
    found = run(to_onnx(model), X)
    assert next(iter(found)).strip("_") in ("label", "value")
    assert ("probabilities" in found) == hasattr(model, "predict_proba")
    assert_same_answers(model, X, {METHODS.get(name, "predict"): found[name] for name in found})
    for name, none in run(to_onnx(model), X[:0]).items():
        np.testing.assert_array_equal(none, found[name][:0], strict=True)


def test_dates_go_in_as_days_and_an_unknown_category_counts_for_none():
    days = pd.to_datetime(np.arange(40) * 9 + 19000, unit="D")
    frame = pd.DataFrame({"day": days, "side": ["L", "R"] * 20, "hue": ["r", "g", "b", "g"] * 10})
    model = SVR(scale="auto").fit(frame, np.arange(40) % 7)
    frame.loc[0, ["side", "hue"]] = "new"
    found = run(to_onnx(model), frame.assign(day=np.arange(40) * 9 + 19000))["value"]
    with pytest.warns(UserWarning, match="not a category"):
        np.testing.assert_allclose(found, model.predict(frame))


def test_a_very_wide_model_counts_the_columns_that_it_never_saw():
    X = sparse.csr_matrix((np.arange(1.0, 7), [3, 9, 3, 9, 299_999, 3], np.arange(7)), (6, 300_000))
    model, new = SVC(gamma=0.1).fit(X, [0, 1] * 3), X[:2].toarray()
    new[:, 77] = 2
    np.testing.assert_allclose(run(to_onnx(model), new)["decision"], model.decision_function(new))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("last", [TunedSVC(probability=True, max_evals=3), SVC(), SVR()])
def test_skl2onnx_converts_a_pipeline_that_ends_in_ours(last):
    import skl2onnx

    X, y = numbers(80, 0)
    X = X.astype(np.float32) - np.float32([0, 500, 0, 0, 0])
    pipeline = make_pipeline(PCA(3), last).fit(
        X, y if isinstance(last, SVR) else np.where(y > 0, "up", "down")
    )
    first, *others = run(exported := skl2onnx.to_onnx(pipeline, X[:1]), X).values()
    assert not any(map(len, run(exported, X[:0]).values()))
    if not others:
        np.testing.assert_allclose(first.ravel(), pipeline.predict(X), atol=1e-4)
        return
    np.testing.assert_array_equal(first, pipeline.predict(X))
    scores = pipeline.predict_proba(X)[:, 1] if last.probability else pipeline.decision_function(X)
    np.testing.assert_allclose(others[0][:, 1], scores, atol=1e-4)


def test_what_has_no_graph_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(SVC())
    with pytest.raises(ValueError, match="built-in kernel"):
        to_onnx(SVC(kernel="precomputed").fit(np.eye(4), [0, 1, 0, 1]))


def test_a_gap_is_filled_as_the_model_fills_it():
    X, y = numbers(60, 0)
    model = SVR(scale="auto").fit(X, y)
    X[::7, 1] = np.nan
    with pytest.warns(UserWarning, match="NaN"):
        np.testing.assert_allclose(run(to_onnx(model), X)["value"], model.predict(X))


@pytest.mark.parametrize("options", [{"kernel": "learned"}, {"scale": "quantile"}])
def test_no_rows_get_no_answers(options):
    X, y = numbers(60, 0)
    assert run(to_onnx(SVR(**options).fit(X, y)), X[:0])["value"].shape == (0,)


SPELLINGS = {
    "New York": [
        "new york",
        " nEW  York\t",
        "New York.",
        "'New York'",
        "New\xa0York",
        "New\vYork\x85",
    ],
    "Åre": ["åRE", "A\N{COMBINING RING ABOVE}re", "Å\N{FULLWIDTH LATIN SMALL LETTER R}e"],
    "Straße": ["STRASSE", "straße"],
    "a+b (c)": ["A+B (C)"],
    "St.": ["st", "ST."],
    "7": ["007", "7.0", "+7", "7,00"],
    "-0.5": ["-.5", "-0,50"],
    "": [" ", "NA", "n/a", "#N/A", "--", "\N{EM DASH}", "??"],
    "unknown": ["NewYork", "70", "0.5", "aab (c)", "New York.."],
}


@pytest.mark.filterwarnings("ignore:.*not a category")
def test_a_category_is_known_in_every_spelling_that_predict_takes():
    known = list(SPELLINGS)[:-1]
    frame = pd.DataFrame({"town": known * 10})
    model = SVR(C=100).fit(frame, np.tile(np.arange(len(known)), 10))
    usual = [name for name, others in SPELLINGS.items() for _ in others] + known
    spelled = [cell for others in SPELLINGS.values() for cell in others] + known
    new = pd.DataFrame({"town": spelled})
    found = run(to_onnx(model), new)["value"]
    np.testing.assert_allclose(found, model.predict(new), atol=1e-8)
    np.testing.assert_allclose(found, model.predict(new.assign(town=usual)), atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*not a category")
def test_categories_that_differ_only_in_case_stay_apart(tmp_path):
    frame = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 10, "y": [0.5, 1.5, 4] * 10})
    data = read_data(frame, verbatim="gene")
    save(SVR().fit(*data), tmp_path / "model.svm", layout=data.layout)
    model, new = load(tmp_path / "model.svm"), pd.DataFrame({"gene": ["AA", " Aa", "aa", "aA"]})
    found = run(to_onnx(model), new)["value"]
    np.testing.assert_allclose(found, model.predict(new))
    assert len(set(found)) == 4


def test_the_graphs_own_names_are_identifiers_that_no_column_has():
    X, y = numbers(40, 0)
    frame = pd.DataFrame(X, columns=["value", "value_", "svm_0", "svm_constant0", "svm__1"])
    frame.loc[0, "value"] = np.nan  # A gap makes it a table.
    model = SVR(scale="auto").fit(frame, y)
    np.testing.assert_allclose(run(to_onnx(model), frame)["value__"], model.predict(frame))
    assert all(name.isidentifier() for node in to_onnx(model).graph.node for name in node.input)


def test_a_model_past_the_limit_of_2_gb_is_refused_before_it_is_made_dense():
    X = sparse.random(1200, 250_000, 2e-5, "csr", random_state=np.random.default_rng(0))
    with pytest.raises(ValueError, match="limit of 2 GB"):
        to_onnx(SVC().fit(X, np.arange(1200) % 2))
