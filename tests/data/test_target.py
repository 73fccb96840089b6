import pytest


@pytest.fixture
def read_labels(read_text):
    def read(labels, **options):
        return read_text("x;y\n" + "".join(f"7;{label}\n" for label in labels), **options)

    return read


@pytest.mark.parametrize(
    ("labels", "expected", "kind", "spelled"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1], "i", ["+1", "-1", "+1"]),
        (["1,5", "2"], [1.5, 2], "f", ["1,5", "2"]),
        (["$5", "$1,000.00"], [5, 1000], "i", ["$5", "$1,000.00"]),
        (["9007199254740993", "1"], [2**53 + 1, 1], "i", ["9007199254740993", "1"]),
        (["yes", "Yes", "Yes", "None"], ["Yes", "Yes", "Yes", "None"], "U", None),
        (["+", "-"], ["+", "-"], "U", None),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"], "U", None),
    ],
)
def test_labels_are_typed_and_keep_their_spelling(read_labels, labels, expected, kind, spelled):
    data = read_labels(labels)
    assert (data.y.tolist(), data.y.dtype.kind) == (expected, kind)
    assert data.layout.spell(data.y) == (spelled or expected)


def test_rows_without_a_label_are_counted_and_teach_nothing(read_text):
    data = read_text("x,y\n1,a\n100,\n,b\n3,b\n200,NA\n")
    assert (data.X.ravel().tolist(), data.n_skipped) == ([1, 2, 3], 2)


def test_the_notes_say_which_target_was_used_and_why(read_text):
    def about_target(**options):
        notes = read_text("a,b,c\n1,2,3\n4,5,6\n", **options).notes
        return [str(note) for note in notes if note.role == "target"]

    assert about_target() == ["c: the target, being the last column; whole numbers"]
    assert about_target(target=" A") == about_target(target="1") == ["a: the target; whole numbers"]


def test_a_word_among_numeric_labels_needs_an_answer(read_labels):
    labels = ["1", "2", "later"]
    with pytest.raises(ValueError, match="line 4, column 'y': 'later'"):
        read_labels(labels)
    assert read_labels(labels, numeric="y").y.tolist() == [1, 2]
    assert read_labels(labels, categorical="y").y.tolist() == labels


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        (["", "NA"], "has no labels"),
        (["a", 201 * "b"], "limit of 200"),
        (["a", "b\x1b"], "control character"),
        (["0.5", "9007199254740993"], "cannot hold"),
    ],
)
def test_labels_that_cannot_be_kept_are_refused(read_labels, labels, problem):
    with pytest.raises(ValueError, match=problem):
        read_labels(labels)
