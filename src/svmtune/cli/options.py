"""The options that several commands share, and the reading of their values."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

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
            help="classification, regression, or auto: by the target. train also takes outliers.",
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
    if text is None:
        return []
    from difflib import get_close_matches

    from sklearn.metrics import get_scorer_names

    names = list(dict.fromkeys(map(str.strip, text.split(","))))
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
