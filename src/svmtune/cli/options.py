"""Every command's options. A field `time_budget` is `--time-budget`, and a docstring is the help.

This module imports no library, so that `--help` is quick.
"""

from dataclasses import MISSING, Field, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, dataclass_transform

HEADINGS = ARGUMENTS, GENERAL, *_SECTIONS = (
    "Arguments",
    "Options",
    "A table's columns",
    "Scores",
    "The model",
    "The search",
    "The merit",
    "Time and memory",
    "A table's format, if a message asks for it",
)


class Help(NamedTuple):
    heading: str
    metavar: str
    """What stands for the value. A switch has none."""
    purpose: str
    aliases: tuple[str, ...]


def help_of(option: Field[Any]) -> Help:
    found: Help = option.metadata["help"]
    return found


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _declare(heading: str, default: Any, metavar: str, purpose: str, *aliases: str) -> Any:
    return field(default=default, metadata={"help": Help(heading, metavar, purpose, aliases)})


_argument, _option = partial(_declare, ARGUMENTS, MISSING), partial(_declare, GENERAL)
_column, _score, _model, _search, _merit, _limit, _format = (
    partial(_declare, heading) for heading in _SECTIONS
)

_data = partial(
    _argument,
    "DATA",
    "A table (CSV, TSV or Excel) or a LIBSVM-format file: plain, .gz, .bz2 or .xz. - is standard "
    "input. tune and train also take a folder of Parquet files.",
)
_saved_model = partial(_argument, "MODEL", "A file saved by tune or train.")
_max_vectors = partial(
    _option, None, "N", "Compress to this many vectors.  [default: the fewest that do as well]"
)
_SCALES = "Feature scaling: auto, standard, range, quantile or none."
_CLASS_SCHEMES = "ovo for pairs of classes, or ovr for each against the rest."
_KERNELS = "rbf, linear, poly, sigmoid, laplacian, matern, tanimoto or learned"


