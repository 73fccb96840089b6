import json

import numpy as np
import pytest

from svmtune.data.layout import LibsvmLayout, TableLayout, layout_from_json
from svmtune.data.treatments import Number

STORED = {"format": "libsvm", "first_index": 0, "n_features": 3, "spellings": ["+1", "-1.0"]}


def test_a_layout_survives_json():
    layout = LibsvmLayout(0, 3, ("+1", "-1.0"))
    assert json.loads(json.dumps(layout.to_json())) == STORED
    assert layout_from_json(STORED) == layout


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("format", "arff"),
        ("first_index", 2),
        ("first_index", True),
        ("n_features", 0),
        ("n_features", 3.0),
        ("n_features", 10**12),
        ("spellings", "+1"),
        ("spellings", [1]),
        ("spellings", [""]),
        ("spellings", ["two\nlines"]),
        ("spellings", ["1", "+1"]),
    ],
)
def test_a_damaged_field_is_refused_by_name(key, value):
    with pytest.raises(ValueError, match=f"not valid in its {key}"):
        layout_from_json(STORED | {key: value})


@pytest.mark.parametrize("stored", [None, [], {}, {"format": "libsvm", "first_index": 1}])
def test_an_incomplete_layout_is_refused(stored):
    with pytest.raises(ValueError, match=r"not valid in its (format|fields)"):
        layout_from_json(stored)


@pytest.mark.parametrize(
    ("spellings", "labels", "expected"),
    [
        (("+1", "-1.0"), np.array([-1, 1, 7]), ["-1.0", "+1", "7"]),
        (("+1", "-1.0"), np.array([1.0, 7.0, 0.1]), ["+1", "7", "0.1"]),
        (("2.50",), [2.5, 1e30], ["2.50", "1e+30"]),
        (("spam", "+1"), np.array(["+1", "ham"]), ["+1", "ham"]),
        ((), [3], ["3"]),
    ],
)
def test_labels_are_spelled_as_in_the_file_or_else_plainly(spellings, labels, expected):
    assert LibsvmLayout(1, 1, spellings).spell(labels) == expected


def test_a_feature_without_a_name_is_refused():
    with pytest.raises(ValueError, match="not valid in its names"):
        layout_from_json(TableLayout((Number(""),)).to_json())
