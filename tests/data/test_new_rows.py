import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

from svmtune import SVC, SvmtuneWarning, read_data
from svmtune.data.layout import layout_from_json

TRAINING = """id,Body mass,town,smokes,y
7,50,Oslo,no,ill
8,60,Rome,yes,well
9,90,Bern,no,ill
"""
ROME = [70, 0, 0, 1, 1]


@pytest.fixture
def train(read_text):
    return read_text(TRAINING)


@pytest.mark.parametrize(
    "content",
    [
        "Body mass,town,smokes\n70,Rome,yes\n",
        "SMOKES;extra;Town;body_mass\nYes;?;rome;70,0\n",
        "New patients\nid,Body mass,town,smokes,y\n1,70,Rome,yes,\n",
    ],
)
def test_columns_are_matched_by_name_and_the_target_may_be_absent(read_text, train, content):
    data = read_text(content, like=SimpleNamespace(layout_=train.layout))
    assert (data.X.tolist(), data.y, data.layout) == ([ROME], None, train.layout)


@pytest.mark.parametrize("row", ["1,70,Rome,yes,ill", "1,70,Rome,yes", "70,Rome,yes"])
def test_without_a_header_columns_go_by_position(read_text, train, row):
    with pytest.warns(SvmtuneWarning, match="no header"):
        assert read_text(row, like=train).X.tolist() == [ROME]


def test_a_leading_target_may_be_absent_from_a_file_without_a_header(read_text):
    train = read_text("a,5,2\nb,3,4\n", target="1")
    assert read_text("7,8\n", like=train).X.tolist() == [[7, 8]]


def test_a_single_column_is_a_table_to_a_model_of_one(read_text):
    train = read_text("x,y\n5,a\n3,b\n")
    assert read_text("x\n7\n8\n", like=train).X.tolist() == [[7], [8]]


def test_a_missing_column_is_named(read_text, train):
    with pytest.raises(ValueError, match=r"lacks the column 'town'.*nearest name .* 'towns'"):
        read_text("Body mass,towns,smokes\n70,Rome,yes\n", like=train)


def test_every_row_is_kept_and_those_with_labels_can_be_picked(read_text, train):
    content = "Body mass,town,smokes,y\n70,Rome,yes,ILL\nNA,NA,NA,NA\n80,Bern,no,well\n"
    data = read_text(content, like=train)
    assert data.X.tolist() == [ROME, [60, 0, 0, 0, 0.5], [80, 1, 0, 0, 0]]
    assert (data.y.tolist(), data.has_label.tolist()) == (["ill", None, "well"], [1, 0, 1])
    scored = data.labelled()
    assert (scored.X[:, 0].tolist(), scored.y.dtype.kind, scored.n_skipped) == ([70, 80], "U", 1)


def test_an_unseen_category_counts_for_none_with_one_warning(read_text, train):
    with pytest.warns(SvmtuneWarning, match="line 2, column 'town': 'Riga' .*'Graz'") as caught:
        data = read_text("Body mass,town,smokes\n70,Riga,no\n70,Graz,no\n", like=train)
    assert data.X.tolist() == 2 * [[70, 0, 0, 0, 0]]
    assert [warning.filename.endswith("conftest.py") for warning in caught] == [True]


def test_an_unseen_label_is_kept_with_a_warning(read_text, train):
    with pytest.warns(SvmtuneWarning, match="'cured' is not among the training labels"):
        assert read_text(TRAINING.replace("well", "cured"), like=train).y[1] == "cured"


def test_a_short_file_is_read_by_the_habits_of_the_training_file(read_text):
    train = read_text("x;on;z;y\n1,5;13/01/1970;4;a\n2;14/01/1970;low;b\n", numeric="z")
    data = read_text("x;on;z\n1,234;01/02/1970;low\n7;02/02/1970;5\n", like=train)
    assert data.X.tolist() == [[1.234, 31, 4], [7, 32, 5]]
    with pytest.raises(ValueError, match="`decimal`"):
        read_text("x\ton\tz\n1,234\t01/02/1970\t4\n", like=train)


@pytest.mark.parametrize(("old", "new"), [("5 kg", "5 lb"), ("5%", "5"), ("5", "5%")])
def test_a_change_of_unit_is_refused(read_column, old, new):
    with pytest.raises(ValueError, match="not in the column's unit"):
        read_column([new], like=read_column([old, old]))


def test_a_frame_gives_what_its_file_gives(train):
    frame = pd.read_csv(io.StringIO(TRAINING))
    assert read_data(frame).layout.columns == train.layout.columns
    frame.loc[3] = None
    rows = read_data(frame[frame.columns[::-1]], like=train)
    assert rows.X.tolist() == [*train.X.tolist(), [60, 0, 0, 0, 0.5]]


def test_an_array_is_not_taken_for_a_frame():
    with pytest.raises(TypeError, match="not ndarray"):
        read_data(np.eye(2))


def test_a_model_fitted_on_a_frame_finds_its_columns_by_name(read_text):
    model = DummyClassifier().fit(pd.DataFrame({"a": [1, 2], "b": [True, False]}), [True, False])
    data = read_text("B,y,a\nTRUE,false,5\n", target="y", like=model)
    assert (data.X.tolist(), data.y.tolist()) == ([[5, 1]], [False])
    assert data.layout.spell(model.classes_) == ["False", "True"]