@dataclass_transform(kw_only_default=True)
@dataclass
class Command:
    """Each subclass is a dataclass, and has the options of all of its bases."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True, eq=False, repr=False)

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = vars(self)
        return {
            one.name: values[one.name] for one in fields(self) if values[one.name] != one.default
        }


class Json(Command):
    json: bool = _option(False, "", "Print the result as one JSON object.")


class Resources(Command):
    memory_limit: str | None = _limit(
        None, "SIZE", "Memory for kernel values, such as 2GB.  [default: half of what is free]"
    )
    n_jobs: int | None = _limit(None, "N", "Threads.  [default: all cores]", "-j")


class PsiWeights(Command):
    theta1: float | None = _merit(None, "X", "The psi merits' first weight.  [default: 10]")
    omega1: float | None = _merit(None, "PERCENT", "Where theta1 begins to apply.  [default: 0]")
    theta2: float | None = _merit(None, "X", "psi4's second weight.  [default: 10]")
    omega2: float | None = _merit(None, "PERCENT", "Where theta2 begins to apply.  [default: 50]")


class FileFormat(Command):
    """What cannot be told from a file itself."""

    sheet: str | None = _format(None, "NAME", "The workbook's sheet.")
    encoding: str | None = _format(None, "NAME", "The text's, such as cp1250.")
    separator: str | None = _format(None, "CHARACTER", "Between fields; or tab.")
    skip: int = _format(0, "LINES", "Pass over these lines above the table.")
    header: bool | None = _format(None, "", "Whether the first row holds names.")
    decimal: str | None = _format(None, "MARK", "The decimal mark: . or ,")
    dates: str | None = _format(None, "ORDER", "day-first or month-first.")


class Columns(FileFormat):
    target: tuple[str, ...] = _column(
        (), "COLUMN", "The labels: a name, or a number from 1. Repeat it for several."
    )
    drop: tuple[str, ...] = _column((), "COLUMNS", "Leave these out: names, with commas.")
    numeric: tuple[str, ...] = _column((), "COLUMNS", "Read these as numbers, and words as gaps.")


class TrainingColumns(Columns):
    categorical: tuple[str, ...] = _column((), "COLUMNS", "Read these as categories.")
    verbatim: tuple[str, ...] = _column((), "COLUMNS", "In these, each spelling is a category.")
    groups: str | None = _column(None, "COLUMN", "Rows with the same value here stay in one fold.")
    weights: str | None = _column(None, "COLUMN", "How much each row counts.")


class Fit(Json, TrainingColumns, Resources):
    """What `tune` and `train` share."""

    data: Path = _data()
    output: Path | None = _option(None, "MODEL", "Save the model here.", "-o")
    test: Path | None = _option(None, "FILE", "Score the final model on this file.")
    test_sheet: str | None = _format(None, "NAME", "The sheet of the workbook that --test names.")
    report: Path | None = _option(None, "FILE.html", "Write a report as one web page.")
    task: str = _option("auto", "KIND", "classification, regression, outliers or auto.")
    scoring: str | None = _score(
        None,
        "NAMES",
        "scikit-learn's, such as f1 or roc_auc. Of several, with commas, the first leads.  "
        "[default: accuracy or r2]",
    )
    class_weight: str | None = _model(None, "WEIGHTS", "balanced, or by label, as in +1=5,-1=1.")
    probability: bool = _model(False, "", "Calibrate the model, so that it gives probabilities.")
    tol: float = _model(1e-3, "GAP", "The solver's tolerance.")


class Tune(PsiWeights, Fit):
    """Find an SVM's parameters by direct search, and train it on all rows.

    It needs no scaling and no ranges: both are taken from the data. A table's last column is the
    target, unless --target names another. Ctrl-C ends the search and keeps the best model so far.
    """

    cv: int = _score(5, "FOLDS", "Folds of the cross-validation.")
    time_order: bool = _score(False, "", "Test each fold on later rows, by date or by position.")
    nested: bool = _score(False, "", "Also search inside each fold, for a score to quote.")
    permutations: int | None = _score(None, "N", "Search N shuffles of the labels, for a p-value.")
    kernel: str = _model("auto", "NAMES", f"auto, {_KERNELS}, or a list.")
    C: str | None = _model(None, "VALUES", "A value, a list A,B,C or a range LOW:HIGH.", "-C", "-c")
    gamma: str | None = _model(None, "VALUES", "As for --C.", "-g")
    degree: str | None = _model(None, "VALUES", "As for --C, for poly.")
    coef0: str | None = _model(None, "VALUES", "As for --C, for poly and sigmoid.")
    epsilon: str | None = _model(None, "VALUES", "As for --C, for regression.")
    scale: str = _model("auto", "HOW", _SCALES)
    multi_class: str = _model("auto", "HOW", _CLASS_SCHEMES)
    solver: str = _model("auto", "NAME", "exact, low-rank, or auto: exact unless too slow.")
    tune_threshold: bool = _model(False, "", "Move the boundary of two classes to suit the score.")
    contamination: float = _model(0.05, "SHARE", "For outliers: how many clean new rows to flag.")
    compress: bool = _option(False, "", "Compress the final model to far fewer vectors.")
    max_vectors: int | None = _max_vectors()
    effort: str = _search(
        "auto", "LEVEL", "auto for the best model, standard for one plain kernel, or thorough."
    )
    method: str = _search("mads", "NAME", "mads, coordinate, gps or grid.")
    start: str | None = _search(None, "POINT", "Try this first, as in C=8,gamma=0.1.")
    subsample: str = _search("auto", "ROWS", "Explore on this many rows; auto, or none for all.")
    random_state: int = _search(0, "N", "Seeds the folds and the search.", "--seed")
    merit: str = _merit(
        "parsimony", "NAME", "What support vectors cost: parsimony, one-se, or psi0 to psi4."
    )
    max_evals: int | None = _limit(None, "N", "Try at most this many points.")
    time_budget: float | None = _limit(None, "SECONDS", "For the search and the final fit.")
    checkpoint: Path | None = _limit(None, "FILE", "Record each point here, to resume from.")
    scheduler: str | None = _limit(
        None, "ADDRESS", "Spread the points, or a folder's rows, over this Dask cluster."
    )


class Train(Fit):
    """Train an SVM with the parameters that you give.

    Parameters found by `tune` belong to scaled features, so give its --scale too. A table's last
    column is the target, unless --target names another.
    """

    kernel: str = _model("rbf", "NAME", f"{_KERNELS}.")
    C: str | None = _model(
        None, "VALUE", "The price of a violation; inf is the hard margin.  [default: 1]", "-C", "-c"
    )
    nu: float | None = _model(
        None,
        "SHARE",
        "The most rows to leave beyond the margin, in place of C or of epsilon. For outliers, the "
        "most to flag.  [default for outliers: 0.5]",
    )
    gamma: str = _model("scale", "VALUE", "A number such as 0.5 or 2^-7, scale or auto.", "-g")
    degree: int = _model(3, "N", "The polynomial kernel's degree.")
    coef0: float = _model(0.0, "VALUE", "The polynomial and sigmoid kernels' constant.")
    epsilon: str | None = _model(None, "VALUE", "An error that costs nothing.  [default: 0.1]")
    least_squares: bool = _model(False, "", "Minimise squared errors, with every row as a vector.")
    log_target: bool = _model(False, "", "In regression, learn the target's logarithm.")
    bounded: bool = _model(False, "", "In regression, keep within the target's bounds.")
    positive: bool = _model(False, "", "In regression, predict only positive values.")
    trend: bool = _model(False, "", "In regression, carry on a straight trend in the dates.")
    scale: str = _model("none", "HOW", _SCALES)
    sharpness: float = _model(0.0, "POWER", "Weigh each feature by this power of its importance.")
    threshold: float = _model(0.0, "VALUE", "The decision value that divides two classes.")
    multi_class: str = _model("ovo", "HOW", _CLASS_SCHEMES)
    solver: str = _model("exact", "NAME", "exact, or low-rank for very many rows.")


class Predict(Json, Columns):
    """Print a prediction for each row, with labels spelled as in the training file.

    If the file has the true answers, the accuracy or R2 goes to stderr; --target names them if the
    training file called them otherwise. A model of outliers prints -1 for an outlier and 1 for an
    inlier.
    """

    model: Path = _saved_model()
    data: Path = _data()
    output: Path | None = _option(
        None, "FILE", "Write here: .csv, .tsv, .xlsx, .parquet, or else plain lines.", "-o"
    )
    csv: bool = _option(False, "", "Write CSV with a header. The options below imply it.")
    probability: bool = _option(False, "", "Add each class's probability.")
    decision_values: bool = _option(False, "", "Add the decision values.")
    coverage: float | None = _option(None, "SHARE", "Add an interval or a set of classes, as 0.9.")
    explain: bool = _option(False, "", "Add each column's contribution.")
    keep: tuple[str, ...] = _option((), "COLUMNS", "Copy these columns, such as an id, in front.")
    name: str | None = _option(None, "NAME", "The predictions' column.  [default: prediction]")


class Inspect(Json):
    """Print what a saved model was trained on, what was chosen, and how it scored."""

    model: Path = _saved_model()


class Compress(Json, FileFormat):
    """Make a model with far fewer vectors, and nearly the same answers.

    DATA has rows like those that the model will get, such as its training rows.
    """

    model: Path = _saved_model()
    data: Path = _data()
    output: Path = _option(MISSING, "SMALL", "Save the smaller model here.", "-o")
    max_vectors: int | None = _max_vectors()


class Export(Command):
    """Write a model in LIBSVM's format, for svm-scale and svm-predict, or as ONNX.

    Labels that are not whole numbers are numbered, and NAME.labels says how. NAME.features gives
    the index of each of a table's features, and `svmtune convert` writes a table in them.
    """

    model: Path = _saved_model()
    output: Path | None = _option(None, "FILE", "The LIBSVM model.  [default: NAME.model]", "-o")
    range: Path | None = _option(None, "FILE", "A scaled model's ranges.  [default: NAME.range]")
    onnx: Path | None = _option(None, "FILE", "Write an ONNX model instead, with its encoding.")


class Convert(TrainingColumns):
    """Write a table as LIBSVM data, encoded and not scaled.

    Labels that are words are numbered, and FILE.labels says how. FILE.features names each index. A
    row without a label is left out, or with --model gets the label 0.
    """

    data: Path = _data()
    output: Path = _option(MISSING, "FILE", "The LIBSVM data file.", "-o")
    model: Path | None = _option(None, "MODEL", "Encode the columns and labels as this model does.")


class Compare(Json, PsiWeights, Resources):
    """Compare a 41 x 41 grid with direct searches, as Benatti and Pedroso did.

    The test rows steer every search, so the accuracies are optimistic: use `tune` to get a model.
    Run it again and it picks up where it stopped.
    """

    files: tuple[Path, ...] = _argument(
        "FILES...", "Training files. NAME is tested on NAME.t, or else on a fifth of its rows."
    )
    output: Path = _option(
        Path("svmtune-compare"), "FOLDER", "For the table, the profile and the evaluations.", "-o"
    )
    methods: str = _search(
        "grid,coordinate,mads", "NAMES", "grid, coordinate, mads, and default for that of `tune`."
    )
    lattice: bool = _search(True, "", "Round trial points to half octaves, as the grid's are.")
    confine: bool = _search(False, "", "Keep the searches inside the grid's box.")
    random_state: int = _search(0, "N", "Seeds the splits and MADS.", "--seed")
    merit: str = _merit("psi1", "NAME", "psi0 to psi4.")
    max_steps: int | None = _limit(None, "N", "Give up a point after this many solver steps.")
    checkpoint: Path | None = _limit(None, "FILE", "Keep the evaluations here, not in the folder.")
    scheduler: str | None = _limit(None, "ADDRESS", "Spread the problems over this Dask cluster.")


class LibsvmTrain(Command):
    """Stand in for svm-train. MODEL is by default DATA's name plus .model, in this folder.

    \b
    -s TYPE     0 C-SVC (the default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
    -t KERNEL   0 linear, 1 polynomial, 2 Gaussian (the default), 3 sigmoid, 4 precomputed
    -d DEGREE   of the polynomial (3)
    -g GAMMA    0 means the default, which is 1 / the highest index
    -r COEF0    the polynomial's and the sigmoid's constant (0)
    -c C        the price of a margin violation (1)
    -n NU       at most this share of the rows lie beyond the margin (0.5)
    -p EPSILON  errors of a regression up to this size cost nothing (0.1)
    -e GAP      the solver's tolerance (0.001)
    -m MB       memory for kernel values (half of what is free)
    -h 0|1      accepted; it changes nothing
    -b 0|1      1 adds probabilities to the model (0)
    -wLABEL W   multiplies C for one class, as in -w-1 5
    -v FOLDS    cross-validate, and write no model
    -q          say nothing of the solve
    """

    words: tuple[str, ...] = _argument("DATA [MODEL]", "")


class LibsvmPredict(Command):
    """Stand in for svm-predict.

    \b
    -b 0|1  1 writes the most probable label and each label's probability (0)
    -q      print no score
    """

    words: tuple[str, ...] = _argument("DATA MODEL OUTPUT", "")


class LibsvmGrid(Command):
    """Stand in for grid.py, with a direct search over its grid.

    The last line is: C gamma rate. The flags of `svmtune libsvm train` apply too.

    \b
    -log2c BEGIN,END,STEP  the exponents of C, or null (-5,15,2)
    -log2g BEGIN,END,STEP  the exponents of gamma, or null (3,-15,-2)
    -v FOLDS               folds of the cross-validation (5)
    -out FILE              a line for each point, or null (DATA's name plus .out)
    -resume [FILE]         take the rates in this file as they are (the -out file)
    -png FILE              draw the rates, or null (null)
    -gnuplot null          accepted; gnuplot is never needed
    --exhaustive           visit every point
    """

    words: tuple[str, ...] = _argument("DATA", "")


PARAMETERS = {
    option.name
    for command in (Tune, Train, Predict, Compare)
    for option in fields(command)
    if help_of(option).heading != ARGUMENTS
}
"""Where a message of the library names one of these, the command line shows its flag."""
