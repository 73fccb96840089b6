import datetime
import io
import zipfile

import openpyxl
import pytest
from odf import opendocument, table, text

from svmtune import SvmtuneWarning
from svmtune.data import limits

ROWS = [["x", "y"], [1.234, "a"], [2, "b"]]


def test_stored_values_are_read_as_stored_and_typed_ones_as_typed(read_text, workbook):
    day = datetime.date(1970, 2, 1)
    rows = [["x", "on", "ok", "y"], [1.234, day, True, 1], ["2,5", "1970-01-02", False, 2.0]]
    data = read_text(workbook(one=rows))
    assert data.X.tolist() == [[1.234, 31, 1], [2.5, 1, 0]]
    assert data.layout.spell(data.y) == ["1", "2"]


def test_the_only_sheet_with_a_table_or_with_the_target_is_chosen(read_text, workbook):
    assert read_text(workbook(cover=[["Survey"]], empty=[], rows=ROWS)).y.tolist() == ["a", "b"]
    book = workbook(key=[["code", "sense"], [5, "low"], [6, "high"]], rows=ROWS)
    assert read_text(book, target="y").y.tolist() == ["a", "b"]
    assert read_text(book, sheet="KEY").y.tolist() == ["low", "high"]
    with pytest.raises(ValueError, match=r"'key', 'rows' each hold a table.*`sheet`"):
        read_text(book)
    with pytest.raises(ValueError, match="the sheets are 'key', 'rows'"):
        read_text(book, sheet="third")


def test_a_fault_is_reported_with_the_sheets_own_row_number(read_text, workbook):
    rows = [[], [], *([None, *row] for row in [*ROWS, ["many", "a"]])]
    with pytest.raises(ValueError, match="sheet 'one', row 6, column 'x'"):
        read_text(workbook(one=rows))


def test_a_cell_merged_downwards_belongs_to_each_of_its_rows(read_text, workbook):
    def fill(sheet):
        sheet.write_column("B2", ["x", 5, 6, 7])
        sheet.write_column("C2", ["y", None, None, "b"])
        sheet.merge_range("C3:C4", "a")

    assert read_text(workbook(one=fill)).y.tolist() == ["a", "a", "b"]


def test_a_far_off_cell_is_refused_before_the_sheet_is_loaded(read_text, workbook):
    def fill(sheet):
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 2)

    with pytest.raises(ValueError, match="reaches column XFD and row 1,048,576"):
        read_text(workbook(one=fill))


