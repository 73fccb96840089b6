import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import TimeSeriesSplit

from svmtune import TunedSVC, TunedSVR, __version__, load, save

pytestmark = pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")

X = np.random.default_rng(0).normal(size=(60, 2))


def test_a_notebook_shows_a_fitted_tuners_summary_with_the_labels_as_text():
    tuner = TunedSVC(max_evals=2)
    assert "Expected score" not in tuner._repr_mimebundle_()["text/html"]
    page = tuner.fit(X, ["<i>"] * 57 + ["b"] * 3)._repr_mimebundle_()["text/html"]
    table = page.partition("</table>")[0]
    assert f"accuracy {tuner.estimate_.score:.4g} on new rows" in table
    assert "&lt;i&gt;" in table
    assert "<i>" not in table
    with config_context(display="text"):
        assert list(tuner._repr_mimebundle_()) == ["text/plain"]


def test_the_paragraph_has_words_for_what_the_race_chose():
    tuner = TunedSVR().fit(X, np.maximum(X[:, 0], 0))
    assert tuner.best_params_["bounded"]
    assert "the target's bounds" in tuner.methods_paragraph()


def test_the_paragraph_has_the_version_the_folds_the_seed_and_the_findings():
    y, groups = X[:, 0] > 0, np.arange(60) // 3
    tuner = TunedSVC(cv=4, max_evals=2, random_state=7).fit(X, y, groups=groups)
    text, found = tuner.methods_paragraph(tuner.permutation_test(X, y, groups, 3)), tuner.estimate_
    for words in (
        f"svmtune {__version__}",
        "4-fold cross-validation that kept each group in one fold (seed 7)",
        f"20 groups, the expected accuracy on new data is {found.score:.3g}",
        f"{found.low:.3g} to {found.high:.3g}",
        "3 permutations of the labels within groups gave p = 0.25",
    ):
        assert words in text


def test_a_saved_tuner_has_the_same_paragraph(tmp_path):
    save(tuner := TunedSVR(cv=TimeSeriesSplit(3), max_evals=2).fit(X, X[:, 0]), tmp_path / "m")
    assert "3 splits by TimeSeriesSplit" in tuner.methods_paragraph()
    assert load(tmp_path / "m").methods_paragraph() == tuner.methods_paragraph()
