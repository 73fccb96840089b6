"""The summary's lines about the training data."""

from collections import defaultdict
from collections.abc import Iterator

from svmtune.reports.facts import Facts
from svmtune.reports.wording import counted, listed, shortened

Row = tuple[str, str]
"""A heading, which is empty if the line goes on from the last, and its text."""

_KINDS = {"number": "numbers", "category": "categories", "date": "dates"}
_MOST_REMARKS = 8
_LONGEST_NAME = 30
# More numbered classes than this may well be grades or counts.
_PLAINLY_CLASSES = 4


def data_rows(facts: Facts) -> Iterator[Row]:
    size = counted(facts["features"], "feature")
    if facts["rows"] is None:
        size = f"not recorded by LIBSVM; at least {size}"
    else:
        size = f"{counted(facts['rows'], 'row')}, {size}"
    kind = facts["task"] if facts["classes"] is None else f"{len(facts['classes']):,} classes"
    yield "Data", f"{size}, {kind}{_about_task(facts)}"
    if notes := facts.get("file_notes"):
        yield "", "; ".join(notes)
    if facts["columns"]:
        if facts["target"]:
            yield "Target", _target(facts)
        for number, line in enumerate(_columns(facts["columns"])):
            yield "" if number else "Columns", line


def _about_task(facts: Facts) -> str:
    if not facts.get("task_inferred"):
        return ""
    if (classes := facts["classes"]) is None:
        return ", as the target is continuous (see --task)"
    may_be_grades = len(classes) > _PLAINLY_CLASSES and not isinstance(classes[0], str)
    return " (for a quantity, use --task regression)" * may_be_grades


def _target(facts: Facts) -> str:
    name = facts["target"]
    if facts.get("target_inferred"):
        name += ", the last column (see --target)"
    return name if facts["labels"] is None else f"{name}: {_names(facts['labels'])}"


def _columns(columns: list[Facts]) -> Iterator[str]:
    """A line for each kind of feature, and one for each thing else that was done."""
    for role, kind in _KINDS.items():
        if own := [column for column in columns if column["role"] == role]:
            yield f"{kind}: {listed(list(map(_with_size, own)), most=12)}"
    remarks = defaultdict[str, list[str]](list)
    for column in columns:
        remark = column["missing"] if column["role"] in _KINDS else column["treatment"]
        if remark and column["role"] != "target":
            remarks[remark].append(column["name"])
    lines = [f"{_names(names)}: {remark}" for remark, names in remarks.items()]
    yield from lines[:_MOST_REMARKS]
    if len(lines) > _MOST_REMARKS:
        yield f"and {len(lines) - _MOST_REMARKS:,} more such lines, which --json and --report have"


def _with_size(column: Facts) -> str:
    name = shortened(column["name"], _LONGEST_NAME)
    return name if column["categories"] is None else f"{name} ({len(column['categories']):,})"


def _names(names: list[str]) -> str:
    return listed([shortened(name, _LONGEST_NAME) for name in names])
