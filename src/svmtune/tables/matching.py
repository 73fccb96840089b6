"""Which of a new table's columns stands for each of the training data's."""

from collections.abc import Sequence

from svmtune.tables.remarks import counted, listed, quoted
from svmtune.tables.table import Column, Table
from svmtune.tables.treatments import Feature, Target, Treatment, Unused


def match_columns(table: Table, trained: Sequence[Treatment], by_name: bool) -> dict[str, Column]:
    """For each name in the layout, the table's column. The target may have none."""
    matches = (_by_name if table.has_header and by_name else _by_position)(table, trained)
    if by_name and not table.has_header:
        table.origin.warn(
            "has no header, so its columns are taken to be in the training data's order"
        )
    uses: dict[str, str] = {}
    for one in trained:
        if isinstance(one, Target) and (given := table.named_in("target")):
            matches[one.name] = given
        if (column := matches.get(one.name)) is None:
            continue
        if "drop" in table.roles[column.name]:
            if isinstance(one, Feature):
                raise ValueError(
                    f"`drop` names {quoted(column.name)}, but the model needs that column"
                )
            del matches[one.name]
        elif (other := uses.setdefault(column.name, one.name)) != one.name:
            raise ValueError(
                f"{table.origin.name}: the column {quoted(column.name)} cannot stand for both "
                f"{quoted(other)} and {quoted(one.name)} of the training data"
            )
    return matches


def _by_name(table: Table, trained: Sequence[Treatment]) -> dict[str, Column]:
    wanted = [one for one in trained if one.name and not isinstance(one, Unused)]
    matches = {one.name: column for one in wanted if (column := table.find(one.name))}
    features = (one.name for one in wanted if isinstance(one, Feature))
    if missing := [name for name in features if name not in matches]:
        raise ValueError(
            f"{table.origin.name}: lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, "
            f"which the model needs; {table.choices(missing[0])}"
        )
    return matches


def _by_position(table: Table, trained: Sequence[Treatment]) -> dict[str, Column]:
    """The training table's columns: all of them, all but the target, or only the features."""
    whole = [one for one in trained if one.name]
    unlabelled = [one for one in whole if not isinstance(one, Target)]
    for columns in (table.columns, table.unpadded, table.candidates):
        for order in (whole, unlabelled, [one for one in whole if isinstance(one, Feature)]):
            if len(order) == len(columns):
                pairs = zip(order, columns, strict=True)
                return {one.name: own for one, own in pairs if not isinstance(one, Unused)}
    raise ValueError(
        f"{table.origin.name}: has {counted(len(table.unpadded), 'column')}, but without names to "
        f"match it needs the training data's {len(unlabelled)}, with the target or without; "
        "see also `header`"
    )
