"""What `tune` and `train` share: from files, through a fit, to a saved model and a summary."""

import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from svmtune.cli.console import (
    REFUSALS,
    in_words,
    print_json,
    progress_bar,
    search_progress,
    telling_warnings,
)
from svmtune.cli.inputs import Inputs
from svmtune.cli.interrupts import first_interrupt, was_interrupted
from svmtune.cli.options import Columns, FileFormat, Request
from svmtune.cli.paths import check_outputs
from svmtune.cli.saving import save_somewhere
from svmtune.cli.summary import print_summary, result_rows
from svmtune.data.writing import write_atomically
from svmtune.estimators.bare.tuned import BareTuner
from svmtune.reports.assessment import Assessment, assess
from svmtune.reports.facts import Facts, model_facts, nested_facts, tested_facts


def fit_and_report(
    build: Callable[[Inputs], Any],
    request: Request,
    columns: Columns,
    file_format: FileFormat,
    *,
    checkpoint: Path | None = None,
    client: str | None = None,
    nested: bool = False,
    shrink: Callable[[Any, Any, Any], None] | None = None,
) -> None:
    """`build` makes the estimator, unfitted, and `shrink` compresses it on its rows."""
    check_outputs([request.output, request.report, checkpoint], [request.data, request.test])
    with telling_warnings() as warnings:
        inputs = Inputs.read(request, columns, file_format, client)
        fitting = _Fitting(request, inputs, build(inputs), warnings, shrink)
        if inputs.partitions and (nested or getattr(fitting.model, "solver", "exact") == "exact"):
            needy = "--nested" if nested else "The exact solver"
            raise ValueError(
                f"{needy} needs all rows in memory, and so large a folder is read in parts, for "
                "--solver low-rank."
            )
        if isinstance(fitting.model, BareTuner):
            fitting.search(nested=nested)
        else:
            fitting.train()
        fitting.assess()
    if request.as_json:
        print_json(fitting.facts)
    else:
        print_summary(fitting.facts)
    if fitting.setbacks:
        raise ValueError(" ".join(fitting.setbacks))


@dataclass
class _Fitting:
    """Once there is a model, a step that fails is a setback: the others still run and report."""

    request: Request
    inputs: Inputs
    model: Any
    warnings: list[str]
    shrink: Callable[[Any, Any, Any], None] | None
    facts: Facts = field(default_factory=dict)
    setbacks: list[str] = field(default_factory=list)

    def train(self) -> None:
        with progress_bar("Training"):
            self._fit_and_save()

    def search(self, *, nested: bool) -> None:
        tuner = self.model
        with (
            first_interrupt(
                "fitting the best model so far.",
                lambda: setattr(tuner, "_is_interrupted", True),
            ),
            search_progress(tuner.max_evals, self.inputs.scoring[0]) as tuner.callback,
        ):
            self._fit_and_save(groups=self.inputs.training.groups)
        self.facts |= nested_facts(None)
        if nested and not was_interrupted():
            with self._surviving("There is no nested score"):
                self._estimate_nested()

    def assess(self) -> None:
        training, testing, scoring = (
            self.inputs.training,
            self.inputs.testing,
            self.inputs.scoring,
        )
        test = None
        self.facts |= tested_facts(None, scoring, training)
        if testing is not None:
            with self._surviving("The test failed"), progress_bar("Testing"):
                test = assess(self.model, *testing)
                self.facts |= tested_facts(test, scoring, training)
                self.facts["test_rows_skipped"] = testing.n_skipped
        self.facts |= {"report": None, "warnings": self.warnings}
        if self.request.report is not None:
            with self._surviving("There is no report"), progress_bar("Writing the report"):
                self._write_report(self.request.report, test)

    def _fit_and_save(self, **extra: Any) -> None:
        training, output = self.inputs.training, self.request.output
        began = time.perf_counter()
        X = self.inputs.partitions or training.X  # Partitions bring their own targets and weights.
        self.model.fit(X, training.y, training.weights, **extra)
        if self.shrink and not was_interrupted():
            with self._surviving("The model is not compressed"):
                self.shrink(self.model, training.X, training.y)
        seconds = time.perf_counter() - began
        save_error = None
        if output is not None:
            output, save_error = save_somewhere(self.model, output, training.layout)
            self.setbacks += [save_error] if save_error else []
        self.facts = {
            **model_facts(self.model, training.layout),
            **self.inputs.facts,
            "scoring": next(iter(self.inputs.scoring), None),
            "seconds": seconds,
            "model": output and str(output),
            "save_error": save_error,
        }

    def _estimate_nested(self) -> None:
        data, tuner = self.inputs.training, self.model
        with (
            suppress(_Abandoned),
            first_interrupt("leaving out the nested score.", _abandon),
            search_progress(None, None, "Nested searches") as tuner.callback,
        ):
            self.facts |= nested_facts(tuner.nested_score(*data, data.weights, data.groups))

    def _write_report(self, path: Path, test: Assessment | None) -> None:
        from svmtune.reports.held_out import assess_held_out
        from svmtune.reports.page.render import Report

        report = Report(
            name="standard input" if str(self.request.data) == "-" else self.request.data.name,
            model=self.model,
            training=self.inputs.training,
            facts=self.facts,
            summary=list(result_rows(self.facts)),
            assessment=test or assess_held_out(self.model, self.inputs.training),
            test_name=self.request.test.name if test and self.request.test else None,
            command=shlex.join(["svmtune", *sys.argv[1:]]),
        )
        page = report.html().encode()
        with write_atomically(path) as file:
            file.write(page)
        self.facts["report"] = str(path)

    @contextmanager
    def _surviving(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except REFUSALS as error:
            self.setbacks.append(f"{consequence}: {in_words(error).removesuffix('.')}.")


class _Abandoned(BaseException):
    """Like `KeyboardInterrupt` it passes through any library, but it ends one step only."""


def _abandon() -> None:
    raise _Abandoned
