import math
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from svmtune import SVC, SVR, load, read_data, save

THREE_CLASSES = """\
svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 3
total_sv 3
rho 0.1 -0.1 0.2
label 5 1 3
nr_sv 1 1 1
SV
1 1 1:1
-1 1 2:1
-1 -1 1:-1 2:-1
"""
ONE_VECTOR = """\
svm_type epsilon_svr
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 1
rho 0.25
SV
2 1:1 3:2
"""
A_LINE = """\
svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 4
label {} {}
nr_sv 1 1
SV
0.5 1:5
-0.5 1:3
"""
CORNERS = np.array([[1, 0], [0, 1], [-1, -1]])


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(content):
        path = tmp_path / "model"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return write_and_load


def test_a_classifier_has_the_files_kernel_and_order_of_labels(load_text):
    model = load_text(THREE_CLASSES)
    assert isinstance(model, SVC)
    assert (model.kernel, model.gamma, model.n_features_in_) == ("rbf", 0.5, 2)
    assert model.predict(CORNERS).tolist() == model.classes_.tolist() == [5, 1, 3]


@pytest.mark.parametrize(("first", "second"), [(1, -1), (0, 1)])
def test_two_classes_are_sorted_and_a_zero_decision_goes_to_the_files_second(
    load_text, first, second
):
    model = load_text(A_LINE.format(first, second))
    assert model.classes_.tolist() == sorted([first, second])
    assert model.predict([[4.001], [4], [3.999]]).tolist() == [first, second, second]


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_features_that_no_support_vector_has_count_in_the_distance(load_text, form):
    model = load_text(ONE_VECTOR)
    assert isinstance(model, SVR)
    assert model.predict(form([[1, 0, 2]])) == pytest.approx(2 - 0.25)
    assert model.predict(form([[1, 1, 2, -1, 2]])) == pytest.approx(2 * math.exp(-3) - 0.25)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(form([[1, 0]]))


def test_a_linear_model_may_be_one_vector_of_weights(load_text):
    model = load_text(ONE_VECTOR.replace("rbf", "linear"))
    assert model.coef_.tolist() == [[2, 0, 4]]
    assert model.predict([[3, 9, 5]]) == pytest.approx(2 * (3 + 2 * 5) - 0.25)


def test_saving_and_pickling_keep_the_answers_for_wider_rows(load_text, tmp_path):
    model, wide = load_text(ONE_VECTOR), np.arange(10).reshape(2, 5) / 5
    save(model, tmp_path / "saved", layout=model.layout_)
    for copy in load(tmp_path / "saved"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(wide), model.predict(wide))


def test_a_new_fit_gives_an_ordinary_model(load_text, tmp_path):
    model = load_text(THREE_CLASSES)
    for refitted in clone(model).fit(CORNERS, [1, 2, 3]), model.fit(CORNERS, [1, 2, 3]):
        save(refitted, tmp_path / "saved")
        assert load(tmp_path / "saved").predict(CORNERS).tolist() == [1, 2, 3]
        with pytest.raises(ValueError, match="expecting 2 features"):
            refitted.predict([[1, 2, 3]])


