import io

import numpy as np
import pytest

from svmtune import SvmtuneWarning
from svmtune.data import limits

CLEAN = "age,weight,class\n31,70.5,ill\n45,82,well\n28,64.25,ill\n"
X, Y = [[31, 70.5], [45, 82], [28, 64.25]], ["ill", "well", "ill"]
HEADER, BODY = CLEAN.split("\n", 1)


def values(data):
    return data.X.tolist(), data.y.tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        f"{HEADER}\n" + BODY.replace("\n", ",\n"),
        f"sep=,\n{CLEAN}",
        f"Patients, spring 2024\n\n{CLEAN}",
        f"Patients,,\nRows:,3,\n,,\n{CLEAN}",
        f",Measures,\n{CLEAN}",
        f"# made by a, b, c and d\n{CLEAN}# the end\n",
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("45", f"{HEADER}\n45"),
        CLEAN.replace("45", ",,\n \n45"),
        BODY,
    ],
)
def test_what_surrounds_the_data_is_passed_over(read_text, content):
    assert values(read_text(content)) == (X, Y)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (f"{CLEAN}Source: the clinic\n", "line 5: .*footnote"),
        (f"Patients in spring\n{BODY}", "line 1: .*title"),
    ],
)
def test_a_row_that_may_have_been_data_is_skipped_with_a_warning(read_text, content, warning):
    with pytest.warns(SvmtuneWarning, match=warning):
        assert values(read_text(content)) == (X, Y)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"{HEADER}\nyears,kg,\n{BODY}", "skipped line 2, a row of units"),
        (f"{HEADER}\n-,-,\n{BODY}", "skipped line 2, a row of units"),
        (f"{CLEAN}Total,216.75,\n", "skipped line 5, a total or average of the rows above"),
    ],
)
def test_units_and_totals_are_skipped_with_a_note(read_text, content, note):
    data = read_text(content)
    assert (values(data), str(data.notes[0])) == ((X, Y), note)


def test_a_row_called_average_is_data_unless_its_numbers_bear_it_out(read_text):
    data = read_text("grade,x,y\ngood,1,a\npoor,3,b\naverage,7,a\n")
    assert data.X[:, -1].tolist() == [1, 3, 7]


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("31;70,5;1\n32;71,5;0\n", [31, 70.5]),
        ("12:30,4,a\n13:00,5,b\n", [0, 4]),
        ("x\tat\ty\n4\t12:30\ta\n5\t13:00\tb\n", [4, 0]),
        ("1970-01-03 12:00:00,4,a\n1970-01-04 12:00:00,5,b\n", [2.5, 4]),
        ("1 0.5 0.25\n0 0.1 0.2\n", [1, 0.5]),
        ("0,1,2,label\n5,6,7,a\n8,9,3,b\n", [5, 6, 7]),
    ],
)
def test_a_table_that_resembles_something_else_is_read_as_it_is(read_text, content, first_row):
    assert read_text(content).X[0].tolist() == first_row


def test_a_table_of_words_has_a_header_unless_its_first_row_recurs(read_text):
    body = "red,big,yes\nblue,small,no\nred,small,yes\nblue,big,no\n"
    assert len(read_text(body).y) == 4
    assert read_text(f"colour,size,ripe\n{body}").feature_names == ("colour=red", "size=small")


def test_a_first_row_that_may_be_names_or_data_needs_an_answer(read_text):
    content = "2019,2020,trend\n" + 10 * "5,6,up\n7,4,down\n"
    with pytest.raises(ValueError, match=r"line 1: .*`header`"):
        read_text(content)
    assert len(read_text(content, header=False).y) == 21
    assert read_text(content, header=True).feature_names == ("2019", "2020")
    assert read_text(content, target="trend").feature_names == ("2019", "2020")


def test_skip_passes_over_lines_and_keeps_their_numbers(read_text):
    assert values(read_text(f"1,2,3\n{CLEAN}", skip=1)) == (X, Y)
    with pytest.raises(ValueError, match="line 6, column 'age'"):
        read_text(f"1,2,3\n{CLEAN}old,1,ill\n", skip=1)


