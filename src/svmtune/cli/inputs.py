"""Reading the files of `tune` or `train`, and telling the task from the target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtune.cli.console import flag
from svmtune.cli.options import Columns, FileFormat, Request, parse_class_weight, parse_scoring
from svmtune.cli.paths import read_labelled
from svmtune.data.cells import is_text
from svmtune.data.dataset import Dataset
from svmtune.data.layout import TableLayout
from svmtune.data.reading import read_with
from svmtune.data.table import Options
from svmtune.reports.facts import Facts, column_facts
from svmtune.runtime.arrays import Labels, as_dense
from svmtune.runtime.messages import warn

TASKS = CLASSIFICATION, REGRESSION, OUTLIERS = "classification", "regression", "outliers"

_MOST_CLASSES = 50
# Whole numbers are a quantity if several values occur only once, which is rare among classes.
_FEW_VALUES, _LONE_VALUES = 10, 3


def choose_task(task: str, y: Labels) -> str:
    if task not in (*TASKS, "auto"):
        raise ValueError(
            f"--task must be classification, regression, outliers or auto; got {task!r}."
        )
    if task == REGRESSION and is_text(y):
        raise ValueError(f"--task regression needs numbers, and the target has {str(y[0])!r}.")
    if task != "auto":
        return task
    return REGRESSION if _is_continuous(y) else CLASSIFICATION


def refuse_unless(needed: str, task: str, **given: Any) -> None:
    """An option that belongs to the other task is refused, since it would have no effect."""
    for name, value in given.items():
        if value and task != needed:
            this = "search for outliers" if task == OUTLIERS else task
            raise ValueError(
                f"{flag(name)} belongs to {needed}, and this is a {this}. Leave it out, or use "
                f"--task {needed}."
            )


def _is_continuous(y: Labels) -> bool:
    values, counts = np.unique(y, return_counts=True)
    if y.ndim > 1:
        return not np.isin(values, (0, 1)).all()
    if is_text(y) or len(values) <= 2:
        return False
    if (values != np.round(values)).any() or len(values) > _MOST_CLASSES:
        return True
    return len(values) > _FEW_VALUES and int(np.count_nonzero(counts == 1)) >= _LONE_VALUES


@dataclass(frozen=True)
class Inputs:
    training: Dataset
    testing: Dataset | None
    task: str
    scoring: list[str]
    """The first leads. Outliers have none."""
    facts: Facts
    """How the training file was read."""
    partitions: Any = None
    """All rows of a folder, if `training` is only a sample of them."""

    @classmethod
    def read(
        cls, request: Request, columns: Columns, file_format: FileFormat, client: str | None = None
    ) -> "Inputs":
        if request.test_sheet is not None and request.test is None:
            raise ValueError("--test-sheet needs --test to name the workbook.")
        training: Any
        if request.task == OUTLIERS:
            training = _read_unlabelled(request, columns, file_format)
            return cls(training, None, OUTLIERS, [], _reading_facts(training, request, columns))
        scoring = parse_scoring(request.scoring)
        options, partitions = columns.for_reading() | file_format.for_reading(), None
        if is_several := len(columns.target or ()) > 1:
            _check_suits_several(request)
        if request.data.is_dir():
            from svmtune.cli.folder import read_folder

            del options["encoding"]  # Parquet has its own.
            training, partitions = read_folder(request.data, client, Options(**options))
        else:
            training = read_labelled(request.data, **options)
        testing = None
        target = getattr(training.layout, "target", None)
        if target and columns.target is None and len(set(training.y.tolist())) == 1:
            raise ValueError(
                f"The last column, {target.name!r}, was taken for the target, but all its rows "
                "have the same value. Name the right column with --target."
            )
        if request.test is not None:
            alike = replace(file_format, sheet=request.test_sheet).for_reading()
            numeric = Columns(numeric=columns.numeric).for_reading()
            testing = read_labelled(request.test, training, **alike, **numeric)
            _warn_if_same(training, testing)
        task = choose_task(request.task, training.y)
        usual = "r2" if task != CLASSIFICATION else "f1_micro" if is_several else "accuracy"
        facts = _reading_facts(training, request, columns)
        return cls(training, testing, task, scoring or [usual], facts, partitions)

    def in_time_order(self) -> "Inputs":
        """With the rows sorted by their first date column, if they have one."""
        training, layout = self.training, self.training.layout
        if not isinstance(layout, TableLayout) or self.partitions or not layout.day_features:
            return self
        name, feature = next(iter(layout.day_features.items()))
        days = as_dense(training.X[:, [feature]]).ravel()
        notes = [*self.facts["file_notes"], f"the folds follow the dates in {name!r}"]
        training = training.take(np.argsort(days, kind="stable"))
        return replace(self, training=training, facts=self.facts | {"file_notes": notes})

    def options_for_classes(
        self, *, class_weight: str | None, epsilon: str | None, **others: Any
    ) -> dict[str, Any]:
        """What only a classifier takes. An option that belongs to the other task is refused."""
        refuse_unless(CLASSIFICATION, self.task, class_weight=class_weight, **others)
        refuse_unless(REGRESSION, self.task, epsilon=epsilon)
        return {"class_weight": parse_class_weight(class_weight, self.training.y), **others}


def _check_suits_several(request: Request) -> None:
    if request.test is not None:
        raise ValueError(
            "--test needs one target. For several, predict scores a file that has them."
        )
    if request.report is not None or request.data.is_dir():
        raise ValueError(f"{'--report' if request.report else 'A folder'} needs one target.")


def _read_unlabelled(request: Request, columns: Columns, file_format: FileFormat) -> Dataset:
    """Every column of a table is a feature, and a LIBSVM file's labels play no part."""
    for name in "test", "scoring", "report":
        if getattr(request, name) is not None:
            raise ValueError(f"{flag(name)} needs labels, and --task outliers has none.")
    if columns.target is not None:
        raise ValueError("--task outliers has no target. To leave a column out, use --drop.")
    given = columns.for_reading() | file_format.for_reading()
    encoding = given.pop("encoding")
    return read_with(request.data, Options(**given), None, encoding, has_target=False)


def _reading_facts(training: Dataset, request: Request, columns: Columns) -> Facts:
    facts = column_facts(training.layout, training.notes)
    return facts | {
        "target_inferred": facts["target"] is not None and columns.target is None,
        "task_inferred": request.task == "auto",
        "rows_skipped": training.n_skipped,
        "file_notes": [note.text for note in training.notes if note.column is None],
    }


def _warn_if_same(training: Dataset, testing: Dataset) -> None:
    has_same_labels = np.array_equal(np.asarray(training.y), np.asarray(testing.y))
    if has_same_labels and not abs(training.X - testing.X).max():
        warn(
            "The rows of --test are the training rows, so the test score says nothing of new data."
        )