def test_a_huge_index_costs_no_memory(load_text, tmp_path):
    (tmp_path / "data").write_text("0 1:1 99999999:2 100000000:2\n")
    load_text(ONE_VECTOR).predict([[1, 2, 3]])  # Compiling takes memory of its own.
    tracemalloc.start()
    model = load_text(ONE_VECTOR.replace("3:2", "99999999:2"))
    predictions = model.predict(read_data(tmp_path / "data", like=model).X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert predictions == pytest.approx(2 * math.exp(-2) - 0.25)
    assert peak < 10**7


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
)
def test_an_editors_changes_make_no_difference(load_text, resave):
    np.testing.assert_array_equal(
        load_text(resave(THREE_CLASSES)).decision_function(CORNERS),
        load_text(THREE_CLASSES).decision_function(CORNERS),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "svdd", "line 1: 'svm_type' is 'svdd'"),
        ("rbf", "precomputed", "line 2: 'kernel_type' is 'precomputed'"),
        ("rbf", "polynomial\ndegree 5000\ncoef0 0", "line 3: 'degree' has '5000'"),
        ("gamma 0.5\n", "", "no gamma line"),
        ("gamma 0.5", "gamma -1", "line 3: 'gamma' must not be negative"),
        ("gamma 0.5", "gamma 0,5", "line 3: 'gamma' has '0,5'"),
        ("gamma 0.5", "gamma 0.5\ngamma 1", "line 4: 'gamma' is repeated"),
        ("gamma 0.5", "gamma 0.5\ncolour red", "line 4: 'colour' is not a field"),
        ("nr_class 3", "nr_class 1", "needs 2 to 1,000 classes"),
        ("nr_class 3", "nr_class 2000000000", "needs 2 to 1,000 classes"),
        ("total_sv 3", "total_sv " + "9" * 5000, "line 5: 'total_sv' has '999"),
        ("0.1 -0.1 0.2", "0.1 -0.1", "line 6: 'rho' needs 3 values, and has 2"),
        ("0.1 -0.1 0.2", "0.1 nan 0.2", "line 6: 'rho' has 'nan'"),
        ("5 1 3", "5 1 5", "names a class twice"),
        ("5 1 3", "5 1.5 3", "line 7: 'label' has '1.5'"),
        ("nr_sv 1 1 1", "nr_sv 1 1 2", "adds up to 4, but total_sv is 3"),
        ("nr_sv 1 1 1", "nr_sv 3 1 -1", "line 8: 'nr_sv' has '-1'"),
        ("nr_sv", "probA 1 1 1\nnr_sv", "no probB line"),
        ("-1 1 2:1", "-1 2:1", "line 11: '2:1' is not a finite number"),
        ("-1 1 2:1", "-1", "line 11: the line is too short"),
        ("-1 1 2:1", "-1 1 1 2:1", "line 11: '1' is not an index:value entry"),
        ("-1 1 2:1", "-1 1 2:nan", "line 11: '2:nan'"),
        ("-1 1 2:1", "-1 1 2:1 2:3", "line 11: '2:3' repeats index 2"),
        ("-1 1 2:1", "-1 1 9999999999:1", "line 11: .* above the limit"),
        ("-1 1 2:1", "-1 1 2:1\n-1 1 2:1", "is 3, but the file holds 4"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_is_named_with_its_line(load_text, old, new, message):
    with pytest.raises(ValueError, match=message):
        load_text(THREE_CLASSES.replace(old, new))


def test_a_claim_of_billions_of_vectors_is_checked_against_the_file(load_text):
    with pytest.raises(ValueError, match="is 2,000,000,000, but the file holds 1;"):
        load_text(ONE_VECTOR.replace("total_sv 1", "total_sv 2000000000"))


def test_a_file_that_is_cut_off_anywhere_is_refused(load_text):
    for size in range(len(THREE_CLASSES)):
        with pytest.raises(ValueError, match="model"):
            load_text(THREE_CLASSES[:size])


@pytest.mark.filterwarnings("ignore:.*not UTF-8")
def test_a_changed_byte_gives_a_model_that_predicts_or_a_value_error(load_text):
    whole, rows = THREE_CLASSES.encode(), np.eye(99)
    rng, read, refused = np.random.default_rng(0), set(), set()
    for at in range(len(whole)):
        for byte in {whole[at], *rng.choice(list(b"\0\n\x0c\x1c #-9:e\xff"), 3).tolist(), ord("9")}:
            try:
                model = load_text(whole[:at] + bytes([byte]) + whole[at + 1 :])
            except ValueError:
                refused.add((at, byte))
                continue
            read.add((at, byte))
            assert set(model.predict(rows)) <= set(model.classes_)
            assert np.isfinite(model.decision_function(rows)).all()

    assert set(enumerate(whole)) <= read
    # Another digit in a value is another model. In a name or a count it is a fault.
    for value in b"gamma 0.5", b"rho 0.1", b"label 5", b"-1 1 2:1":
        assert (whole.index(value) + len(value) - 1, ord("9")) in read
    for fault in b"gamma", b"rbf", b"nr_class 3", b"total_sv 3", b"nr_sv 1":
        assert (whole.index(fault) + len(fault) - 1, ord("9")) in refused
