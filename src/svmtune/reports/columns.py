"""What became of a table's columns, under the keys of `--json`."""

from collections.abc import Sequence

from svmtune.files.layout import Layout, TableLayout
from svmtune.reports.facts import Facts
from svmtune.tables.remarks import Note
from svmtune.tables.treatments import Category, Feature, Target, Treatment


def column_facts(layout: Layout | None, notes: Sequence[Note] = ()) -> Facts:
    """The reader's `notes` say more than the layout, but a model file does not keep them."""
    if not isinstance(layout, TableLayout):
        return {"target": None, "columns": None}
    noted = {note.column: note for note in notes}
    return {
        "target": layout.target and layout.target.name,
        "columns": [_column(column, noted.get(column.name)) for column in layout.columns],
    }


def _column(column: Treatment, note: Note | None) -> Facts:
    role, plainly = "left out", "left out"
    if isinstance(column, Feature):
        role, plainly = column.role, column.description[0]
    elif isinstance(column, Target):
        role, plainly = "target", "the target"
    treatment = note.text if note else plainly
    return {
        "name": column.name,
        "role": note.role if note else role,
        "categories": list(column.categories) if isinstance(column, Category) else None,
        "treatment": treatment,
        "missing": treatment.removeprefix(plainly).removeprefix("; ") or None
        if isinstance(column, Feature)
        else None,
    }
