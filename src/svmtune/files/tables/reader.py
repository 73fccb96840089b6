"""The steps from text, a workbook or a frame to a data set."""

from dataclasses import dataclass, field

from svmtune.files.content import Dataset
from svmtune.files.like import Training
from svmtune.files.source import Source
from svmtune.files.tables.body import table_of
from svmtune.files.tables.cells import name_key
from svmtune.files.tables.delimited import delimited_rows
from svmtune.files.tables.encodings import unicode_text
from svmtune.files.tables.frame import DataFrame, frame_table
from svmtune.files.tables.header import Expectation
from svmtune.files.tables.layout import TableLayout
from svmtune.files.tables.new_rows import dataset_like
from svmtune.files.tables.options import Options
from svmtune.files.tables.remarks import Remarks
from svmtune.files.tables.table import Table
from svmtune.files.tables.training import training_dataset
from svmtune.files.tables.workbook import workbook_rows
from svmtune.files.text import Text


@dataclass(frozen=True)
class TableReader:
    options: Options
    training: Training | None
    remarks: Remarks = field(default_factory=Remarks)

    def read_text(self, text: Text, source: Source) -> Dataset:
        self.options.refuse(["sheet"], f"{text.name}: not a workbook")
        content = unicode_text(text, source, self.remarks)
        origin, rows = delimited_rows(text.name, content, self.options.separator, self.options.skip)
        return self._dataset(table_of(rows, origin, self._expectation(), self.remarks))

    def read_workbook(self, source: Source) -> Dataset:
        self.options.refuse(["separator"], f"{source.name}: a workbook")
        expected = self._expectation()
        origin, rows = workbook_rows(source, self.options.sheet, expected.names, self.remarks)
        rows = [row for row in rows if row.line > self.options.skip]
        return self._dataset(table_of(rows, origin, expected, self.remarks))

    def read_frame(self, frame: DataFrame) -> Dataset:
        self.options.refuse(["sheet", "separator", "skip", "header"], "a DataFrame is not a file")
        return self._dataset(frame_table(frame, self.remarks))

    def _dataset(self, table: Table) -> Dataset:
        if self.training is None:
            return training_dataset(table, self.options, self.remarks)
        return dataset_like(table, self.training, self.options, self.remarks)

    def _expectation(self) -> Expectation:
        # A number in an option may be a position, and would match a row of data.
        names = [name for _, name in self.options.named_columns() if not name.isdecimal()]
        has_header = None
        if self.training is not None:
            names += self.training.names
            if isinstance(layout := self.training.layout, TableLayout):
                names += [feature.name for feature in layout.features]
                has_header = layout.has_header
        is_certain = self.options.header is not None
        has_header = self.options.header if is_certain else has_header
        return Expectation(set(map(name_key, names)), is_certain, has_header)