def test_a_quoted_line_break_stays_in_its_cell_and_counts_as_a_line(read_text):
    content = 'note,x,y\n"one,\ntwo",1,a\nthree,2,b\n'
    assert read_text(content).layout.features[0].categories == ("one, two", "three")
    with pytest.raises(ValueError, match="line 5, column 'x'"):
        read_text(f"{content}three,oops,b\n")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("50,70,5,ill", "4 fields, but line 1 has 3; put quotes"),
        ("50,ill", "2 fields, but line 1 has 3"),
        ('50,70,"ill\n51,71,well', "a quotation mark is not closed"),
        ('50,70,"ill\n51,71,"well', "a quotation mark is not closed"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(read_text, row, problem):
    with pytest.raises(ValueError, match=f"data, line 5: {problem}"):
        read_text(f"{CLEAN}{row}\n")


def test_rows_with_names_and_a_header_without_one_do_not_shift(read_text):
    data = read_text('"x" "y"\n"1" 5.5 "a"\n"2" 7 "b"\n')
    assert "one name short" in data.notes[0].text
    assert (data.feature_names, data.X.tolist()) == (("x",), [[5.5], [7]])


def test_columns_with_one_name_or_none_are_told_apart(read_text):
    assert read_text("x,,x,y\n1,5,3,a\n4,2,6,b\n").feature_names == ("x", "column 2", "x (2)")


@pytest.mark.parametrize(("content", "problem"), [(HEADER, "no rows"), (",,\n,,\n", "empty")])
def test_a_table_without_rows_is_refused(read_text, content, problem):
    with pytest.raises(ValueError, match=problem):
        read_text(content)


def test_western_text_is_read_with_a_warning_that_names_its_encoding(read_text):
    with pytest.warns(SvmtuneWarning, match="taken for cp1252"):
        data = read_text("größe;prix;y\n1;2 €;été\n3;4 €;mañana\n".encode("cp1252"))
    assert (data.feature_names[0], data.y.tolist()) == ("größe", ["été", "mañana"])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["возраст", "диагноз", "здоровый", "больной"]),
        ("cp1253", ["ηλικία", "διάγνωση", "υγιής", "ασθενής"]),
    ],
)
def test_another_code_page_is_guessed_with_a_warning(read_text, encoding, words):
    content = "{},{}\n31,{}\n45,{}\n".format(*words).encode(encoding)
    with pytest.warns(SvmtuneWarning, match="`encoding`"):
        assert read_text(content).y.tolist() == words[2:]
    assert read_text(content, encoding=encoding).y.tolist() == words[2:]


@pytest.mark.parametrize("word", ["猫", "µ°±", "ÅÄÖ"])
def test_valid_utf8_is_never_taken_for_a_code_page(read_text, word):
    content = "x,y\n" + f"1,{word}\n2,<script>$a$</script>\n" * 9
    assert word in read_text(content.encode()).y


def test_a_stray_byte_in_utf8_is_never_passed_over(read_text):
    content = "x,y\n1,été\n2,été\n3,".encode() + b"caf\xe9\n"
    with pytest.raises(ValueError, match="save the file as UTF-8, or give its `encoding`"):
        read_text(content)
    with pytest.raises(ValueError, match="line 4: taken for utf-8"):
        read_text(content, encoding="utf-8")


