"""`svmtune compare`: the paper's experiment, on any files."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from svmtune.cli.console import print_json, progress_bar, tell
from svmtune.cli.files import check_outputs, read_labelled, write_file
from svmtune.cli.inputs import parse_merit
from svmtune.cli.options import Compare
from svmtune.data.cells import as_inert_text
from svmtune.data.source import access_error, printable_name
from svmtune.reports.study.problem import HeldOutProblem, pair_files
from svmtune.reports.study.protocol import Study, run_on_cluster, run_problem
from svmtune.reports.study.verdict import Answer, Result, judge, summarise
from svmtune.runtime.messages import warn
from svmtune.tuning.checkpoint import Checkpoint, open_checkpoint
from svmtune.tuning.merit import Psi, resolve_merit

_COLUMNS = ("problem", "method", "evaluations", "accuracy", "sv_rate", "solved", "C", "gamma")
_FIGURES = {
    "Most efficient": ("most_efficient", ".1%"),
    "Solved": ("solved", ".1%"),
    "Reached at tau": ("tau", ".1f"),
    "Mean evaluations": ("mean_evaluations", ",.1f"),
    "Saved against the grid": ("evaluations_saved", ".1%"),
}


def compare(options: Compare) -> None:
    output, checkpoint, seed = options.output, options.checkpoint, options.random_state
    if options.merit not in [f"psi{number}" for number in range(5)]:
        raise ValueError(f"The experiment's merits are psi0 to psi4; got {options.merit!r}.")
    merit = resolve_merit(parse_merit(options.merit, options))
    assert isinstance(merit, Psi)
    study = Study(
        output / "evaluations",
        merit,
        tuple(dict.fromkeys(name.strip().lower() for name in options.methods.split(","))),
        seed,
        options.memory_limit,
        options.n_jobs,
        options.lattice,
        options.confine,
        options.max_steps,
    )
    # On a second run, * also matches what the first one made.
    made = [output.resolve()] if study.folder.is_dir() else []
    made += [checkpoint.resolve(), Path(f"{checkpoint}.lock").resolve()] if checkpoint else []
    pairs = pair_files([path for path in options.files if path.resolve() not in made])
    problems = [HeldOutProblem.read(pair, read_labelled, seed) for pair in pairs]
    table, profile = output / "results.csv", output / "profile.png"
    try:
        study.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise access_error(error, "make the folder", printable_name(study.folder)) from None
    inputs = [path for pair in pairs for path in (pair.training, pair.test)]
    check_outputs([table, profile], [*inputs, checkpoint])

    # An evaluation's key holds all that it depends on, so a checkpoint can differ in nothing else.
    with open_checkpoint(checkpoint, {"the command": "compare"}) as opened:
        stores = [study.store(problem, opened if checkpoint else None) for problem in problems]
        answers = dict(_run_all(problems, study, stores, options.scheduler))
    for place, problem in enumerate(problems):
        if inexact := sum(answer.inexact for answer in answers[place]):
            warn(
                f"{problem.name}: the solver stopped short of its tolerance in {inexact:,} of the "
                "evaluations. They are counted, and never chosen."
            )
    results = judge([answer for place in sorted(answers) for answer in answers[place]])
    write_file(table, results_csv(results))
    write_file(profile, _as_picture(results))
    summary = list(map(asdict, summarise(results)))
    if options.json:
        print_json({"results": results, "summary": summary, "merit": asdict(merit)})
        return
    for title, *cells in summary_rows(summary):
        print(f"{title:<22}" + "".join(f"{cell:>12}" for cell in cells))
    print(f"\nTable    {table}\nProfile  {profile}")


def _run_all(
    problems: list[HeldOutProblem], study: Study, stores: list[Checkpoint], scheduler: str | None
) -> Iterator[tuple[int, list[Answer]]]:
    """Each problem's place and answers, as it ends."""
    if scheduler is not None:
        for done, (place, found) in enumerate(
            run_on_cluster(scheduler, problems, study, stores), 1
        ):
            tell(f"[{done}/{len(problems)}] {problems[place].name}: done")
            yield place, found
        return
    for place, problem in enumerate(problems):
        sizes = f"{len(problem.y):,} training and {len(problem.y_test):,} test rows"
        tell(f"[{place + 1}/{len(problems)}] {problem.name}: {sizes}")
        with progress_bar("Training"):
            yield place, run_problem(problem, study, store=stores[place])


def summary_rows(summary: Sequence[Result]) -> list[list[str]]:
    """A row for each figure and a column for each method, under a row of headings."""
    return [["", *(own["method"] for own in summary)]] + [
        [title, *("-" if math.isnan(own[key]) else format(own[key], style) for own in summary)]
        for title, (key, style) in _FIGURES.items()
    ]


def results_csv(results: Sequence[Result]) -> bytes:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    for result in results:
        cells = (result[column] for column in _COLUMNS)
        writer.writerow(as_inert_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().encode(errors="backslashreplace")  # A file's name may be any bytes.


def _as_picture(results: Sequence[Result]) -> bytes:
    from svmtune.plots import plot_performance_profile  # Matplotlib is slow to load.
    from svmtune.reports.drawing import rendered

    return rendered(lambda ax: plot_performance_profile(results, ax=ax), "png", (7, 4.2))
