from string import ascii_letters

import numpy as np
import pytest
from scipy.sparse import issparse

from svmtune import SvmtuneWarning
from svmtune.data import limits


def left_out(data):
    return {note.column: note.text for note in data.notes if note.role == "left out"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.234,25", "2.000"], [1.5, 1234.25, 2000]),
        (["1.5", "1,234.25", "2,000"], [1.5, 1234.25, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "1'000", "1,5e-3"], [1234.5, 1000, 0.0015]),
        (["12,34,567", "1"], [1234567, 1]),
        (["(12)", "3-", "\N{MINUS SIGN}4", "+5"], [-12, -3, -4, 5]),
        (["12.3%", "7 %", "0"], [0.123, 0.07, 0]),
        (["$1,200.50", "-$3", "($4)", "$5", "6"], [1200.5, -3, -4, 5, 6]),
        (["70 kg", "80.5kg"], [70, 80.5]),
        (["TRUE", "false", "True"], [1, 0, 1]),
        (["1", "2", "3", "4", "5", "1.230"], [1, 2, 3, 4, 5, 1230]),
        (["0.1", "1e-320", "9007199254740993"], [0.1, 1e-320, 2.0**53]),
    ],
)
def test_numbers_are_read_as_their_writers_meant(read_column, cells, expected):
    assert read_column(cells).X.ravel().tolist() == expected


@pytest.mark.parametrize(("cell", "mark"), [("1,234", ","), ("1.234", ".")])
def test_decimals_or_thousands_are_settled_by_the_table_or_the_user(
    read_column, read_text, cell, mark
):
    with pytest.raises(ValueError, match=r"line 3, column 'x': .*`decimal`"):
        read_column(["7", cell])
    assert read_column(["7", cell], decimal=mark).X[1, 0] == 1.234
    assert read_text(f"x;z;y\n{cell};0{mark}5;a\n7;1;b\n").X[0, 0] == 1.234
    assert read_column(["7", cell], separator=",").X[1, 0] == {",": 1234, ".": 1.234}[mark]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["1", "2", "about 3"], "is not a number, .*`numeric`"),
        (["1", "2", "inf"], "is not a number"),
        (["1", "2", "1e999"], "too large"),
        (["1.5", "2.5", "3,5"], "`decimal`"),
        (["1 kg", "2 kg", "3 lb"], r"unit \(kg\)"),
        (["1%", "2%", "3"], r"unit \(%\)"),
        (["2024-01-01", "2024-01-02", "soon"], "is not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "day-first dates"),
    ],
)
def test_a_stray_cell_is_refused_with_its_line_and_column(read_column, cells, problem):
    with pytest.raises(ValueError, match=f"line 4, column 'x': '{cells[2]}' .*{problem}"):
        read_column(cells)


def test_measurements_do_not_become_categories_because_most_rows_hold_one_word(read_column):
    data = read_column([*(30 * ["<1"]), *range(2, 23), 7])
    assert data.feature_names == ("x", "x=<1")
    assert data.X[[0, -1]].tolist() == [[11.5, 1], [7, 0]]


def test_the_user_settles_what_a_mixed_column_is(read_column):
    cells = ["1", "5", "many"]
    assert read_column(cells, numeric="x").X.ravel().tolist() == [1, 5, 3]
    assert read_column(cells, categorical="x").feature_names == ("x=1", "x=5", "x=many")


def test_a_word_that_recurs_among_a_few_numbers_is_a_grade(read_column):
    assert read_column(3 * ["1", "2", "3+"]).feature_names == ("x=1", "x=2", "x=3+")


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", "?", "-", ".", "#DIV/0!", "None"])
def test_a_missing_number_becomes_the_median(read_column, gap):
    assert read_column(["1", gap, "2", "9"]).X.ravel().tolist() == [1, 2, 2, 9]


def test_a_column_with_many_gaps_gets_a_flag(read_column):
    data = read_column(["1", "", "", "", "4"])
    assert data.feature_names == ("x", "x is missing")
    assert data.X.T.tolist() == [[1, 2.5, 2.5, 2.5, 4], [0, 1, 1, 1, 0]]


def test_categories_are_one_hot_whatever_their_case_or_spacing(read_column):
    data = read_column(["light blue", "Red", "None", "", "LIGHT  blue.", "light blue"])
    assert data.feature_names == ("x=light blue", "x=None", "x=Red", "x is missing")
    assert data.X.tolist() == np.eye(4)[[0, 2, 1, 3, 0, 0]].tolist()


