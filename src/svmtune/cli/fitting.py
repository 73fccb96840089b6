"""What `tune` and `train` share: from files, through a fit, to a saved model and a summary."""

import secrets
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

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
from svmtune.cli.summary import print_summary, result_rows
from svmtune.data.writing import write_atomically
from svmtune.estimators.display import methods_paragraph
from svmtune.estimators.fitting import compressed, fit_svm, warn_of_solve
from svmtune.estimators.inputs import FitInputs, Parameters
from svmtune.estimators.tuner_fitting import fit_tuner
from svmtune.export.model_file import write_model_file
from svmtune.export.record import Fitted
from svmtune.reports.assessment import Assessment, assess, assess_held_out
from svmtune.reports.facts import Facts, model_facts, nested_facts, tested_facts
from svmtune.runtime.messages import warn

# They are often on different disks.
_FALLBACK_FOLDERS: tuple[Callable[[], Path | str], ...] = (Path.cwd, Path.home, tempfile.gettempdir)


def fit_and_report(
    choose: Callable[[Inputs], tuple[str, Parameters]],
    request: Request,
    columns: Columns,
    file_format: FileFormat,
    *,
    checkpoint: Path | None = None,
    client: str | None = None,
    time_order: bool = False,
    nested: bool = False,
    permutations: int | None = None,
    compress: bool = False,
    max_vectors: int | None = None,
) -> None:
    """`choose` gives the kind of estimator that suits the inputs, and its parameters."""
    check_outputs([request.output, request.report, checkpoint], [request.data, request.test])
    with telling_warnings() as warnings:
        inputs = Inputs.read(request, columns, file_format, client)
        inputs = inputs.in_time_order() if time_order else inputs
        kind, params = choose(inputs)
        if inputs.partitions and (
            nested or permutations or params.get("solver", "exact") == "exact"
        ):
            needy = (
                "--nested" if nested else "--permutations" if permutations else "The exact solver"
            )
            raise ValueError(
                f"{needy} needs all rows in memory, and so large a folder is read in parts, for "
                "--solver low-rank."
            )
        fitting = _Fitting(request, inputs, kind, params, warnings)
        if kind in ("TunedSVC", "TunedSVR"):
            fitted = fitting.search(compress, max_vectors)
            fitting.facts |= nested_facts(None) | {"permutation_test": None}
            if nested and not was_interrupted():
                fitting.estimate_nested()
            if permutations and not was_interrupted():
                fitting.test_permutations(permutations)
            fitting.facts["methods"] = methods_paragraph(fitted, fitting.facts["permutation_test"])
        else:
            fitted = fitting.train()
        fitting.assess(fitted)
    if request.as_json:
        print_json(fitting.facts)
    else:
        print_summary(fitting.facts)
    if fitting.failures:
        raise ValueError(" ".join(fitting.failures))