@pytest.mark.parametrize(("limit", "most"), [("MAX_COLUMNS", 3), ("MAX_CELLS", 12)])
def test_the_size_limits_are_exact(read_text, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    assert values(read_text(CLEAN)) == (X, Y)
    monkeypatch.setattr(limits, limit, most - 1)
    with pytest.raises(ValueError, match=f"limit of {most - 1} c"):
        read_text(CLEAN)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"target": "clas"}, "nearest name in the table is 'class'"),
        ({"drop": ["town"]}, "`drop` names 'town', but the table's columns are 'age'"),
        ({"target": "age", "drop": "age"}, "both `target` and `drop`"),
        ({"drop": ["age", "weight"]}, "no column is left"),
        ({"header": 0}, "True or False"),
        ({"decimal": ";"}, "`decimal` must be"),
        ({"encoding": "klingon"}, "names no text encoding"),
        ({"sheet": "one"}, "not a workbook"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(read_text, options, problem):
    with pytest.raises(ValueError, match=problem):
        read_text(CLEAN, **options)


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize(
    ("top", "index"), [(",0,1,2", True), (",400,410,420", True), ("400,410,420", False)]
)
def test_names_that_are_numbers_are_a_header(read_text, top, index, header):
    rows = ["0.5,1.2,0", "0.7,0.3,1", "0.1,1.9,0", "0.9,0.2,1"]
    body = [f"{number}," * index + row for number, row in enumerate(rows)]
    data = read_text("\n".join([top, *body]), header=header)
    assert (data.X[0].tolist(), data.y.tolist()) == ([0.5, 1.2], [0, 1, 0, 1])


def test_a_spectrums_axis_is_a_header_whatever_the_intensities(read_text):
    rows = np.random.default_rng(0).integers(300, 900, (6, 12))
    lines = [",".join(map(str, [*row, "ab"[row[0] % 2]])) for row in rows]
    data = read_text("\n".join([",".join(map(str, [*range(400, 520, 10), "kind"])), *lines]))
    assert data.X.tolist() == rows.tolist()


def test_a_first_row_that_happens_to_rise_is_data(read_text):
    assert len(read_text("1,2,3,a\n5,1,7,b\n4,9,2,a\n").y) == 3


def test_spaces_and_tabs_may_both_part_the_fields(read_text):
    data = read_text("1  8  30.5\tyes\n2  6  21\tno\n1  4  18.5\tno\n2  8  9\tyes\n")
    assert data.X.tolist() == [[1, 8, 30.5], [2, 6, 21], [1, 4, 18.5], [2, 8, 9]]
    assert read_text("1 234\tyes\n2 500\tno\n").X.tolist() == [[1234], [2500]]


@pytest.mark.parametrize("separator", " ,\t")
def test_the_header_of_savetxt_gives_the_names(read_text, separator):
    rows = [[0.5, 1.2, 0], [0.7, 0.3, 1]]
    np.savetxt(text := io.StringIO(), rows, delimiter=separator, header=separator.join("aby"))
    data = read_text(text.getvalue())
    assert (data.feature_names, data.y.tolist()) == (("a", "b"), [0, 1])


@pytest.mark.parametrize("header", ["0,1,label", "1,2,3"])
def test_a_short_count_above_fractions_is_the_header(read_text, header):
    with pytest.warns(SvmtuneWarning, match="line 1: taken for names.*`header`"):
        data = read_text(header + "\n" + 5 * "0.5,7.5,0\n1.5,0.25,1\n")
    assert data.y.tolist() == [0, 1] * 5


def test_a_count_that_could_be_data_draws_a_warning(read_text):
    content = "0,1,2\n3,0,1\n2,2,2\n1,4,0\n"
    with pytest.warns(SvmtuneWarning, match="line 1: taken for names.*`header`"):
        assert read_text(content).y.tolist() == [1, 2, 0]
    assert read_text(content, header=False).y.tolist() == [2, 1, 2, 0]


@pytest.mark.parametrize(
    "content",
    [
        "# a b y\nnan 2 0\n3 5 1\n",
        "# a b y\n1 2 u\n3 5 v\n",
        "# a, b, y\n1 2 0\n3 5 1\n" + 3 * "4 4 1\n",
    ],
)
def test_savetxts_header_may_stand_above_gaps_and_words(read_text, content):
    assert read_text(content).feature_names == ("a", "b")


@pytest.mark.parametrize(
    "row",
    ["{:8.3f}\t{:8.3f} {:8.3f} {}", "{}\t{} {} {}", "{}\t{}\t{}   {}", "{} {}\t{}\t{}"],
)
def test_a_tab_and_then_spaces_part_the_fields(read_text, row):
    X = [[0.512, -1.204, 0.33], [1.5, 0.25, -7.125], [-3.5, 2.75, 0.5]]
    data = read_text("\n".join(row.format(*x, y) for x, y in zip(X, "yny", strict=True)))
    assert (data.X.tolist(), data.y.tolist()) == (X, list("yny"))


def test_spaces_in_a_date_do_not_part_the_fields_between_tabs(read_text):
    data = read_text("4\tFeb 13 1970\ta\n5\tFeb 14 1970\tb\n")
    assert data.X.tolist() == [[4, 43], [5, 44]]


@pytest.mark.parametrize("content", ["0,1\n0.5,1.0\n2.5,0.25\n", "0;1\n0,5;1,0\n2,5;0,25\n"])
def test_a_count_of_two_above_decimals_is_the_header(read_text, content):
    data = read_text(content)
    assert (data.feature_names, data.y.tolist()) == (("0",), [1, 0.25])
    assert read_text(content, like=data).X.tolist() == [[0.5], [2.5]]


def test_a_count_of_two_above_mostly_decimals_is_the_header_with_a_warning(read_text):
    with pytest.warns(SvmtuneWarning, match="line 1: taken for names"):
        assert len(read_text("0,1\n3,1\n" + 9 * "0.5,2.5\n").y) == 10