def test_a_common_second_case_of_a_word_is_merged_with_a_warning_unless_verbatim(read_column):
    cells = 3 * ["POLISH", "Polish", "polish", "B"]
    with pytest.warns(SvmtuneWarning, match="'Polish' is read as 'POLISH'.*`verbatim`"):
        assert read_column(cells).X.shape == (12, 1)
    assert read_column(cells, verbatim="x").X.tolist() == 3 * np.eye(4)[[1, 2, 3, 0]].tolist()


def test_many_categories_in_many_rows_make_a_sparse_matrix(read_text):
    rows = np.arange(3000)
    data = read_text("x,town,y\n" + "".join(f"{n % 7},t{n % 400:03},{n % 2}\n" for n in rows))
    assert issparse(data.X)
    assert np.array_equal(data.X.toarray(), np.column_stack([rows % 7, np.eye(400)[rows % 400]]))


def test_past_the_category_limit_the_rarest_count_for_none(read_column, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 3)
    assert read_column("abc").X.shape == (3, 3)
    with pytest.warns(SvmtuneWarning, match=r"line 2, column 'x': 'a' is not a category"):
        assert read_column("abbccdd").feature_names == ("x=b", "x=c", "x=d")


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"],
        ["1Fam", "2fmCon", "Duplex"],
        ["1 Red", "2 Blue"],
        ["1. Yes", "2. No way", "3. Other"],
    ],
)
def test_digits_with_letters_attached_are_categories(read_column, cells):
    assert read_column(2 * cells).layout.features[0].categories == tuple(cells)


def test_ticket_numbers_of_which_some_have_letters_are_identifiers(read_text):
    rows = (f"{'A/5 ' * (n % 5 == 0)}{211 + 37 * n},{n % 7},{n % 2}\n" for n in range(40))
    assert list(left_out(read_text("ticket,x,y\n" + "".join(rows)))) == ["ticket"]


def test_single_quotes_around_every_value_are_no_part_of_it(read_text):
    data = read_text("'x','town','y'\n'1.5','Oslo','-1'\n'2',Rome','1'\n")
    assert (data.X[:, 0].tolist(), data.y.tolist()) == ([1.5, 2], [-1, 1])
    assert data.feature_names[0] == "x"


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        ("1970-02-13", 43),
        ("1970/2/13", 43),
        ("13/02/1970", 43),
        ("2/13/70 6:00 PM", 43.75),
        ("01.02.1970", 31),
        ("13 Feb 1970", 43),
        ("February 13, 1970", 43),
        ("1970-02-13T12:00:00+06:00", 43.25),
    ],
)
def test_a_date_is_its_days_since_1970(read_column, cell, days):
    assert read_column([cell, "1970-01-01"]).X.ravel().tolist() == [days, 0]


def test_day_or_month_first_is_settled_by_the_column_or_the_user(read_column):
    with pytest.raises(ValueError, match=r"line 2, column 'x': .*`dates`"):
        read_column(["01/02/1970"])
    assert read_column(["01/02/1970"], dates="month-first").X[0, 0] == 1
    assert read_column(["01/02/1970", "25/02/1970"]).X[0, 0] == 31


def test_columns_that_only_tell_rows_apart_are_left_out_with_a_note(read_text):
    content = "n,PatientID,name,site,blank,year,lipid,y\n" + "".join(
        f"{5 * n % 12 + 1},{900 + 7 * n},person {n},Oslo,,{2000 + n},{n * n},{n % 2}\n"
        for n in range(12)
    )
    with pytest.warns(SvmtuneWarning, match="'year' looks like a running number"):
        data = read_text(content)
    assert data.feature_names == ("year", "lipid")
    assert left_out(data) == {
        "n": "left out: row numbers",
        "PatientID": "left out: identifiers",
        "name": "left out: identifiers, or too little text",
        "site": "left out: every row has the same value",
        "blank": "left out: it is empty",
    }
    assert read_text(content, numeric="n", drop="year").feature_names == ("n", "lipid")


@pytest.mark.parametrize(
    "cells",
    [
        range(5001, 5013),
        range(900, 700, -10),
        [n for n in range(1, 30) if n % 7],
        [*range(40, 50), "", *range(51, 60)],
        [300 + 7 * n % 60 for n in range(60)],
        [n * n for n in range(60)],
    ],
    ids=["plain", "falling", "gaps", "empty cell", "shuffled", "uneven"],
)
def test_a_running_number_is_kept_with_a_warning(read_column, cells):
    with pytest.warns(SvmtuneWarning, match="'x' looks like a running number.*`drop`"):
        assert read_column(cells).feature_names == ("x",)
    assert read_column(cells, numeric="x").X[0, 0] == cells[0]


