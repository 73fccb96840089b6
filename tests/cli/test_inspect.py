from pathlib import Path

import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import f1_score, make_scorer

from svmtune import SVC, SVR, TunedSVC, save


@pytest.mark.parametrize("command", ["tune wine", "train wine", "tune wine --task regression"])
def test_a_saved_model_has_the_facts_that_its_fit_gave(svmtune, facts_of, wine, command):
    fitted, stored = facts_of(command, "-o m"), facts_of("inspect m")
    assert stored == {key: fitted[key] for key in stored}
    assert ("cv_score" in stored) == command.startswith("tune")
    summary = svmtune("inspect m").stdout
    assert f"C = {fitted['params']['C']:.4g}" in summary
    assert ("Selection score" in summary) == command.startswith("tune")


def test_a_tables_model_lists_its_columns(svmtune):
    Path("pets.csv").write_text("kg,coat,kind\n4,soft,cat\n5,soft,cat\n20,wiry,dog\n31,bald,dog\n")
    svmtune("train pets.csv -o m")
    summary = svmtune("inspect m").stdout
    assert all(said in summary for said in ("kind: cat, dog", "numbers: kg", "coat (3)"))


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (SVC(sharpness=1), "Matters most petal "),
        (SVR(kernel="linear"), "linear kernel, C = 1, epsilon = 0.1"),
        (TunedSVC(scoring=make_scorer(f1_score, average="macro"), max_evals=2), "Selection score"),
    ],
)
def test_a_model_from_python_needs_no_layout(svmtune, model, said):
    save(model.fit(*load_iris(return_X_y=True, as_frame=True)), "m")
    assert said in " ".join(svmtune("inspect m").stdout.split())


def test_nothing_is_made_up_about_a_libsvm_model(svmtune, facts_of, wine):
    svmtune("train wine -C 7 -o m.svm")
    svmtune("export m.svm")
    own, theirs = facts_of("inspect m.svm"), facts_of("inspect m.model")
    assert theirs["support_vectors"] == own["support_vectors"]
    assert (theirs["rows"], theirs["sv_rate"], list(theirs["params"])) == (None, None, ["gamma"])
    assert "not recorded by LIBSVM" in svmtune("inspect m.model").stdout
