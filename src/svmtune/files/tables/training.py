"""A training table as a data set, with the layout that is learnt from it."""

from dataclasses import dataclass

from svmtune.files.content import Dataset
from svmtune.files.tables import kinds
from svmtune.files.tables.decimal_marks import DecimalMarks
from svmtune.files.tables.features import Encoded, feature_matrix
from svmtune.files.tables.identifiers import identifier_kind, is_free_text, is_named_as_id
from svmtune.files.tables.layout import TableLayout, Target, Treatment, Unused
from svmtune.files.tables.numbers import usual_unit
from svmtune.files.tables.options import Options
from svmtune.files.tables.remarks import Remarks, counted, listed, quoted
from svmtune.files.tables.roles import Roles, groups_in, named_in, roles_of
from svmtune.files.tables.table import Column, Table
from svmtune.files.tables.target import label_array, learn_target
from svmtune.files.tables.values import is_boolean, weights_in

SET_ASIDE = {"drop", "groups", "weights"}


def training_dataset(table: Table, options: Options, remarks: Remarks) -> Dataset:
    roles = roles_of(table, options)
    marks = DecimalMarks(table, options.decimal)
    target_column = named_in("target", table.columns, roles) or _last_column(table, roles)
    target, labels = learn_target(target_column, marks, remarks, roles[target_column.name])
    kept = [label is not None for label in labels]
    if not any(kept):
        raise ValueError(
            f"{table.origin.name}: the target {quoted(target.name)} has no labels; "
            "name another with `target`"
        )
    if not all(kept):
        remarks.note(f"skipped {counted(kept.count(False), 'row')} with no label")

    learner = _Learner(roles, marks, options.dates, remarks)
    treatments: list[Treatment] = []
    encoded: list[Encoded] = []
    groups = weights = None
    for whole in table.unpadded:
        column, own_wishes = whole.only(kept), roles[whole.name]
        treatments.append(Unused(column.name))
        if whole is target_column:
            treatments[-1] = target
            remarks.note(_about_target(target, options), column.name, "target")
        elif "groups" in own_wishes:
            groups = groups_in(column, verbatim="verbatim" in own_wishes)
            remarks.note(counted(len(set(groups)), "group"), column.name, "groups")
        elif "weights" in own_wishes:
            weights = weights_in(column, marks, usual_unit(column))
            remarks.note("the rows' weights", column.name, "weights")
        elif isinstance(outcome := learner.learn(column, whole, table.leads_header(whole)), str):
            remarks.note(f"left out: {outcome}", column.name, "left out")
        else:
            treatments[-1] = outcome.treatment
            encoded.append(outcome)
            remarks.note(outcome.description, column.name, outcome.treatment.role)
    if not encoded:
        raise _nothing_to_learn_from(table, remarks)

    layout = TableLayout(
        tuple(treatments), table.has_header, table.origin.separator, marks.of_table
    )
    y = label_array([label for label in labels if label is not None])
    X = feature_matrix(encoded)
    return Dataset(X, y, layout, groups, weights, kept.count(False), tuple(remarks.notes))


@dataclass(frozen=True)
class _Learner:
    roles: Roles
    marks: DecimalMarks
    date_order: str | None
    remarks: Remarks

    def learn(self, column: Column, with_all_rows: Column, leads_header: bool) -> Encoded | str:
        """The column's features, or the reason that it has none."""
        roles = self.roles[column.name]
        if "drop" in roles:
            return "as asked"
        if not column.present:
            return "it is empty"
        if "numeric" in roles:
            return kinds.as_numbers(column, self.marks, words_are_missing=True)
        if roles & {"categorical", "verbatim"}:
            return kinds.as_categories(column, self.remarks, verbatim="verbatim" in roles)
        if kinds.holds_dates(column):
            return kinds.as_dates(column, self.date_order)
        if kind := identifier_kind(with_all_rows, leads_header=leads_header):
            return kind
        if is_named_as_id(column):
            self.remarks.warn(
                f"{column.origin.name}: {quoted(column.name)} is named like an identifier, but its "
                "values repeat, so it is used as a feature; name it in `groups`, `drop`, "
                "`categorical` or `numeric` to say what it is"
            )
        if is_boolean(column) or kinds.holds_numbers(column, self.remarks):
            return kinds.as_numbers(column, self.marks, words_are_missing=False)
        if is_free_text(column):
            return "identifiers or free text"
        encoded = kinds.as_categories(column, self.remarks, verbatim=False)
        return "every row has the same value" if encoded.is_constant else encoded


def _last_column(table: Table, roles: Roles) -> Column:
    for column in reversed(table.unpadded):
        if not roles[column.name] & SET_ASIDE:
            return column
    raise ValueError(f"{table.origin.name}: no column is left to be the target")


def _about_target(target: Target, options: Options) -> str:
    role = "the target" if options.target is not None else "the target, being the last column"
    if target.kind == "text":
        return f"{role}; labels {listed(target.spellings)}"
    return f"{role}; {'whole numbers' if target.kind == 'whole' else 'numbers'}"


def _nothing_to_learn_from(table: Table, remarks: Remarks) -> ValueError:
    if len(table.unpadded) == 1:
        return ValueError(
            f"{table.origin.name}: the table has only one column; "
            "if it should have more, give the `separator`"
        )
    left_out = [str(note) for note in remarks.notes if note.role == "left out"]
    return ValueError(
        f"{table.origin.name}: no column is left to learn from ({'; '.join(left_out[:3])}); "
        "name one in `numeric` or `categorical` to keep it"
    )