@pytest.mark.parametrize(
    "cells", [[20 + n // 2 for n in range(80)], [n + 0.5 for n in range(80)], range(50, 59)]
)
def test_a_sorted_quantity_is_no_running_number(read_column, cells):
    assert read_column(cells).X[:, 0].tolist() == list(cells)


def test_codes_may_share_their_letters(read_column):
    names = read_column(["1Story", "2Story", "1Story", "1.5Fin"] * 5).feature_names
    assert names == ("x=1.5Fin", "x=1Story", "x=2Story")


def test_an_identifier_that_repeats_is_kept_with_a_warning(read_text):
    with pytest.warns(SvmtuneWarning, match="'subject_id' is named like an identifier.*`groups`"):
        read_text("subject_id,y\n" + 3 * "4,a\n7,b\n")


def test_groups_and_weights_are_neither_features_nor_the_default_target(read_text):
    data = read_text("x,y,who,w\n1,a,Ann,2\n2,,Bo,\n3,b,ANN,0.5\n", groups="who", weights="w")
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [3]], ["a", "b"])
    assert (data.groups.tolist(), data.weights.tolist()) == (["Ann", "Ann"], [2, 0.5])


@pytest.mark.parametrize(("option", "cell"), [("groups", ""), ("weights", ""), ("weights", "-1")])
def test_every_row_needs_its_group_and_its_weight(read_text, option, cell):
    with pytest.raises(ValueError, match="line 3, column 'g'"):
        read_text(f"g,x,y\n1,1,a\n{cell},2,b\n", **{option: "g"})


@pytest.mark.parametrize(
    "codes", [["AA", "Aa", "aa"], ["AABB", "AaBb", "aabb"], ["A/A", "A/a"], sorted(ascii_letters)]
)
def test_case_tells_codes_apart(read_text, codes):
    content = "gene,y\n" + 4 * "".join(f"{code},{code}\n" for code in codes)
    data = read_text(content)
    assert data.layout.features[0].categories == tuple(codes)
    assert data.y.tolist() == 4 * codes
    assert "in 'y', case tells 'A" in " ".join(map(str, data.notes))
    assert read_text(f"gene\n{codes[1]}.\n", like=data).X.tolist() == data.X[1:2].tolist()


@pytest.mark.filterwarnings("ignore:.*is read as")
@pytest.mark.parametrize(
    "cells",
    [5 * ["M", "m", "F", "f"], 5 * ["No", "no", "Yes", "yes"], [*40 * ["NY", "CA"], "ny", "ca"]],
)
def test_case_that_is_careless_is_merged(read_column, cells):
    assert len(read_column(cells).layout.features[0].categories) == 2


@pytest.mark.parametrize("words", [["B", "G"], ["<0.5"], ["not done", "not done"]])
def test_words_among_many_numbers_are_categories_beside_them(read_column, words):
    data = read_column([*2 * list(range(1, 40)), *words])
    kinds = sorted(set(words))
    assert data.feature_names == ("x", *(f"x={word}" for word in kinds))
    assert str(data.notes[0]) == f"x: numbers; categories for {repr(kinds)[1:-1]}"
    with pytest.warns(SvmtuneWarning, match="'roof' is neither a number nor among"):
        rows = read_column([7, words[0].lower(), "roof"], like=data)
    assert rows.X[:, :2].tolist() == [[7, 0], [20, 1], [20, 0]]


def test_a_lone_slip_among_many_numbers_is_still_refused(read_column):
    with pytest.raises(ValueError, match="'1O5' is not a number"):
        read_column([*2 * list(range(1, 40)), "1O5"])


AGES = 3 * list(range(18, 91))


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AGES, 3 * [-999]),
        (AGES, 70 * [99]),
        (AGES, 3 * [-999, 999]),
        (10 * [1, 2, 3], 3 * [99]),
    ],
)
def test_codes_for_missing_values_are_gaps_and_the_note_names_them(read_column, values, codes):
    data = read_column(values + codes)
    assert data.X.tolist() == [[x, 0] for x in values] + len(codes) * [[np.median(values), 1]]
    assert f"{codes[-1]} means missing; {len(codes)} missing" in data.notes[0].text
    assert read_column(values + codes, numeric="x").X.ravel().tolist() == values + codes


@pytest.mark.parametrize(
    "values",
    [3 * list(range(100)), 3 * list(range(60, 99)) + 30 * [99], 9 * [19, 29, 99], 9 * [0, 60, 99]],
    ids=["in the range", "a cap", "prices", "levels"],
)
def test_a_true_99_is_a_number(read_column, values):
    assert read_column(values).X.ravel().tolist() == values


@pytest.mark.parametrize(("n_gaps", "is_flagged"), [(4, False), (6, True)])
def test_rare_gaps_are_flagged_if_several_rows_have_one(read_column, n_gaps, is_flagged):
    assert ("x is missing" in read_column(AGES + n_gaps * [""]).feature_names) == is_flagged
