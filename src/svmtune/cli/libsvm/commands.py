"""`svmtune libsvm`: stand-ins for svm-train, svm-predict and grid.py."""

from pathlib import Path

import typer
from typer import Context

from svmtune.cli.console import reporting
from svmtune.cli.libsvm.flags import ON_OR_OFF, Flags, TrainFlags, one_of, take_axes
from svmtune.cli.paths import check_outputs

_TRAIN_FILES, _PREDICT_FILES, _GRID_FILES = "DATA [MODEL]", "DATA MODEL OUTPUT", "DATA"
_FOLDS = 5
_NO_PLOT = one_of({"null": None}, "only null, since -png needs no gnuplot")


def train(context: Context) -> None:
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
    flags = Flags.of(context.args, switches=["-q"])
    recipe = TrainFlags.take(flags)
    data, *named = flags.files(_TRAIN_FILES)
    output = None if recipe.n_folds else named[0] if named else Path(f"{data.name}.model")
    check_outputs([output], [data])

    from svmtune.cli.libsvm.tools import TrainingSet, print_cross_validation, train_to_file

    training = TrainingSet.read(data, recipe)
    if output is None:
        print_cross_validation(training, recipe)
    else:
        train_to_file(training, recipe, output)


def predict(context: Context) -> None:
    """Stand in for svm-predict.

    \b
    -b 0|1  1 writes the most probable label and each label's probability (0)
    -q      print no score
    """
    flags = Flags.of(context.args, switches=["-q"])
    probability, quiet = flags.take("-b", ON_OR_OFF, False), bool(flags.take_all("-q"))
    data, model_path, output = flags.files(_PREDICT_FILES)
    check_outputs([output], [data, model_path])

    from svmtune.cli.libsvm.tools import predict_to_file

    predict_to_file(data, model_path, output, probability=probability, quiet=quiet)


def grid(context: Context) -> None:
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
    flags = Flags.of(context.args, switches=["-q", "--exhaustive"], optional=["-resume"])
    axes, recipe = take_axes(flags), TrainFlags.take(flags)
    is_exhaustive, out = bool(flags.take_all("--exhaustive")), flags.take("-out", str, None)
    resume, png = flags.take("-resume", str, None), flags.take("-png", str, "null")
    flags.take("-gnuplot", _NO_PLOT, None)
    (data,) = flags.files(_GRID_FILES)
    output = None if out == "null" else Path(out or f"{data.name}.out")
    picture = None if png == "null" else Path(png)
    earlier = Path(resume) if resume else output
    if resume is not None and earlier is None:
        raise ValueError("With -out null, -resume needs the name of a file.")
    check_outputs([output, picture], [data])

    from svmtune.cli.libsvm.grid import Scoreboard, save_picture, search, visit_all
    from svmtune.cli.libsvm.tools import TrainingSet, cross_validation
    from svmtune.data.writing import write_atomically

    with cross_validation(TrainingSet.read(data, recipe), recipe.n_folds or _FOLDS) as validate:
        board = Scoreboard(axes, validate, recipe.is_regression)
        if resume is not None and earlier is not None:
            board.resume_from(earlier)
        explore = visit_all if is_exhaustive else search
        try:
            explore(board.visit, [len(axis.exponents) for axis in axes])
        finally:  # An interrupted search is the one that -resume is for.
            if output is not None and board.rates:
                with write_atomically(output) as file:
                    file.write(board.out_file().encode())
    answer = board.last_line()
    if picture is not None:
        save_picture(board, data.name, picture)
    print(answer)


libsvm = typer.Typer(
    name="libsvm",
    help="Train, predict and search with LIBSVM's own flags, files and output lines.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
# Flags such as -w-1 are beyond Typer, so each command reads its own. And -h is one of them.
_RAW_WORDS = {
    "allow_extra_args": True,
    "ignore_unknown_options": True,
    "help_option_names": ["--help"],
}
for command, files in (train, _TRAIN_FILES), (predict, _PREDICT_FILES), (grid, _GRID_FILES):
    register = libsvm.command(context_settings=_RAW_WORDS, options_metavar=f"[FLAGS] {files}")
    register(reporting(command))
