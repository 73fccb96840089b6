"""`svmtune tune` and `svmtune train`: from files, through a fit, to a saved model and a summary."""

import math
import secrets
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from svmtune.cli.console import (
    REFUSALS,
    first_interrupt,
    in_words,
    print_json,
    progress_bar,
    telling_warnings,
    was_interrupted,
)
from svmtune.cli.files import check_outputs, name_of, write_file
from svmtune.cli.inputs import OUTLIERS, Inputs, svm_for, tuner_for
from svmtune.cli.options import Fit, Train, Tune, flag
from svmtune.cli.summary import print_summary, result_rows
from svmtune.estimators.display import methods_paragraph
from svmtune.estimators.fitting import compressed, fit_svm, warn_of_solve
from svmtune.estimators.inputs import Parameters
from svmtune.estimators.tuner_fitting import fit_detector, fit_tuner
from svmtune.export.model_file import write_model_file
from svmtune.export.record import Fitted
from svmtune.reports.assessment import Assessment, assess, assess_held_out, tested_facts
from svmtune.reports.facts import Facts, model_facts
from svmtune.reports.wording import counted, score_text
from svmtune.runtime.clock import compiling_beside
from svmtune.runtime.messages import warn
from svmtune.training.trainer import learn_a_small_kernel
from svmtune.tuning.trial import Trial

# They are often on different disks.
_FALLBACK_FOLDERS: tuple[Callable[[], Path | str], ...] = (Path.cwd, Path.home, tempfile.gettempdir)


def train(options: Train) -> None:
    check_outputs([options.output, options.report], [options.data, options.test])
    with telling_warnings() as warnings:
        inputs = Inputs.read(options)
        job = _Job(options, inputs, *svm_for(options, inputs), warnings)
        with progress_bar("Training"):
            fitted = job.save(fit_svm(job.kind, job.params, inputs.rows))
        job.finish(fitted)


def tune(options: Tune) -> None:
    for name in "max_vectors", "permutations":
        if (number := options.given().get(name, 1)) < 1:
            raise ValueError(f"{flag(name)} must be at least 1; got {number}.")
    outputs = [options.output, options.report, options.checkpoint]
    check_outputs(outputs, [options.data, options.test])
    may_learn = options.effort != "standard" and options.n_jobs != 1
    compiling = compiling_beside(learn_a_small_kernel) if may_learn else nullcontext()
    with telling_warnings() as warnings, compiling:
        inputs = Inputs.read(options, options.scheduler)
        inputs = inputs.in_time_order() if options.time_order else inputs
        job = _Job(options, inputs, *tuner_for(options, inputs), warnings)
        if inputs.task == OUTLIERS:
            with progress_bar("Training"):
                fitted = job.save(fit_detector(job.params, inputs.rows))
        else:
            fitted = _search(job, options)
            job.facts |= _nested_facts(job, options.nested)
            job.facts["permutation_test"] = test = _permutation_facts(job, options.permutations)
            job.facts["methods"] = methods_paragraph(fitted, test)
        job.finish(fitted)