def test_a_model_of_plain_numbers_fills_a_gap_in_a_file_as_it_does_in_an_array(read_text):
    model = SVC().fit([[1, 1], [2, 0], [6, 1], [9, 0]], [0, 0, 1, 1])
    rows = read_text("a,b\n1,1\n,0\n", like=model)
    with pytest.warns(SvmtuneWarning, match="1 NaN, the first in column 0"):
        assert (
            model.decision_function(rows).tolist()
            == model.decision_function([[1, 1], [4, 0]]).tolist()
        )


@pytest.mark.parametrize(
    ("content", "y"),
    [("5,6\n7,8\n", None), ("p,q,y\n5,6,1\n7,8,0\n", [1, 0]), ("id,p,q\n1,5,6\n2,7,8\n", None)],
)
@pytest.mark.parametrize("kind", [DummyClassifier, DummyRegressor])
def test_a_model_fitted_on_an_array_takes_columns_by_position(read_text, kind, content, y):
    data = read_text(content, like=kind().fit(np.eye(2), [0, 1]))
    assert data.X.tolist() == [[5, 6], [7, 8]]
    assert (None if data.y is None else data.y.tolist()) == y


def test_a_spare_last_column_is_the_target_only_if_it_holds_the_classes(read_text):
    train = read_text("+1 1:1 2:1\n-1 1:2\n")
    data = read_text("5,6,1\n7,8,-1\n", like=train)
    assert data.layout.spell(data.y) == ["+1", "-1"]
    with pytest.raises(ValueError, match="3 columns for a model of 2 features"):
        read_text("1,5,6\n-1,7,8\n", like=train)


def test_a_libsvm_file_is_refused_by_a_model_of_a_table(read_text, train):
    with pytest.raises(ValueError, match="the training data was a table"):
        read_text("1 1:70\n", like=train)


STORED = {
    "format": "table",
    "has_header": True,
    "separator": ";",
    "decimal": ",",
    "columns": [
        {"role": "unused", "name": "id"},
        {"role": "number", "name": "mass", "fill": 2.0, "flags_missing": False, "unit": "kg"}
        | {"words_are_missing": False},
        {"role": "date", "name": "on", "fill": 13.0, "flags_missing": False, "order": "day-first"},
        {"role": "category", "name": "town", "categories": ["Oslo"], "flags_missing": True},
        {"role": "target", "name": "y", "kind": "whole", "labels": [-1, 1], "unit": ""}
        | {"spellings": ["-1", "+1"], "words_are_missing": False},
    ],
}


def test_the_stored_form_of_a_layout_is_fixed(read_text):
    data = read_text("id;mass;on;town;y\n1;1,5 kg;13/1/1970;Oslo;+1\n2;2,5 kg;15/1/1970;;-1\n")
    assert json.loads(json.dumps(data.layout.to_json())) == STORED
    assert layout_from_json(STORED) == data.layout
    assert data.layout.n_features == len(data.feature_names) == data.X.shape[1] == 4


@pytest.mark.parametrize("junk", [[[]], {"a": 1}, float("nan"), 7])
def test_a_layout_with_any_field_damaged_is_refused(junk):
    damaged = [STORED | {key: junk} for key in STORED]
    for place, column in enumerate(STORED["columns"]):
        for key in (*column, "from_the_future"):
            columns = STORED["columns"].copy()
            columns[place] = column | {key: junk}
            damaged.append(STORED | {"columns": columns})
    for stored in damaged:
        with pytest.raises(ValueError, match="layout"):
            layout_from_json(stored)


def test_a_row_of_empty_cells_gets_its_answer_unless_it_only_pads_the_end(read_text, train):
    content = "Body mass,town,smokes\n70,Rome,yes\n,,\n\n70,Rome,yes\n,,\n"
    assert read_text(content, like=train).X.tolist() == [ROME, [60, 0, 0, 0, 0.5], ROME]


@pytest.mark.parametrize("content", ['a\n1\n""\n7\n', ",a\n0,1\n1,\n2,7\n"])
def test_a_lone_feature_keeps_its_empty_row(read_text, content):
    train = read_text("a,y\n1,u\n3,v\n7,u\n")
    assert read_text(content, like=train).X.tolist() == [[1], [3], [7]]


TRUTHS = [("no", "yes"), ("False", "True"), ("N", "Y"), ("0", "1")]


@pytest.mark.parametrize("trained", [*TRUTHS, ("f", "t")])
@pytest.mark.parametrize("later", [*TRUTHS, ("0.0", "1.0")])
def test_yes_and_no_may_be_spelled_another_way(read_column, trained, later):
    assert read_column(later, like=read_column(trained)).X.tolist() == [[0], [1]]


def test_letters_among_other_categories_are_no_truth_values(read_column):
    with pytest.warns(SvmtuneWarning, match="'yes' is not a category"):
        assert read_column(["yes"], like=read_column("nxy")).X.tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(("trained", "later"), [("-07:00", ""), ("", "-07:00")])
def test_a_time_zone_may_not_come_or_go(read_column, trained, later):
    train = read_column([f"1970-01-02 05:00{trained}"] * 2)
    with pytest.raises(ValueError, match=r"time zone.*-07:00"):
        read_column([f"1970-01-02 05:00{later}"], like=train)


@pytest.mark.parametrize(
    ("trained", "later"), [("05:00-07:00", "13:00+01:00"), ("12:00", "12:00Z"), ("12:00Z", "12:00")]
)
def test_one_moment_is_one_number_in_any_zone(read_column, trained, later):
    train = read_column([f"1970-01-02 {trained}"] * 2)
    assert read_column([f"1970-01-02 {later}"], like=train).X[0, 0] == train.X[0, 0] == 1.5
