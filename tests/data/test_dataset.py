from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from svmtune.data.limits import MAX_NUMERIC_SPELLINGS
from svmtune.data.reading import LibsvmLayout, read_data
from svmtune.runtime.messages import SvmtuneWarning


def labelled(labels):
    return "".join(f"{label} 1:1\n" for label in labels.split())


@pytest.mark.parametrize(
    ("labels", "expected", "kind"),
    [
        ("+1 1 1.0 1e0 -0 0", [1, 1, 1, 1, 0, 0], "i"),
        ("9007199254740993 9007199254740992", [2**53 + 1, 2**53], "i"),
        ("1 1.5 1.50", [1, 1.5, 1.5], "f"),
        ("1 1e30", [1, 1e30], "f"),
        ("spam ham Spam C# été", ["spam", "ham", "Spam", "C#", "été"], "U"),
        ("9007199254740993 0.5", ["9007199254740993", "0.5"], "U"),
        ("+1 1.00000000000000000001 1", ["+1", "1.00000000000000000001", "+1"], "U"),
    ],
)
def test_labels_take_the_narrowest_type_that_loses_nothing(read_text, labels, expected, kind):
    y = read_text(labelled(labels)).y
    assert (y.tolist(), y.dtype.kind) == (expected, kind)


def test_a_word_among_numbers_makes_text_labels_with_a_warning(read_text):
    with pytest.warns(SvmtuneWarning, match="line 3: 'NA' is a word among numbers"):
        assert read_text(labelled("+1 1 NA")).y.tolist() == ["+1", "+1", "NA"]


def test_a_text_label_may_have_an_empty_row(read_text):
    assert read_text("spam\nspam 1:1\nham 2:1\n").y.tolist() == ["spam", "spam", "ham"]


def test_a_file_without_labels_has_none(read_text):
    X, y = read_text("1:1 2:2\nqid:4 2:3\n1:0\n")
    assert y is None
    assert X.toarray().tolist() == [[1, 2], [0, 3], [0, 0]]


def test_the_layout_keeps_each_labels_first_spelling(read_text):
    assert read_text("+1 2:1\n-1.0 4:0\n1\n-1\n").layout == LibsvmLayout(1, 4, ("+1", "-1.0"))


def test_a_continuous_target_does_not_swell_the_layout(read_text):
    targets = np.arange(2 * MAX_NUMERIC_SPELLINGS) / 8
    data = read_text(labelled(" ".join(map(str, targets))))
    assert np.array_equal(data.y, targets)
    assert len(data.layout.spellings) == MAX_NUMERIC_SPELLINGS


def test_labels_alone_are_test_data_but_not_training_data(read_text):
    with pytest.raises(ValueError, match="no row has an index:value entry"):
        read_text("1\n-1\n")
    assert read_text("1\n-1\n", like=LibsvmLayout(1, 2)).X.toarray().tolist() == [[0, 0], [0, 0]]


def test_a_target_is_refused(read_text):
    with pytest.raises(ValueError, match=r"no named columns.*'outcome'"):
        read_text("1 1:1\n", target="outcome")


@pytest.mark.parametrize(
    "form",
    [
        lambda data: data,
        lambda data: data.layout,
        lambda data: SimpleNamespace(layout_=data.layout),
    ],
    ids=["dataset", "layout", "model"],
)
def test_columns_do_not_shift_when_the_test_file_lacks_index_zero(read_text, form):
    train = read_text("1 0:5 2:7\n")
    test = read_text("1 1:6\n", like=form(train))
    assert train.X.toarray().tolist() == [[5, 0, 7]]
    assert test.X.toarray().tolist() == [[0, 6, 0]]
    assert test.layout == train.layout


def test_features_outside_the_training_columns_are_dropped_with_one_warning(read_text):
    with pytest.warns(SvmtuneWarning, match="features 0, 3, 9, outside .* 1 to 2") as caught:
        X, _ = read_text("1 0:9 1:1 3:9\n1 9:9\n1 2:2 3:9\n", like=LibsvmLayout(1, 2))
    assert len(caught) == 1
    assert caught[0].filename.endswith("conftest.py")  # The caller of `read_data`.
    assert X.toarray().tolist() == [[1, 0], [0, 0], [0, 2]]
    assert X.nnz == 2


@pytest.mark.parametrize(("line", "row"), [("1 1:5", [5, 0, 0]), ("1 0:4 1:5", [4, 5, 0])])
def test_a_model_without_a_layout_gives_its_width(read_text, line, row):
    model = SimpleNamespace(n_features_in_=3, layout_=None)
    assert read_text(line, like=model).X.toarray().tolist() == [row]


def test_an_unfitted_model_or_a_path_cannot_be_like(read_text):
    with pytest.raises(ValueError, match="not fitted"):
        read_text("1 1:1", like=DummyClassifier())
    with pytest.raises(TypeError, match="not str"):
        read_text("1 1:1", like="train.txt")


@pytest.mark.parametrize(
    ("training", "test", "expected", "kind"),
    [
        (("+1", "-1"), "1.0 -1 3", [1, -1, 3], "i"),
        (("1", "2"), "1 2.5", [1, 2.5], "f"),
        (("1", "2.5"), "1 1", [1, 1], "f"),
        (("+1", "other"), "1.0 2", ["+1", "2"], "U"),
    ],
)
def test_test_labels_compare_equal_with_training_labels(read_text, training, test, expected, kind):
    y = read_text(labelled(test), like=LibsvmLayout(1, 1, training)).y
    assert (y.tolist(), y.dtype.kind) == (expected, kind)


@pytest.mark.parametrize("dtype", [str, object])
def test_a_model_fitted_on_text_gets_text_labels(read_text, dtype):
    model = DummyClassifier().fit([[0], [1]], np.array(["1", "-1"], dtype))
    assert read_text(labelled("+1 -1"), like=model).y.tolist() == ["1", "-1"]


def test_a_word_is_refused_where_the_training_labels_are_numbers(read_text):
    with pytest.raises(ValueError, match="line 2: 'spam' is not a number"):
        read_text(labelled("1 spam"), like=LibsvmLayout(1, 1, ("1", "2")))


def test_a_wider_real_test_file_keeps_its_first_columns(data_folder):
    train = read_data(data_folder / "binary/a1a.xz")
    with pytest.warns(SvmtuneWarning, match="features 120, 121, 122, 123,"):
        test = read_data(data_folder / "binary/a1a.t.xz", like=train)
    assert (read_data(data_folder / "binary/a1a.t.xz").X[:, :119] != test.X).nnz == 0