@dataclass
class _Job:
    """One command's work. Once there is a model, a failed step does not stop the others."""

    options: Fit
    inputs: Inputs
    kind: str
    params: Parameters
    warnings: list[str]
    facts: Facts = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        needy = [flag(name) for name in ("nested", "permutations") if name in self.options.given()]
        needy += ["The exact solver"] * (self.params.get("solver", "exact") == "exact")
        if self.inputs.partitions and needy:
            raise ValueError(
                f"{needy[0]} needs all rows in memory, and so large a folder is read in parts, for "
                "--solver low-rank."
            )

    def save(self, fitted: Fitted) -> Fitted:
        """Save the model and gather its facts. Returns it with its file's layout."""
        warn_of_solve(fitted)
        seconds, training, options = (
            time.perf_counter() - self.began,
            self.inputs.training,
            self.options,
        )
        fitted = fitted.with_layout(training.layout)
        output, error = _save_somewhere(fitted, options.output) if options.output else (None, None)
        self.failures += [error] if error else []
        notes = [note.text for note in training.notes if note.column is None]
        if dates := self.inputs.sorted_by:
            notes.append(f"the folds follow the dates in {dates!r}")
        self.facts = model_facts(fitted, training.notes)
        self.facts |= {
            "target_inferred": self.facts["target"] is not None and not options.target,
            "task_inferred": options.task == "auto",
            "rows_skipped": training.n_skipped,
            "file_notes": notes,
            "scoring": next(iter(self.inputs.scoring), None),
            "seconds": seconds,
            "model": output and str(output),
            "save_error": error,
        }
        return fitted

    def finish(self, fitted: Fitted) -> None:
        """Test the model, write the report, and print the summary."""
        inputs, test = self.inputs, None
        self.facts |= tested_facts(None, inputs.scoring, inputs.training)
        if (testing := inputs.testing) is not None:
            with self.noting_failure("The test failed"), progress_bar("Testing"):
                test = assess(fitted, testing.rows_for_models(), np.asarray(testing.y))
                self.facts |= tested_facts(test, inputs.scoring, inputs.training)
                self.facts["test_rows_skipped"] = testing.n_skipped
        self.facts |= {"report": None, "warnings": self.warnings}
        if (path := self.options.report) is not None:
            with self.noting_failure("There is no report"), progress_bar("Writing the report"):
                write_file(path, self._page(fitted, test))
                self.facts["report"] = str(path)
        (print_json if self.options.json else print_summary)(self.facts)
        if self.failures:
            raise ValueError(" ".join(self.failures))

    @contextmanager
    def noting_failure(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except REFUSALS as error:
            self.failures.append(f"{consequence}: {in_words(error).removesuffix('.')}.")

    def _page(self, fitted: Fitted, test: Assessment | None) -> str:
        from svmtune.reports.page import Report  # Matplotlib takes a second to load.

        return Report(
            name=name_of(self.options.data),
            fitted=fitted,
            training=self.inputs.training,
            facts=self.facts,
            summary=list(result_rows(self.facts)),
            assessment=test or assess_held_out(fitted, self.inputs.training),
            test_name=name_of(self.options.test) if test and self.options.test else None,
            command=shlex.join(["svmtune", *sys.argv[1:]]),
        ).html()


def _search(job: _Job, options: Tune) -> Fitted:
    """A direct search has no known length, so without `--max-evals` its bar only pulses."""
    training, scoring = job.inputs.training, job.inputs.scoring[0]
    with (
        first_interrupt("fitting the best model so far."),
        progress_bar("Searching", options.max_evals) as show,
    ):
        tried, best = 0, (0, -math.inf)

        def advance(trial: Trial) -> None:
            nonlocal tried, best  # Only equal samples' scores compare, so the rows come first.
            tried, best = tried + 1, max(best, (trial.n_rows, trial.score))
            lead = f"best {scoring} {score_text(scoring, best[1])} on {best[0]:,} rows"
            show(tried, f"{counted(tried, 'point')}, {lead}")

        fitted = fit_tuner(
            job.kind, job.params, job.inputs.rows, on_trial=advance, is_interrupted=was_interrupted
        )
        assert fitted.search is not None
        for diagnostic in fitted.search.result.diagnostics:
            warn(diagnostic.message)
        if (options.compress or options.max_vectors) and not was_interrupted():
            with job.noting_failure("The model is not compressed"):
                X = training.rows_for_models()
                fitted = compressed(fitted, X, training.y, options.max_vectors)
        return job.save(fitted)


def _nested_facts(job: _Job, is_wanted: bool) -> Facts:
    nested, rows, tried = None, job.inputs.rows, count(1)
    if is_wanted and not was_interrupted():
        with (
            job.noting_failure("There is no nested score"),
            first_interrupt("leaving out the nested score.", ends_block=True),
            progress_bar("Nested searches") as show,
        ):
            from svmtune.estimators.tuners import TUNERS

            tuner = TUNERS[job.kind](
                **job.params, callback=lambda _: show(0, counted(next(tried), "point"))
            )
            nested = tuner.nested_score(rows.X, rows.y, rows.weights, rows.groups)
    return {
        "nested_score": nested and nested.score,
        "nested_standard_error": nested and nested.standard_error,
        "nested_params": nested and nested.params,
    }


def _permutation_facts(job: _Job, total: int | None) -> Facts | None:
    if total and not was_interrupted():
        with (
            job.noting_failure("There is no permutation test"),
            first_interrupt("leaving out the permutation test.", ends_block=True),
            progress_bar("Permutations", total) as show,
        ):
            from svmtune.estimators.permutation import permutation_test

            def advance(done: int) -> None:
                show(done, f"{done:,} of {total:,}")

            found = permutation_test(job.kind, job.params, job.inputs.rows, total, advance)
            return vars(found) | {"null_scores": found.null_scores.tolist()}
    return None


def _save_somewhere(fitted: Fitted, output: Path) -> tuple[Path | None, str | None]:
    """Returns where the model is, and what went wrong if that is not `output`."""
    try:
        write_model_file(fitted, output)
    except OSError as error:
        for folder in _FALLBACK_FOLDERS:
            with suppress(OSError, RuntimeError):
                fallback = Path(folder(), f"svmtune-{secrets.token_hex(4)}.svm")
                write_model_file(fitted, fallback)
                return fallback, f"{error}. The model was saved to {fallback} instead."
        return None, f"{error}. Nor could the model be saved anywhere else."
    return output, None