def test_a_workbook_that_unpacks_too_far_is_refused(read_text, workbook, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_EXPANSION", 1)
    with pytest.raises(ValueError, match="the archive unpacks to more than"):
        read_text(workbook(one=ROWS))


def test_a_damaged_workbook_or_another_archive_is_refused(read_text, workbook):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as package:
        package.writestr("data.csv", "x,y\n1,a\n")
        package.writestr("more.csv", "x,y\n1,a\n")
    for content, problem in [
        (workbook(one=ROWS)[:-100], "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(1000), "damaged"),
        (archive.getvalue(), "archive of 'data.csv', 'more.csv'; unpack it"),
        (workbook(one=[]), "empty"),
    ]:
        with pytest.raises(ValueError, match=problem):
            read_text(content)


def saved_by_openpyxl(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_times_and_durations_are_seconds(read_text):
    rows = [(datetime.time(h, 30), datetime.timedelta(hours=20 * h), "ab"[h - 1]) for h in (1, 2)]
    data = read_text(saved_by_openpyxl(["at", "took", "y"], *rows))
    assert data.X.tolist() == [[5400, 72000], [9000, 144000]]
    assert read_text("at,took\n1:30,20:00:00\n", like=data).X.tolist() == [[5400, 72000]]


def test_a_formula_without_a_stored_value_gives_a_warning(read_text):
    with pytest.warns(SvmtuneWarning, match="no value is stored for 2 formulas"):
        read_text(saved_by_openpyxl(["x", "twice", "y"], [1, "=2*A2", "a"], [5, "=2*A3", "b"]))


def test_a_newer_spreadsheet_error_is_a_missing_value(read_text):
    content = saved_by_openpyxl(["x", "y"], [1, "a"], ["#NUM!", "b"], [5, "b"])
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(new := io.BytesIO(), "w") as book,
    ):
        for name in old.namelist():
            book.writestr(name, old.read(name).replace(b"#NUM!", b"#SPILL!"))
    assert read_text(new.getvalue()).X.tolist() == [[1], [3], [5]]


def saved_as_ods(*rows):
    """A cell is its text, or the attributes of a cell with a value, or None if it is covered."""
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="one")
    for cells in rows:
        sheet.addElement(row := table.TableRow(numberrowsrepeated=1 if cells else 2))
        for given in cells or [{"numbercolumnsrepeated": 3}]:
            if given is None:
                row.addElement(table.CoveredTableCell())
            elif isinstance(given, dict):
                row.addElement(table.TableCell(**given))
            else:
                row.addElement(cell := table.TableCell(valuetype="string"))
                cell.addElement(text.P(text=given))
    book.spreadsheet.addElement(sheet)
    book.write(content := io.BytesIO())
    return content.getvalue()


def test_an_ods_cell_merged_downwards_belongs_to_each_of_its_rows(read_text):
    margin = {"numbercolumnsrepeated": 2}
    merged = {"valuetype": "string", "stringvalue": "a", "numberrowsspanned": 2}
    rows = [["x", "y"], ["5", merged], ["6", None], ["7", "b"]]
    data = read_text(saved_as_ods([], *([margin, *row] for row in rows)))
    assert (data.X.ravel().tolist(), data.y.tolist()) == ([5, 6, 7], ["a", "a", "b"])


def test_an_ods_duration_may_pass_a_day(read_text):
    hours = {"PT01H30M00S": 1.5, "PT40H00M00S": 40, "P1DT2H": 26, "-PT01H00M00S": -1}
    rows = [[{"valuetype": "time", "timevalue": iso}, "ab"[k % 2]] for k, iso in enumerate(hours)]
    data = read_text(saved_as_ods(["took", "y"], *rows))
    assert (data.X.ravel() / 3600).tolist() == list(hours.values())


@pytest.mark.parametrize("is_array", [False, True])
def test_the_zero_that_stands_in_for_a_formulas_value_is_no_number(read_text, workbook, is_array):
    def fill(sheet):
        for number, row in enumerate([["x", "y"], [0, "a"], [8, "b"], [None, "a"], [None, "b"]]):
            sheet.write_row(number + 1, 1, row)
        if is_array:
            sheet.write_array_formula("B5:B6", "{=2*B3:B4}")
        else:
            sheet.write_column("B5", ["=2*B3", "=2*B4"])

    with pytest.warns(SvmtuneWarning, match="no value is stored.*open the workbook.*save it"):
        assert read_text(workbook(cover=[], one=fill)).X.tolist() == [[0], [8], [4], [4]]


def test_formulas_with_values_or_on_another_sheet_draw_no_warning(read_text, workbook):
    def fill(sheet):
        sheet.write_column("B1", ["y", "a", "b"])
        sheet.write("A1", "x")
        sheet.write_formula("A2", "=1-1", None, 0)
        sheet.write_formula("A3", "=1+1", None, 2)

    assert read_text(workbook(sums=[["=1+2"]], one=fill)).X.tolist() == [[0], [2]]


def test_a_target_of_uncomputed_formulas_is_refused_with_the_cause(read_text, workbook):
    content = workbook(one=[["x", "y"], [1, "=A2>2"], [5, "=A3>2"]])
    with (
        pytest.warns(SvmtuneWarning, match="no value is stored for 2 formulas"),
        pytest.raises(ValueError, match="'y' has no labels"),
    ):
        read_text(content)
