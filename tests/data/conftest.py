import io

import pytest
import xlsxwriter

from svmtune import read_data


@pytest.fixture(scope="session")
def read_text(tmp_path_factory):
    """`read_data` on a file named `data` that holds the given text or bytes."""
    path = tmp_path_factory.mktemp("reader") / "data"

    def write_and_read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, **options)

    return write_and_read


@pytest.fixture(scope="session")
def workbook():
    """The bytes of an .xlsx file with a sheet for each keyword: rows, or a function to fill it."""

    def build(**sheets):
        content = io.BytesIO()
        options = {"in_memory": True, "default_date_format": "dd/mm/yyyy"}
        with xlsxwriter.Workbook(content, options) as book:
            for title, rows in sheets.items():
                sheet = book.add_worksheet(title)
                if callable(rows):
                    rows(sheet)
                    continue
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return content.getvalue()

    return build


@pytest.fixture(scope="session")
def read_column(read_text):
    """`read_data` on a column `x` of these cells, beside a target `y`."""

    def read(cells, separator=";", **options):
        rows = [("x", "y"), *((cell, "ab"[row % 2]) for row, cell in enumerate(cells))]
        return read_text("".join(f'"{x}"{separator}{y}\n' for x, y in rows), **options)

    return read
