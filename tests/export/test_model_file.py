import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from svmtune import SVC, Range, TunedSVC, load, save
from svmtune.model.file import read_archive, write_archive
from svmtune.search import MADS

X, Y = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.svm"


def round_trip(model, path):
    save(model, path)
    return load(path)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"kernel": "linear", "scale": "range"},
        {"kernel": "poly", "class_weight": {0: 2.0}},
        {"C": np.inf, "gamma": 5.0},
    ],
    ids=str,
)
def test_a_loaded_classifier_is_the_saved_one(path, params, container):
    model = SVC(**params).fit(container(X), Y)
    loaded = round_trip(model, path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    for name in [
        "support_",
        "dual_coef_",
        "intercept_",
        "margin_",
        "n_iter_",
        "status_",
        "shape_fit_",
        "class_weight_",
    ]:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))


@pytest.mark.parametrize(
    "labels", [NAMES[Y], NAMES.astype(object)[Y], Y > 0, Y * 2.0, Y.astype(np.uint8)]
)
def test_labels_keep_their_values_and_type(path, labels):
    model = SVC().fit(X, labels)
    np.testing.assert_array_equal(round_trip(model, path).predict(X), model.predict(X), strict=True)


def test_a_loaded_tuner_keeps_its_settings_search_and_column_names(path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    tuner = TunedSVC(method=MADS(expand=False), space={"C": Range(1e-3, None, log=True)}).fit(
        frame, Y
    )
    loaded = round_trip(tuner, path)
    assert loaded.get_params() == tuner.get_params()
    assert (loaded.best_params_, loaded.best_score_) == (tuner.best_params_, tuner.best_score_)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(tuner.cv_results_))
    np.testing.assert_array_equal(loaded.predict(frame), tuner.predict(frame))
    np.testing.assert_array_equal(loaded.predict(frame[list("dcba")]), tuner.predict(frame))


def test_code_is_not_stored_and_a_new_fit_asks_for_it_again(path):
    tuner = TunedSVC(cv=KFold(3, shuffle=True, random_state=0)).fit(X, Y)
    loaded = round_trip(tuner, path)
    np.testing.assert_array_equal(loaded.predict(X), tuner.predict(X))
    with pytest.raises(ValueError, match="cv was a KFold"):
        loaded.fit(X, Y)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(NotFittedError):
        save(SVC(), path)
    with pytest.raises(TypeError, match="svmtune's SVC"):
        save(svm.SVC().fit(X, Y), path)
    assert path.read_text() == "old"


def test_no_damage_crashes_or_changes_an_answer(path):
    model = SVC(scale="auto").fit(sparse.csr_matrix(X[::10]), Y[::10])
    save(model, path)
    whole, expected = path.read_bytes(), model.decision_function(X)
    cut = [whole[:size] for size in range(0, len(whole), 97)]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in range(0, len(whole), 7)
    ]
    messages = []
    for damaged in cut + flipped:
        path.write_bytes(damaged)
        try:
            loaded = load(path)
        except ValueError as error:
            messages.append(str(error))
        else:  # The byte was one that zip files do not use.
            np.testing.assert_array_equal(loaded.decision_function(X), expected)
    assert len(messages) > len(cut)
    assert all(str(path) in message for message in messages)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.update(version=99), "Upgrade svmtune"),
        (lambda model: model.pop("machine"), "lacks 'machine'"),
        (lambda model: model["transforms"][0].update(kind="rotation"), "'rotation'"),
        (lambda model: model["machine"].update(intercepts=np.zeros(1)), "intercepts"),
        (lambda model: model["machine"]["coefficients"].fill(np.nan), "coefficients"),
        (lambda model: model["machine"]["vectors"]["indices"].fill(4), "damaged"),
        (lambda model: model["machine"]["kernel"].update(degree=-1), "degree"),
        (lambda model: model["training"].update(rows=0), "rows"),
        (lambda model: model["estimator"]["params"].update(n_jobs=["a"]), "n_jobs"),
        (lambda model: model["output"].update(classes=np.full(3, np.nan)), "classes"),
    ],
)
def test_a_well_formed_file_that_makes_no_sense_is_refused(path, edit, message):
    save(SVC(scale="auto").fit(sparse.csr_matrix(X), Y), path)
    document = read_archive(path.read_bytes())
    edit(document)
    with path.open("wb") as file:
        write_archive(document, file)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_pickled_array_is_never_unpickled(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": {"$array": "a.npy"}}))
        with archive.open("a.npy", "w") as member:
            np.save(member, np.array([print], dtype=object))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_missing_file_is_named(path):
    with pytest.raises(FileNotFoundError, match=r"model\.svm: there is no such file"):
        load(path)