@dataclass
class _Fitting:
    """The steps of one command. Once there is a model, a failed step does not stop the others."""

    request: Request
    inputs: Inputs
    kind: str
    params: Parameters
    warnings: list[str]
    facts: Facts = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def train(self) -> Fitted:
        with progress_bar("Training"):
            began = time.perf_counter()
            if self.kind == "TunedOneClassSVM":
                from svmtune.estimators.tuner_fitting import fit_detector

                fitted = fit_detector(self.params, self._rows())
            else:
                fitted = fit_svm(self.kind, self.params, self._rows())
            warn_of_solve(fitted)
            return self._save(fitted, time.perf_counter() - began)

    def search(self, compress: bool, max_vectors: int | None) -> Fitted:
        with (
            first_interrupt("fitting the best model so far.", lambda: None),
            search_progress(self.params["max_evals"], self.inputs.scoring[0]) as advance,
        ):
            began = time.perf_counter()
            fitted = fit_tuner(
                self.kind,
                self.params,
                self._rows(),
                on_trial=lambda trial: advance({"score": trial.score, "n_rows": trial.n_rows}),
                is_interrupted=was_interrupted,
            )
            assert fitted.search is not None
            warn_of_solve(fitted)
            for diagnostic in fitted.search.result.diagnostics:
                warn(diagnostic.message)
            if compress and not was_interrupted():
                training = self.inputs.training
                with self._noting_failure("The model is not compressed"):
                    fitted = compressed(fitted, training.rows_for_models(), training.y, max_vectors)
            return self._save(fitted, time.perf_counter() - began)

    def estimate_nested(self) -> None:
        data = self.inputs.training
        with (
            self._noting_failure("There is no nested score"),
            suppress(_Abandoned),
            first_interrupt("leaving out the nested score.", _abandon),
            search_progress(None, None, "Nested searches") as advance,
        ):
            from svmtune.estimators.tuners import TUNERS

            tuner = TUNERS[self.kind](**self.params, callback=advance)
            self.facts |= nested_facts(
                tuner.nested_score(data.rows_for_models(), data.y, data.weights, data.groups)
            )

    def test_permutations(self, count: int) -> None:
        with (
            self._noting_failure("There is no permutation test"),
            suppress(_Abandoned),
            first_interrupt("leaving out the permutation test.", _abandon),
            progress_bar("Permutations", count) as show,
        ):
            from svmtune.estimators.permutation import permutation_test

            found = permutation_test(
                self.kind,
                self.params,
                self._rows(),
                count,
                lambda done: show(done, f"{done:,} of {count:,}"),
            )
            self.facts["permutation_test"] = vars(found) | {
                "null_scores": found.null_scores.tolist()
            }

    def assess(self, fitted: Fitted) -> None:
        training, testing, scoring = self.inputs.training, self.inputs.testing, self.inputs.scoring
        test = None
        self.facts |= tested_facts(None, scoring, training)
        if testing is not None:
            with self._noting_failure("The test failed"), progress_bar("Testing"):
                test = assess(fitted, testing.rows_for_models(), np.asarray(testing.y))
                self.facts |= tested_facts(test, scoring, training)
                self.facts["test_rows_skipped"] = testing.n_skipped
        self.facts |= {"report": None, "warnings": self.warnings}
        if self.request.report is not None:
            with self._noting_failure("There is no report"), progress_bar("Writing the report"):
                self._write_report(fitted, self.request.report, test)

    def _rows(self) -> FitInputs:
        training = self.inputs.training
        # Partitions bring their own targets and weights.
        X = self.inputs.partitions or training.rows_for_models()
        y = np.ones(training.X.shape[0]) if self.kind.endswith("OneClassSVM") else training.y
        return FitInputs(X, y, training.weights, training.groups)

    def _save(self, fitted: Fitted, seconds: float) -> Fitted:
        """Returns the model with its file's layout."""
        fitted = fitted.with_layout(self.inputs.training.layout)
        output, save_error = self.request.output, None
        if output is not None:
            output, save_error = _save_somewhere(fitted, output)
            self.failures += [save_error] if save_error else []
        self.facts = {
            **model_facts(fitted),
            **self.inputs.facts,
            "scoring": next(iter(self.inputs.scoring), None),
            "seconds": seconds,
            "model": output and str(output),
            "save_error": save_error,
        }
        return fitted

    def _write_report(self, fitted: Fitted, path: Path, test: Assessment | None) -> None:
        from svmtune.reports.page import Report  # Matplotlib takes a second to load.

        report = Report(
            name="standard input" if str(self.request.data) == "-" else self.request.data.name,
            fitted=fitted,
            training=self.inputs.training,
            facts=self.facts,
            summary=list(result_rows(self.facts)),
            assessment=test or assess_held_out(fitted, self.inputs.training),
            test_name=self.request.test.name if test and self.request.test else None,
            command=shlex.join(["svmtune", *sys.argv[1:]]),
        )
        page = report.html().encode()
        with write_atomically(path) as file:
            file.write(page)
        self.facts["report"] = str(path)

    @contextmanager
    def _noting_failure(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except REFUSALS as error:
            self.failures.append(f"{consequence}: {in_words(error).removesuffix('.')}.")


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


class _Abandoned(BaseException):
    """Like `KeyboardInterrupt` it passes through any library, but it ends one step only."""


def _abandon() -> None:
    raise _Abandoned
