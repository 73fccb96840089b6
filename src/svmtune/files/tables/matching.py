"""Which of a new table's columns stands for each of the training data's."""

from svmtune.files.labels import plain_spelling
from svmtune.files.layout import LibsvmLayout
from svmtune.files.like import Training
from svmtune.files.tables.categories import places_among
from svmtune.files.tables.identifiers import identifier_kind
from svmtune.files.tables.layout import Feature, Number, TableLayout, Target, Treatment
from svmtune.files.tables.remarks import Remarks, counted, listed, quoted
from svmtune.files.tables.roles import Roles, named_in
from svmtune.files.tables.table import Column, Table
from svmtune.files.tables.target import target_of_model

Matches = dict[str, Column]
"""For a name in the layout, the table's column. The target may have none."""


def match_columns(
    table: Table, training: Training, roles: Roles, remarks: Remarks
) -> tuple[TableLayout, Matches]:
    target_column = named_in("target", table.columns, roles)
    layout = training.layout
    if isinstance(layout, TableLayout):
        matches = _match_layout(table, layout, roles, remarks)
    elif training.names:
        layout = _numeric_layout(training.names, target_column, training)
        matches = _match_layout(table, layout, roles, remarks)
    else:
        features, target_column = _plain_columns(table, training, roles, target_column)
        remarks.note("matched the columns by position, as the model knows no names")
        matches = {column.name: column for column in features}
        layout = _numeric_layout(tuple(matches), target_column, training)
    if target_column is not None:
        matches[layout.target.name] = target_column
    _refuse_double_use(matches, table)
    return layout, matches


def _match_layout(table: Table, layout: TableLayout, roles: Roles, remarks: Remarks) -> Matches:
    if table.has_header and layout.has_header:
        matches = _by_name(table, layout)
    else:
        matches = _by_position(table, layout, roles)
        if layout.has_header:
            remarks.warn(
                f"{table.origin.name}: has no header, so its columns are taken to be in the "
                "training data's order"
            )
    for feature in layout.features:
        if "drop" in roles[name := matches[feature.name].name]:
            raise ValueError(f"`drop` names {quoted(name)}, but the model needs that column")
    return {name: column for name, column in matches.items() if "drop" not in roles[column.name]}


def _by_name(table: Table, layout: TableLayout) -> Matches:
    wanted: list[Treatment] = [*layout.features, layout.target]
    matches = {one.name: column for one in wanted if one.name and (column := table.find(one.name))}
    if missing := [feature.name for feature in layout.features if feature.name not in matches]:
        raise ValueError(
            f"{table.origin.name}: lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, "
            f"which the model needs; {table.choices(missing[0])}"
        )
    return matches


def _by_position(table: Table, layout: TableLayout, roles: Roles) -> Matches:
    """The training table's columns: all of them, all but the target, or only the features."""
    whole = [column for column in layout.columns if column.name]
    unlabelled = [column for column in whole if not isinstance(column, Target)]
    for columns in (table.columns, table.unpadded, _not_set_aside(table, roles)):
        for order in (whole, unlabelled, layout.features):
            if len(order) == len(columns):
                pairs = zip(order, columns, strict=True)
                return {one.name: own for one, own in pairs if isinstance(one, Feature | Target)}
    raise ValueError(
        f"{table.origin.name}: has {counted(len(table.unpadded), 'column')}, but without names to "
        f"match it needs the training data's {len(unlabelled)}, with the target or without; "
        "see also `header`"
    )


def _plain_columns(
    table: Table, training: Training, roles: Roles, target: Column | None
) -> tuple[list[Column], Column | None]:
    """The features and the target for a model that knows only how many features it has."""
    columns = [column for column in _not_set_aside(table, roles) if column is not target]
    if len(columns) > training.n_features:
        columns = [
            one for one in columns if not identifier_kind(one, leads_header=table.leads_header(one))
        ]
    if target is None and len(columns) == training.n_features + 1:
        labels = _spellings(training)
        if not labels or places_among(labels, columns[-1].present).keys() == set(
            columns[-1].present
        ):
            target = columns.pop()
    if len(columns) != training.n_features:
        raise ValueError(
            f"{table.origin.name}: has {counted(len(columns), 'column')} for a model of "
            f"{counted(training.n_features, 'feature')}, whose names it does not know; "
            "name any others in `target` and `drop`"
        )
    return columns, target


def _not_set_aside(table: Table, roles: Roles) -> list[Column]:
    return [one for one in table.unpadded if not roles[one.name] & {"drop", "groups", "weights"}]


def _numeric_layout(
    names: tuple[str, ...], target: Column | None, training: Training
) -> TableLayout:
    """A target that the table lacks has the empty name, which no column has."""
    name = "" if target is None else target.name
    if name in names:
        raise ValueError(f"`target` names {quoted(name)}, which is one of the model's features")
    return TableLayout(
        (*map(Number, names), target_of_model(name, training.labels, _spellings(training)))
    )


def _spellings(training: Training) -> list[str]:
    if training.labels is None:
        return []
    if isinstance(training.layout, LibsvmLayout):
        return training.layout.spell(training.labels)
    return list(map(plain_spelling, training.labels.tolist()))


def _refuse_double_use(matches: Matches, table: Table) -> None:
    uses: dict[str, str] = {}
    for name, column in matches.items():
        if (other := uses.setdefault(column.name, name)) != name:
            raise ValueError(
                f"{table.origin.name}: the column {quoted(column.name)} cannot stand for both "
                f"{quoted(other)} and {quoted(name)} of the training data"
            )
