"""The options that several commands share, and the reading of their values."""

import csv
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

HEADINGS = COLUMNS, SCORES, MODEL, SEARCH, MERIT, LIMITS, FILE_FORMAT = (
    "A table's columns",
    "Scores",
    "The model",
    "The search",
    "The merit",
    "Time and memory",
    "A table's format, if a message asks for it",
)


def under(heading: str) -> Callable[..., Any]:
    """Makes options for one section of the help."""

    def option(metavar: str | None, purpose: str, *flags: str) -> Any:
        return Option(*flags, metavar=metavar, help=purpose, rich_help_panel=heading)

    return option


_model, _merit, _limit = under(MODEL), under(MERIT), under(LIMITS)

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A table (CSV, TSV or Excel) or a LIBSVM-format file: plain, .gz, .bz2 or .xz. - is "
        "standard input. tune and train also take a folder of Parquet files.",
    ),
]
ModelInput = Annotated[Path, Argument(metavar="MODEL", help="A file saved by tune or train.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


@dataclass(frozen=True)
class Request:
    """What `tune` or `train` is to read, learn and write."""

    data: Data
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None
    test: Annotated[
        Path | None, Option("--test", metavar="FILE", help="Score the final model on this file.")
    ] = None
    test_sheet: Annotated[
        str | None, under(FILE_FORMAT)("NAME", "The sheet of the workbook that --test names.")
    ] = None
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a report as one web page.")
    ] = None
    as_json: Json = False
    task: Annotated[
        str,
        Option(
            metavar="KIND",
            help="classification, regression, outliers, or auto: by the target.",
        ),
    ] = "auto"
    scoring: Annotated[
        str | None,
        under(SCORES)(
            "NAMES",
            "scikit-learn's, such as f1 or roc_auc. Of several, with commas, the first leads.  "
            "[default: accuracy or r2]",
        ),
    ] = None


MaxVectors = Annotated[
    int | None,
    Option(
        metavar="N", help="Compress to this many vectors.  [default: the fewest that do as well]"
    ),
]
Scale = Annotated[str, _model("HOW", "Feature scaling: auto, standard, range, quantile or none.")]
ClassWeight = Annotated[
    str | None, _model("WEIGHTS", "balanced, or weights by label, as in +1=5,-1=1.")
]
Probability = Annotated[
    bool, _model(None, "Calibrate the model, so that it can give probabilities.", "--probability")
]
Tol = Annotated[float, _model("GAP", "The solver's tolerance.")]

MemoryLimit = Annotated[
    str | None,
    _limit("SIZE", "Memory for kernel values, such as 2GB.  [default: half of what is free]"),
]
Jobs = Annotated[int | None, _limit("N", "Threads.  [default: all cores]", "--n-jobs", "-j")]

Theta1 = Annotated[float | None, _merit("X", "The psi merits' first weight.  [default: 10]")]
Omega1 = Annotated[
    float | None, _merit("PERCENT", "The rate from which theta1 applies.  [default: 0]")
]
Theta2 = Annotated[float | None, _merit("X", "psi4's second weight.  [default: 10]")]
Omega2 = Annotated[
    float | None, _merit("PERCENT", "The rate from which theta2 applies.  [default: 50]")
]


def parse_merit(name: str, **weights: float | None) -> Any:
    from svmtune.tuning.merit import Psi, resolve_merit

    given: dict[str, Any] = {key: value for key, value in weights.items() if value is not None}
    merit = resolve_merit(name)
    if not given:
        return name
    if not isinstance(merit, Psi) or merit.number == 0:
        raise ValueError(
            f"--{next(iter(given))} belongs to --merit psi1 to psi4, and not to {name}."
        )
    return Psi(merit.number, **given)


def parse_optional(text: str) -> Any:
    return None if text.lower() == "none" else parse_value(text)


def parse_value(text: str) -> Any:
    """A whole number, another number, a power such as 2^-7, or else the text itself."""
    base, is_power, exponent = text.partition("^")
    try:
        if is_power:
            return pow(float(base), float(exponent))
        return int(text) if text.strip().isdigit() else float(text)
    except (ValueError, ArithmeticError):
        return text.strip()


def parse_entry(name: str, text: str) -> Any:
    """LOW:HIGH is a range, A,B,C a list, and anything else one fixed value."""
    from svmtune.search import Range
    from svmtune.tuning.plan import IN_OCTAVES

    if ":" not in text:
        values = [parse_value(part) for part in text.split(",")]
        return values if len(values) > 1 else values[0]
    low, high = [parse_value(part) if part else None for part in text.split(":", 1)]
    try:
        return Range(low, high, log=name in IN_OCTAVES, integer=name == "degree")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot range over {text}. {error}") from None


def parse_start(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    return _pairs(text, "--start takes pairs such as C=8,gamma=0.1", str.strip)


def parse_class_weight(text: str | None, labels: Any) -> Any:
    if text is None or text == "balanced":
        return text
    usage = "--class-weight takes balanced, or pairs such as +1=5,-1=1"
    return _pairs(text, usage, str.strip if labels.dtype.kind in "UO" else parse_value)


def parse_scoring(text: str | None) -> list[str]:
    from svmtune.tuning.metrics import NAMES

    names = [] if text is None else list(dict.fromkeys(map(str.strip, text.split(","))))
    if NAMES.issuperset(names):
        return names
    from difflib import get_close_matches

    from sklearn.metrics import get_scorer_names

    for name in names:
        if name not in get_scorer_names():
            nearest = get_close_matches(name.lower(), get_scorer_names(), cutoff=0.55)
            hint = ", ".join(nearest or ["balanced_accuracy", "f1", "roc_auc", "r2"])
            raise ValueError(f"--scoring takes scikit-learn's names, such as {hint}; got {name!r}.")
    return names


def _pairs(text: str, usage: str, parse_key: Callable[[str], Any]) -> dict[Any, Any]:
    entries = [entry.rpartition("=") for entry in text.split(",")]
    if not all(is_pair for _, is_pair, _ in entries):
        raise ValueError(f"{usage}; got {text!r}.")
    return {parse_key(key): parse_value(value) for key, _, value in entries}


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of each parameter that is a dataclass as options of their own."""
    groups: dict[str, Any] = {}
    offered: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            offered += inspect.signature(groups[name]).parameters.values()
        else:
            offered.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    run.__annotations__ = {parameter.name: parameter.annotation for parameter in offered}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in offered]
    )
    return run


class SectionedCommand(TyperCommand):
    """Typer heeds `rich_help_panel` only when it draws boxes. This does so in plain text."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict[str, list[tuple[str, str]]](list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = f"{parameter.param_type_name.capitalize()}s"
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(record)
        for heading in sorted(sections, key=["Arguments", "Options", *HEADINGS].index):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


_column, _format = under(COLUMNS), under(FILE_FORMAT)

Target = Annotated[
    list[str] | None,
    _column(
        "COLUMN", "The labels: a name, or a number from 1. tune takes several.  [default: the last]"
    ),
]
Drop = Annotated[list[str] | None, _column("COLUMNS", "Leave these out: names, with commas.")]
Numeric = Annotated[
    list[str] | None, _column("COLUMNS", "Read these as numbers, and any word there as missing.")
]


@dataclass(frozen=True)
class Columns:
    """The options that name a training table's columns."""

    target: Target = None
    drop: Drop = None
    categorical: Annotated[
        list[str] | None, _column("COLUMNS", "Read these as categories, even if they are numbers.")
    ] = None
    numeric: Numeric = None
    verbatim: Annotated[
        list[str] | None, _column("COLUMNS", "In these, every spelling is a different category.")
    ] = None
    groups: Annotated[
        str | None, _column("COLUMN", "Rows with the same value here stay in one fold.")
    ] = None
    weights: Annotated[str | None, _column("COLUMN", "How much each row counts.")] = None

    def for_reading(self) -> dict[str, Any]:
        given: dict[str, Any] = {
            option: names_in(value) if isinstance(value, list | tuple) else value
            for option, value in asdict(self).items()
            if value is not None and option != "target"
        }
        if targets := self.target:  # Each is one name, even if it has a comma.
            given["target"] = targets[0] if len(targets) == 1 else tuple(targets)
        return given


@dataclass(frozen=True)
class FileFormat:
    """The options for what cannot be told from a file itself."""

    sheet: Annotated[str | None, _format("NAME", "The workbook's sheet.")] = None
    encoding: Annotated[str | None, _format("NAME", "The text's, such as cp1250.")] = None
    separator: Annotated[str | None, _format("CHARACTER", "Between fields; or tab.")] = None
    skip: Annotated[int, _format("LINES", "Pass over these lines above the table.")] = 0
    header: Annotated[
        bool | None, _format(None, "Whether the first row holds names.", "--header/--no-header")
    ] = None
    decimal: Annotated[str | None, _format("MARK", "The decimal mark: . or ,")] = None
    dates: Annotated[str | None, _format("ORDER", "day-first or month-first.")] = None

    def for_reading(self) -> dict[str, Any]:
        is_tab = self.separator in ("tab", r"\t")
        return asdict(self) | {"separator": "\t" if is_tab else self.separator}


def names_in(values: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """An option may be repeated, and a name that has a comma goes in double quotes, as in CSV."""
    rows = (next(csv.reader([value.replace("\n", " ")], skipinitialspace=True)) for value in values)
    return tuple(name for row in rows for name in row)
