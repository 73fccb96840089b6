"""`svmtune compare`: the paper's experiment, on any files."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from svmtune.cli import options
from svmtune.cli.console import print_json, tell
from svmtune.cli.paths import check_outputs, read_labelled

if TYPE_CHECKING:
    from svmtune.reports.study.problem import HeldOutProblem
    from svmtune.reports.study.protocol import Study
    from svmtune.reports.study.verdict import Answer, Result
    from svmtune.tuning.checkpoint import Checkpoint
    from svmtune.tuning.merit import Psi


def compare(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILES...",
            help="Training files. NAME is tested on the NAME.t beside it, or else on a fifth of "
            "its rows.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="For the table, the profile and the evaluations that a later run reuses.",
        ),
    ] = Path("svmtune-compare"),
    as_json: options.Json = False,
    methods: Annotated[
        str,
        Option(
            metavar="NAMES",
            help="With commas: grid, coordinate, mads, and default for the search of `tune`.",
        ),
    ] = "grid,coordinate,mads",
    merit: Annotated[str, Option(metavar="NAME", help="psi0 to psi4.")] = "psi1",
    theta1: options.Theta1 = None,
    omega1: options.Omega1 = None,
    theta2: options.Theta2 = None,
    omega2: options.Omega2 = None,
    lattice: Annotated[
        bool,
        Option(help="Round the searches' trial points to half octaves, as the grid's are."),
    ] = True,
    confine: Annotated[
        bool, Option("--confine", help="Keep the searches inside the grid's box.")
    ] = False,
    max_steps: Annotated[
        int | None,
        Option(metavar="N", help="Give up a point after this many steps of the solver."),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the evaluations in this file, and not in the folder."),
    ] = None,
    memory_limit: options.MemoryLimit = None,
    n_jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the problems over this Dask scheduler's workers."),
    ] = None,
    random_state: Annotated[
        int, Option("--random-state", "--seed", metavar="N", help="Seeds the splits and MADS.")
    ] = 0,
) -> None:
    """Compare a 41 x 41 grid with direct searches, as Benatti and Pedroso did.

    The test rows steer every search, so the accuracies are optimistic: use `tune` to get a model.
    Run it again and it picks up where it stopped.
    """
    from svmtune.reports.study.problem import HeldOutProblem, pair_files
    from svmtune.reports.study.protocol import Study
    from svmtune.reports.study.verdict import judge, summarise, summary_rows
    from svmtune.tuning.checkpoint import open_checkpoint

    study = Study(
        output / "evaluations",
        _parse_psi(merit, theta1=theta1, omega1=omega1, theta2=theta2, omega2=omega2),
        tuple(dict.fromkeys(name.strip().lower() for name in methods.split(","))),
        random_state,
        memory_limit,
        n_jobs,
        lattice,
        confine,
        max_steps,
    )
    # On a second run, * also matches what the first one made.
    made = [output] if study.folder.is_dir() else []
    made += [checkpoint, Path(f"{checkpoint}.lock")] if checkpoint else []
    pairs = pair_files([path for path in files if path.resolve() not in map(Path.resolve, made)])
    problems = [HeldOutProblem.read(pair, read_labelled, random_state) for pair in pairs]
    table, profile = output / "results.csv", output / "profile.png"
    _make_folder(study.folder)
    inputs = [path for pair in pairs for path in (pair.training, pair.test)]
    check_outputs([table, profile], [*inputs, checkpoint])

    # An evaluation's key holds all that it depends on, so a checkpoint can differ in nothing else.
    with open_checkpoint(checkpoint, {"the command": "compare"}) as opened:
        stores = [study.store(problem, opened if checkpoint else None) for problem in problems]
        results = judge(_run_all(problems, study, stores, scheduler))
    _write(results, table, profile)
    summaries = summarise(results)
    if as_json:
        summary = [asdict(figures) for figures in summaries]
        print_json({"results": results, "summary": summary, "merit": asdict(study.merit)})
    else:
        for name, *cells in summary_rows(summaries):
            print(f"{name:<22}" + "".join(f"{cell:>12}" for cell in cells))
        print(f"\nTable    {table}\nProfile  {profile}")


def _parse_psi(name: str, **weights: float | None) -> "Psi":
    from svmtune.tuning.merit import Psi, resolve_merit

    if name not in [f"psi{number}" for number in range(5)]:
        raise ValueError(f"The experiment's merits are psi0 to psi4; got {name!r}.")
    merit = resolve_merit(options.parse_merit(name, **weights))
    assert isinstance(merit, Psi)
    return merit


def _make_folder(folder: Path) -> None:
    from svmtune.data.source import access_error, printable_name

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise access_error(error, "make the folder", printable_name(folder)) from None


def _run_all(
    problems: "Sequence[HeldOutProblem]",
    study: "Study",
    stores: "Sequence[Checkpoint]",
    scheduler: str | None,
) -> "list[Answer]":
    from rich.console import Console

    from svmtune.reports.study.protocol import run_on_cluster, run_problem

    answers: dict[int, list[Answer]] = {}
    if scheduler is None:
        for place, problem in enumerate(problems):
            sizes = f"{len(problem.y):,} training and {len(problem.y_test):,} test rows"
            tell(f"[{place + 1}/{len(problems)}] {problem.name}: {sizes}")
            with Console(stderr=True).status("Training"):
                answers[place] = run_problem(problem, study, store=stores[place])
    else:
        for place, found in run_on_cluster(scheduler, problems, study, stores):
            answers[place] = found
            tell(f"[{len(answers)}/{len(problems)}] {problems[place].name}: done")
    for place, problem in enumerate(problems):
        if inexact := sum(answer.inexact for answer in answers[place]):
            tell(
                f"warning: {problem.name}: the solver stopped short of its tolerance in "
                f"{inexact:,} of the evaluations. They are counted, and never chosen."
            )
    return [answer for place in sorted(answers) for answer in answers[place]]


def _write(results: "Sequence[Result]", table: Path, profile: Path) -> None:
    from matplotlib.figure import Figure

    from svmtune.data.writing import write_atomically
    from svmtune.plots import plot_performance_profile
    from svmtune.reports.study.verdict import results_csv

    with write_atomically(table) as file:
        file.write(results_csv(results))
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    plot_performance_profile(results, ax=figure.add_subplot())
    with write_atomically(profile) as file:
        figure.savefig(file, format="png", dpi=150)
